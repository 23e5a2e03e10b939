"""What scikit-learn makes of a table with a column `label`, with no part of fedmarket."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

_MOST_CLASSES = 20  # Numeric labels with more values are a quantity.


def metric_of(labels: pd.Series) -> str:
    """Its name is the same in fedmarket and in scikit-learn."""
    if labels.dtype.kind in "iuf" and labels.nunique() > _MOST_CLASSES:
        return "r2"
    return "roc_auc" if labels.nunique() == 2 else "accuracy"


def scores_alone(own: pd.DataFrame, unseen: pd.DataFrame, metric: str) -> dict[str, float]:
    """The scores of the usual models that learn from the buyer's rows alone."""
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
    """Boosted trees, or a linear model where the table has sentences."""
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


def _score(model: Any, rows: pd.DataFrame, unseen: pd.DataFrame, metric: str) -> float:
    both, parts = pd.concat([rows, unseen]).drop(columns="label"), []
    for name in sentences(rows):
        cells = both.pop(name).fillna("")
        parts.append(TfidfVectorizer().fit(cells.iloc[: len(rows)]).transform(cells).toarray())
    if both.shape[1]:
        parts.append(pd.get_dummies(both).to_numpy(np.float64))
    x, new = np.split(np.hstack(parts), [len(rows)])
    known = ~np.isnan(x).all(axis=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(x[:, known], rows.label)
    return float(get_scorer(metric)(model, new[:, known], unseen.label))
