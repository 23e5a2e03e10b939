"""Training by gradient descent on the platform, from the sellers' noisy sums of gradients."""

import secrets
from collections.abc import Sequence

import numpy as np
from flwr.app import Message

from marketplace.federation.dispatcher import Dispatcher, Questions
from marketplace.federation.messages import Arrays, Payload
from marketplace.federation.private import Gradient
from marketplace.learning.learners import agreed_learner
from marketplace.learning.private.descent import Descent, charged_rounds, round_noise
from marketplace.learning.private.statistics import Statistics
from marketplace.selection.trial import Trial
from marketplace.study.plan import Plan
from marketplace.study.training.loop import Algorithm
from marketplace.study.training.sums import OpenSum


class NoisyDescent(Algorithm):
    """A study's epsilon pays for no trial. A round that is asked again costs nothing more."""

    charged = True

    def __init__(
        self, plan: Plan, dispatcher: Dispatcher, statistics: Statistics, sums: OpenSum
    ) -> None:
        self._plan, self._nodes, self._statistics = plan, dispatcher.nodes, statistics
        self._sums, self.rounds = sums, plan.training.rounds
        self.model_bytes = self.message_bytes = 4 * agreed_learner(plan.agreement).size

    def init(self, trials: Sequence[Trial], saved: Arrays) -> None:
        [trial], agreement = trials, self._plan.agreement
        self._bought = {name: n for name, n in self._plan.order.by_name(trial.rows).items() if n}
        self._judged = trial.judged
        centre = saved["centre"] if saved else self._statistics.centre(trial.rows)
        noise = round_noise(agreement, trial.rows, self.rounds)
        self._descent = Descent(agreement.layout, centre, self.rounds, noise)
        self._state = saved["state"] if saved else self._descent.start()

    def ask(self, done: int) -> list[Message]:
        nonce, weights = secrets.token_hex(16), self._state[0].astype(np.float32)

        def request(seller: str, rows: int) -> Payload:
            body = Gradient(
                agreement=self._plan.agreement,
                rows=rows,
                round=done,
                rounds=charged_rounds(self._plan.agreement, self.rounds),
                judged=self._judged,
                masking=self._sums.masking(seller, self._bought, nonce, done),
            )
            return Payload.of(body, weights=weights, centre=self._descent.centre.astype(np.float32))

        requests = {seller: request(seller, rows) for seller, rows in self._bought.items()}
        self._asked = Questions(self._nodes, requests)
        return self._asked.messages

    def combine(self, done: int, replies: list[Message]) -> list[Message]:
        total = self._sums.total(self._asked.answers(replies), "gradient", self._state[0].shape)
        rows = np.sum(list(self._bought.values()))
        self._state = self._descent.step(self._state, total / rows, done)
        return []

    def state(self) -> Arrays:
        return {"state": self._state, "centre": self._descent.centre}

    def result(self) -> list[tuple[np.ndarray, float]]:
        """No seller tells its loss, and clipped gradients cannot diverge."""
        return [(self._descent.model(self._state), 0.0)]
