"""How a model is scored on the buyer's rows. The file NAME.py here defines `metric=NAME`.

A new metric subclasses `Proportion` or `Error`, and gives `title`, `task`, `measure` and `chance`.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from marketplace.errors import RefusalError
from marketplace.plugins import load_plugin, plugin_names
from marketplace.records import Task
from marketplace.schema import Schema
from marketplace.selection.link import Link, Logit, NegativeLog
from marketplace.split import Split, picked
from marketplace.wording import number


@dataclass(frozen=True)
class Predictions:
    """A model's answers on n of the buyer's rows.

    In a classification, `outputs` (n, classes) holds logits, and `y` (n,) holds class numbers,
    with -1 for a label that the study does not know. In a regression, `outputs` (n, 1) and `y`
    are both standardised; `residuals` and `targets` are in the label's own unit. For counts and
    survival, `marketplace.tasks._rates` describes both. `weights` (n,) come with `data.weight`.
    """

    outputs: np.ndarray
    y: np.ndarray
    layout: Schema
    weights: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> "Predictions":
        return Predictions(
            self.outputs[rows], self.y[rows], self.layout, picked(self.weights, rows)
        )

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def mean(self, values: np.ndarray) -> float:
        """Of one value (n,) for each row."""
        return float(
            values.mean() if self.weights is None else values @ self.weights / self.weights.sum()
        )

    @property
    def classes(self) -> np.ndarray:
        return self.outputs.argmax(axis=1)

    @property
    def probabilities(self) -> np.ndarray:
        return softmax(self.outputs.astype(np.float64), axis=1)

    @property
    def residuals(self) -> np.ndarray:
        return (self.outputs[:, 0].astype(np.float64) - self.y) * self.layout.target_scale

    @property
    def targets(self) -> np.ndarray:
        return self.y.astype(np.float64) * self.layout.target_scale + self.layout.target_centre


class Metric(ABC):
    title: str  # its name in a sentence
    task: Task
    bounds: tuple[float, float]  # the least and the greatest value that it can take
    link: Link  # the scale on which the selector models it, which also gives its direction
    percent = False  # whether it is shown as a percentage
    gain_unit = "units of the score"
    step = 0.01  # the change in it that `worth=` puts a price on
    by_rank = False  # whether it reads only the order of the rows' probabilities
    weighs = False  # whether `measure` heeds the rows' weights, as `data.weight` needs
    positive: int | None = None  # the one class that it scores, if `for_buyer` chose one
    needs = "other rows"  # what a sample lacks if `measure` is NaN, and the cure

    @abstractmethod
    def measure(self, predictions: Predictions) -> float:
        """The score of these predictions, or NaN if these rows cannot give one."""

    @abstractmethod
    def chance(self, layout: Schema) -> float:
        """The score of a guess. Sellers' contributions are measured from it."""

    def for_buyer(self, y: np.ndarray, layout: Schema) -> "Metric":
        """This metric, with all that depends on the buyer's labels (n,) fixed for every sample."""
        return self

    def checked(self, predictions: Predictions) -> float:
        """As `measure`, but rows that cannot give a score end the study with a message."""
        if math.isnan(score := self.measure(predictions)):
            raise RefusalError(
                f"the {self.title} is undefined on the rows that score a model. "
                f"It needs {self.needs}"
            )
        return float(np.clip(score, *self.bounds))  # A weighted mean may round past a bound.

    def standard_error(self, predictions: Predictions) -> float:
        """How much the score would vary with other independent rows, by the bootstrap."""
        self.checked(predictions)
        return self.resampled_error(predictions, Split(len(predictions.y)))

    def resampled_error(self, predictions: Predictions, split: Split) -> float:
        """How much it would vary with other groups or days. `split` is that of these rows."""
        rows = np.arange(split.rows)
        return float(split.bootstrap(lambda sample: self.measure(predictions[sample]), rows))

    def offsets(self, predictions: Predictions) -> np.ndarray:
        """What to add to each class's logit (outputs,), so that the top class suits this metric."""
        return np.zeros(predictions.layout.outputs)

    def show(self, score: float) -> str:
        return f"{score:.1%}" if self.percent else number(score)

    def show_gain(self, gain: float) -> str:
        """A difference between two scores, in `gain_unit`."""
        return f"{100 * gain:.1f}" if self.percent else number(gain)

    def remark(self, score: float) -> str | None:
        """A sentence that helps a reader to place the achieved score."""
        return None


class Proportion(Metric):
    """A score between 0 and 1, of which more is better."""

    bounds, link = (0.0, 1.0), Logit()
    percent, gain_unit = True, "percentage points"


class Error(Metric):
    """A score of 0 or more, of which less is better."""

    bounds, link = (0.0, math.inf), NegativeLog()
    gain_unit = "units of the error"


def get_metric(name: str) -> Metric:
    return load_plugin(Metric, "metric", name)()


def metric_names(task: Task) -> list[str]:
    return [name for name in plugin_names(__name__) if get_metric(name).task == task]
