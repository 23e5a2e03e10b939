"""A study from end to end: release, trials, selection, formal training, delivery."""

from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from flwr.serverapp import Grid

from marketplace.errors import InputError, MarketError
from marketplace.events import Event, Watcher
from marketplace.federation.dispatcher import Dispatcher
from marketplace.federation.messages import Appraise, Deliver, Payload, Settle
from marketplace.federation.roster import Roster
from marketplace.files import write_whole
from marketplace.seeds import derive
from marketplace.selection.ascent import least_distance
from marketplace.selection.optimizer import afford
from marketplace.study.handshake import take_in
from marketplace.study.quote import Quoter
from marketplace.study.request import StudyRequest
from marketplace.study.result import Achieved, Result
from marketplace.study.store import STORE_FILE, Store
from strategies.base import read_scores

if TYPE_CHECKING:
    from marketplace.federation.batched import BatchedTrainer


def conduct(commission: StudyRequest, grid: Grid, watch: Watcher) -> Result:
    """Run the study, or what is left of it, and write its result and model to `out`."""
    with closing(Store(commission.out / STORE_FILE)) as store:
        return Study(commission, grid, watch, store).run()


class Study:
    def __init__(self, commission: StudyRequest, grid: Grid, watch: Watcher, store: Store) -> None:
        self.settings, self.out, self.store = commission.settings, commission.out, store
        patience = self.settings.runtime.patience
        self.dispatcher = Dispatcher(grid, Roster(commission.members), patience, watch)
        self.intake = take_in(commission.command, self.settings, self.dispatcher, store)
        self.brief, self.market = self.intake.brief, self.intake.market

    @cached_property
    def lockstep(self) -> "BatchedTrainer":
        from marketplace.federation.batched import BatchedTrainer  # `value` has no need of torch

        return BatchedTrainer(
            self.settings, self.intake.agreement, self.dispatcher, self.store, self.market.min_rows
        )

    def run(self) -> Result:
        if self.store.get("quote") is None:
            quote, effort = self._select()
            self.store.put("quote", {"result": quote.model_dump(mode="json"), "effort": effort})
        stored = self.store.get("quote")  # fixed before formal training starts
        result = Result.model_validate(stored["result"])
        if self.brief.command != "train":
            self._appraise()
        if self.brief.command != "value" and result.rows is not None:
            weights = self._train(result, stored["effort"])
            result = result.model_copy(update={"achieved": self._deliver(result, weights)})
        result = result.model_copy(update={"exchanges": self.store.exchanges()})
        self.store.put("result", result.model_dump(mode="json"))
        self.store.compact()
        write_whole(self.out / "result.json", result.model_dump_json(indent=2) + "\n")
        return result

    def _select(self) -> tuple[Result, float]:
        """The purchase, and the rows that each round of its training passes through."""
        brief, market, quoter = self.brief, self.market, Quoter(self.intake)
        if brief.tries:
            from marketplace.study.trials import Trials

            trials = Trials(self.intake, self.lockstep)
            choice = trials.select()
            self.dispatcher.watch(Event(text="Statements", total=1))
            quote = quoter.recommendation(choice, trials.waves)
            self.dispatcher.watch(Event(text="Statements", done=1, total=1))
            return quote, trials.formal_effort(choice.plan.budget)
        if brief.command == "value" and not (self.settings.budget or self.settings.spend):
            return quoter.valuation(None), 0.0
        mixture, path = brief.mixture, None
        if mixture is None:
            path = least_distance(market.landscape, brief.goal.caps(market))
            mixture = path[-1]
        plan = afford(market, brief.goal, mixture)
        if plan is None or (brief.mixture is not None and plan.rows[mixture == 0].any()):
            raise InputError("not even the smallest order of this mixture can be bought")
        return quoter.valuation(plan, path), brief.effort(plan.budget)

    def _appraise(self) -> None:
        """Send each seller the gradients of its own points, at the even split."""
        if self.store.get("appraisal") is None:
            gradients = self.intake.landscape.point_gradients(self.market.even)
            request = Appraise(release=self.intake.release)
            payloads = [Payload.of(request, gradients=own) for own in gradients]
            self.dispatcher.ask(dict(zip(self.brief.sellers, payloads, strict=True)))
            self.store.put("appraisal", True, exchanges=1)

    def _train(self, quote: Result, effort: float) -> np.ndarray:
        from marketplace.federation.batched import Entry
        from marketplace.learning.modelfile import MODEL_FILE, save_model

        assert quote.rows is not None and quote.strategy is not None
        rows, lockstep = np.array(list(quote.rows.values())), self.lockstep
        seed, source = derive(self.settings.seed, "formal"), self.brief.source
        entry = Entry(
            lockstep.course(rows, rows / rows.sum(), effort, seed, source), quote.strategy
        )
        [finished] = lockstep.train("formal", "Formal training", [entry], scored=False)
        if finished.loss is None or finished.weights is None:
            raise MarketError("formal training diverged; try a lower training.lr and another out=")
        lockstep.network.load(finished.weights)
        save_model(self.out / MODEL_FILE, lockstep.network, self.settings.data.reading())
        return finished.weights

    def _deliver(self, quote: Result, weights: np.ndarray) -> Achieved | None:
        """The model goes to the buyer, and a statement to each seller."""
        agreement, buyer = self.intake.agreement, self.dispatcher.roster.buyer
        if self.store.get("delivery") is None:
            requests = {
                name: Payload.of(Settle(terms=agreement.terms, statement=seller.statement))
                for name, seller in quote.sellers.items()
                if seller.statement is not None
            }
            requests[buyer] = Payload.of(Deliver(agreement=agreement), weights=weights[None])
            [score] = read_scores(buyer, self.dispatcher.ask(requests)[buyer], 1, agreement)
            if score is None and self.brief.labelled:
                raise MarketError("the trained model's outputs overflow; try a lower training.lr")
            achieved = score and {"score": score.value, "error": score.error, "rows": score.rows}
            self.store.put("delivery", {"achieved": achieved}, exchanges=1)
        achieved = self.store.get("delivery")["achieved"]
        return Achieved.model_validate(achieved) if achieved else None
