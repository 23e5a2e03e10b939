"""Blends of each format, their purchased models, and a study that stopped before its quote."""

import shutil
from pathlib import Path

import pytest

from marketplace import api
from marketplace.files import read_model
from marketplace.party.policy import Policy
from tests.formats.samples import (
    FOURTH,
    SECOND,
    assert_finishes,
    assert_holds,
    assert_predicts,
    command_in,
)
from tests.helpers import result_in

SAMPLE = SECOND / "blend"


def test_a_stored_blend_predicts_as_it_did(cli):
    assert_predicts(cli, SAMPLE, "market/buyer.csv", SAMPLE / "predictions.csv")
    assert_holds(api.load_result(SAMPLE).model_dump(mode="json"), result_in(SAMPLE), 0)


def test_a_blend_with_text_of_its_own_predicts_as_it_did(cli):
    sample = SAMPLE.with_name("text")
    assert_predicts(cli, sample, sample / "new.csv", sample / "predictions.csv")


def test_a_study_with_an_assessment_and_no_quote_finishes(cli):
    shutil.copytree(SAMPLE / "unfinished", "out")
    result = assert_finishes(cli, ["run", *command_in(SAMPLE), "out=out"], Path("out"))
    assert result["models"] == ["mlp", "trees"] and result["gain"] and result["baseline"]


@pytest.mark.parametrize("name", ["survival", "counts"])
def test_a_model_of_events_predicts_as_it_did(cli, name):
    sample = FOURTH / name
    assert_predicts(cli, sample, sample / "new.csv", sample / "predictions.csv")
    assert_holds(api.load_result(sample).model_dump(mode="json"), result_in(sample), 0)


def test_a_policy_keeps_the_roles_of_its_columns():
    reading = read_model(FOURTH / "policy.yaml", Policy).reading
    assert (reading.event, reading.group, reading.time) == ("died", "mrn", ["year", "month", "day"])
