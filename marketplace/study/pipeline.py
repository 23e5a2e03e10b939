"""The studies `run`, `value` and `train`, each a short list of stages.

The store remembers what every stage found, so running a list again resumes it.
"""

from flwr.serverapp import Grid

from marketplace.events import Watcher
from marketplace.study.delivery import deliver, publish, send_row_scores, train_purchase
from marketplace.study.distances import Distances, collect_releases
from marketplace.study.handshake import Handshake, handshake
from marketplace.study.order import order_to_run, order_to_train, order_to_value
from marketplace.study.quote import Quote, quote_distances, quote_mixture, quote_recommendation
from marketplace.study.rehearsal import rehearse
from marketplace.study.request import StudyRequest
from marketplace.study.result import Result
from marketplace.study.stage import Federation, connect, remembered
from marketplace.study.trials import make_selector, run_trials


def run_study(federation: Federation, request: StudyRequest) -> Result:
    market = handshake(federation, request, order_to_run, request.settings.model)
    distances = collect_releases(federation, market)  # eq. 6 and 7
    choose = quote_by_trials if market.order.tries else quote_mixture
    quote = choose(federation, market, distances)
    send_row_scores(federation, market, distances)  # eq. 5
    if quote.result.rows is None:  # The target is out of reach, so nothing is bought.
        return quote.result
    models = train_purchase(federation, market, quote)
    return deliver(federation, market, quote, models)


@remembered("quote")
def quote_by_trials(federation: Federation, market: Handshake, distances: Distances) -> Quote:
    selector = make_selector(market, distances)
    while trials := selector.ask():  # Algorithm 1
        selector.tell(run_trials(federation, market, selector, trials))
    judged = market.agreement.own_rows and market.settings.selector.name == "guarded"
    rehearsal = rehearse(federation, market, distances.market, selector) if judged else None
    return quote_recommendation(federation, market, distances, selector, rehearsal)  # Algorithm 2


def value_study(federation: Federation, request: StudyRequest) -> Result:
    market = handshake(federation, request, order_to_value, model=None)
    distances = collect_releases(federation, market)
    quote = quote_distances(federation, market, distances)
    send_row_scores(federation, market, distances)
    return quote.result


def train_study(federation: Federation, request: StudyRequest) -> Result:
    market = handshake(federation, request, order_to_train, request.settings.model)
    distances = collect_releases(federation, market)
    quote = quote_mixture(federation, market, distances)
    models = train_purchase(federation, market, quote)
    return deliver(federation, market, quote, models)


STUDIES = {"run": run_study, "value": value_study, "train": train_study}


def conduct(request: StudyRequest, grid: Grid, watch: Watcher) -> Result:
    """Run the study, or what is left of it, and write its result and model to its folder."""
    with connect(request, grid, watch) as federation:
        return publish(federation, request, STUDIES[request.command](federation, request))
