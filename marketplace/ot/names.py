"""What the names of classes add to the squared cost of a move. The paper's distance ignores them.

Both charges are in units of the buyer's `spread`, so that they suit any release and any scaling.
"""

import numpy as np

from marketplace.ot.groups import merged
from marketplace.ot.measure import UNNAMED, Measure
from marketplace.ot.solver import ground_cost

# For a move between classes of different names. It is small, since a large one would favour any
# seller, however wrong its labels, that brings the classes' shares nearer to the buyer's.
_RENAMED = 0.25
# For every move out of a class that lies exactly the wrong way round. Overlapping classes need
# it, because there a point finds a partner of its own name nearby, even if that name is wrong.
_REVERSED = 4.0


def spread(measure: Measure) -> float:
    """The mean squared distance between two of its points."""
    centred = measure.points - np.average(measure.points, axis=0, weights=measure.mass)
    return 2 * float(np.average((centred**2).sum(axis=1), weights=measure.mass))


def surcharge(seller: Measure, buyer: Measure) -> np.ndarray:
    """The charge (n, m) for each move. An unnamed point of the buyer's accepts any name."""
    assert seller.classes is not None and buyer.classes is not None
    renamed = (seller.classes[:, None] != buyer.classes) & (buyer.classes != UNNAMED)
    shared = np.setdiff1d(np.intersect1d(seller.classes, buyer.classes), [UNNAMED])
    reversed_ = np.zeros(len(seller.mass))
    if len(shared) > 1:
        own = np.isin(seller.classes, shared)
        each = reversal(_centres(seller, shared), _centres(buyer, shared))
        reversed_[own] = each[np.searchsorted(shared, seller.classes[own])]
    return _RENAMED * renamed + _REVERSED * reversed_[:, None]


def reversal(sold: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each class, from 0 to 1, how far it lies the wrong way round from some other class.

    The step between two of the seller's class centres (classes, d) is compared with the same step
    at the buyer, so a shift of all the seller's rows plays no part. The cosine counts where it is
    negative, and is squared so that the small one between two steps of pure noise hardly does.

    >>> reversal(np.array([[6.0], [5.0], [9.0]]), np.array([[0.0], [1.0], [4.0]])).round(6)
    array([1., 1., 0.])
    """
    products = (sold - sold.mean(axis=0)) @ (wanted - wanted.mean(axis=0)).T
    opposed = products + products.T - np.add.outer(products.diagonal(), products.diagonal())
    lengths = ground_cost(sold, sold) * ground_cost(wanted, wanted)
    counts = (opposed > 0) & (lengths > 0)
    squared = np.divide(opposed**2, lengths, out=np.zeros_like(lengths), where=counts)
    return squared.max(axis=1).clip(max=1)


def _centres(measure: Measure, names: np.ndarray) -> np.ndarray:
    assert measure.classes is not None
    own = np.isin(measure.classes, names)
    groups = np.searchsorted(names, measure.classes[own])
    return merged(Measure(measure.points[own], measure.mass[own]), groups).points
