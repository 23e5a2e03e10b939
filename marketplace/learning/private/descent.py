"""Descent with Nesterov's momentum along noisy directions, which ends in an average."""

from dataclasses import dataclass

import numpy as np

from marketplace.learning.private.network import Network

_MOMENTUM = 0.9
_STRONGEST = 0.5  # A step of decay takes at most this share of a weight, or it would overshoot.
_AVERAGED = 0.5  # the share of the rounds, at the end
_DEEP_DRIFT, _DEEP_RATE = 0.7, 0.5  # the shares of a linear model's that suit hidden layers


@dataclass(frozen=True)
class Descent:
    """A state (3, size) holds the weights, their velocity and their average."""

    network: Network
    rounds: int
    noise: float  # the standard deviation in each entry of a round's mean gradient
    given_rate: float | None = None

    @property
    def rate(self) -> float:
        """It lets the noise of all rounds move an output by about the task's `drift`."""
        task, deep = self.network.task, self.network.deep
        drift = task.drift * (_DEEP_DRIFT if deep else 1)
        rate = (1 - _MOMENTUM) * drift / (self.noise * self.rounds**0.5)
        return self.given_rate or min(rate, task.fastest_rate * (_DEEP_RATE if deep else 1))

    def decay(self, people: float) -> np.ndarray:
        """The pull (size,) towards the start, which spares the intercepts.

        It is a Gaussian prior's, for the errors of the sample and of the noise together.
        """
        network, task = self.network, self.network.task
        noise = self.noise**2 / self.rounds * (network.shapes[0][0] - 1) / task.usual_curvature
        found = np.full(network.size, (1 / people + noise) / task.prior_variance)
        network.matrices(found)[0][-1] = 0
        return np.minimum(found, _STRONGEST / self.rate)

    def start(self, seed: int) -> np.ndarray:
        return np.vstack([self.network.start(seed), np.zeros((2, self.network.size))])

    def step(self, state: np.ndarray, gradient: np.ndarray, done: int) -> np.ndarray:
        averaged = max(round(_AVERAGED * self.rounds), 1)
        velocity = _MOMENTUM * state[1] + gradient
        weights = state[0] - self.rate * (gradient + _MOMENTUM * velocity)
        average = state[2] + weights / averaged * (done >= self.rounds - averaged)
        return np.stack([weights, velocity, average])
