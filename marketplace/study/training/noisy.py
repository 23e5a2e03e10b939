"""Training from the sellers' noisy sums. All else that happens here only post-processes those.

A guarantee pays for one purchase and for no trial. A step that is asked again costs nothing more.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from flwr.app import Message

from marketplace.federation.dispatcher import Dispatcher, Questions
from marketplace.federation.messages import Agreement, Arrays, Payload, Term
from marketplace.federation.private import Gradient, LeafSums, Step
from marketplace.federation.profile import Terms
from marketplace.learning.learners import agreed_learner, start_seed
from marketplace.learning.learners.corrected import Corrected, trees_of
from marketplace.learning.learners.fixed_features import FixedLearner
from marketplace.learning.learners.trees import Trees
from marketplace.learning.learners.trees.columns import BINS
from marketplace.learning.private.descent import Descent
from marketplace.learning.private.statistics import Statistics
from marketplace.learning.private.trees import RandomSplits, step_sensitivity, step_share
from marketplace.privacy.guarantee import budget_of
from marketplace.seeds import key_of
from marketplace.selection.trial import Trial
from marketplace.study.plan import Plan
from marketplace.study.training.averaging import builder
from marketplace.study.training.loop import Algorithm, named_under, within
from marketplace.study.training.sums import OpenSum
from strategies import Round

_JUDGED_SHARE = 0.25  # The models of the earlier rows only set the blend's weights and its score.


def training_share(terms: Terms, judged: bool = False) -> float:
    """Of the budget for training, for the delivered models or for those that are judged."""
    if terms.trainings == 1:
        return 1.0
    return _JUDGED_SHARE if judged else 1 - _JUDGED_SHARE


class Noisy(Algorithm):
    """`share` is this model's part of a training's budget."""

    charged = True

    def __init__(
        self, plan: Plan, dispatcher: Dispatcher, agreement: Agreement, sums: OpenSum, share: float
    ) -> None:
        self._plan, self._nodes, self._agreement = plan, dispatcher.nodes, agreement
        self._sums, self._portion = sums, share
        self._learner = agreed_learner(agreement)
        self.model_bytes = self.message_bytes = 4 * self._learner.size

    def _begin(self, trials: Sequence[Trial]) -> Trial:
        [self._trial] = trials
        self._share = self._portion * training_share(self._agreement.terms, self._trial.judged)
        rows = self._plan.order.by_name(self._trial.rows)
        self._bought = {name: count for name, count in sorted(rows.items()) if count}
        return self._trial

    def _sigma(self, share: float, sensitivity: float) -> float:
        """Of the noise in all sellers' sum, for a step that takes this share of the model's."""
        guarantee = self._agreement.terms.guarantee
        assert guarantee is not None
        precision = share * self._share * budget_of(guarantee)
        return sensitivity * math.sqrt(self._sums.variance(self._bought) / precision)

    def _ask(
        self, kind: type[Step], number: int, share: float, size: int, sent: Mapping[str, Arrays]
    ) -> list[Message]:
        """The nonce names the step, so that asking again is the very same question."""
        judged, requests = self._trial.judged, {}
        step = self._agreement.terms.study, self._agreement.model.name, judged, number
        nonce = key_of(*step, *filter(None, [self._trial.top_up]))[:32]
        shared = {"shared": self._sums.shares_noise(self._bought)}
        for seller, rows in self._bought.items():
            term = Term(slot=0, partners=[name for name in self._bought if name != seller])
            masking = self._sums.masking([term], nonce, number)
            body = kind(
                agreement=self._agreement,
                rows=rows,
                number=number,
                share=share * self._share,
                judged=judged,
                top_up=self._trial.top_up,
                masking=masking and masking.model_copy(update=shared),
            )
            requests[seller] = Payload.of(body, **sent[seller])
        self._size = size
        self._asked = Questions(self._nodes, requests, "train", dict.fromkeys(requests, 8 * size))
        return self._asked.messages

    def _parts(self, replies: list[Message]) -> np.ndarray:
        return self._sums.parts(self._asked.answers(replies), self._size)


class NoisyDescent(Noisy):
    """The platform takes each seller's local steps for it, and the strategy combines them.

    Under a secure sum there is one step a round, in which all sellers count as one.
    """

    def __init__(
        self,
        plan: Plan,
        dispatcher: Dispatcher,
        agreement: Agreement,
        sums: OpenSum,
        share: float,
        statistics: Statistics,
    ) -> None:
        super().__init__(plan, dispatcher, agreement, sums, share)
        assert isinstance(self._learner, FixedLearner)
        self._model, self._network = self._learner, self._learner.network
        self._statistics = statistics
        self.rounds, self._steps = plan.training.rounds, math.ceil(plan.training.epochs or 1)

    def init(self, trials: Sequence[Trial], saved: Arrays) -> None:
        plan, people = self._plan, self._plan.people(self._begin(trials).rows)
        self._people = np.array([plan.order.by_name(people)[name] for name in self._bought])
        noise = self._sigma(1 / self.rounds, 2 * self._network.clip) / people.sum()
        self._descent = Descent(self._network, self.rounds, noise, plan.training.lr)
        mean = self._statistics.centre(people)
        self._centre = saved["centre"] if saved else self._model.centre(mean)
        start = self._descent.start(start_seed(self._agreement))
        self._first, self._decay = start[0], self._descent.decay(people.sum()) * self._model.decays
        self._state = saved["state"].reshape(start.shape) if saved else start
        # The descent has a momentum of its own, and each local step has its rate.
        chosen = plan.training.strategy.model_copy(update={"momentum": 0.0})
        sgd = self._agreement.sgd.model_copy(update={"lr": self._descent.rate, "momentum": 0.0})
        name = self._trial.strategy if chosen.name == "auto" else chosen.name
        agreement = self._agreement.model_copy(update={"sgd": sgd})
        build = builder(agreement.model, chosen, name)
        self._rule = build(agreement, [], self._nodes, plan.buyer, self._network.size)
        self._rule.state |= named_under("rule", saved)

    def ask(self, done: int) -> list[Message]:
        self._local, self._taken = np.tile(self._state[0], (len(self._bought), 1)), 0
        return self._gradients(done)

    def combine(self, done: int, replies: list[Message]) -> list[Message]:
        sums, rule, start = self._parts(replies), self._rule, self._state[0]
        sellers, people = list(self._bought), self._people
        if len(sums) < len(sellers):
            sellers, people, self._local = [""], people.sum(keepdims=True), self._local[:1]
        pulls = [rule.corrections(name, [0]).get("corrections", [0 * start])[0] for name in sellers]
        directions = sums / people[:, None] + rule.mu * (self._local - start) + pulls
        self._local, self._taken = self._local - self._descent.rate * directions, self._taken + 1
        if self._taken < self._steps:
            return self._gradients(done)
        steps = np.full(len(sellers), float(self._steps))
        combined = rule.checked(Round(0, sellers, start, self._local, people / people.sum(), steps))
        gradient = (start - combined) / (self._descent.rate * self._steps)
        pull = self._decay * (start - self._first)
        self._state = self._descent.step(self._state, gradient + pull, done)
        return []

    def state(self) -> Arrays:
        return {"state": self._state, "centre": self._centre} | within("rule", self._rule.state)

    def result(self) -> list[tuple[np.ndarray, float]]:
        """No seller tells its loss, and clipped gradients cannot diverge."""
        return [(self._network.uncentred(self._state[2], self._centre), 0.0)]

    def _gradients(self, done: int) -> list[Message]:
        centre, steps = self._centre.astype(np.float32), self.rounds * self._steps
        sent = {
            seller: {"weights": weights.astype(np.float32), "centre": centre}
            for seller, weights in zip(self._bought, self._local, strict=True)
        }
        number = done * self._steps + self._taken
        return self._ask(Gradient, number, 1 / steps, self._network.size, sent)


class NoisyBoosting(Noisy):
    """The first round counts the rows, and each further one grows a tree."""

    def __init__(
        self, plan: Plan, dispatcher: Dispatcher, agreement: Agreement, sums: OpenSum, share: float
    ) -> None:
        super().__init__(plan, dispatcher, agreement, sums, share)
        trees = trees_of(self._learner)
        assert isinstance(trees, Trees)
        self._trees, self.rounds = trees, 1 + trees.options.trees
        self._first = np.empty(0, np.float32)

    def follow(self, earlier: list[np.ndarray]) -> None:
        if isinstance(self._learner, Corrected):
            [self._first] = earlier

    def init(self, trials: Sequence[Trial], saved: Arrays) -> None:
        self._begin(trials)
        trees = self._trees
        self._fit = RandomSplits(
            trees.options, trees.columns, trees.task, start_seed(self._agreement)
        )
        self._fit.state |= {name: own.copy() for name, own in saved.items()}

    def ask(self, done: int) -> list[Message]:
        trees, size = self._trees, len(self._trees.columns) * BINS
        if done:
            self._fit.draw(done - 1)
            size = trees.options.leaves * (trees.task.margins + 1)
        [(weights, _)] = self.result()
        sent = {seller: {"weights": weights} for seller in self._bought}
        return self._ask(LeafSums, done, step_share(done, self.rounds - 1), size, sent)

    def combine(self, done: int, replies: list[Message]) -> list[Message]:
        total, trees = self._parts(replies).sum(axis=0), self._trees
        share = step_share(done, self.rounds - 1)
        sigma = self._sigma(share, step_sensitivity(done, trees.columns))
        if done:
            self._fit.grow(done - 1, total.reshape(trees.options.leaves, -1), sigma)
        else:
            self._fit.count(total.reshape(-1, BINS), sigma)
        return []

    def state(self) -> Arrays:
        return self._fit.state

    def result(self) -> list[tuple[np.ndarray, float]]:
        return [(np.append(self._first, self._fit.forest().vector()), 0.0)]
