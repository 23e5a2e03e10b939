"""A study's model as a fitted scikit-learn estimator."""

import re
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from marketplace.data.dataset import Dataset
from marketplace.data.unseen import read_in_memory
from marketplace.learning.delivered import Delivered, open_delivered
from marketplace.prediction import answers, model_outputs


class StudyModel(BaseEstimator):
    """Its methods take a data frame, whose columns are matched by name, or an array."""

    def __init__(self, delivered: Delivered) -> None:
        self.delivered = delivered
        layout = delivered.card.layout
        if names := layout.array_order or [column.name for column in layout.file_columns]:
            self.feature_names_in_ = np.array([*map(delivered.card.reading.in_file, names)], object)
        self.n_features_in_ = len(names) or int(np.prod(layout.shape))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Change nothing, as scikit-learn's FrozenEstimator does. Its tools ask for this method."""
        return self

    def __sklearn_clone__(self) -> Self:
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.n_features_in_} features)"

    def _read(self, X: Any) -> Dataset:
        return read_in_memory(X, self.delivered.card.reading, self.delivered.card.layout)

    def _outputs(self, X: Any) -> np.ndarray:
        return model_outputs(self.delivered, self._read(X))

    def _answers(self, X: Any) -> np.ndarray:
        rows = self._read(X)
        return np.array(answers(self.delivered, rows, model_outputs(self.delivered, rows)))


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
    def __init__(self, delivered: Delivered) -> None:
        super().__init__(delivered)
        self._labels = _typed(delivered.card.layout.labels)
        self._order = np.argsort(self._labels)  # The study's own order ignores letter case.
        self.classes_ = self._labels[self._order]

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
