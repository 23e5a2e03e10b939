"""The numbers of a secure sum: fixed-point words, which add up modulo 2^32 or 2^64.

Of each pair of sellers, one adds a mask and the other subtracts it, so only the sum can be read.
"""

from collections.abc import Iterable

import numpy as np

# By whether the words are wide: their type, and the value of 1. A seller's numbers, before their
# weights, stay below `largest`, which leaves the sum room.
_FORMS: dict[bool, tuple[type[np.signedinteger], type[np.unsignedinteger], float]] = {
    False: (np.int32, np.uint32, 2.0**22),
    True: (np.int64, np.uint64, 2.0**24),
}


def largest(wide: bool) -> float:
    signed, _, one = _FORMS[wide]
    return 0.99 * np.iinfo(signed).max / one


def word_type(wide: bool) -> type[np.unsignedinteger]:
    return _FORMS[wide][1]


def encode(values: np.ndarray, wide: bool) -> np.ndarray:
    signed, unsigned, one = _FORMS[wide]
    return np.rint(values * one).astype(signed).view(unsigned)


def total(terms: Iterable[np.ndarray], wide: bool) -> np.ndarray:
    """The sum of the values behind all sellers' words."""
    signed, _, one = _FORMS[wide]
    first, *rest = terms
    return sum(rest, first).view(signed) / one
