"""`fedmarket refit`, and the finished model's way into the study's folder."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import Literal

from marketplace.config.compose import configure
from marketplace.errors import InputError, RefusalError
from marketplace.files import read_record, write_whole
from marketplace.learning.blend.model import BLEND_FILE
from marketplace.notes import note
from marketplace.records import Frozen, now
from marketplace.study.result import Delivery, Result, load_result
from marketplace.study.store import PLACE, PLAN, RESULT, STORE_FILE, Store

REFIT_FILE = "refit.json"


class Refit(Frozen):
    """What the latest refit found. It holds until the purchase is topped up."""

    format: Literal[1] = 1
    time: str
    rows: int  # of the buyer
    purchase: dict[str, int]
    delivery: Delivery


def refit(out: Path, data: Path | None) -> None:
    """Finish the study's models on the rows in `data`, or in the buyer's file of its market."""
    from marketplace.data.folder import holdings
    from marketplace.data.simulated import market_folder
    from marketplace.runtime.folder import as_typed, locked

    if (result := load_result(out)).status != "bought":
        raise InputError(f"{out} holds no model yet; `fedmarket accept` buys its quote")
    with locked(out):
        if data is not None:
            return _refit(out, result, data)
        with closing(Store(out / STORE_FILE)) as store:
            place = store.get(PLACE) or {}
        if place.get("runtime.name") in (None, "remote"):
            raise InputError("name the file of your present rows: fedmarket refit STUDY_DIR FILE")
        paths = {key: own for key, own in place.items() if key.startswith("market.") and own}
        with market_folder(as_typed(out, configure([], paths))) as market:
            assert market is not None
            [own] = [party for party in holdings(market) if party.role == "buyer"]
            return _refit(out, result, own.data)


def _refit(out: Path, result: Result, data: Path) -> None:
    from buyer_client import Buyer
    from buyer_client.shelf import open_shelf
    from marketplace.data.folder import BUYER, sole_data
    from marketplace.data.tables import with_kinds
    from marketplace.federation.messages import Agreement, Sgd
    from marketplace.federation.profile import Terms
    from marketplace.learning.modelfile import MODEL_FILE, load_model
    from marketplace.party.policy import local_policy
    from marketplace.study.layout.profiles import with_limits
    from marketplace.study.plan import Plan
    from marketplace.study.planning.models import FEWEST_OWN_ROWS
    from marketplace.study.purchase import delivery_of
    from marketplace.tasks import task_of

    (learner, weights, card), bought = load_model(out / MODEL_FILE), result.rows or {}
    with closing(Store(out / STORE_FILE)) as store:
        plan = store.read(PLAN, Plan)  # The study of a buyer's kit has it on the platform.
    layout = plan.agreement.layout if plan else with_limits(card.layout)
    shelf = open_shelf(out, first=any(bought.values()))
    policy = local_policy(None, with_kinds(card.reading, layout))
    with (
        tempfile.TemporaryDirectory(prefix="fedmarket-") as scratch,
        closing(Buyer(BUYER, sole_data(data), policy, Path(scratch))) as buyer,
    ):
        if buyer.data.labels is None or buyer.data.rows < FEWEST_OWN_ROWS:
            label = card.reading.label or "label"
            raise InputError(f"{data} needs {FEWEST_OWN_ROWS} rows or more with a '{label}'")
        release, seed = configure([]).release, plan.seed if plan else 0
        terms = Terms(
            study="0", seed=seed, pilot=1, release=release, labelled=True, period=buyer.period
        )
        agreement = Agreement(
            terms=terms,
            layout=layout,
            model=card.model,
            sgd=Sgd(lr=1, batch_size=2),  # Nothing is trained.
            metric=result.metric or task_of(layout).default_metric,
            own_rows=True,
            noise_ratio=result.privacy.noise_ratio or 0,
        )
        try:
            found = buyer.finish(
                agreement, shelf, None if any(bought.values()) else (learner, weights)
            )
        except RefusalError as error:
            raise InputError(f"{data}: {error}") from None
        delivery = delivery_of(found, result.models or [])
        record = Refit(time=now(), rows=buyer.data.rows, purchase=bought, delivery=delivery)
        _copy_models(buyer.folder(terms), out)
    write_whole(out / REFIT_FILE, record.model_dump_json(indent=2) + "\n")
    _publish(out, result, record)


def take_models(source: Path, out: Path) -> bool:
    """Copy what the buyer's side made, unless a refit has replaced it. False if there is none."""
    result = load_result(out)
    if (path := out / REFIT_FILE).exists():
        if (record := read_record(path, Refit)).purchase == result.rows:
            _publish(out, result, record)
            return True
        path.unlink()
    return _copy_models(source, out)


def _copy_models(source: Path, out: Path) -> bool:
    """The blend comes last, since it names the others."""
    paths = sorted(source.glob("*.safetensors"), key=lambda path: path.name == BLEND_FILE)
    for path in paths:
        write_whole(out / path.name, path.read_bytes())
    return bool(paths)


def _publish(out: Path, result: Result, record: Refit) -> None:
    others = [own for own in result.notes if own.code not in ("refitted", "shortfall", "unlucky")]
    result = result.with_parts(record.delivery).model_copy(update={"notes": others})
    result = result.noting([note("refitted", rows=record.rows)])
    with closing(Store(out / STORE_FILE)) as store:
        store.put(RESULT, result)
    write_whole(out / "result.json", result.model_dump_json(indent=2) + "\n")
