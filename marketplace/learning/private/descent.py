"""Gradient descent with momentum on noisy mean gradients, which ends in an average."""

from dataclasses import dataclass

import numpy as np

from marketplace.federation.messages import Agreement
from marketplace.privacy.guarantee import noise_for, round_share
from marketplace.schema import Schema
from marketplace.tasks import private_task

BIAS = 0.3  # a constant feature
CLIP = 0.4  # the greatest length of one row's gradient
_MOMENTUM = 0.9
_AVERAGED = 0.4  # the share of the rounds, at the end


def charged_rounds(agreement: Agreement, rounds: int) -> int:
    """A purchase's trainings share the budget."""
    return rounds * agreement.terms.trainings


def round_noise(agreement: Agreement, rows: np.ndarray, rounds: int) -> float:
    """The noise in a round's mean gradient, for a purchase of `rows` (sellers,)."""
    assert agreement.terms.guarantee is not None
    each = noise_for(
        agreement.terms.guarantee, round_share(charged_rounds(agreement, rounds)), 2 * CLIP
    )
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
        """The rate lets the noise of all rounds move an output by about the task's `drift`."""
        task, averaged = private_task(self.layout), max(round(_AVERAGED * self.rounds), 1)
        rate = (1 - _MOMENTUM) * task.drift / (self.noise * self.rounds**0.5)
        velocity = _MOMENTUM * state[1] + gradient
        weights = state[0] - min(rate, task.fastest_rate) * velocity
        average = state[2] + weights / averaged * (done >= self.rounds - averaged)
        return np.stack([weights, velocity, average])

    def model(self, state: np.ndarray) -> np.ndarray:
        """The learner's vector: the weights of the uncentred features, and then the intercepts."""
        weights, bias = state[2, :-1], state[2, -1]
        return np.append(weights, BIAS * bias - self.centre @ weights).astype(np.float32)
