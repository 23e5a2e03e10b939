"""The gain at sizes whose models the buyer may not see. See docs/method.md.

Two accounts of it are mixed. The sellers' holds if the buyer is like one more of them. The buyer's
own rests on the free samples alone, and holds in any case. The `Kinship` weighs the two.

Gains are in the score's units, and are positive when better.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import logit, ndtr, ndtri, softmax
from scipy.stats import t as student

from marketplace.selection.gaussian_process import EXPONENT, STEEPEST_SLOPE
from marketplace.selection.link import Link
from marketplace.selection.surrogate import Z_90

_NORMAL = ndtri((np.arange(200) + 0.5) / 200)  # quantiles that stand for a distribution
_MARKS = 0.5, 0.05, 0.95  # the quantiles that give a gain and its interval
_SURE = 700.0  # a utility whose score is all but perfect

# The constants of both accounts were chosen on the tables of `bench intervals`. Gains are skewed,
# so errors are normal on the scale asinh(gain / knee). The knee lies at so many of the score's
# steps, or hundredths of an error, plus a share of the own score's error, up to the greatest.
_KNEE, _KNEE_OF_ERROR, _GREATEST_ERROR = 2.0, 0.12, 15.0
_DOWN, _UP = 0.95, 1.1  # An error counts so many times in each direction.
# The buyer's account. The samples' gain is certain as far as it exceeds so many reaches of its
# interval. The rest is mostly luck, and only a share of it is kept.
_CERTAIN_BEYOND, _OF_DOUBTFUL = 1.5, 0.25
# A purchase mends the luck of the own rows, which the own score's error shows. For each unit of
# growth, the gain rises by these shares of that error, of the reach, and of the certain gain.
_OF_ERROR, _OF_REACH, _OF_CERTAIN = 0.12, 0.08, 0.3
_OWN_ERROR = 0.6
_OF_BETWEEN = 1.5  # The sellers' disagreement adds so many times itself to their account's error.
_CONFLICT = 0.2  # the share of the gap between the two accounts that is added to the error
_BEYOND = 0.2  # the share by which a gain may yet rise, for each unit of log N beyond those tried

# The buyer's labels go with the samples' models as the sellers' do, or not at all, or the other way
# round, or at another level, or in any other way. Swapped labels are given a high chance, so that
# `buy` needs evidence.
_ALIKE, _UNRELATED, _REVERSED, _SHIFTED, _OTHER = 0.65, 0.02, 0.25, 0.05, 0.03
_CORRELATION_SPREAD, _SHARE_SPREAD = 0.3, 0.5  # between parties: relative, and as a logit
_BIAS_SPREAD, _ANY_BIAS = 0.25, 1.5  # between parties that are alike, and between any
_CLEAR = 2.0  # standard errors, by which two sellers' labels must go with the others' models
_TAILS = 5  # degrees of freedom, so that no kind of evidence alone is ever certain


class Kinship(Protocol):
    """As `messages.Kinship`."""

    @property
    def correlation(self) -> float: ...

    @property
    def error(self) -> float: ...

    @property
    def share(self) -> float | None: ...

    @property
    def bias(self) -> float | None: ...

    @property
    def rows(self) -> int: ...


@dataclass(frozen=True)
class Credit:
    """How far the gains of a kind of play hold for the buyer.

    Attributes:
        share: Of a play's gain, as what the purchase is expected to add.
        shortfall: What it adds beyond that, on the scale of the errors.
        error: The least that the sellers' account has, times the root of their number less one.
        upwards: How many times its error counts upwards.
    """

    share: float
    shortfall: float
    error: float
    upwards: float


# A real play's models lack one seller's rows, and with dates the latest ones. Its last figure was
# raised after `bench natural`, whose sources differ more than those of `bench intervals`.
REAL = Credit(1.0, 0.2, 0.55, 1.45)
SIMULATED = Credit(0.6, 0.0, 1.1, _UP)  # Made-up rows hold nothing that the others lack.


@dataclass(frozen=True)
class Testimony:
    """What one seller found when it played the buyer.

    Attributes:
        scores: Of shape (draws, 1 + sizes): what the buyer has already, and then each purchase.
        kinship: With the samples' models.
        full_size: The same, with those of the largest purchase.
    """

    scores: np.ndarray
    kinship: Kinship
    full_size: Kinship | None = None


@dataclass(frozen=True)
class Sampled:
    """What the buyer found of the free samples, whose effective `size` is given.

    Attributes:
        own: The score of its own model, which has this standard `error`.
        gain: What the samples add. Its 90% interval goes down by `reach`.
        step: A gain that just matters.
        unknowns: The weights of a linear model, for each of the buyer's rows or groups.
        full_size: Its kinship with a model of full size, where the platform can tell that.
    """

    size: float
    own: float
    error: float
    gain: float
    reach: float
    kinship: Kinship | None
    step: float
    unknowns: float
    full_size: Kinship | None = None

    @property
    def counted_error(self) -> float:
        return min(self.error, _GREATEST_ERROR * self.step)

    @property
    def knee(self) -> float:
        return _KNEE * self.step + _KNEE_OF_ERROR * self.counted_error


@dataclass(frozen=True)
class Forecast:
    """`gains` (3, sizes) has the expected gain and the ends of its 90% interval, at rising sizes.

    `alike` is the chance that the sellers' account holds, and `told` each one's gains (sizes,).
    `level` is the score that they reached at the greatest size, if it bears on the buyer's.
    """

    sizes: np.ndarray
    gains: np.ndarray
    alike: float
    told: list[np.ndarray]
    level: float | None

    def at(self, sizes: np.ndarray) -> np.ndarray:
        """Return the gains (3, n). They fall to nothing far below the least size."""
        logs, known = np.log(np.maximum(sizes, 1)), np.log([self.sizes[0] / 10, *self.sizes])
        ends = [0, min(self.gains[1, 0], 0), 0]
        found = np.array(
            [np.interp(logs, known, [a, *b]) for a, b in zip(ends, self.gains, strict=True)]
        )
        found[2] += _BEYOND * (logs - known[-1]).clip(0) * abs(found[2])
        return found


def forecast(
    link: Link,
    sampled: Sampled,
    sizes: np.ndarray,
    testimonies: Sequence[Testimony],
    credit: Credit = REAL,
) -> Forecast:
    """One seller's word decides nothing, so without two the buyer's own account stands."""
    told = [credit.share * _gains(link, sampled.own, own.scores) for own in testimonies]
    alike, level = 0.0, None
    taught = [own.full_size for own in testimonies if own.full_size]
    # Any model gains a little by steadying one of a few rows, even if it has learned nothing.
    learned = not taught or sum(own.correlation > _CLEAR * own.error for own in taught) > 1
    if len(testimonies) > 1 and sampled.kinship is not None:
        kinships = [own.kinship for own in testimonies]
        alike = chance_alike(sampled.kinship, kinships, _reversal(sampled.full_size, taught))
        if link.greater_is_better:  # An error's size is particular to a party's labels.
            level = float(np.median([own.scores[:, -1].mean() for own in testimonies]))
    columns = [np.quantile(_own_account(link, sampled, sampled.size), _MARKS)]
    for number, size in enumerate(sizes):
        sellers = own = _own_account(link, sampled, size)
        if alike:
            sellers = _sellers_account(sampled, size, [each[:, number] for each in told], credit)
            sellers = sellers if learned else _unsure(sellers)
        columns.append(_mixed(sellers, own, alike))
    gains = np.column_stack(columns)
    gains[0] = isotonic_regression(gains[0]).x  # More rows are taken to do no harm.
    gains[1:] = np.minimum(gains[1], gains[0]), np.maximum(gains[2], gains[0])
    best = float(link.score(np.array(_SURE)))
    every = np.append(min(sampled.size, sizes[0] / 2), sizes)
    gains = np.minimum(gains, max(link.direction * (best - sampled.own), 0))
    return Forecast(every, gains, alike, [own.mean(axis=0) for own in told], level)


def chance_alike(buyer: Kinship, sellers: Sequence[Kinship], reversal: float = 0.0) -> float:
    """Return the chance that the buyer's labels go with the samples as one more seller's would.

    `reversal` is the logarithm of the odds by which other evidence favours reversed labels.
    """
    evidence = _likelihoods(buyer, sellers) + np.array([0, 0, reversal])
    shares = [own.share for own in sellers if own.share is not None]
    if buyer.share is not None and shares:
        least = 1 / (2 * buyer.rows + 2)
        own, *others = logit(np.clip([buyer.share, *shares], least, 1 - least))
        error = np.sqrt((2 + 2 * np.cosh(own)) / buyer.rows + np.var(others) + _SHARE_SPREAD**2)
        same, swapped = student.logpdf(own, _TAILS, np.median(others) * np.array([1, -1]), error)
        evidence[2] += swapped - same
    biases, shifted = [own.bias for own in sellers if own.bias is not None], -np.inf
    if buyer.bias is not None and biases:
        error = np.sqrt(np.var(biases) + _BIAS_SPREAD**2 + 1 / buyer.rows)
        errors = [error, np.hypot(error, _ANY_BIAS)]
        same, other = student.logpdf(buyer.bias, _TAILS, np.median(biases), errors)
        shifted, evidence[0] = evidence[0], evidence[0] + same - other
    anything = np.log(1 / 2)  # the density of a correlation of which nothing is known
    priors = np.log([_ALIKE, _UNRELATED, _REVERSED, _SHIFTED, _OTHER])
    return float(softmax(priors + np.append(evidence, [shifted, anything]))[0])


def _likelihoods(buyer: Kinship, sellers: Sequence[Kinship]) -> np.ndarray:
    """Return the log density of the buyer's correlation, if it is alike, unrelated or reversed."""
    found = np.array([own.correlation for own in sellers])
    usual = max(float(np.median(found)), 0)
    between = np.hypot(found.std(), _CORRELATION_SPREAD * usual)
    spreads = np.hypot(buyer.error, [between, 0, between])
    return student.logpdf(buyer.correlation, _TAILS, [usual, 0, -usual], spreads)


