"""Who takes part. A name and a role belong to a key, whatever its holder claims."""

import time
from collections.abc import Iterable, Sequence

from flwr.serverapp import Grid

from marketplace.errors import InputError, MarketError, quoted
from marketplace.events import Event, Watcher
from marketplace.records import Member


def dropped_out(names: Iterable[str], patience: float) -> MarketError:
    return MarketError(
        f"no answer from {quoted(names)} within {patience:g} s (runtime.patience); "
        "the same command resumes the study"
    )


class Roster:
    def __init__(self, members: Sequence[Member]) -> None:
        self.members = {member.name: member for member in members}
        self.sellers = sorted(member.name for member in members if member.role == "seller")
        buyers = [member.name for member in members if member.role == "buyer"]
        if len(buyers) != 1 or not self.sellers:
            raise InputError("a study needs exactly one buyer and at least one seller")
        self.buyer = buyers[0]
        self.everyone = [*self.sellers, self.buyer]

    def online(self, grid: Grid) -> dict[str, int]:
        by_key = {bytes(node.public_key): node.node_id for node in grid.get_nodes()}
        keys = {name: self.members[name].key.encode() for name in self.everyone}
        return {name: by_key[key] for name, key in keys.items() if key in by_key}

    def gather(self, grid: Grid, patience: float, watch: Watcher) -> dict[str, int]:
        """Each party's node id, once all are online."""
        deadline, said = time.monotonic() + patience, list[str]()
        while True:
            nodes = self.online(grid)
            missing = [name for name in self.everyone if name not in nodes]
            if not missing:
                return nodes
            if missing != said:
                watch(Event(text=f"Waiting for {quoted(said := missing)}"))
            if time.monotonic() > deadline:
                raise dropped_out(missing, patience)
            time.sleep(0.5)
