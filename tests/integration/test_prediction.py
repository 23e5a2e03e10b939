"""`predict --output`, and the model as a scikit-learn estimator."""

import csv
import shutil
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import is_classifier, is_regressor
from sklearn.inspection import permutation_importance
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import estimator_checks_generator

from marketplace import api
from marketplace.learning.delivered import Delivered
from tests.helpers import ROOT, patients, shell, tables

pytestmark = pytest.mark.usefixtures("rough_verdicts")
STORED = ROOT / "tests/formats/1"
IDS = ["007", "1.50", "NA", "-3", "=1+1", "@home", "-2+3", "a,b", "12345678901234567890", "007"]
WRITTEN = [f"'{each}" if each in ("=1+1", "@home", "-2+3") else each for each in IDS]


def visits(seed, labels=("ill", "Well")):
    """Every kind of column. The study sorts these two labels otherwise than Python does."""
    rng, frame = np.random.default_rng(seed), patients(seed)
    frame.insert(0, "care", ["average", "good"] * 100)
    frame["smokes"], frame["zone"] = rng.random(len(frame)) < 0.4, rng.integers(3, size=len(frame))
    frame["seen"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=200), "D")
    frame.loc[5::19, ["ward", "seen"]] = None
    return frame.assign(label=np.where(frame.label == "Ill", *labels))


def train(make, *settings):
    market = tables("market", a=make(0), b=make(1), buyer=make(2))
    quick = "mixture={a:1,b:1}", "training.rounds=3", "out=study"
    api.train(*market, *quick, *settings)
    return api.load_model("study")


def train_visits(labels=("ill", "Well"), model="model=linear"):
    return train(
        lambda seed: visits(seed, labels), model, "data.dates=[seen]", "data.categorical=[zone]"
    )


def lines(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("learner", ["model=linear", "model=trees"])
def test_a_frame_gives_the_answers_of_a_file(cli, learner):
    model, frame = train_visits(model=learner), visits(3)
    frame.to_csv("new.csv", index=False)
    assert cli("predict", "study", "new.csv", "--output", "out.csv")[0] == 0
    table = pd.read_csv("out.csv")
    assert list(table) == ["prediction", "p_ill", "p_Well"]
    assert table.prediction.tolist() == api.predict("study", "new.csv")
    assert model.classes_.tolist() == ["Well", "ill"] and model.score(frame, frame.label) > 0.8
    forms = [
        frame,
        pd.read_csv("new.csv"),
        frame.convert_dtypes(),
        frame.astype(object),
        frame.astype("category"),
        frame.iloc[:, ::-1].rename(columns=str.upper).assign(extra=[[1]] * 200).set_axis([7] * 200),
    ]
    for form in forms:
        assert model.predict(form).tolist() == table.prediction.tolist()
        np.testing.assert_allclose(model.predict_proba(form), table[["p_Well", "p_ill"]], atol=1e-6)
    # In a file, the first would end in a row of totals, and the second in an empty row.
    assert len(model.predict(frame[frame.care == "average"])) == (frame.care == "average").sum()
    assert np.isfinite(model.predict_proba(frame[:2].reindex([0, 999]))).sum() == 4
    for wrong, says in [
        (frame.drop(columns="age"), "no column 'age'"),
        (frame.assign(Age=1), "two columns"),
        (frame.assign(dose="high"), "'high' in the numeric column 'dose'"),
        (frame[:0], "no rows"),
        (frame.to_numpy(), "to the columns 'care'"),
    ]:
        with pytest.raises(api.InputError, match=says):
            model.predict(wrong)


@pytest.mark.parametrize("labels", [(1, 0), (True, False), (1, -10)])
def test_scikit_learns_scorers_and_tools(labels):
    model, frame = train_visits(labels), pd.read_csv("market/buyer.csv")
    y, guesses, chances = frame.label, model.predict(frame), model.predict_proba(frame)[:, 1]
    assert is_classifier(model) and not is_regressor(model)
    assert model.classes_.tolist() == sorted(labels)
    assert model.classes_.dtype == guesses.dtype == y.dtype
    expected = {
        "accuracy": (guesses == y).mean(),
        "f1": metrics.f1_score(y, guesses),
        "roc_auc": metrics.roc_auc_score(y, chances),
        "neg_log_loss": -metrics.log_loss(y, chances),
    }
    for name, score in expected.items():
        assert metrics.get_scorer(name)(model, frame, y) == pytest.approx(score)
    assert expected["roc_auc"] > 0.9
    assert cross_val_score(model, frame, y, cv=2).mean() == pytest.approx(expected["accuracy"])
    found = permutation_importance(model, frame, y, n_repeats=1, random_state=0).importances_mean
    assert set(frame.columns[np.argsort(found)[-2:]]) == {"dose", "ward"}


def test_the_features_are_named_in_the_order_of_the_buyers_file():
    def make(seed):
        return patients(seed)[["ward", "label", "dose", "age"]]

    model, frame = train(make, "model=linear"), make(3)
    x, y = frame.drop(columns="label"), frame.label
    assert model.feature_names_in_.tolist() == ["ward", "dose", "age"]
    for form in x.to_numpy(), x.to_numpy().tolist():
        np.testing.assert_array_equal(model.predict_proba(form), model.predict_proba(frame))
    for form in x, x.to_numpy():
        found = permutation_importance(model, form, y, n_repeats=1, random_state=0)
        assert model.feature_names_in_[found.importances_mean.argmin()] == "age"
    with pytest.raises(ValueError, match="in the numeric column 'age'"):
        model.predict(x.iloc[:, ::-1].to_numpy())
    with pytest.raises(ValueError, match="give a data frame"):  # That model lacks the order.
        api.load_model(STORED / "study").predict(np.zeros((1, 3)))


# The others expect `fit` to learn from their rows or to refuse them, or have other than 3 columns.
CHECKS = """estimator_cloneable estimator_tags_renamed valid_tag_types estimator_repr mixin_order
no_attributes_set_in_init do_not_raise_errors_in_init_or_set_params parameters_default_constructible
get_params_invariance set_params estimators_overwrite_params dont_overwrite_parameters
estimators_fit_returns_self readonly_memmap_input fit_score_takes_y pipeline_consistency
estimators_pickle f_contiguous_array_estimator methods_sample_order_invariance
methods_subset_invariance dict_unchanged fit2d_predict1d"""


@pytest.mark.parametrize("discrete", [True, False])
def test_scikit_learns_own_checks(discrete, monkeypatch):
    def close(found, expected, err_msg="", **_):
        """Their tolerance is for float64. These models compute in float32."""
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6, err_msg=err_msg)

    for name in "assert_allclose", "assert_allclose_dense_sparse":
        monkeypatch.setattr(f"sklearn.utils.estimator_checks.{name}", close)

    def make(seed):
        x = pd.DataFrame(np.random.default_rng(seed).uniform(0, 3, (100, 3))).add_prefix("x")
        return x.assign(label=x.x0.astype(int) if discrete else x.x0)

    model, passed = train(make, "model=linear"), set()
    wanted = {f"check_{name}" for name in CHECKS.split()}
    for _, check in estimator_checks_generator(model):
        if (name := check.func.__name__) in wanted:
            check(deepcopy(model))  # Some spoil the estimator, which is its own clone.
            passed.add(name)
    assert passed == wanted


