"""What a model predicts, and by which loss it learns. The file NAME.py here defines a task.

For n rows, these words mean the same everywhere:

    y          (n,)          the labels as a party reads them: class numbers, or standardised values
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


@dataclass(frozen=True)
class Task(ABC):
    layout: Layout

    default_metric: ClassVar[str]
    discrete: ClassVar[bool]  # whether rows fall into classes, and an answer is right or wrong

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

    def strata(self, y: np.ndarray) -> np.ndarray:
        """Each row's kind (n,). Rows that lack a kind may be unable to score a model."""
        return np.zeros(len(y), dtype=np.int64)

    def sort_key(self, y: np.ndarray) -> np.ndarray:
        """Numbers (n,) that put like labels together, so that folds can share them evenly."""
        return y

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

    # The loss, for networks and for the linear model on fixed features.

    @abstractmethod
    def loss(self, outputs: "Tensor", y: "Tensor") -> "Tensor":
        """The mean over the rows, for autograd."""

    @abstractmethod
    def stacked_loss(self, outputs: "Tensor", y: "Tensor") -> tuple["Tensor", "Tensor"]:
        """Each row's loss (models, 1, n), and its gradient in `outputs` (models, outputs, n).

        `y` is (models, n).
        """

    @abstractmethod
    def slopes(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The gradient of each row's loss in its outputs. It is 0 if the label is not `known`."""

    # The loss for trees, which add up *margins* (margins, n) in place of outputs.

    curved: ClassVar[bool]  # whether the loss's curvature differs from 1
    largest_step: ClassVar[float] = np.inf  # that one split may add to a margin

    @property
    def margins(self) -> int:
        return self.outputs

    def margin_targets(self, y: np.ndarray) -> np.ndarray:
        """What the margins should come to predict, of shape (margins, n)."""
        return self.targets(y).T

    def margin_outputs(self, margins: np.ndarray) -> np.ndarray:
        """The outputs, from margins that are given as (n, margins)."""
        return margins

    @abstractmethod
    def constant_margins(self, sums: np.ndarray, rows: float) -> np.ndarray:
        """The best margins (margins,) for all rows alike, from the sums of `margin_targets`."""

    @abstractmethod
    def margin_loss(
        self, margins: np.ndarray, targets: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray | None]:
        """The sum of the losses, the gradients (margins, n), and if `curved` a curvature (n,)."""

    # Training under `privacy.epsilon`, where a seller sums up its rows in a few *cells*.

    drift: ClassVar[float]  # how far the noise of all rounds may move an output
    fastest_rate: ClassVar[float]  # at which the descent is still stable

    @property
    @abstractmethod
    def cells(self) -> np.ndarray:
        """The targets (cells, outputs) that the cells stand for."""

    @abstractmethod
    def cell_shares(self, targets: np.ndarray) -> np.ndarray:
        """Each row's shares (n, cells). Privacy needs none below 0, and a sum of at most 1."""

    # Judging a model.

    @abstractmethod
    def imagined(self, estimates: np.ndarray, residuals: np.ndarray, copies: int) -> np.ndarray:
        """Up to `copies` labels (n, copies) for each row, as they would be if `estimates` held.

        `residuals` are the targets less the best estimates that there are.
        """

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

    def details(self, outputs: np.ndarray) -> dict[str, list[float]]:
        """The columns that stand beside the answers in a table, by name."""
        return {}


def get_task(name: str) -> type[Task]:
    return load_plugin(Task, "data.task", name)


def task_of(layout: Layout) -> Task:
    return get_task(layout.task)(layout)
