"""Gradient descent with momentum on noisy mean gradients, which ends in an average."""

from dataclasses import dataclass

import numpy as np

from marketplace.federation.messages import Agreement
from marketplace.privacy.guarantee import noise_for, round_share
from marketplace.schema import Schema

BIAS = 0.3  # a constant feature
CLIP = 0.4  # the greatest length of one row's gradient
_MOMENTUM = 0.9
# The rate is set so that the noise of all rounds would move a row's output by about this much.
_DRIFT = {"classification": 2.0, "regression": 0.3}
# With little noise the rate is held below these, at which the descent is still stable.
_FASTEST = {"classification": 10.0, "regression": 1.0}
_AVERAGED = 0.4  # the share of the rounds, at the end


def round_noise(agreement: Agreement, rows: np.ndarray, rounds: int) -> float:
    """The noise in a round's mean gradient, for a purchase of `rows` (sellers,)."""
    assert agreement.terms.guarantee is not None
    each = noise_for(agreement.terms.guarantee, round_share(rounds), 2 * CLIP)
    return float(each * np.sqrt(np.count_nonzero(rows)) / rows.sum())


@dataclass(frozen=True)
class Descent:
    layout: Schema
    centre: np.ndarray  # of the features
    rounds: int
    noise: float  # the standard deviation in each entry of a round's mean gradient

    def start(self) -> np.ndarray:
        """A state (3, width + 1, outputs) holds the weights, their velocity and their average."""
        return np.zeros((3, len(self.centre) + 1, self.layout.outputs))

    def step(self, state: np.ndarray, gradient: np.ndarray, done: int) -> np.ndarray:
        task, averaged = self.layout.task, max(round(_AVERAGED * self.rounds), 1)
        rate = (1 - _MOMENTUM) * _DRIFT[task] / (self.noise * self.rounds**0.5)
        velocity = _MOMENTUM * state[1] + gradient
        weights = state[0] - min(rate, _FASTEST[task]) * velocity
        average = state[2] + weights / averaged * (done >= self.rounds - averaged)
        return np.stack([weights, velocity, average])

    def model(self, state: np.ndarray) -> np.ndarray:
        """The learner's vector: the weights of the uncentred features, and then the intercepts."""
        weights, bias = state[2, :-1], state[2, -1]
        return np.append(weights, BIAS * bias - self.centre @ weights).astype(np.float32)
