"""Studies that the release left half done end as they would have ended under it."""

import hashlib
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from tests.formats.samples import SAMPLES, assert_holds, log, stored, succeed, take
from tests.helpers import result_in


def killed(name):
    take(f"unfinished/{name}/killed", ".")
    [store] = Path().rglob("study.db")
    return store.parent


def settled(result):
    """The release lists an offer of the frontier once or twice, as the processor rounds."""
    offers = {tuple(offer["rows"].values()): offer for offer in result["frontier"] or []}
    return result | {"frontier": list(offers.values())}


def assert_resumes(cli, name, out):
    sample = SAMPLES / "unfinished" / name
    trained, promised = stored(sample / "trained.json"), stored(sample / "result.json")
    before = {seller: log(cli, out / "parties" / seller)["sent"] for seller in trained["killed"]}
    succeed(cli, *(sample / "command.txt").read_text().split())

    assert [store.parent for store in Path().rglob("study.db")] == [out]
    for seller, earlier in before.items():
        sent = log(cli, out / "parties" / seller)["sent"]
        rounds = [[entry["kind"] for entry in own].count("train") for own in (earlier, sent)]
        assert rounds == [trained["killed"][seller], trained["resumed"][seller]]
        assert sent[: len(earlier)] == earlier
    assert_holds(settled(result_in(out)), settled(promised), 1e-3)
    model = load_file(out / "model.safetensors")
    for key, weights in load_file(sample / "model.safetensors").items():
        assert model[key] == pytest.approx(weights, abs=1e-3), key


def test_a_study_killed_in_a_wave_goes_on_with_its_controls(cli):
    assert_resumes(cli, "wave", killed("wave"))


def test_a_study_killed_in_formal_training_keeps_its_folder_and_its_defaults(cli):
    assert_resumes(cli, "formal", killed("formal"))


def test_a_study_stopped_between_waves_is_found_by_its_markets_path(cli):
    out, place = killed("target"), hashlib.sha256(bytes(Path("market").resolve())).hexdigest()
    assert_resumes(cli, "target", out.rename(out.with_name(out.name[:-4] + place[:4])))
