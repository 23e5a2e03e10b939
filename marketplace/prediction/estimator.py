"""A study's model as a fitted scikit-learn estimator."""

import math
import re
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from marketplace.data.drift import warn
from marketplace.data.unseen import Part, read_in_memory
from marketplace.errors import InputError
from marketplace.learning.delivered import Delivered, open_delivered
from marketplace.prediction import Batch, batches, drift_of


class RowsError(InputError, ValueError):
    """scikit-learn's tools expect a ValueError for input that does not fit."""


class StudyModel(BaseEstimator):
    """Its methods take a data frame, whose columns are matched by name, or an array."""

    def __init__(self, delivered: Delivered) -> None:
        self.delivered, self._said = delivered, dict[str, str]()

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns that it reads, in the order of the buyer's file."""
        card = self.delivered.card
        if not card.layout.columns:
            raise AttributeError("a model of arrays or images has no feature_names_in_")
        return np.array([card.reading.in_file(c.name) for c in card.layout.file_columns], object)

    @property
    def n_features_in_(self) -> int:
        layout = self.delivered.card.layout
        return len(layout.file_columns) or math.prod(layout.shape)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        tags, layout = super().__sklearn_tags__(), self.delivered.card.layout
        tags.requires_fit, tags.input_tags.allow_nan = False, layout.kind == "table"
        tags.input_tags.string = not all(column.numeric for column in layout.columns)
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Change nothing, as scikit-learn's FrozenEstimator does. Its tools ask for this method."""
        return self

    def __sklearn_clone__(self) -> Self:
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.n_features_in_} features)"

    def _batches(self, X: Any) -> list[Batch]:
        model, reading = self.delivered, self.delivered.card.reading
        drift = drift_of(model, reading)
        try:
            data = read_in_memory(X, reading, model.card.layout)
            found = list(batches(model, [Part(data, {})], drift))
        except InputError as error:
            raise RowsError(*error.args) from None
        # Tools such as permutation_importance predict on much the same rows many times.
        findings, said = drift.findings(), dict(self._said)
        warn(data.path, {name: own for name, own in findings.items() if own != said.get(name)})
        self._said.clear()
        self._said.update(findings)
        return found

    def _outputs(self, X: Any) -> np.ndarray:
        return np.concatenate([batch.outputs for batch in self._batches(X)])

    def _answers(self, X: Any) -> np.ndarray:
        return np.concatenate([batch.answers for batch in self._batches(X)])


class StudyRegressor(RegressorMixin, StudyModel):
    def predict(self, X: Any) -> np.ndarray:
        return self._answers(X)


class StudySurvival(StudyModel):
    def predict(self, X: Any) -> np.ndarray:
        """The risks (n,), which are higher for an earlier event."""
        return self._answers(X)

    def predict_survival(self, X: Any) -> pd.DataFrame:
        """The chances of surviving to a few times, with the columns that `predict --output` has."""
        return pd.DataFrame(self.delivered.details(self._outputs(X)))


class StudyClassifier(ClassifierMixin, StudyModel):
    @property
    def classes_(self) -> np.ndarray:
        return self._labels[self._order]

    @property
    def _order(self) -> np.ndarray:
        return np.argsort(self._labels)  # The study's own order ignores letter case.

    @property
    def _labels(self) -> np.ndarray:
        return _typed(self.delivered.card.layout.labels)

    def predict(self, X: Any) -> np.ndarray:
        """The answers (n,). Under some metrics an answer is not the most likely class."""
        return self._labels[self.delivered.with_offsets(self._outputs(X)).argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities (n, classes), in the order of `classes_`."""
        return self.delivered.task.estimates_of(self._outputs(X))[:, self._order]


def load_estimator(study: Path) -> StudyClassifier | StudyRegressor | StudySurvival:
    delivered = open_delivered(study)
    if delivered.layout.task == "survival":
        return StudySurvival(delivered)
    return StudyClassifier(delivered) if delivered.task.discrete else StudyRegressor(delivered)


def _typed(labels: list[str]) -> np.ndarray:
    """The labels in the type that pandas gives a column of them, unless that would lose a zero."""
    texts = np.array(labels, dtype=object)
    if {label.lower() for label in labels} == {"false", "true"}:
        return np.array([label.lower() == "true" for label in labels])
    if any(re.match(r"0\d", label) for label in labels):
        return texts
    numbers = pd.to_numeric(texts, errors="coerce")
    return numbers if pd.notna(numbers).all() and len(set(numbers)) == len(labels) else texts
