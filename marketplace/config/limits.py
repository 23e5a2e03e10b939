"""The limits that stop a slip of the hand before it exhausts the memory or overflows a number."""

from typing import Annotated

from pydantic import Field

Rows = Annotated[int, Field(gt=0, le=10**18)]  # They are counted in 64 bits.
LARGEST = 1e100  # Sums and squares of such numbers are still finite.
Amount = Annotated[float, Field(ge=0, le=LARGEST)]
Bound = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
LARGEST_FACTOR = 1_000_000  # in float32 arithmetic, where useful values are near 1 or below

MOST_CLASSES = 1_000
MOST_PASSES = 1_000_000  # over a purchase, in all rounds together
MOST_PRIVATE_ROUNDS = 1_000
MOST_STUDIES = 10_000  # of one --multirun
MOST_ROWS_A_ROUND = 1_000_000_000  # Sellers list a round's batches in advance, at 8 bytes a row.
MOST_STEPS_A_ROUND = 10_000_000  # that a seller's worker accepts
MOST_WEIGHTS = 250_000_000  # as float32, the largest value that the store's SQLite holds
MOST_EXTRA_ROWS = 20  # that a seller adds to an exact training, so that no two differ by fewer


def too_many_classes(count: int) -> str:
    return (
        f"{count:,} classes, and the limit is {MOST_CLASSES:,}; join some with data.recode, or set "
        "data.task=regression if the labels are quantities"
    )