def _reversal(buyer: Kinship | None, sellers: Sequence[Kinship]) -> float:
    if buyer is None or not sellers:
        return 0.0
    same, _, opposite = _likelihoods(buyer, sellers)
    return float(opposite - same)


def _gains(link: Link, own: float, scores: np.ndarray) -> np.ndarray:
    """Return a seller's gains (draws, sizes), as they would be at the buyer's level of score.

    An error falls by the same share. A score gains less if it is nearer to perfect.
    """
    utilities, level = link.utility(scores), link.utility(own)
    rises = utilities[:, 1:] - utilities[:, :1]
    scaled = link.direction * (link.score(level + rises) - link.score(level))
    plain = scores[:, 1:] - scores[:, :1]
    return np.where((abs(plain) < abs(scaled)) & link.greater_is_better, plain, scaled)


def _guess(sampled: Sampled, size: float, related: float = 1.0) -> float:
    """Return the gain that the buyer's evidence suggests, if more rows help with this chance."""
    growth, below = max(1 - (size / sampled.size) ** -EXPONENT, 0) / EXPONENT, sampled.reach
    certain = max(sampled.gain - _CERTAIN_BEYOND * below, 0)
    start = certain + _OF_DOUBTFUL * (max(sampled.gain, 0) - certain)
    rise = _OF_ERROR * sampled.counted_error + _OF_REACH * below + _OF_CERTAIN * certain
    return start + growth * related * rise


