"""How much a buyer wants each of a seller's points: the ratio of their two densities."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from marketplace.ot.measure import Measure
from marketplace.ot.names import spread
from marketplace.ot.solver import ground_cost, normalised

_LANDMARKS = 200  # at most, from each side; a kernel as wide as the data needs few
# A penalty keeps a rough picture of the buyer from tilting the demand. A few means of groups, above
# all, lie nearer to the centre than the rows do. So it falls with the buyer's points, to a floor.
_PENALTY, _LEAST_PENALTY = 0.25, 0.002


def demand(seller: Measure, buyer: Measure) -> np.ndarray:
    """A factor (n,) for each seller point's mass, which makes the seller look like the buyer.

    It minimises half the squared maximum mean discrepancy under a Gaussian kernel, plus a small
    multiple of the relative entropy to the seller as it is. Alike parties get factors near 1.
    """
    a, width = normalised(seller.mass), spread(seller) or 1.0
    penalty = max(_PENALTY / len(buyer.mass), _LEAST_PENALTY)
    marks = np.vstack([m.points[:: -(-len(m.mass) // _LANDMARKS)] for m in (seller, buyer)])

    def kernel(points: np.ndarray) -> np.ndarray:
        return np.exp(-ground_cost(points, marks) / width)

    basis = nystroem(kernel(marks))
    offered = kernel(seller.points) @ basis
    wanted = normalised(buyer.mass) @ kernel(buyer.points) @ basis

    def factors(tilt: np.ndarray) -> tuple[np.ndarray, float]:
        total = logsumexp(offered @ tilt, b=a)
        return np.exp(offered @ tilt - total), total

    def dual(tilt: np.ndarray) -> tuple[float, np.ndarray]:
        ratios, total = factors(tilt)
        value = total - tilt @ wanted + penalty / 2 * tilt @ tilt
        return value, (a * ratios) @ offered - wanted + penalty * tilt

    return factors(minimize(dual, np.zeros(len(wanted)), jac=True, method="L-BFGS-B").x)[0]


def nystroem(gram: np.ndarray) -> np.ndarray:
    """Maps kernel values at some landmarks to features whose inner products are the kernel's."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-8 * values[-1]
    return vectors[:, kept] / np.sqrt(values[kept])
