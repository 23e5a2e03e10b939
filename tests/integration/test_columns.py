"""Parties whose tables have different columns."""

import numpy as np
import pytest

from marketplace import api
from marketplace.errors import InputError
from tests.helpers import BARE, QUICK, noted, patients, tables


def trained(name, study=BARE, **frames):
    frames = {"a": patients(0), "b": patients(1), "buyer": patients(2)} | frames
    return api.train(*tables(name, **frames), *study, "mixture={a:1,b:1}", out=f"{name}-out")


@pytest.mark.parametrize("column", ["dose", "ward"])
def test_a_column_that_a_seller_lacks_is_missing_in_its_rows(column):
    lacking = trained("lacking", QUICK, b=patients(1).drop(columns=column))
    blank = trained("blank", QUICK, b=patients(1).assign(**{column: np.nan}))
    assert lacking.achieved == blank.achieved
    [note] = noted(lacking, "column_lacking")
    assert (note.parties, note.columns) == (["b"], [column])


def test_a_column_that_only_one_side_has_is_left_out():
    noise = np.random.default_rng(0).normal(size=200)
    odd = trained("odd", b=patients(1).assign(pulse=noise), buyer=patients(2).assign(mood=noise))
    assert odd.achieved == trained("plain").achieved
    assert {n.code: (n.parties, n.columns) for n in odd.notes if n.columns} == {
        "check.renamed": (["b"], ["mood"]),
        "column_unwanted": (["b"], ["pulse"]),
        "column_unsold": (["buyer"], ["mood"]),
    }


def test_the_buyers_own_model_uses_a_column_that_no_seller_has():
    a, b = (patients(seed).drop(columns="dose") for seed in (0, 1))
    assert trained("own", QUICK, a=a, b=b).achieved.score > 0.92


def test_an_unlabelled_buyers_extra_column_may_be_its_label():
    with pytest.raises(InputError, match=r"'diagnosis'.* if that is its label"):
        trained("m", buyer=patients(2).rename(columns={"label": "diagnosis"}))
