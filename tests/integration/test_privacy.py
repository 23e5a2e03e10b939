"""What leaves a party, and what its policy stops."""

import hashlib
import json
import random
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer

from marketplace import api
from marketplace.config.settings import ModelSettings
from marketplace.data.public import _DEBIAN_FASHION
from marketplace.errors import InputError
from marketplace.experiments.harness import harness
from marketplace.federation.envelope import Envelope
from marketplace.federation.messages import Job, Payload, Train
from marketplace.party.owner import Owner
from marketplace.party.policy import Policy
from marketplace.privacy import mechanisms
from seller_client import Seller
from tests.helpers import QUICK, SHORT, blobs, on, set_policy, tamper, write_market


def with_terms(request, release=None, **changes):
    changes["release"] = request.terms.release.model_copy(update=release or {})
    return request.model_copy(update={"terms": request.terms.model_copy(update=changes)})


@pytest.mark.usefixtures("rough_verdicts")
def test_no_message_of_a_default_study_holds_a_raw_row(market, monkeypatch):
    def leaks(*settings, out):
        replies = []
        with monkeypatch.context() as patch:
            tamper(patch, lambda party, kind, reply: replies.append((party, reply)) or reply)
            api.run(*on(market), *settings, out=out)
        found = 0
        for party in ("a", "b", "c", "buyer"):
            x = np.load(next(market.rglob(f"{party}.npz")))["x"]
            own = [reply for sender, reply in replies if sender == party]
            sent = b"".join(reply.to_bytes() for reply in own)
            # As text, one cell alone can match the first digits of one of thousands of losses.
            written = [all(str(cell)[:7].encode() in sent for cell in row[:3]) for row in x]
            found += sum(written) + sum(row.tobytes() in sent for row in x)
            # A shift or a scaling would hide the bytes. It would not hide the rows' differences.
            [points] = [p.arrays["points"] for r in own for p in r.payloads if "points" in p.arrays]
            scale = json.loads(load_card(out))["layout"]["scale"]
            gaps = (points[1:, :12] - points[0, :12]) * 2 * scale
            found += sum(cdist(gaps, x - anchor).min() < 1e-3 for anchor in x)
        return found

    assert (
        leaks("trials=10", "training.rounds=3", "model.args.trees=10", "budget=450", out="default")
        == 0
    )
    assert leaks(*QUICK, "budget=450", "release=rows", "pilot=40", out="rows") > 0


def load_card(out):
    from safetensors import safe_open

    with safe_open(f"{out}/model.safetensors", "np") as file:
        return file.metadata()["fedmarket"]


def test_the_log_lists_every_reply_with_its_size_and_hash(market, monkeypatch, cli):
    sent = []
    tamper(monkeypatch, lambda party, kind, r: sent.append((party, kind, r.to_bytes())) or r)
    api.run(*on(market), *QUICK, out="out")
    log = json.loads(cli("log", "out/parties/a", "--json")[1])["sent"]
    assert [(row["kind"], row["size"], row["sha256"]) for row in log] == [
        (kind, len(content), hashlib.sha256(content).hexdigest())
        for party, kind, content in sent
        if party == "a"
    ]
    assert (
        len({row["study"] for row in log if row["kind"] != "browse"}) == 1
        and f"{len(log)} messages" in cli("log", "out/parties/a")[1]
    )


@pytest.mark.parametrize("party", ["b", "buyer"])
@pytest.mark.parametrize(
    ("policy", "settings", "rule"),
    [
        ("{}", ["release=rows"], "releases"),
        ("releases: [dp]", [], "releases"),
        ("min_group: 25", [], "min_group"),
        ("models: [cnn]", [], "models"),
        ("{}", ["model=custom", "model._target_=tests.models.Looped"], "models"),
        ("max_epsilon: 0.5", ["release=dp", "data.labels=[0,1,2,3]"], "max_epsilon"),
    ],
)
def test_a_request_against_policy_is_refused_by_its_rule(
    market, monkeypatch, party, policy, settings, rule
):
    replies = []
    tamper(monkeypatch, lambda sender, kind, r: replies.append((sender, kind, r)) or r)
    set_policy(market, party, policy)
    asked = *on(market), *SHORT, "own_rows=false", "pilot=60", *settings
    if party == "buyer":
        with pytest.raises(InputError, match=f"'buyer' refused: its policy's rule '{rule}'"):
            api.run(*asked)
    else:
        assert api.quote(*asked).excluded["b"].startswith(f"its policy's rule '{rule}'")
    answered = {kind for sender, kind, r in replies if sender == party and r.payloads}
    assert answered <= {"browse", "define", "hello"}


