"""Blends of both formats, their purchased models, and a study that stopped before its quote."""

import shutil

import pandas as pd

from marketplace import api
from tests.formats.samples import SAMPLES, assert_holds, log, succeed
from tests.helpers import result_in

SAMPLE = SAMPLES.with_name("2") / "blend"


def test_a_stored_blend_predicts_as_it_did(cli):
    succeed(cli, "predict", SAMPLE, "market/buyer.csv", "--output", "now.csv")
    then = pd.read_csv(SAMPLE / "predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), then, atol=1e-5)
    assert_holds(api.load_result(SAMPLE).model_dump(mode="json"), result_in(SAMPLE), 0)


def test_a_blend_with_text_of_its_own_predicts_as_it_did(cli):
    sample = SAMPLE.with_name("text")
    succeed(cli, "predict", sample, sample / "new.csv", "--output", "now.csv")
    then = pd.read_csv(sample / "predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), then, atol=1e-5)


def test_a_study_keeps_the_assessment_that_it_has(cli):
    shutil.copytree(SAMPLE / "unfinished", "out")
    before = len(log(cli, "out/parties/buyer")["sent"])
    succeed(cli, "run", *(SAMPLE / "command.txt").read_text().split(), "out=out")
    promised = ("rows", "baseline", "verdict", "predicted", "history", "models")
    assert_holds(result_in("out"), {key: result_in(SAMPLE)[key] for key in promised})
    assert_holds(result_in("out")["gain"], {"score": result_in(SAMPLE)["gain"]["score"]})
    kinds = [entry["kind"] for entry in log(cli, "out/parties/buyer")["sent"][before:]]
    assert kinds == ["hello", "finish"]
