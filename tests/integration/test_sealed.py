"""The delivered model is whole or refused, and `accept` repairs it for nothing."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import pytest

from marketplace import api
from marketplace.card import load_card
from marketplace.learning import delivered
from marketplace.learning.modelfolder import check, whole_files, write_files
from marketplace.learning.seal import unsealed
from marketplace.runtime import remote
from marketplace.runtime.queue import asking
from marketplace.sales import read_sales
from tests.formats.samples import SECOND, SEVENTH
from tests.helpers import QUICK, codes, patients, tables
from tests.market_site import Site

pytestmark = pytest.mark.usefixtures("rough_verdicts")
FILES = "model.safetensors", "trees.safetensors", "blend.safetensors"
SMALL = "trials=2", *QUICK[1:], "budget=60"


@pytest.fixture
def bought():
    market = tables("m", a=patients(1), buyer=patients(2, 60))
    Path("m/prices.yaml").write_text("a: 1")
    api.run(*market, *SMALL, out="out")
    return answers()


def answers(folder="out"):
    model = api.load_model(folder)
    return model.predict_proba(patients(3, 20).drop(columns="label")).round(5).tolist()


def state():
    return min(Path("out/parties/buyer/studies").iterdir())


def spoil(*folders, name="blend.safetensors"):
    for folder in folders:
        content = bytearray(Path(folder, name).read_bytes())
        content[-3] ^= 1
        Path(folder, name).write_bytes(content)


def test_any_fault_is_named_with_its_cure_and_a_copy_of_the_files_is_enough(bought, cli):
    copy = Path("copy")
    copy.mkdir()
    for path in Path("out").glob("*.safetensors"):
        shutil.copy(path, copy)
    assert answers(copy) == bought
    for name in FILES:
        whole = (copy / name).read_bytes()
        header = 8 + int.from_bytes(whole[:8], "little")
        for place in *range(0, header, 1 + 6 * (name != FILES[0])), header, len(whole) - 1:
            changed = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
            assert unsealed(changed) is None or not unsealed(changed).seal, (name, place)
        older = whole.replace(b'"seal"', b'"seam"')
        for content in None, b"", whole[:-4], older, whole[:-1] + b"!", SEVENTH / "bought" / name:
            (copy / name).unlink(missing_ok=True)
            if content is not None:
                (copy / name).write_bytes(
                    content if type(content) is bytes else content.read_bytes()
                )
            status, printed, errors = cli("predict", copy, "m/buyer.csv")
            assert (status, printed) == (2, "") and name in errors and "fedmarket accept" in errors
        (copy / name).write_bytes(whole)
    shutil.copy(copy / FILES[1], copy / FILES[0])
    with pytest.raises(api.InputError, match="not of one study"):
        check(copy)


def test_a_model_of_one_file_is_no_stand_in_for_another():
    market = tables("m", a=patients(1), buyer=patients(2, 60))
    for seed in 0, 1:
        alone = "model=linear", "own_rows=false", "training.rounds=1", "mixture={a:1}"
        api.train(*market, *alone, seed=seed, out=f"s{seed}")
    shutil.copy("s1/model.safetensors", "s0")
    with pytest.raises(api.InputError, match=r"card\.json and model\.safetensors are not of one"):
        api.predict("s0", "m/buyer.csv")
    api.accept("s0")
    assert api.predict("s0", "m/buyer.csv") != api.predict("s1", "m/buyer.csv")


@pytest.mark.parametrize(
    ("sample", "name", "fault", "says"),
    [
        (SEVENTH / "bought", "blend.safetensors", Path.unlink, "lacks blend.safetensors"),
        (SEVENTH / "bought", "trees.safetensors", lambda p: spoil(p.parent, name=p.name), "trees"),
        (SECOND / "blend", "trees.safetensors", Path.unlink, "trees.safetensors is missing"),
        (SECOND / "blend", "model.safetensors", lambda p: os.truncate(p, 2500), "is damaged"),
        (
            SECOND / "blend",
            "trees.safetensors",
            lambda path: shutil.copy(SECOND / "models/regression/trees.safetensors", path),
            "not of one study",
        ),
    ],
)
def test_an_older_model_is_checked_as_far_as_it_can_be(sample, name, fault, says):
    check(folder := shutil.copytree(sample, Path("old")))
    fault(folder / name)
    with pytest.raises(api.InputError, match=says):
        check(folder)


def test_a_write_that_stops_at_any_step_leaves_the_old_model_or_the_new(bought, monkeypatch):
    old, new = whole_files(Path("out")), whole_files(SEVENTH / "bought")
    found, real = [], {name: getattr(os, name) for name in ("replace", "fsync", "unlink", "rmdir")}
    for last in itertools.count():
        write_files(folder := Path(f"try{last}"), old)
        steps = itertools.count()

        def step(name, steps=steps, last=last):
            def call(*arguments, **options):
                if next(steps) >= last:  # As after a crash, nothing is tidied up either.
                    raise OSError(errno.ENOSPC, "No space left on device")
                return real[name](*arguments, **options)

            return call

        with monkeypatch.context() as patch:
            for name in real:
                patch.setattr(os, name, step(name))
            try:
                write_files(folder, new)
                break
            except OSError:
                pass
        found.append([old, new].index(whole_files(folder)))
        write_files(folder, old)
        assert whole_files(folder) == old
    assert found == sorted(found) and found.count(0) > 4 < found.count(1)
    assert {path.name for path in folder.iterdir()} == new.keys()


def test_a_model_that_is_replaced_while_it_is_opened_is_read_again(bought, monkeypatch):
    def replaced(folder):
        found = check(folder)
        write_files(folder, whole_files(SEVENTH / "bought"))
        return found

    monkeypatch.setattr(delivered, "check", replaced)
    assert delivered.open_delivered(Path("out")).card == check(SEVENTH / "bought").card


def test_accept_repairs_from_the_other_copy_and_else_from_the_store(bought):
    top_up = len(api.load_result("out").offers()) - 1
    result, sales = api.accept("out", offer=top_up), read_sales(Path("out"))
    before, sent = answers(), Path("out/parties/a/sent.jsonl").read_bytes()
    assert before != bought and load_card(Path("out")).provenance.bought == result.rows
    for fault in (
        lambda: spoil("out", name="trees.safetensors"),
        lambda: spoil(state()),
        lambda: Path("out/card.html").unlink(),
        lambda: spoil("out", state()),
        lambda: (shutil.rmtree("out/parties/buyer"), Path("out/model.safetensors").unlink()),
    ):
        fault()
        assert api.accept("out") == result
        assert answers() == answers(state()) == before and Path("out/card.html").exists()
        assert load_card(Path("out")).provenance.bought == result.rows
    assert read_sales(Path("out")) == read_sales(Path("out/parties/buyer")) == sales
    assert Path("out/parties/a/sent.jsonl").read_bytes() == sent

    patients(4, 80).to_csv("m/buyer.csv", index=False)
    spoil("out", state())
    anew = api.accept("out")
    assert "finished_anew" in codes(anew) and anew.achieved.rows == 40


def test_a_top_up_that_stops_keeps_the_model_that_was_there(bought, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("buyer_client.shelf.keep", stop)
        api.accept("out", offer=len(api.load_result("out").offers()) - 1)
    assert answers() == answers(state()) == bought
    assert sum(api.accept("out").rows.values()) > 60 and answers() != bought


def test_a_refit_is_repaired_from_its_spare_and_its_loss_is_told(bought, caplog):
    first = api.load_result("out")
    patients(4, 80).to_csv("more.csv", index=False)
    result, refitted = api.refit("out", "more.csv"), answers()
    spoil("out", state())
    assert api.accept("out") == result and answers() == refitted != answers(state()) == bought
    spoil("out", "out/spare")
    assert api.accept("out") == first and answers() == bought
    assert "run `fedmarket refit` again" in caplog.text


def test_a_kit_gets_its_model_again_and_the_platform_has_neither_blend_nor_card(monkeypatch, cli):
    monkeypatch.setattr(asking, "_POLL", 0.05)
    with Site({"north": "seller", "lab": "buyer"}) as site:
        site.kit("north").trust_everyone()
        site.run_queue()
        result = api.train(
            "runtime=remote",
            "mixture={north:1}",
            "runtime.kit=kits/lab",
            *SMALL,
            "privacy.exact=true",
            out="out",
        )
        before, [kept] = (
            api.predict("out", site.files["lab"]),
            site.kit("lab").state.glob("studies/*"),
        )
        spoil("out", kept)
        assert api.accept("out") == result and api.predict("out", site.files["lab"]) == before
        spoil(kept)  # The operator can repair it too, as one that began a study must.
        monkeypatch.setattr(
            remote, "drive", lambda request, _, __, watch: site.drive(request, watch)
        )
        platform = site.platform.state / "queue" / kept.name
        api.accept(platform)
        assert api.predict(kept, site.files["lab"]) == before
    assert (result.buyer, result.subject.label) == ("lab", "label")
    assert "Which columns matter" in Path("out/report.html").read_text()
    assert len(read_sales(platform)) == 1 and not list(site.platform.folder.rglob("card.*"))
    status, _, errors = cli("predict", platform, site.files["lab"])
    assert status == 2 and "platform's folder never has it" in errors
