"""The data sets that are made here."""

from collections import Counter

import numpy as np

from marketplace.data.public import load


def test_no_shifted_digit_of_the_test_split_was_seen_at_another_place():
    digits, shifted = load("digits"), load("shifted_digits")
    padded = np.pad(digits.x, [(0, 0), (1, 1), (1, 1)])
    origins = {
        image[down : down + 8, right : right + 8].tobytes(): number
        for number, image in enumerate(padded)
        for down, right in np.ndindex(3, 3)
    }
    found = [origins[image.tobytes()] for image in shifted.x]
    counts = Counter(found)
    assert (digits.y[found] == shifted.y).all()
    assert [counts[number] for number in found[-shifted.test :]] == [1] * 300
    assert len({image.tobytes() for image in shifted.x}) == len(found) == 2 * 1797 - 300