def _own_account(link: Link, sampled: Sampled, size: float) -> np.ndarray:
    """Return quantiles of the gain. More rows are never counted on to add anything.

    They may add much, though, where the buyer's rows are few for all that there is to learn.
    """
    related = ndtr(own.correlation / own.error) if (own := sampled.kinship) else 0.0
    guess = _guess(sampled, size, related)
    found = _quantiles(np.arcsinh(guess / sampled.knee), _OWN_ERROR, sampled.knee)
    measured = guess + _NORMAL / Z_90 * (guess - max(sampled.gain, 0) + sampled.reach)
    slope = STEEPEST_SLOPE * min(sampled.unknowns, 1) ** 0.5
    rise = slope * max(np.log(size / sampled.size), 0) * _NORMAL / Z_90
    level = link.utility(sampled.own + link.direction * guess)
    unseen = guess + link.direction * (link.score(level + rise) - link.score(level))
    return np.where(_NORMAL < 0, np.minimum(found, measured), np.maximum(found, unseen))


def _sellers_account(
    sampled: Sampled, size: float, gains: list[np.ndarray], credit: Credit
) -> np.ndarray:
    """Return quantiles of the gain, from each seller's gains (draws,) and the buyer's guess.

    The greatest figure counts as the next one, so that no seller gains by inflating its own.
    """
    knee, gains = sampled.knee, sorted(gains, key=np.mean)
    gains[-1] = gains[-2]
    means = np.arcsinh([own.mean() / knee for own in gains])
    within = np.mean([np.arcsinh(own / knee).var() for own in gains])
    variance = credit.error**2 / (len(gains) - 1) + within + _OF_BETWEEN**2 * means.var()
    theirs, own = means.mean() + credit.shortfall, np.arcsinh(_guess(sampled, size) / knee)
    trust = _OWN_ERROR**2 / (_OWN_ERROR**2 + variance)
    error = np.hypot(np.sqrt(trust * variance), _CONFLICT * (theirs - own))
    found = _quantiles(own + trust * (theirs - own), error, knee, credit.upwards)
    # Where they found no gain, a guess alone must not make one sure.
    return found if means.mean() > 0 else _unsure(found)


def _unsure(quantiles: np.ndarray) -> np.ndarray:
    return np.where(_NORMAL < -1, quantiles.clip(None, 0), quantiles)


def _quantiles(centre: float, error: float, knee: float, upwards: float = _UP) -> np.ndarray:
    return knee * np.sinh(centre + error * _NORMAL * np.where(_NORMAL < 0, _DOWN, upwards))


def _mixed(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    """Return the median and the ends of a mixture that has this `share` of the first."""
    weights = np.repeat([share, 1 - share], len(_NORMAL))
    both = np.append(first, second)
    return np.quantile(both, _MARKS, weights=weights, method="inverted_cdf")
