"""The stages after the quote: formal training, and what each party receives."""

import numpy as np

from marketplace.errors import MarketError
from marketplace.federation.messages import Appraise, Deliver, Payload, Settle
from marketplace.files import write_whole
from marketplace.learning.learners import agreed_learner
from marketplace.learning.modelfile import MODEL_FILE, save_model
from marketplace.records import Frozen
from marketplace.seeds import derive
from marketplace.selection.trial import Trial
from marketplace.study.distances import Distances
from marketplace.study.handshake import Handshake
from marketplace.study.quote import Quote
from marketplace.study.request import StudyRequest
from marketplace.study.result import Achieved, Result
from marketplace.study.stage import Federation, remembered
from marketplace.study.training import make_trainer
from strategies.base import read_scores


class Receipt(Frozen):
    achieved: Achieved | None


@remembered("appraisal", exchanges=1)
def send_row_scores(federation: Federation, market: Handshake, distances: Distances) -> bool:
    """Send each seller the gradients of its own points, at the even split."""
    gradients = distances.landscape.point_gradients(distances.market.even)
    payloads = [Payload.of(Appraise(release=market.release), gradients=own) for own in gradients]
    federation.dispatcher.ask(dict(zip(market.order.sellers, payloads, strict=True)))
    return True


def train_purchase(federation: Federation, market: Handshake, quote: Quote) -> np.ndarray:
    """Formal training, which is one more trial, on the rows that were bought."""
    assert quote.result.rows is not None and quote.result.strategy is not None
    rows, settings = np.array(list(quote.result.rows.values())), market.settings
    seed, source = derive(settings.seed, "formal"), market.order.source
    formal = Trial(
        rows / rows.sum(), rows, quote.result.strategy, quote.samples_per_round, seed, source
    )
    trainer = make_trainer(federation, settings, market.order, market.agreement)
    [formal] = trainer.train("formal", "Formal training", [formal], scored=False)
    if formal.loss is None or formal.weights is None:
        raise MarketError("formal training diverged; try a lower training.lr and another out=")
    return formal.weights


def deliver(federation: Federation, market: Handshake, quote: Quote, weights: np.ndarray) -> Result:
    """Save the model in the study's folder, hand it over, and add its score to the quote."""
    learner, reading = agreed_learner(market.agreement), market.settings.data.reading()
    save_model(market.request.out / MODEL_FILE, learner, weights, reading)
    receipt = _hand_over(federation, market, quote, weights)
    return quote.result.model_copy(update={"achieved": receipt.achieved})


@remembered("delivery", exchanges=1)
def _hand_over(
    federation: Federation, market: Handshake, quote: Quote, weights: np.ndarray
) -> Receipt:
    """The model goes to the buyer, and a statement to each seller."""
    agreement, buyer = market.agreement, federation.dispatcher.roster.buyer
    requests = {
        name: Payload.of(Settle(terms=agreement.terms, statement=seller.statement))
        for name, seller in quote.result.sellers.items()
        if seller.statement is not None
    }
    requests[buyer] = Payload.of(Deliver(agreement=agreement), weights=weights[None])
    [score] = read_scores(buyer, federation.dispatcher.ask(requests)[buyer], 1, agreement)
    if score is None and market.order.labelled:
        raise MarketError("the trained model's outputs overflow; try a lower training.lr")
    return Receipt(
        achieved=score and Achieved(score=score.value, error=score.error, rows=score.rows)
    )


def publish(federation: Federation, request: StudyRequest, result: Result) -> Result:
    """Write result.json, and keep its content in the store for the report."""
    result = result.model_copy(update={"format": 2, "exchanges": federation.store.exchanges()})
    federation.store.put("result", result.model_dump(mode="json"))
    federation.store.compact()
    write_whole(request.out / "result.json", result.model_dump_json(indent=2) + "\n")
    return result
