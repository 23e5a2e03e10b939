"""Classes, by cross-entropy. Outputs are logits, and y is -1 for a label that the study lacks."""

from typing import TYPE_CHECKING

import numpy as np

from marketplace.tasks import Group, Task, even_shares

if TYPE_CHECKING:
    from torch import Tensor

_LEAST_SHARE = 1e-3  # A ridge regression's estimate of a probability is raised to this.
_TINY = 1e-30  # keeps a logarithm finite


def softmax(logits: np.ndarray) -> np.ndarray:
    """SciPy has it too, but takes longer to load than a prediction does."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


class Classification(Task):
    default_metric, discrete = "accuracy", True
    curved, largest_step = True, 2.0  # Newton's step explodes where the curvature is near 0.
    slope_limit, usual_curvature, drift, fastest_rate = 0.6, 0.25, 2.0, 10.0
    prior_variance = 2.0

    @property
    def outputs(self) -> int:
        return len(self.layout.labels)

    def targets(self, y: np.ndarray) -> np.ndarray:
        return 1.0 * (y[:, None] == np.arange(self.outputs))

    def made_up(self, count: int) -> np.ndarray:
        return np.arange(count) % self.outputs

    def known(self, y: np.ndarray) -> np.ndarray:
        return y >= 0

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def estimates_of(self, outputs: np.ndarray) -> np.ndarray:
        return softmax(outputs.astype(np.float64))

    def outputs_of(self, estimates: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(estimates, _TINY))

    def sharpened(self, fitted: np.ndarray, power: float) -> np.ndarray:
        """Probabilities in proportion to fitted^power, since least squares is too unsure."""
        raised = np.maximum(fitted, _LEAST_SHARE) ** power
        return raised / raised.sum(axis=1, keepdims=True)

    def loss(self, outputs: "Tensor", y: "Tensor") -> "Tensor":
        return -outputs.log_softmax(dim=1).gather(1, y[:, None]).mean()

    def stacked_loss(self, outputs: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shifted = outputs - outputs.max(axis=1, keepdims=True)
        total = (odds := np.exp(shifted)).sum(axis=1, keepdims=True)
        true = y[:, None] == np.arange(self.outputs)[:, None]
        return np.log(total[:, 0]) - (shifted * true).sum(axis=1), odds / total - true

    def slopes(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return softmax(outputs) * self.known(y)[:, None] - self.targets(y)

    @property
    def margins(self) -> int:
        """Two classes need only the second's logit, beside a first of 0."""
        return self.outputs if self.outputs > 2 else 1

    def margin_targets(self, y: np.ndarray) -> np.ndarray:
        return super().margin_targets(y)[-self.margins :]

    def margin_outputs(self, margins: np.ndarray) -> np.ndarray:
        return np.hstack([np.zeros_like(margins), margins]) if self.outputs == 2 else margins

    def margins_of(self, outputs: np.ndarray) -> np.ndarray:
        return (np.diff(outputs) if self.outputs == 2 else outputs).T

    def constant_margins(self, sums: np.ndarray, rows: float) -> np.ndarray:
        shares = (sums.clip(0, rows) + 0.5) / (rows + self.outputs / 2)  # Half a row bars log 0.
        return np.log(shares if self.margins > 1 else shares / (1 - shares))

    def margin_loss(
        self, margins: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With probabilities p, the gradient is p - y, and the curvature is p (1 - p).

        Many classes share the largest of theirs, which saves sums and makes no step too long.
        """
        if self.margins > 1:
            shifted = margins - margins.max(axis=0)
            total = (odds := np.exp(shifted)).sum(axis=0)
            chances, losses = odds / total, np.log(total) - (shifted * targets).sum(axis=0)
        else:
            rest = np.exp(-np.abs(margins))
            chances = np.where(margins > 0, 1, rest) / (1 + rest)
            losses = np.log1p(rest) + np.maximum(margins, 0) - margins * targets
        return losses.ravel(), chances - targets, (chances * (1 - chances)).max(axis=0)

    @property
    def cells(self) -> np.ndarray:
        """A cell is a class."""
        return np.arange(self.outputs)

    def cell_shares(self, y: np.ndarray) -> np.ndarray:
        return self.targets(y)

    def imagined(self, estimates: np.ndarray, y: np.ndarray, copies: int) -> np.ndarray:
        """Classes in proportion to each row's probabilities."""
        marks = even_shares(len(y), copies)
        return (marks[:, :, None] > estimates.cumsum(axis=1)[:, None, :-1]).sum(axis=2)

    def mistakes(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return outputs.argmax(axis=1) != y

    def groups(self, outputs: np.ndarray, y: np.ndarray) -> list[Group]:
        """By the true class."""
        present = np.unique(y[self.known(y)])
        return [(np.flatnonzero(y == n), {"label": self.layout.labels[n]}) for n in present]

    def answers(self, outputs: np.ndarray) -> list[str]:
        return [self.layout.labels[number] for number in outputs.argmax(axis=1)]

    def details(self, outputs: np.ndarray, calibration: list[float]) -> dict[str, list[float]]:
        chances = zip(self.layout.labels, self.estimates_of(outputs).T.tolist(), strict=True)
        return {f"p_{label}": column for label, column in chances}
