"""The distance that compares classes by name."""

import itertools
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import ot
import pytest
from safetensors.numpy import load, save
from scipy.spatial.distance import cosine
from sklearn.datasets import load_digits

from marketplace import api
from marketplace.errors import MarketError
from marketplace.experiments.harness import harness
from marketplace.formats.ledger import kept_cells
from marketplace.ot.groups import coarsen
from marketplace.ot.measure import UNNAMED, Measure
from marketplace.party.ledger import Ledger
from marketplace.party.owner import Owner
from marketplace.privacy.summaries import group, summarise
from marketplace.seeds import generator
from tests.helpers import blobs, on, write_market
from tests.unit.ot.test_distances import labelled, pot_distance

DP = "release=dp", "release.epsilon=8", "data.bounds={features:[-4,4]}"


def explicit_cost(x, y, wish, wanted):
    """docs/method.md, one pair at a time."""
    x, wish = labelled(x, y), labelled(wish, wanted)
    turned = dict.fromkeys(y, 0.0)
    for c, d in itertools.permutations(set(y) & set(wanted), 2):
        steps = [
            p[q == c].mean(axis=0) - p[q == d].mean(axis=0) for p, q in ((x, y), (wish, wanted))
        ]
        turned[c] = max(turned[c], min(1 - cosine(*steps), 0) ** 2)
    charges = [[(c != d) / 4 + 4 * turned[c] for d in wanted] for c in y]
    return ot.dist(x, wish) + ot.dist(wish, wish).mean() * np.array(charges)


@pytest.mark.parametrize("power", [1, 2])
def test_rows_equal_pot_with_an_explicit_cost(power):
    rng = np.random.default_rng(power)
    (x, y), (wish, wanted) = blobs(rng, 50, [0, 1, 2, 4]), blobs(rng, 80)
    sellers = {"a": blobs(rng, 40, [1, 3]), "b": (x, np.array([1, 0, 2, 3, 4])[y])}
    settings = "release=rows", f"release.power={power}", "data.scaling=none"
    result = api.value_arrays(sellers, (wish, wanted), *settings, mixture={"a": 0.3, "b": 0.7})
    half = generator("order", "buyer").permutation(80)[:40]
    cost = np.vstack([explicit_cost(*rows, wish[half], wanted[half]) for rows in sellers.values()])
    raw = [rows[0] for rows in sellers.values()]
    exact = pot_distance(raw, half, [0.3, 0.7], power, cost ** (power / 2))
    assert result.distance == pytest.approx(exact, rel=1e-5)


def overlapping(rng, rows, positive):
    """Two classes that a linear model tells apart two times in three."""
    y = (rng.random(rows) < positive).astype(int)
    return rng.normal(size=(rows, 6)) + 0.35 * y[:, None], y


@pytest.mark.parametrize(
    "release", [["release=rows"], ["release=groups"], [*DP, "data.labels=[0,1]"]]
)
def test_a_swapped_seller_loses_even_if_its_shares_suit_the_buyer(release):
    rng = np.random.default_rng(0)
    (x, y), buyer = overlapping(rng, 3000, 0.7), overlapping(rng, 1200, 0.3)
    sellers = {"honest": (x[::2] + 0.5, y[::2]), "swapped": (x[1::2] + 0.5, 1 - y[1::2])}
    named, paper = (
        api.value_arrays(sellers, buyer, *release, f"release.by_name={flag}", pilot=300, budget=300)
        for flag in ("true", "false")
    )
    assert named.sellers["swapped"].distance > 1.2 * named.sellers["honest"].distance
    assert named.mixture["swapped"] < 0.02
    assert paper.sellers["swapped"].distance < 1.2 * paper.sellers["honest"].distance


@pytest.mark.parametrize("names", [[0, 1, 2, 8, 4, 5, 6, 7, 3, 9], [1, 2, 3, 4, 5, 6, 7, 8, 9, 0]])
def test_renamed_digits_get_no_share(names):
    x, y = load_digits(return_X_y=True)
    sellers = {"honest": (x[::3], y[::3]), "renamed": (x[1::3], np.array(names)[y[1::3]])}
    assert api.value_arrays(sellers, (x[2::3], y[2::3]), budget=300).mixture["renamed"] < 0.02


