"""What scikit-learn and scikit-survival make of a table, with no part of fedmarket."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.metrics import get_scorer, mean_poisson_deviance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from marketplace.experiments.bench.tables import usual_score

_MOST_CLASSES = 20  # Numeric labels with more values are a quantity.


def metric_of(labels: pd.Series) -> str:
    """Its name is the same in fedmarket and in scikit-learn."""
    if labels.dtype.kind in "iuf" and labels.nunique() > _MOST_CLASSES:
        return "r2"
    return "roc_auc" if labels.nunique() == 2 else "accuracy"


def score_of(metric: str, y: np.ndarray, scale: float, outputs: np.ndarray) -> float:
    """Of a task's outputs (n, outputs), for its labels y. `scale` is the schema's of the target."""
    if metric == "c_index":
        return _concordance(y[:, 0], y[:, 1], outputs[:, 0])
    if metric == "poisson_deviance":
        return float(
            mean_poisson_deviance(scale * y[:, 0], scale * y[:, 1] * np.exp(outputs[:, 0]))
        )
    return usual_score(y, outputs)[1]


def scores_alone(own: pd.DataFrame, unseen: pd.DataFrame, metric: str) -> dict[str, float]:
    """The scores of the usual models that learn from the buyer's rows alone."""
    if metric in _OF_RATES:
        return _OF_RATES[metric](own, unseen)
    linear, forest = linear_model.LogisticRegression(), ensemble.RandomForestClassifier
    if metric == "r2":
        linear, forest = linear_model.RidgeCV(), ensemble.RandomForestRegressor
    models = {
        "linear": make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), linear),
        "forest": forest(random_state=0),
        "boosting": _boosting(metric),
    }
    if sentences(own):
        models = {"linear": _of_words(metric), "forest": models["forest"]}
    return {name: _score(model, own, unseen, metric) for name, model in models.items()}


def pooled_score(rows: pd.DataFrame, unseen: pd.DataFrame, metric: str) -> float:
    """Boosted trees, or a linear model where the table has sentences.

    For survival it is Cox's model, and for counts the better of the two Poisson models.
    """
    if metric in _OF_RATES:
        return min(_OF_RATES[metric](rows, unseen).values())
    return _score((_of_words if sentences(rows) else _boosting)(metric), rows, unseen, metric)


def sentences(rows: pd.DataFrame) -> list[str]:
    texts = rows.drop(columns="label").select_dtypes(exclude=["number", "bool"])
    return [name for name in texts if texts[name].dropna().astype(str).str.count(" ").mean() > 3]


def _of_words(metric: str) -> Any:
    """With a tenth of the default penalty, which is better on TF-IDF."""
    linear = linear_model.RidgeCV() if metric == "r2" else linear_model.LogisticRegression(C=10)
    return make_pipeline(SimpleImputer(keep_empty_features=True), linear)


def _boosting(metric: str) -> Any:
    if metric == "r2":
        return ensemble.HistGradientBoostingRegressor(random_state=0)
    return ensemble.HistGradientBoostingClassifier(random_state=0)


def _cox(rows: pd.DataFrame, unseen: pd.DataFrame) -> dict[str, float]:
    """With a slight penalty, without which columns that add up to a constant have no fit."""
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.util import Surv

    x, new = _matrices(rows, unseen)
    model = make_pipeline(SimpleImputer(), StandardScaler(), CoxPHSurvivalAnalysis(alpha=1))
    risks = model.fit(x, Surv.from_arrays(rows.event > 0, rows.label)).predict(new)
    return {"cox": _concordance(unseen.event.to_numpy(), unseen.label.to_numpy(), risks)}


def _concordance(events: np.ndarray, times: np.ndarray, risks: np.ndarray) -> float:
    from sksurv.metrics import concordance_index_censored

    return float(concordance_index_censored(events > 0, times, risks)[0])


def _poisson(rows: pd.DataFrame, unseen: pd.DataFrame) -> dict[str, float]:
    """Both learn the rate, with the exposure as its weight."""
    x, new = _matrices(rows, unseen)
    scaler = make_pipeline(SimpleImputer(), StandardScaler()).fit(x)
    at_risk, later = (own.get("exposure", 1 + 0 * own.label) for own in (rows, unseen))
    usual = at_risk.mean()
    models = {
        "linear": linear_model.PoissonRegressor(alpha=1e-3, max_iter=1_000),
        "boosting": ensemble.HistGradientBoostingRegressor(loss="poisson", random_state=0),
    }
    for model in models.values():
        model.fit(scaler.transform(x), rows.label / at_risk * usual, sample_weight=at_risk / usual)
    return {
        name: float(
            mean_poisson_deviance(
                unseen.label, later / usual * model.predict(scaler.transform(new))
            )
        )
        for name, model in models.items()
    }


_OF_RATES = {"c_index": _cox, "poisson_deviance": _poisson}


def _score(model: Any, rows: pd.DataFrame, unseen: pd.DataFrame, metric: str) -> float:
    x, new = _matrices(rows, unseen)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(x, rows.label)
    return float(get_scorer(metric)(model, new, unseen.label))


def _matrices(rows: pd.DataFrame, unseen: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    both, parts = pd.concat([rows, unseen]), []
    both = both.drop(columns=["label", "event", "exposure"], errors="ignore")
    for name in sentences(rows):
        cells = both.pop(name).fillna("")
        parts.append(TfidfVectorizer().fit(cells.iloc[: len(rows)]).transform(cells).toarray())
    if both.shape[1]:
        parts.append(pd.get_dummies(both).to_numpy(np.float64))
    x, new = np.split(np.hstack(parts), [len(rows)])
    known = ~np.isnan(x).all(axis=0)
    return x[:, known], new[:, known]