def test_the_worker_checks_every_request_not_just_the_first(market):
    set_policy(market, "a", "min_rows: 50\nmax_rows: 120")
    with harness([*on(market), "model=linear", "training.batch_size=32"]) as bench:
        agreed, weights = bench.plan, bench.averaging.start[None]

        def train(rows, steps=2, **changes):
            job = Job(rows=rows, steps=steps, sample_seed=0, order_seed=0, source="stock")
            agreement = agreed.agreement.model_copy(update=changes)
            return Payload.of(Train(agreement=agreement, jobs=[job]), weights=weights)

        encoded = agreed.release.layout.model_copy(update={"encoder": "some/encoder"})
        narrowed = agreed.release.layout.model_copy(update={"labels": ["7", "8", "9", "3"]})
        indexed = json.loads(train(60).body)
        indexed["jobs"][0]["indices"] = [7]
        for says, request in {
            "min_rows": train(49),
            "at least 50 rows, not 32": train(60, steps=1),
            "not in the study's list": train(60, layout=narrowed),
            "max_rows": train(121),
            "models": train(60, model=ModelSettings(name="custom", target="os.system")),
            "encoders": train(60, layout=encoded),
            "releases": Payload.of(with_terms(agreed.release, {"name": "rows"})),
            "min_group": Payload.of(with_terms(agreed.release, {"group_size": 2})),
            "not one that this version answers": Payload(json.dumps(indexed), {"weights": weights}),
        }.items():
            reply = bench.workers[0].answer(Envelope([request]))
            assert reply.status == ("declined" if "policy's rule" in reply.reason else "refused")
            assert not reply.payloads and says in reply.reason
        assert bench.workers[0].answer(Envelope([train(60)])).status == "ok"


def test_the_selector_keeps_within_declared_limits(market):
    set_policy(market, "a", "max_rows: 120")
    set_policy(market, "c", "min_rows: 80")
    result = api.run(*on(market), *QUICK, trials=20, budget=350)
    for rows in [result.rows, *(trial.rows for trial in result.history)]:
        assert rows["a"] <= 120 and (rows["c"] == 0 or rows["c"] >= 80)


def test_no_combination_of_releases_isolates_a_row(tmp_path):
    """Rows are unit vectors here, so a released point shows exactly which rows it averages."""
    rng = np.random.default_rng(0)
    rows = np.eye(120), np.r_[rng.integers(0, 3, 117), 3, 4, 4]  # two classes are too small
    market = write_market(tmp_path / "m", {"a": rows}, rows)
    with harness([*on(market), "pilot=40", "data.scaling=none", "release.sigma=0"]) as bench:
        asked, seen = bench.plan.release, []
        for _ in range(40):
            scale = rng.uniform(0.1, 10, 120)
            layout = asked.layout.model_copy(update={"scale": scale.tolist()})
            changes = {"pilot": int(rng.integers(30, 121)), "seed": int(rng.integers(99))}
            release = with_terms(asked, {"group_size": int(rng.integers(10, 15))}, **changes)
            described = with_terms(asked.described, **changes).model_copy(
                update={"moments": "columns"}
            )
            requests = [
                Payload.of(release.model_copy(update={"layout": layout})),
                Payload.of(described),
            ]
            summary, profile = bench.workers[0].answer(Envelope(requests)).payloads
            points = summary.arrays["points"]
            seen += [points[:, :120] > 0, points[:, 120:240] > 0]  # group means and class means
            seen.append([[m["mean"] > 0 for m in json.loads(profile.body)["moments"]]])
    patterns, counts = np.unique(np.vstack(seen).T, axis=0, return_counts=True)
    assert counts[patterns.any(axis=1)].min() >= 10  # each row always travels with nine others


def test_errors_sent_to_the_platform_quote_no_data_and_no_paths(market, monkeypatch, caplog):
    with harness(on(market)) as bench:
        for error in (InputError, ValueError):

            def fail(*_, error=error):
                raise error(f"{market}: secret cell")

            monkeypatch.setattr(Owner, "release", fail)
            reply = bench.workers[0].answer(Envelope([Payload.of(bench.plan.release)]))
            assert reply.status != "ok"
            assert b"secret" not in reply.to_bytes() and bytes(market) not in reply.to_bytes()
    assert caplog.text.count("secret cell") >= 2


