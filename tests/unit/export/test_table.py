"""The graph makes the same features of a table as `predict` does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from marketplace.config.reading import Conventions, Remembered
from marketplace.data.unseen import read_in_memory
from marketplace.export.check import session
from marketplace.export.graph import Graph
from marketplace.export.sources import Sources
from marketplace.export.table import Table
from marketplace.schema import Column, Schema, fold

WORDS = ["McDonald", "Straße", "µg/m²", "São  Paulo", "ΟΔΟΣ", "İzmir", "a.b (c)*", "東京", "ﬁn"]
WORDS += ["Ｆｕｌｌ", "None", "x\\d", "HS-grad", "½"]  # noqa: RUF001
NUMBERS = ["0", "1", "01", "1.0", "1,00", "+1", "1.000", "-1", "-01.0", "025", "25", "0025", "2.1"]
NUMBERS += ["2.10", "2,100", "-9", "-9.0", "0.50", "00", "10", "100", "True", "FALSE", "1e0"]
CELLS = [*WORDS, *NUMBERS, "", " ", "NA", "n/a", "?", "unknown", "McDonalds", "aXb (c)*", "M", "f"]
CELLS += [own(cell) for cell in CELLS for own in (str.upper, str.swapcase, " {}\u00a0".format)]
CELLS += ["Sa\u0303o Paulo", "STRASSE"]
LABELS = Conventions(value_labels={"c": {"1": "Male", "2.1": "Female"}})


def both(layout, reading, frame):
    graph, data = Graph(), read_in_memory(frame, reading, layout)
    graph.output("x", Table(graph, Sources(layout, reading)).features(), layout.shape)
    runner = session(graph.model({}).SerializeToString())
    return runner, data.inputs(np.arange(len(frame)), layout, missing=True)


@pytest.mark.parametrize(
    ("rules", "scaling"),
    [
        ({}, {}),
        ({"missing": ["-9", "99.9"]}, {"clipped": {0: 4}}),
        ({"recode": {"c": {"-9": None, "1": "2.5", "2.5": "1"}}}, {}),
        ({"convert": {"c": {"times": 38.67, "plus": -1}}, "missing": ["-9"]}, {}),
        ({}, {"squashed": {0: {"origin": 0.2, "knee": 3}}}),
    ],
)
def test_a_decimal_in_float32_becomes_the_very_feature_that_it_does_in_a_file(rules, scaling):
    """The least difference could take a row past a tree's fork on the other side."""
    rng = np.random.default_rng(0)
    digits, places = rng.integers(-(10**6), 10**6, 3000), rng.integers(0, 12, 3000)
    values = np.append(digits / 10.0**places, [0, 1, 2.5, -9, 99.9, 1234567, 0.01, np.nan])
    scaling |= {"columns": [Column(name="c")], "centre": [0.7], "scale": [1.3]}
    layout = Schema(kind="table", shape=(1,), task="regression", **scaling)
    runner, promised = both(layout, Remembered(**rules), pd.DataFrame({"c": values}))
    assert_array_equal(runner.run(None, {"c": values[:, None].astype("f4")})[0], promised)


@pytest.mark.parametrize(
    ("categories", "rules"),
    [
        (list(map(fold, WORDS)), {}),
        ([*map(fold, WORDS), *(f"kind {n}" for n in range(40)), "m"], {}),
        (["0", "1", "-1", "25", "2.1", "0.5", "10"], {}),
        (["025", "25", "2.1", "2.10", "01", "1"], {}),
        (["true", "false"], {}),
        (["na", "?", "-9", "unknown"], {"missing": []}),
        (["1", "-9", "unknown"], {"missing": ["-9", "Unknown"]}),
        (["0", "1", "25"], {"recode": {"c": {"M": "1", "F": "0", "025": None, "NA": "25"}}}),
        (["male", "female", "25"], {"conventions": LABELS}),
        (["m", "female"], {"conventions": LABELS, "recode": {"c": {"1": "m"}}}),
    ],
)
def test_every_spelling_is_matched_as_predict_matches_it(categories, rules):
    columns = [Column(name="c", categories=categories)]
    layout = Schema(kind="table", shape=(len(categories),), task="regression", columns=columns)
    runner, promised = both(layout, Remembered(**rules), frame := pd.DataFrame({"c": CELLS}))
    assert promised.any()
    assert_array_equal(runner.run(None, {"c": frame.to_numpy(object)})[0], promised)
    for cell, own in zip(CELLS, promised, strict=True):  # Alone, a usual one takes a shorter way.
        assert_array_equal(runner.run(None, {"c": np.array([[cell]], object)})[0][0], own, cell)
