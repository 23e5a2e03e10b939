"""`value_arrays`."""

import numpy as np
import pandas as pd
import pytest

from marketplace import api
from marketplace.errors import InputError
from tests.helpers import blobs

(X, Y), (BUYER_X, BUYER_Y) = (blobs(np.random.default_rng(seed), 100) for seed in range(2))
FRAME, BUYER = pd.DataFrame(X).add_prefix("c"), (pd.DataFrame(BUYER_X).add_prefix("c"), BUYER_Y)


def distance(x, y):
    return api.value_arrays({"a": (x, y)}, BUYER).distance


def test_columns_are_matched_by_name_where_they_can_be():
    reordered, renamed = FRAME.iloc[:, ::-1], FRAME.add_prefix("other ")
    assert distance(reordered, Y) == distance(renamed, Y) == distance(X, Y)


def test_a_missing_label_is_no_class():
    labels = pd.Series([*Y[:80], *[None] * 20], dtype=object)
    assert distance(X, labels) == distance(X[:80], Y[:80])


@pytest.mark.parametrize(
    ("sellers", "says"),
    [
        ([(X, Y)], "^sellers must map"),
        ({1: (X, Y)}, "^sellers must map"),
        ({"p": [X, Y]}, r"^p: give a tuple \(x, y\)"),
        ({"p": (X, Y[1:])}, "^p: x has 100 rows"),
        ({"p": (FRAME.assign(c0="text"), Y)}, "^p: x must be an array of numbers"),
        ({"p": (FRAME.iloc[:, ::-1].rename(columns={"c0": "z"}), Y)}, "^p: .*'c11'"),
    ],
)
def test_a_mistake_names_the_party(sellers, says):
    with pytest.raises(InputError, match=says):
        api.value_arrays(sellers, BUYER)
