"""CombineWad and AggWad as functions of the mixture, with their gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from marketplace.ot.measure import Measure
from marketplace.ot.names import surcharge
from marketplace.ot.solver import c_transform, ground_cost, normalised, solve


@dataclass(frozen=True)
class Distance:
    """The distance at one mixture, and its centred gradient with one entry for each seller."""

    value: float
    gradient: np.ndarray


def _cost(seller: Measure, buyer: Measure, power: int, naming: float) -> np.ndarray:
    if not naming:
        return ground_cost(seller.points, buyer.points, power)
    squared = ground_cost(seller.points, buyer.points) + naming * surcharge(seller, buyer)
    return squared ** (power / 2)


class Landscape:
    """The distance from any mixture of the sellers' measures to the buyer's (eq. 7, section 4.2).

    Seller i's points share the mass p_i. `t` undoes the shrinking of eq. 6; `power` is 2 for W2
    and 1 for W1. `naming` is the unit of the charges for classes' names; 0 is the paper's distance.

    >>> at = lambda v: Measure.uniform(np.array([[v]]))
    >>> Landscape([at(0.0), at(4.0)], at(0.0)).at(np.array([0.75, 0.25])).value
    2.0
    """

    def __init__(
        self,
        sellers: Sequence[Measure],
        buyer: Measure,
        t: float = 0.0,
        power: int = 2,
        naming: float = 0.0,
    ) -> None:
        self.sellers = len(sellers)
        self._t, self._power = t, power
        self._cost = np.vstack([_cost(s, buyer, power, naming) for s in sellers])
        self._mass = np.concatenate([normalised(s.mass) for s in sellers])
        self._owner = np.repeat(np.arange(self.sellers), [len(s.mass) for s in sellers])
        self._buyer = normalised(buyer.mass)
        self._known: dict[bytes, Distance] = {}

    def at(self, mixture: np.ndarray) -> Distance:
        """CombineWad. At p_i = 0 the gradient is the slope of bringing that seller back."""
        mixture = normalised(mixture)
        key = mixture.round(12).tobytes()
        if key not in self._known:
            value, slopes = self._solve(mixture)
            gradient = np.bincount(self._owner, self._mass * slopes)
            self._known[key] = Distance(value, gradient - gradient.mean())
        return self._known[key]

    def values(self, mixtures: np.ndarray) -> np.ndarray:
        return np.array([self.at(mixture).value for mixture in mixtures])

    @cached_property
    def singles(self) -> np.ndarray:
        """Each seller's own distance to the buyer."""
        return self.values(np.eye(self.sellers))

    def aggregated(self, mixture: np.ndarray) -> float:
        """AggWad: the mixture's weighted mean of the sellers' own distances."""
        return float(normalised(mixture) @ self.singles)

    def point_gradients(self, mixture: np.ndarray) -> list[np.ndarray]:
        """Eq. 5 for each seller's points. A point with a high value pulls away from the buyer."""
        _, f = self._solve(normalised(mixture))
        calibrated = f - (f.sum() - f) / max(len(f) - 1, 1)
        return [calibrated[self._owner == seller] for seller in range(self.sellers)]

    def _solve(self, mixture: np.ndarray) -> tuple[float, np.ndarray]:
        """The distance, and its derivative by each point's mass up to a constant."""
        if len(mixture) != self.sellers:
            raise ValueError(f"a mixture needs {self.sellers} shares, not {len(mixture)}")
        mass = self._mass * mixture[self._owner]
        used = mass > 1e-15
        cost = self._cost if used.all() else self._cost[used]
        solution = solve(mass[used], self._buyer, cost)
        root = solution.cost ** (1 / self._power)
        chain = 1.0 if self._power == 1 else 0.5 / max(root, 1e-9)
        f = c_transform(self._cost, solution.g)
        return root / (1 - self._t), f * chain / (1 - self._t)