def test_a_regression_on_frames_and_arrays(cli):
    def make(seed):
        frame = patients(seed)[["dose", "age"]]
        return frame.assign(label=frame.dose * 1e4 - 50)

    model, frame = train(make, "model=linear", "training.lr=0.1"), make(3)
    x = frame[model.feature_names_in_].to_numpy()
    assert is_regressor(model) and not hasattr(model, "predict_proba") and np.isnan(x).any()
    assert metrics.get_scorer("r2")(model, x, frame.label) == model.score(frame, frame.label) > 0.8
    frame.to_csv("new.csv", index=False)
    assert cli("predict", "study", "new.csv", "--output", "out.tsv", "--id", "AGE")[0] == 0
    table = pd.read_csv("out.tsv", sep="\t")
    assert list(table) == ["age", "prediction"] and (table.prediction < 0).all()
    np.testing.assert_allclose(table, np.c_[frame.age, model.predict(x.tolist())], rtol=1e-6)
    with pytest.raises(api.InputError, match="infinite"):
        model.predict([[np.inf, 1.0]])


def test_a_model_of_arrays_takes_columns_by_position(cli):
    study, x = STORED / "regression", np.load(STORED / "regression/market/buyer.npz")["x"]
    model, expected = api.load_model(study), np.loadtxt(study / "predictions.txt")
    frame = pd.DataFrame(x).add_prefix("x")
    for form in (x, frame, frame.assign(label=1)):
        assert model.predict(form) == pytest.approx(expected, rel=1e-5)
    frame.assign(name=5).to_csv("new.csv", index=False)
    assert cli("predict", study, "new.csv", "--output", "out.csv", "--id", "name")[0] == 0
    assert pd.read_csv("out.csv").prediction.to_numpy() == pytest.approx(expected, rel=1e-5)


def test_ids_stay_as_written_and_formulas_stay_text(cli):
    train_visits(labels=("=SUM(A1)", "-1"))
    frame = visits(3)[:10].assign(**{"+ref": IDS})
    frame.to_csv("new.csv", index=False)
    frame.to_parquet("new.parquet")
    frame.replace("=1+1", "@home").drop(columns="label").to_excel("new.xlsx", index=False)
    for name in ("new.csv", "new.parquet", "new.xlsx"):
        assert cli("predict", "study", name, "--output", "out.csv", "--id", "+ref")[0] == 0
        header, *rows = lines("out.csv")
        assert header == ["'+ref", "prediction", "p_-1", "p_=SUM(A1)"]
        expected = [w.replace("=1+1", "@home") for w in WRITTEN] if "xlsx" in name else WRITTEN
        assert [row[0] for row in rows] == expected
        assert {row[1] for row in rows} == {"'=SUM(A1)", "-1"}
    frame[:2].assign(id=pd.array([2**60 + 1, None], "Int64")).to_parquet("new.parquet")
    cli("predict", "study", "new.parquet", "--output", "out.csv", "--id", "id")
    assert [row[0] for row in lines("out.csv")] == ["id", str(2**60 + 1), ""]


