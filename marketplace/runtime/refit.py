"""`fedmarket refit`, and the finished model's way into the study's folder."""

import logging
import shutil
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

from marketplace.card import Provenance, Source, load_card
from marketplace.config.compose import configure
from marketplace.config.settings import Guarantee
from marketplace.errors import InputError, RefusalError
from marketplace.files import write_whole
from marketplace.learning.modelfolder import REFIT_FILE, Files, check, whole_files, write_files
from marketplace.notes import note
from marketplace.records import Frozen, now
from marketplace.sales import read_sales
from marketplace.study.result import Delivery, Result, load_result
from marketplace.study.store import PLACE, PLAN, RESULT, STORE_FILE, Store
from marketplace.together import located

_SPARE = "spare"  # in a study's folder: a copy of a refitted model, which no other place has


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
    from buyer_client.shelf import shelf_of
    from marketplace.data.folder import BUYER, sole_data
    from marketplace.data.tables import with_kinds
    from marketplace.federation.messages import Agreement, Sgd
    from marketplace.federation.profile import Terms
    from marketplace.party.policy import local_policy
    from marketplace.study.layout.profiles import with_limits
    from marketplace.study.plan import Plan
    from marketplace.study.planning.models import FEWEST_OWN_ROWS
    from marketplace.study.purchase import delivery_of
    from marketplace.tasks import task_of

    stored, bought = check(out, to_predict=False), result.rows or {}
    card, shelf = stored.card, shelf_of(stored)
    first = None if any(bought.values()) else shelf.pop(card.model.name)
    with closing(Store(out / STORE_FILE)) as store:
        plan = store.read(PLAN, Plan)  # The study of a buyer's kit has it on the platform.
    layout = plan.agreement.layout if plan else with_limits(card.layout)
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
            alone = (first.learner, first.weights) if first else None
            found, files = buyer.finish(agreement, shelf, _provenance(out, result), alone)
        except RefusalError as error:
            raise InputError(f"{data}: {error}") from None
        delivery = delivery_of(found, result.models or [])
        record = Refit(time=now(), rows=buyer.data.rows, purchase=bought, delivery=delivery)
    _keep_refit(out, result, files | {REFIT_FILE: f"{record.model_dump_json(indent=2)}\n".encode()})


def _provenance(out: Path, result: Result) -> Provenance:
    """A model from before there were cards has only its result to tell it."""
    if card := load_card(out):
        return card.provenance.model_copy(update={"refitted": True})
    study, privacy = next((sale.study for sale in read_sales(out)), ""), result.privacy
    own = Source(study=study, seller="", rows=0, training="exact")
    if privacy.covers and privacy.epsilon and privacy.delta:
        guarantee = Guarantee(epsilon=privacy.epsilon, delta=privacy.delta)
        own = own.model_copy(update={"training": "private", "guarantee": guarantee})
    earlier = Source(study="earlier", seller="", rows=0, training="unknown")
    sources = [
        source.model_copy(update={"seller": name, "rows": rows})
        for source, counts in ((own, result.rows), (earlier, result.owned))
        for name, rows in (counts or {}).items()
        if rows
    ]
    return Provenance(study=study, buyer=result.buyer or "buyer", sources=sources, refitted=True)


def take_models(source: Path, out: Path) -> bool:
    """Give the study's folder the model that the buyer's side keeps in `source`, or its refit.

    A damaged copy is mended from a whole one. False says that only a new delivery can mend it.
    """
    result, kept, here = load_result(out), whole_files(source), whole_files(out)
    for files in here, whole_files(out / _SPARE):
        if files and (record := _record(files)) and record.purchase == result.rows:
            _keep_refit(out, result, files)
            return kept is not None
    if any(own.code == "refitted" for own in result.notes):
        return False  # A new delivery also puts the result back.
    if kept is None:
        card, bought = load_card(out), {n: rows for n, rows in (result.rows or {}).items() if rows}
        if not here or REFIT_FILE in here or (card and card.provenance.bought != bought):
            return False
        if source.parent.is_dir():
            write_files(source, here)
        return True
    if (path := located(out).get(REFIT_FILE)) and not here:
        lost = _record({REFIT_FILE: path.read_bytes()})
        if lost is None or lost.purchase == result.rows:
            logging.getLogger("fedmarket").warning(
                "The refitted model in %s was damaged, and had no whole copy. You now have the "
                "model from before, so run `fedmarket refit` again.",
                out,
            )
    write_files(out, kept)
    shutil.rmtree(out / _SPARE, ignore_errors=True)
    return True


def _record(files: Files) -> Refit | None:
    with suppress(KeyError, ValueError):
        return Refit.model_validate_json(files[REFIT_FILE])
    return None


def _keep_refit(out: Path, result: Result, files: Files) -> None:
    for folder in out, out / _SPARE:
        write_files(folder, files)
    _publish(out, result, Refit.model_validate_json(files[REFIT_FILE]))


def _publish(out: Path, result: Result, record: Refit) -> None:
    outdated = "refitted", "finished_anew", "shortfall", "unlucky"
    others = [own for own in result.notes if own.code not in outdated]
    result = result.with_parts(record.delivery).model_copy(update={"notes": others})
    result = result.noting([note("refitted", rows=record.rows)])
    with closing(Store(out / STORE_FILE)) as store:
        store.put(RESULT, result)
    write_whole(out / "result.json", result.model_dump_json(indent=2) + "\n")
