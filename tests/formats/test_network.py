"""A study of format 2, with the default strategy's velocity and a falling rate."""

import shutil

from tests.formats.samples import SAMPLES, assert_holds, log, succeed
from tests.helpers import result_in

SAMPLE = SAMPLES.with_name("2") / "network"


def test_an_unfinished_study_ends_as_if_it_had_not_been_stopped(cli):
    shutil.copytree(SAMPLE / "unfinished", "out")
    succeed(cli, "run", *(SAMPLE / "command.txt").read_text().split(), "out=out")
    assert_holds(result_in("out"), result_in(SAMPLE), 1e-3)
    kinds = [entry["kind"] for entry in log(cli, "out/parties/a")["sent"]]
    assert kinds.count("train") == 2 * 45