def test_an_empty_row_keeps_its_line(cli):
    frame = pd.read_csv(STORED / "market/buyer.csv").reindex([-1, 0, -2, 1])
    frame.to_csv("new.csv", index=False)
    frame.to_excel("new.xlsx", index=False)
    frame.to_parquet("new.parquet", index=False)
    Path("blank.csv").write_text(Path("new.csv").read_text().replace("\n", "\n\n"))
    expected = api.load_model(STORED / "study").predict_proba(frame)
    for name in ("new.csv", "new.xlsx", "new.parquet", "blank.csv"):
        assert cli("predict", STORED / "study", name, "--output", "out.csv")[0] == 0
        np.testing.assert_allclose(pd.read_csv("out.csv").iloc[:, 1:], expected, atol=1e-6)


def test_images_are_named_by_their_paths(cli):
    shutil.copytree(STORED / "images/new", "new/more")
    assert cli("predict", STORED / "images", "new", "--output", "out.csv")[0] == 0
    table = pd.read_csv("out.csv", dtype=str)
    assert table.path.tolist() == [f"more/{number}.png" for number in range(8)]
    assert table.prediction.tolist() == (STORED / "images/predictions.txt").read_text().split()


def test_the_answer_is_the_delivered_models_and_not_the_most_likely(cli, monkeypatch):
    monkeypatch.setattr(Delivered, "with_offsets", lambda _, outputs: -outputs)
    study, data = STORED / "study", STORED / "market/buyer.csv"
    model, frame = api.load_model(study), pd.read_csv(data)
    least = model.classes_[model.predict_proba(frame).argmin(axis=1)].tolist()
    cli("predict", study, data, "--output", "out.csv")
    assert model.predict(frame).tolist() == pd.read_csv("out.csv").prediction.tolist() == least


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("new.csv --output new.csv", "is the input"),
        ("new.csv --output link.csv", "is the input"),
        ("new.csv --output photos", "not a file"),
        ("new.csv --output nowhere/out.csv", "does not exist"),
        ("new.csv --output out.xlsx", ".csv"),
        ("new.csv --output out.csv --id name", "no column 'name'"),
        ("new.csv --output out.csv --id prediction", "rename the id column"),
        ("new.csv --id prediction", "add --output"),
        ("lost.csv --output out.csv --id name", "lost.csv does not exist"),
        ("photos --output out.csv --id name", "leave out --id"),
        ("photos --output photos/labels.csv", "among the images"),
    ],
)
def test_mistakes_lose_nothing(cli, arguments, says):
    pd.read_csv(STORED / "market/buyer.csv").assign(prediction=1).to_csv("new.csv", index=False)
    Path("link.csv").symlink_to("new.csv")
    Path("photos").mkdir()
    before = Path("new.csv").read_bytes(), sorted(Path().rglob("*"))
    status, _, errors = cli("predict", STORED / "study", *arguments.split())
    assert status == 2 and says in errors
    assert (Path("new.csv").read_bytes(), sorted(Path().rglob("*"))) == before


def test_importing_the_api_loads_no_large_library():
    code = "import sys, marketplace.api; print({'torch', 'sklearn', 'pandas'} & set(sys.modules))"
    assert shell(sys.executable, "-c", code, cwd=ROOT).stdout.strip() == "set()"


def test_a_cell_beyond_all_that_the_network_has_seen_moves_it_no_further():
    def rows(seed):
        x = np.random.default_rng(seed).normal(size=(200, 2))
        return pd.DataFrame({"dose": x[:, 0], "age": x[:, 1], "label": x.sum(axis=1)})

    model = train(rows, "model=mlp", "own_rows=false")
    near, edge, far, wild = model.predict(pd.DataFrame({"dose": [1, 5, 15, 1e6], "age": 0.0}))
    assert near < edge < far == wild


def test_dates_and_the_exposure_keep_their_places_among_the_feature_names():
    def visits(seed):
        rng = np.random.default_rng(seed)
        rows = {
            "years": rng.uniform(1, 3, 120).round(1),
            "note": "x",
            "weight": rng.normal(size=120),
        }
        days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, 120), "D")
        return pd.DataFrame(
            rows | {"date": days, "age": rng.normal(size=120), "label": rng.poisson(2, 120)}
        )

    market = tables("m", buyer=visits(0), x=visits(1))
    settings = "data.exposure=years", "data.ignore=[note]", "mixture={x:1}", "budget=100"
    api.train(*market, *settings, "model=linear", "training.rounds=2", "own_rows=false", out="out")
    assert list(api.load_model("out").feature_names_in_) == ["years", "weight", "date", "age"]
