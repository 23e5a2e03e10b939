"""What a blend gains over the buyer's own model, with a 90% interval. See docs/method.md.

The plain difference of two scores on a few hundred rows is mostly noise. How far the two models
disagree needs no label, and so is known much better. The labels are then asked for one number only:
where on the line from the own model's answers to the blend's they lie. That gives the *implied*
gain, and the estimate moves from it to the *plain* one as far as the rows can tell the two apart.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from buyer_client.own_rows import Answers, OwnRows
from marketplace.learning.blend.blender import evened
from marketplace.learning.metrics import Predictions
from marketplace.seeds import generator

# These were set so that about 5% of the true gains on real tables lie beyond each end.
_MISFIT = 0.15  # how far the implied gain is expected to be off, as a share of what is at stake
# Other rows to learn from would change a gain by some factor, whose logarithm has these deviations:
# the first for any gain, and the second for an implied one, up to so many errors of the plain one.
_ANY_SPREAD, _IMPLIED_SPREAD, _MOST_ERRORS = 0.15, 0.5, 1.5
# An implied gain tends to be low, as a purchase helps most on rare rows that a sample may lack.
_PLAIN_TAILS, _IMPLIED_TAILS = (0.05, 0.95), (0.10, 0.98)
_DRAWS = 20  # of the factor, for each resample of the rows
# Each row is given this many imagined labels, within a limit for all rows. Where that leaves fewer
# than the least, the rows are so many that the plain gain is the better one.
_COPIES, _LEAST_COPIES, _MOST_IMAGINED = 32, 8, 8_000


@dataclass(frozen=True)
class Gain:
    """`draws` holds the estimate, and then its value in each resample of the rows."""

    draws: np.ndarray
    trust: float  # the plain gain's share in it
    spread: float  # the deviation of the logarithm of a factor that resamples do not show

    @property
    def value(self) -> float:
        return float(self.draws[0])

    def reach(self, error: float) -> tuple[float, float]:
        """How far the interval goes down and up. `error` is a further standard error."""
        draws = np.repeat(self.draws[1:][np.isfinite(self.draws[1:])], _DRAWS)
        factor, noise = generator("gain").standard_normal((2, len(draws)))
        tails = np.dot([self.trust, 1 - self.trust], [_PLAIN_TAILS, _IMPLIED_TAILS])
        low, high = np.quantile(draws * np.exp(self.spread * factor) + error * noise, tails)
        return max(self.value - low, 0), max(high - self.value, 0)


def estimate_gain(rows: OwnRows, own: Answers, chosen: Answers, neutral: Answers) -> Gain:
    """All rows judge a purchase that is `neutral`, and otherwise only the held-out ones.

    The neutral blend's gain then shows how the held-out rows differ from all. It is a control
    variate, whose weight is the one that leaves the least variance.
    """
    judged, halves = _Pair(rows, own, chosen), (rows.selecting, rows.held_out)
    resampled, held = rows.split.resampled, rows.held
    gains = judged.gains if chosen is neutral else lambda sample: judged.gains(held(sample))
    gain = _shrunk(resampled(gains, *halves))
    if neutral is chosen or neutral is own:
        return gain
    control = _Pair(rows, own, neutral).gains
    shifts = resampled(lambda sample: control(sample) - control(held(sample)), *halves)
    shift = shifts[:, :2] @ [gain.trust, 1 - gain.trust]
    known = np.isfinite(gain.draws + shift)
    moments = np.cov(gain.draws[known], shift[known])
    weight = np.clip(-moments[0, 1] / (moments[1, 1] or 1), 0, 1)
    return replace(gain, draws=gain.draws + weight * shift)


def _shrunk(gains: np.ndarray) -> Gain:
    """`gains` (1 + resamples, 3) has rows from `_Pair.gains`."""
    plain, implied, stake = gains.T
    misfit, noise = (_MISFIT * stake[0]) ** 2, np.nanvar((plain - implied)[1:])
    trust = misfit / (misfit + noise) if noise else 1.0
    doubt = min(_IMPLIED_SPREAD, _MOST_ERRORS * np.nanstd(plain[1:]) / (stake[0] or 1))
    spread = math.hypot(_ANY_SPREAD, doubt * math.sqrt(1 - trust))
    return Gain(implied + trust * (plain - implied), trust, spread)


class _Pair:
    """The own model and a blend, with labels as they would be if either were right."""

    def __init__(self, rows: OwnRows, own: Answers, blend: Answers) -> None:
        self._rows, self._models = rows, (own, blend)
        missed = rows.task.targets(rows.y) - own.estimates
        step = blend.estimates - own.estimates
        lengths = (step**2).sum(axis=1)
        self._terms = np.array([(step * missed).sum(axis=1), lengths]) * evened(lengths)
        copies = min(_COPIES, _MOST_IMAGINED // len(rows.y))
        self._worlds = [
            rows.task.imagined(model.estimates, missed - step, copies)
            for model in self._models
            if copies >= _LEAST_COPIES
        ]

    def gains(self, sample: np.ndarray) -> np.ndarray:
        """The plain gain, the implied one, and the mean size of the gain if either were right."""
        plain = self._gain(sample, self._rows.y[:, None])
        ends = [self._gain(sample, labels) for labels in self._worlds]
        along, length = self._terms[:, sample].sum(axis=1)
        if not ends or not length or math.isnan(sum(ends)):
            return np.array([plain, plain, 0])
        return np.array([plain, np.interp(along / length, [0, 1], ends), np.abs(ends).mean()])

    def _gain(self, sample: np.ndarray, labels: np.ndarray) -> float:
        """`labels` is (n, copies)."""
        metric, layout = self._rows.metric, self._rows.agreement.layout
        copies, y = (
            np.repeat(sample, labels.shape[1]),
            labels[sample].reshape(-1, *labels.shape[2:]),
        )
        own, blend = (
            metric.measure(Predictions(model.outputs[copies], y, layout)) for model in self._models
        )
        return (blend - own) * metric.link.direction
