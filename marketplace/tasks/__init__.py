"""What a model predicts, and by which loss it learns. The file NAME.py here defines a task.

For n rows, these words mean the same everywhere:

    y          (n,)          the labels as a party reads them: class numbers, or standardised
                             values; for counts and survival (n, 2), as `_rates` describes
    outputs    (n, outputs)  what a learner predicts, such as logits
    estimates  (n, outputs)  outputs in the form in which models are averaged, such as probabilities
    targets    (n, outputs)  the estimates of a model that is sure and right

A task works on the tensors that it is given, and loads no torch of its own accord.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol

import numpy as np

from marketplace.plugins import load_plugin
from marketplace.seeds import generator

if TYPE_CHECKING:
    from torch import Tensor

Group = tuple[np.ndarray, dict[str, str | float]]  # its rows, and what a report calls it by


class Layout(Protocol):
    """What a task reads of a schema."""

    @property
    def task(self) -> str: ...

    @property
    def labels(self) -> list[str]: ...

    @property
    def target_centre(self) -> float: ...

    @property
    def target_scale(self) -> float: ...

    @property
    def baseline(self) -> list[tuple[float, float]]: ...


@dataclass(frozen=True)
class Task(ABC):
    layout: Layout

    default_metric: ClassVar[str]
    discrete: ClassVar[bool]  # whether rows fall into classes, and an answer is right or wrong
    answer: ClassVar[str] = "prediction"  # the name of `predict`'s main column

    # The labels.

    @property
    @abstractmethod
    def outputs(self) -> int:
        """How many numbers a model gives for a row."""

    @abstractmethod
    def targets(self, y: np.ndarray) -> np.ndarray:
        """The labels as estimates. One that is not `known` becomes zeros."""

    @abstractmethod
    def made_up(self, count: int) -> np.ndarray:
        """Varied labels y, on which a model can be tried."""

    def known(self, y: np.ndarray) -> np.ndarray:
        """Which rows (n,) have a label that a model can learn from."""
        return np.ones(len(y), dtype=bool)

    def precision(self, y: np.ndarray) -> np.ndarray:
        """How much each row's `targets` count (n,) in a fit by least squares."""
        return np.ones(len(y))

    def information(self) -> float:
        """What one label tells, beside one of a regression. A rare event tells less."""
        return 1.0

    def leaf_rows(self) -> int:
        """The fewest rows whose mean target is worth having."""
        return 1

    def position(self, y: np.ndarray) -> np.ndarray:
        """What a distance compares (n,): class numbers, or floats with a deviation near 1."""
        return y

    def strata(self, y: np.ndarray) -> np.ndarray:
        """Each row's kind (n,). Rows that lack a kind may be unable to score a model."""
        return np.zeros(len(y), dtype=np.int64)

    def sort_key(self, y: np.ndarray) -> np.ndarray:
        """Numbers (n,) that put like labels together, so that folds can share them evenly."""
        return self.position(y)

    # The link.

    @abstractmethod
    def estimates_of(self, outputs: np.ndarray) -> np.ndarray:
        """In double precision."""

    @abstractmethod
    def outputs_of(self, estimates: np.ndarray) -> np.ndarray:
        """The inverse of `estimates_of`."""

    def sharpened(self, fitted: np.ndarray, power: float) -> np.ndarray:
        """Valid estimates from a fit by least squares, which are the surer the higher `power`."""
        return fitted

    # The loss, for networks.

    @abstractmethod
    def loss(self, outputs: "Tensor", y: "Tensor") -> "Tensor":
        """The mean over the rows, for autograd."""

    @abstractmethod
    def stacked_loss(self, outputs: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's loss (models, n), and its gradient in `outputs` (models, outputs, n).

        `y` is (models, n).
        """

    # The loss for trees, which add up *margins* (margins, n) in place of outputs.

    curved: ClassVar[bool]  # whether the loss's curvature differs from 1
    largest_step: ClassVar[float] = np.inf  # that one split may add to a margin

    @property
    def margins(self) -> int:
        return self.outputs

    def margin_targets(self, y: np.ndarray) -> np.ndarray:
        """All that the loss reads of the labels, of shape (any, n)."""
        return self.targets(y).T

    def margin_outputs(self, margins: np.ndarray) -> np.ndarray:
        """The outputs, from margins that are given as (n, margins)."""
        return margins

    def margins_of(self, outputs: np.ndarray) -> np.ndarray:
        """The margins (margins, n) that stand for these outputs."""
        return outputs.T

    @abstractmethod
    def constant_margins(self, sums: np.ndarray, rows: float) -> np.ndarray:
        """The best margins (margins,) for all rows alike, from the sums of `margin_targets`."""

    @abstractmethod
    def margin_loss(
        self, margins: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The losses (n,), the gradients (margins, n), and if `curved` a curvature (n,)."""

    # Under a guarantee, where each row's part in a sum is bounded. A seller's rows fall in *cells*.

    slope_limit: ClassVar[float]  # beyond which the loss's slope in a margin is cut
    usual_curvature: ClassVar[float]  # that a row's is rarely above
    drift: ClassVar[float]  # how far the noise of all rounds may move an output
    fastest_rate: ClassVar[float]  # at which the descent is still stable
    prior_variance: ClassVar[float] = 0.5  # of what a table's columns add to an output

    @abstractmethod
    def slopes(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The gradient of each row's loss in its outputs. It is 0 if the label is not `known`."""

    @property
    @abstractmethod
    def cells(self) -> np.ndarray:
        """The labels y (cells, ...) that the cells stand for."""

    @abstractmethod
    def cell_shares(self, y: np.ndarray) -> np.ndarray:
        """Each row's shares (n, cells). Privacy needs none below 0, and a sum of at most 1."""

    # Judging a model.

    @abstractmethod
    def imagined(self, estimates: np.ndarray, y: np.ndarray, copies: int) -> np.ndarray:
        """Up to `copies` labels (n, copies, ...) for each row, as if the `estimates` held."""

    @abstractmethod
    def mistakes(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """How wrong each answer is (n,), in a unit that a reader knows."""

    @abstractmethod
    def groups(self, outputs: np.ndarray, y: np.ndarray) -> list[Group]:
        """The groups by which a report shows the `mistakes`. None is empty."""

    # What `predict` gives.

    @abstractmethod
    def answers(self, outputs: np.ndarray) -> list[str] | list[float]:
        """Labels as text, or numbers in the label's own unit."""

    def calibration(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> list[float]:
        """What `details` needs to suit the buyer, from outputs for rows that they did not see."""
        return []

    def details(self, outputs: np.ndarray, calibration: list[float]) -> dict[str, list[float]]:
        """The columns that stand beside the answers in a table, by name."""
        return {}


def knot_shares(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Each value (n,) is shared between the two knots around it, whose weighted mean it is."""
    return np.column_stack([np.interp(values, knots, own) for own in np.eye(len(knots))])


def even_shares(rows: int, copies: int) -> np.ndarray:
    """For each row, evenly spaced numbers (rows, copies) from 0 to 1, with a start of its own."""
    return (np.arange(copies) + generator("shares").random((rows, 1))) / copies


def fifths(predicted: np.ndarray, actual: np.ndarray) -> list[Group]:
    """Rows by fifths of their prediction. Both are (n,), in the label's own unit."""
    return [
        (rows, {"actual": float(actual[rows].mean()), "predicted": float(predicted[rows].mean())})
        for rows in np.array_split(np.argsort(predicted, kind="stable"), 5)
        if len(rows)
    ]


def get_task(name: str) -> type[Task]:
    return load_plugin(Task, "data.task", name)


def task_of(layout: Layout) -> Task:
    return get_task(layout.task)(layout)