def test_hundreds_of_classes_cost_one_number_for_each_point(tmp_path):
    rng = np.random.default_rng(0)
    centres, y = 3 * rng.normal(size=(300, 4)), np.arange(7200) % 300
    rows = [(centres[y] + rng.normal(size=(len(y), 4)), y) for _ in range(3)]
    sellers = {"honest": rows[0], "renamed": (rows[1][0], y ^ 1)}
    market = write_market(tmp_path / "m", sellers, rows[2])
    with harness([*on(market), "data.task=classification", "pilot=4000"]) as bench:
        sent = bench.workers[0].owner.release(bench.plan.release, 4000)
        for landscape in (bench.distances.landscape, bench.market.landscape):
            assert landscape.singles[1] > 1.5 * landscape.singles[0]
    assert sent.points.shape[1] == 3 * 4 + 1


def test_a_regression_is_left_as_it_was():
    x = np.random.default_rng(0).normal(size=(200, 3))
    parties = {"a": (x[:100], x[:100, 0])}, (x[100:], x[100:, 1])
    found = [api.value_arrays(*parties, f"release.by_name={f}").distance for f in ("true", "false")]
    assert found[0] == found[1]


def test_a_class_too_small_for_a_group_is_not_named():
    y = np.repeat([0, 1, 2, 3], [30, 20, 9, 2])
    x = np.random.default_rng(0).normal(size=(len(y), 2))
    measure = summarise(x, y, group(x, y, 10))
    masses = {c: measure.mass[measure.classes == c].sum() for c in set(measure.classes)}
    assert masses == {0: 30, 1: 20, UNNAMED: 11}


def test_coarsening_keeps_each_class_its_mass_and_its_centre():
    rng = np.random.default_rng(0)
    classes = np.repeat([UNNAMED, 0, 5], [30, 2, 200])
    fine = Measure(rng.normal(size=(232, 3)), rng.random(232) + 0.1, classes)
    coarse = coarsen(fine, 20)
    assert len(coarse.mass) < 40
    for name in set(classes):
        totals = [
            m.mass[m.classes == name] @ m.packed().points[m.classes == name] for m in (fine, coarse)
        ]
        assert totals[0] == pytest.approx(totals[1])


@pytest.mark.parametrize("name", [4, -2, 0.5])
def test_a_class_outside_the_study_is_refused(market, monkeypatch, name):
    def release(*arguments, honest=Owner.release):
        measure = honest(*arguments)
        measure.points[0, -1] = name
        return measure

    monkeypatch.setattr(Owner, "release", release)
    with pytest.raises(MarketError, match="names a class that the study does not have"):
        api.value(*on(market))


def test_names_cost_no_epsilon_on_top_of_an_earlier_release(market):
    settings = *on(market), *DP, "data.labels=[0,1,2,3]", "runtime.state=state"
    paper = api.value(*settings, "release.by_name=false", out="paper")
    named = api.value(*settings, out="named")
    ledgers = list(Path("state").rglob("ledger.db"))
    for path in ledgers:  # as an earlier version stored it
        with closing(sqlite3.connect(path)) as db, db:
            query = (
                "SELECT key, content FROM kept WHERE INSTR(content, CAST('point_of_row' AS BLOB))"
            )
            [(key, content)] = db.execute(query).fetchall()
            old = save({name: array for name, array in load(content).items() if name != "cells"})
            db.execute("UPDATE kept SET content = ? WHERE key = ?", (old, key))
    first, second = (api.value(*settings, out=out) for out in ("first", "second"))
    assert (
        first.sellers == second.sellers
        and first.sellers["c"].distance > paper.sellers["c"].distance
    )
    assert first.sellers["c"].distance == named.sellers["c"].distance
    assert len(ledgers) == 4
    for path in ledgers:
        with closing(Ledger(path.parent)) as ledger:
            assert ledger.spent()[0] == 8


def test_a_point_without_rows_gets_any_empty_cell_between_its_neighbours():
    cells, point_of_row = np.array([1, 3, 6, 1]), np.array([0, -1, 2, 0])
    drawn = Counter(tuple(kept_cells(cells, 8, point_of_row, 4)) for _ in range(600))
    assert set(drawn) == {(1, 2, 6, 7), (1, 4, 6, 7), (1, 5, 6, 7)}
    assert min(drawn.values()) > 130  # six standard deviations below a third
