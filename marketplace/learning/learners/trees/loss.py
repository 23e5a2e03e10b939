"""The loss that boosting lowers: squared error, logistic loss, or cross-entropy for many classes.

A row's *margins* are the sums of the steps that the trees give it. Its *channels* are what
histograms add up: a gradient for each margin, then for classes the curvature, and last a 1.
"""

import numpy as np

from marketplace.schema import Schema

# Gradients are rounded to multiples of this. Float32 then adds them without error up to a sum of
# 4096, so neither the order of the rows nor their split among sellers can tip a tie.
_STEP = np.float32(2.0**-12)


def rounded(values: np.ndarray) -> np.ndarray:
    return np.rint(values / _STEP) * _STEP


class Loss:
    def __init__(self, layout: Schema) -> None:
        self.regression = layout.task == "regression"
        self.classes = layout.outputs
        self.margins = self.classes if self.classes > 2 else 1
        self.channels = self.margins + (1 if self.regression else 2)
        self.curvature = self.margins  # its channel; that of squared error is the count

    def targets(self, y: np.ndarray) -> np.ndarray:
        """What the margins should come to predict, of shape (margins, n)."""
        if self.margins > 1:
            return (np.arange(self.classes)[:, None] == y).astype(np.float32)
        return y[None].astype(np.float32)

    def constant(self, sums: np.ndarray, rows: float) -> np.ndarray:
        """The best margins (margins,) for all rows alike, from the sums of their targets."""
        if self.regression:
            return sums / rows
        shares = (sums.clip(0, rows) + 0.5) / (rows + self.classes / 2)  # Half a row bars log 0.
        return np.log(shares if self.margins > 1 else shares / (1 - shares))

    def measure(self, margins: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, float]:
        """The rows' channels (n, channels), and the sum of their losses.

        With probabilities p, the gradient is p - y, and the curvature is p (1 - p). Many classes
        share the largest of theirs, which saves channels and makes no step too long.
        """
        channels = np.ones((self.channels, margins.shape[1]), dtype=np.float32)
        if self.regression:
            channels[0] = rounded(errors := margins - targets)
            return channels.T.copy(), float(np.square(errors).sum())
        if self.margins > 1:
            shifted = margins - margins.max(axis=0)
            total = (odds := np.exp(shifted)).sum(axis=0)
            chances, losses = odds / total, np.log(total) - (shifted * targets).sum(axis=0)
            curvature = (chances * (1 - chances)).max(axis=0)
        else:
            rest = np.exp(-np.abs(margins))
            chances = np.where(margins > 0, 1, rest) / (1 + rest)
            losses = np.log1p(rest) + np.maximum(margins, 0) - margins * targets
            curvature = (chances * (1 - chances))[0]
        channels[: self.margins] = rounded(chances - targets)
        channels[self.curvature] = rounded(curvature)
        return channels.T.copy(), float(losses.sum())

    def outputs(self, margins: np.ndarray) -> np.ndarray:
        """Logits (n, classes), or standardised targets (n, 1), from margins (n, margins)."""
        return np.hstack([np.zeros_like(margins), margins]) if self.classes == 2 else margins
