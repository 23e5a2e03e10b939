"""Who takes part. A name and a role belong to a key, whatever its holder claims."""

import time
from collections.abc import Collection, Mapping, Sequence

from flwr.serverapp import Grid

from marketplace.errors import InputError, LostError, quoted
from marketplace.events import Event, Watcher
from marketplace.records import Member

_GRACE = (
    10.0  # seconds for which parties that are not needed are waited for, once the rest are there
)


def dropped_out(excuses: Mapping[str, str], patience: float, early: bool = False) -> LostError:
    """`excuses` has the reason for each party, or "" if none is known."""
    late = f"within {patience:g} s"
    said = "".join(f" At '{name}', {excuse}." for name, excuse in excuses.items() if excuse)
    return LostError(
        f"no answer from {quoted(excuses)} {late} (runtime.patience); "
        f"the same command resumes the study{'.' * bool(said)}{said}",
        {name: excuse or "it did not answer in time" for name, excuse in excuses.items()},
        early,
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

    def gather(
        self, grid: Grid, patience: float, watch: Watcher, optional: Collection[str] = ()
    ) -> dict[str, int]:
        """The node ids of those that are online, once all are but for some `optional` ones."""
        deadline, said = time.monotonic() + patience, list[str]()
        while True:
            nodes = self.online(grid)
            missing = [name for name in self.everyone if name not in nodes]
            if not (needed := [name for name in missing if name not in optional]):
                deadline = min(deadline, time.monotonic() + _GRACE)
            if not missing or (time.monotonic() > deadline and not needed):
                return nodes
            if missing != said:
                watch(Event(text=f"Waiting for {quoted(said := missing)}"))
            if time.monotonic() > deadline:
                raise dropped_out(dict.fromkeys(needed, "it was not online"), patience, early=True)
            time.sleep(0.5)
