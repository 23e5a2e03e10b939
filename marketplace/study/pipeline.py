"""A study from its handshake to its result.

The store remembers what every stage found, so running the study again resumes it.
"""

from contextlib import closing

from flwr.serverapp import Grid

from marketplace.errors import MarketError
from marketplace.events import Watcher
from marketplace.files import read_record, write_whole
from marketplace.sales import Sale
from marketplace.study.attendance import attended
from marketplace.study.catalog import browse
from marketplace.study.distances import Distances
from marketplace.study.federation import Federation, connect, remembered
from marketplace.study.handshake import announce, handshake, measure_distances
from marketplace.study.plan import Plan
from marketplace.study.purchase import deliver, headed, publish, train_purchase
from marketplace.study.quote import Quote, quote_by_distance, quote_offer, quote_recommendation
from marketplace.study.regime import regime_of
from marketplace.study.rehearsal import Evidence, rehearse
from marketplace.study.request import StudyRequest
from marketplace.study.result import CATALOG_FILE, Catalog, Result
from marketplace.study.sale import Acceptance, check_may_go_on, is_wanted, sell, wanted_rows
from marketplace.study.store import ACCEPTANCE, PLAN, QUOTE, RESULT, SOLD, STORE_FILE, Store
from marketplace.study.trials import make_selector, run_wave


def study(request: StudyRequest, federation: Federation) -> Result:
    """`fedmarket quote` stops halfway, and `accept` finds the first half in the store."""
    plan = handshake(request, federation)
    distances = measure_distances(plan, federation)  # eq. 6 and 7
    quoted = quote(plan, federation, distances)
    regime_of(plan.protection).appraise(plan, federation, distances)  # eq. 5
    if plan.command == "value":
        return quoted.result
    if not (federation.store.has(ACCEPTANCE) or is_wanted(plan, quoted, request)):
        return quoted.result.model_copy(update={"status": "quoted"})
    return buy(plan, federation, accept(plan, federation, distances, quoted, request), request)


def select(plan: Plan, federation: Federation, distances: Distances) -> Evidence:
    """Algorithm 1: small trials of many mixtures, and then a rehearsal of the best."""
    selector = make_selector(plan, distances)
    while trials := selector.ask():
        selector.tell(run_wave(plan, federation, selector, trials))
    return Evidence(selector, rehearse(plan, federation, distances, selector))


@remembered(QUOTE)
def quote(plan: Plan, federation: Federation, distances: Distances) -> Quote:
    """Algorithm 2. It is stored before formal training, so it cannot follow the outcome."""
    if plan.search is None:
        return quote_by_distance(plan, distances)
    evidence = select(plan, federation, distances)
    with federation.step("Statements"):
        return quote_recommendation(plan, distances, evidence)


def accept(
    plan: Plan, federation: Federation, distances: Distances, quoted: Quote, request: StudyRequest
) -> Acceptance:
    """An acceptance stands until it is topped up. `conduct` refuses any other request."""
    store = federation.store
    earlier, rows = store.read(ACCEPTANCE, Acceptance), wanted_rows(store, request)
    if earlier and rows == earlier.rows:
        return earlier
    if request.offer is not None and rows is not None and (earlier or rows != quoted.result.rows):
        evidence = select(plan, federation, distances)  # from the store, so no trial is repeated
        quoted = quote_offer(plan, distances, evidence, quoted, request.offer, rows)
    store.put(ACCEPTANCE, accepted := Acceptance.of(quoted, earlier))
    if rows != request.buying:
        announce(plan, federation, request.model_copy(update={"buying": accepted.rows}))
    return accepted


def buy(plan: Plan, federation: Federation, accepted: Acceptance, request: StudyRequest) -> Result:
    """The sale is final once the models are trained. A seller lost before that is owed nothing."""
    models = train_purchase(plan, federation, accepted)
    sales = sell(plan, federation, accepted, request.books)
    return deliver(plan, federation, accepted, models, sales, request)


def repair(request: StudyRequest, store: Store, grid: Grid, watch: Watcher) -> Result:
    """Deliver the purchase again, from the store. No seller is asked, and nothing is sold."""
    plan, accepted = store.require(PLAN, Plan), store.require(ACCEPTANCE, Acceptance)
    keys = [accepted.key(SOLD, top_up) for top_up in range(accepted.top_ups + 1)]
    sales = [sale for key in keys for sale in store.require(key, list[Sale])]
    sellers = [member.name for member in request.members if member.role == "seller"]
    with connect(request, grid, watch, optional=sellers, away=sellers) as federation:
        models = train_purchase(plan, federation, accepted)
        return deliver(plan, federation, accepted, models, sales, request)


def conduct(request: StudyRequest, grid: Grid, watch: Watcher) -> None:
    """Run the study, or what is left of it, and write its result and model to its folder."""
    if request.step == "browse":
        browse(request, grid, watch)
        listed = read_record(path := request.out / CATALOG_FILE, Catalog)
        listed = listed.model_copy(update={"currency": request.settings.currency})
        write_whole(path, listed.model_dump_json(indent=2) + "\n")
        return
    with closing(Store(request.out / STORE_FILE)) as store:
        check_may_go_on(store, request)
        result = store.read(RESULT, Result)
        bought = result and result.status == "bought" and result.rows == wanted_rows(store, request)
        if bought and request.repair:
            result = repair(request, store, grid, watch)
        elif not (request.step == "accept" and result and bought):
            result = attended(study, request, grid, watch)
        result = headed(result, store, request)
        publish(result.model_copy(update={"exchanges": store.exchanges()}), store, request)
    outdated = result.status == "quoted" and result.revision != request.revision
    if outdated and request.step != "quote":
        gone = " ".join(f"'{name}' takes no part: {why}." for name, why in result.excluded.items())
        raise MarketError(
            f"nothing was bought, since the purchase lost a seller. {gone} The study now holds a "
            "new quote, which `fedmarket accept` buys"
        )