def test_rare_categories_do_not_leave(tmp_path, monkeypatch):
    frame = pd.DataFrame(
        {"ward": ["east", "west"] * 49 + ["rare-one"] * 2, "label": [0, 0, 1, 1] * 25}
    )
    (tmp_path / "m/sellers").mkdir(parents=True)
    for name in ("sellers/a", "buyer"):
        frame.to_csv(tmp_path / f"m/{name}.csv", index=False)
    sent = []
    tamper(monkeypatch, lambda party, kind, r: sent.append(r.to_bytes()) or r)
    api.value(*on(tmp_path / "m"))
    assert b"east" in b"".join(sent) and b"rare-one" not in b"".join(sent)


def test_a_dp_release_is_made_once_and_its_cost_adds_up(market, cli, monkeypatch):
    monkeypatch.setattr(mechanisms, "_SYSTEM", random.Random(0))  # The scales only just show.

    def value(*settings, out):
        return api.value(
            *on(market), "release=dp", "release.epsilon=3", *settings, out=out
        ).distance

    first = value(out="1")
    assert value("seed=5", "pilot=50", out="2") == pytest.approx(first, rel=1e-5)
    [ledger] = Path("xdg").glob("*/*/a")
    assert json.loads(cli("log", ledger, "--json")[1])["epsilon"] == 3
    assert value("runtime.state=elsewhere", out="3") != first  # the seed does not fix the noise
    value("release.epsilon=4", out="4")
    with pytest.raises(InputError, match=r"'max_epsilon'.* epsilon 7 left of 8"):
        value("release.epsilon=7", out="5")
    assert value(out="6") == first


def test_a_second_summary_under_another_schema_is_paid_for(market):
    with harness([*on(market), "release=dp", "release.epsilon=3"]) as bench:
        asked, seller = bench.plan.release, bench.workers[0]
        other = asked.model_copy(
            update={"layout": asked.layout.model_copy(update={"centre": [1.0]})}
        )
        spent = [
            seller.answer(Envelope([Payload.of(r)])) and seller.ledger.spent()[0]
            for r in (asked, other)
        ]
    assert spent[0] == 3 and 3.5 < spent[1] < 6


def test_under_dp_a_label_that_one_row_has_never_leaves(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    x, y = blobs(rng, 2000)
    names = np.array(["Cat", "Dog", "Eel", "Fox", "Unicorn"])[np.r_[4, y[1:]]]
    market = write_market(tmp_path / "m", {"a": (x, names)}, (x[1:], names[1:]))
    sent = []
    tamper(monkeypatch, lambda party, kind, r: sent.append(r.to_bytes()) or r)
    result = api.run(*on(market), *QUICK, "release=dp", budget=2000, out="out")
    assert b"Unicorn" not in b"".join(sent) and result.achieved.score > 0.8
    assert set(api.predict("out", market / "buyer.npz")) == {"Cat", "Dog", "Eel", "Fox"}


def test_two_workers_share_one_ledger(market, tmp_path):
    path, state = market / "sellers/a.npz", tmp_path / "state"
    with (
        closing(Seller("a", path, Policy(), state)) as one,
        closing(Seller("a", path, Policy(), state)) as two,
    ):
        assert one.ledger.once("key", lambda: b"first") == two.ledger.once("key", lambda: b"second")


@pytest.mark.parametrize("data", ["table", "fashion"])
@pytest.mark.parametrize("release", ["rows", "groups", "dp"])
def test_the_audit_recovers_rows_only_where_they_were_released(cli, data, release):
    if data == "table":
        frame = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "label"})
        frame.to_csv("own.csv", index=False)
        bounds = {
            name: [column.min(), column.max()] for name, column in frame.astype(float).items()
        }
        where = ["own.csv", f"data.bounds={json.dumps(bounds)}"]
    elif _DEBIAN_FASHION.is_dir():
        where = ["market=iid", "market.sellers=1", "market.dataset=fashion", "pilot=500"]
    else:
        pytest.skip("needs Debian's dataset-fashion-mnist")
    paper = ["release.k=100"] * (release == "rows")
    assert cli("audit", *where, f"release={release}", *paper, "out=out")[0] == 0
    for name, found in json.loads(Path("out/audit.json").read_text()).items():
        assert found["identified"] > 0.9 if release == "rows" else found["identified"] < 0.01
        assert (
            found["membership_auc"] > 0.95 if release == "rows" else found["membership_auc"] < 0.7
        )
        assert Path(f"out/{name}.png").stat().st_size > 5_000


def test_arrays_are_valued_against_the_ledger_that_an_override_names():
    rng = np.random.default_rng(0)
    api.value_arrays({"a": blobs(rng, 50)}, blobs(rng, 50), "runtime.state=kept")
    assert Path("kept/a/ledger.db").exists()
