"""The studies `run`, `value` and `train`, each a short list of stages.

The store remembers what every stage found, so running a list again resumes it.
"""

from contextlib import closing

from flwr.serverapp import Grid

from marketplace.errors import MarketError
from marketplace.events import Watcher
from marketplace.selection.selector import Selector
from marketplace.study.acceptance import Acceptance, check_same_purchase, wanted_rows
from marketplace.study.attendance import attended
from marketplace.study.catalog import browse
from marketplace.study.check import check_data
from marketplace.study.delivery import publish, purchase, send_row_scores
from marketplace.study.distances import Distances, collect_releases
from marketplace.study.handshake import Handshake, handshake
from marketplace.study.order import order_to_run, order_to_train, order_to_value
from marketplace.study.quote import (
    Quote,
    quote_distances,
    quote_mixture,
    quote_offer,
    quote_recommendation,
)
from marketplace.study.rehearsal import Rehearsal, rehearse
from marketplace.study.request import StudyRequest
from marketplace.study.result import Result
from marketplace.study.stage import Federation, remembered
from marketplace.study.store import ACCEPTANCE, QUOTE, RESULT, STORE_FILE, Store
from marketplace.study.trials import make_selector, run_trials


def run_study(federation: Federation, request: StudyRequest) -> Result:
    """`quote` stops halfway, and `accept` finds the first half in the store."""
    market = handshake(federation, request, order_to_run, request.settings.model)
    distances = collect_releases(federation, market)  # eq. 6 and 7
    market = check_data(federation, market)
    choose = quote_by_trials if market.order.tries else quote_mixture
    quote = choose(federation, market, distances)
    _appraise(federation, market, distances)
    if not _buys(federation, market, quote):
        return quote.result.model_copy(update={"status": "quoted"})
    return purchase(federation, market, accept(federation, market, distances, quote))


def select(
    federation: Federation, market: Handshake, distances: Distances
) -> tuple[Selector, Rehearsal | None]:
    selector = make_selector(market, distances)
    while trials := selector.ask():  # Algorithm 1
        selector.tell(run_trials(federation, market, selector, trials))
    judged = market.agreement.own_rows and market.settings.selector.name == "guarded"
    return selector, rehearse(federation, market, distances.market, selector) if judged else None


@remembered(QUOTE)
def quote_by_trials(federation: Federation, market: Handshake, distances: Distances) -> Quote:
    tried = select(federation, market, distances)
    return quote_recommendation(federation, market, distances, *tried)  # Algorithm 2


def _appraise(federation: Federation, market: Handshake, distances: Distances) -> None:
    if market.settings.guarantee is None:
        send_row_scores(federation, market, distances)  # eq. 5


def _buys(federation: Federation, market: Handshake, quote: Quote) -> bool:
    """Not if the target is out of reach, or if this is another quote than the one asked for."""
    request = market.request
    if federation.store.get(ACCEPTANCE) or federation.store.is_sold():
        return True
    agreed = request.step != "quote" and request.revision == market.revision
    return agreed and wanted_rows(quote.result, request) is not None


@remembered(ACCEPTANCE)
def accept(
    federation: Federation, market: Handshake, distances: Distances, quote: Quote
) -> Acceptance:
    number = market.request.offer
    if number is not None and wanted_rows(quote.result, market.request) != quote.result.rows:
        tried = select(federation, market, distances)  # from the store, so no trial is repeated
        quote = quote_offer(market, distances, *tried, quote, number)
    return Acceptance.of(quote)


def value_study(federation: Federation, request: StudyRequest) -> Result:
    market = handshake(federation, request, order_to_value, model=None)
    distances = collect_releases(federation, market)
    market = check_data(federation, market)
    quote = quote_distances(federation, market, distances)
    _appraise(federation, market, distances)
    return quote.result


def train_study(federation: Federation, request: StudyRequest) -> Result:
    market = handshake(federation, request, order_to_train, request.settings.model)
    distances = collect_releases(federation, market)
    market = check_data(federation, market)
    quote = quote_mixture(federation, market, distances)
    return purchase(federation, market, accept(federation, market, distances, quote))


STUDIES = {"run": run_study, "value": value_study, "train": train_study}


def conduct(request: StudyRequest, grid: Grid, watch: Watcher) -> None:
    """Run the study, or what is left of it, and write its result and model to its folder."""
    if request.step == "browse":
        browse(request, grid, watch)
        return
    with closing(Store(request.out / STORE_FILE)) as store:
        if accepted := store.get(ACCEPTANCE):
            check_same_purchase(Acceptance.model_validate(accepted).quote.result, request)
        if request.step == "accept" and (store.get(RESULT) or {}).get("status") == "bought":
            result = Result.model_validate(store.get(RESULT))  # No party need be there for that.
        else:
            result = attended(STUDIES[request.command], request, grid, watch)
        publish(store, request, result)
    if (
        result.status == "quoted"
        and request.step != "quote"
        and result.revision != request.revision
    ):
        gone = " ".join(f"'{name}' takes no part: {why}." for name, why in result.excluded.items())
        raise MarketError(
            f"nothing was bought, since the purchase lost a seller. {gone} The study now holds a "
            "new quote, which `fedmarket accept` buys"
        )
