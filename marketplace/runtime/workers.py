"""Opens a party's worker. Run as a module, it serves one on a socket."""

import hashlib
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from marketplace.config.settings import Settings
from marketplace.errors import MarketError
from marketplace.files import file_name, user_folder
from marketplace.party import study_folder
from marketplace.party.policy import Policy, local_policy
from marketplace.records import Frozen, Role
from marketplace.wording.notes import sentence

if TYPE_CHECKING:
    from marketplace.party.worker import Worker


class WorkerSpec(Frozen):
    name: str
    role: Role
    data: Path
    policy: Policy
    state: Path
    key: Path | None = None  # with which it signs its sales
    dictionary: Path | None = None  # where its owner may publish one

    def open(self) -> "Worker":
        from buyer_client import Buyer
        from marketplace.data.folder import sole_data
        from marketplace.runtime.keys import read_private_key
        from seller_client import Seller

        kind = Seller if self.role == "seller" else Buyer
        worker = kind(self.name, sole_data(self.data), self.policy, self.state)
        worker.key = read_private_key(self.key) if self.key else None
        worker.dictionary_file = self.dictionary
        worker.dictionary()  # A fault in it shows now, and not during a study.
        return worker


def local_specs(settings: Settings, market: Path, out: Path) -> list[WorkerSpec]:
    """The parties of a market folder."""
    from marketplace.data.folder import holdings
    from marketplace.study.regime import regime_of

    state, parties = settings.runtime.state or out / "parties", holdings(market)
    reading = settings.data.reading()
    policies = [local_policy(own.policy, reading, settings.free_rows) for own in parties]
    guarded = any(
        p.role == "seller" and not own.open for p, own in zip(parties, policies, strict=True)
    )
    spends = regime_of(settings.protection).spends or guarded
    by_lot = settings.fresh_pilot and any(own.sample_rows for own in policies)
    if (spends or by_lot) and settings.market.path and not settings.runtime.state:
        # Privacy and samples belong to the data, not to a study, so the ledger outlives `out`.
        digest = hashlib.sha256(os.fsencode(settings.market.path.resolve())).hexdigest()[:12]
        state = user_folder("XDG_STATE_HOME", ".local/state") / f"market-{digest}"
    return [
        WorkerSpec(
            name=holding.name,
            role=holding.role,
            data=holding.data,
            policy=policy,
            state=state / file_name(holding.name),
            dictionary=market / "dictionaries" / f"{file_name(holding.name)}.yaml",
        )
        for holding, policy in zip(parties, policies, strict=True)
    ]


def collect_finished(specs: Sequence[WorkerSpec], out: Path) -> bool:
    """Where one user plays every part, this is `take_models` for the study in `out`."""
    from marketplace.runtime.folder import is_bought
    from marketplace.runtime.refit import take_models
    from marketplace.study.plan import Plan
    from marketplace.study.store import PLAN, STORE_FILE, Store

    if not is_bought(out):
        return True
    with closing(Store(out / STORE_FILE)) as store:
        study = store.require(PLAN, Plan).agreement.terms.study
    [folder] = [study_folder(spec.state, study) for spec in specs if spec.role == "buyer"]
    return take_models(folder, out)


def _serve(spec: str, socket: str) -> None:
    from marketplace.party.channel import listen

    logging.basicConfig(format="%(message)s")
    try:
        worker = WorkerSpec.model_validate_json(spec).open()
        for note in worker.data.notes:  # the owner sees no study's report
            logging.getLogger("fedmarket").warning("%s: %s", worker.name, sentence(note))
        if worker.role == "seller" and not worker.policy.open:
            worker.owner.doubts()  # The owner hears of them now, and not from a lost sale.
        listen(Path(socket), worker.answer)
    except MarketError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.status)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
