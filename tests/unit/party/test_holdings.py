"""A seller knows each buyer's sample and purchases again, whatever becomes of its file."""

from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from marketplace.config.compose import configure
from marketplace.design import Period
from marketplace.federation.profile import Terms
from marketplace.party.policy import Policy
from seller_client import Seller
from tests.real_rows import readings, visits

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.normal(size=(400, 7)).round(3), columns=[*"abcdef", "label"])


@contextmanager
def holdings(frame=ROWS, **rules):
    frame.to_csv("rows.csv", index=False)
    with closing(Seller("own", Path("rows.csv"), Policy(**rules), Path("state"))) as seller:
        for study, buyer in ("1", "Lab"), ("2", "lab"), ("3", "shop"):
            seller.holdings.introduce(study, buyer)
        yield seller.holdings


def terms(study, draw, period=None):
    release = configure([]).release
    return Terms(
        study=study, seed=0, pilot=1000, release=release, labelled=True, draw=draw, period=period
    )


def test_the_first_lot_decides_a_buyers_sample_for_good():
    with holdings() as own:
        first, again, other = (own.sample(terms(s, int(s)), 50) for s in "123")
        assert np.array_equal(first, again) and len(np.intersect1d(first, other)) < 20
        assert np.array_equal(own.sample(terms("2", 9), 20), first[:20])
        assert own.seen("2") == 50


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.sort_values("a"),
        lambda rows: pd.concat([rows + 9, rows]),
        lambda rows: rows.assign(g=1.5 * rows.a),
        lambda rows: rows.assign(b=rows.b * 38.67),
    ],
    ids=["sorted", "more rows", "a further column", "another unit"],
)
def test_the_sample_and_the_purchase_outlive_a_changed_file(change):
    with holdings() as own:
        sample = ROWS.label[own.sample(terms("1", 1), 50)].tolist()
        own.record("1", np.arange(100, 220), 120)
    with holdings(changed := change(ROWS).reset_index(drop=True)) as own:
        assert changed.label[own.sample(terms("2", 2), 50)].tolist() == sample
        assert changed.label[own.owned("2")].tolist() == ROWS.label[100:220].tolist()
        assert own.paid("LAB") == 120 and own.seen("2") == 50
        assert not len(own.owned("1")) and not len(own.owned("3"))


def test_a_lost_row_is_replaced_with_enough_others_to_hide_it():
    with holdings() as own:
        first = own.sample(terms("1", 1), 50)
    with holdings(rest := ROWS.drop(first[3])) as own:
        second = rest.index[own.sample(terms("2", 2), 50)]
        assert len(second) == 50 and len(np.setxor1d(first, second)) >= 20
        assert own.seen("2") == len(np.union1d(first, second))


def test_a_sample_shows_few_people_and_none_of_the_days_that_judge():
    with holdings(people := visits(0, 100)) as own:
        assert people.patient_id[own.sample(terms("1", 1), 50)].nunique() == 10
    period = Period(start=19_300, end=19_800)
    with holdings(days := readings(0, 400)) as own:
        latest = days.date[own.sample(terms("3", 1, period), 50)].max()
        assert latest < pd.Timestamp(0) + pd.Timedelta(days=period.start) < days.date.max()


def test_an_older_policy_with_large_trainings_lends_one_of_them():
    assert Policy(min_update=200).sample_rows == 200
    assert Policy(free_rows="all").sample_rows is None
