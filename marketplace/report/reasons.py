"""Why each seller has its share. Every sentence restates figures of the result."""

import numpy as np
from scipy.special import stdtrit

from marketplace.report.facts import Facts
from marketplace.selection.surrogate import Z_90
from marketplace.wording import counted, ordinal

_MIN_TRIALS = 6  # With fewer, even a perfect order of the scores is too likely by chance.
_FALSE_TREND = 0.1  # The chance of reporting a trend for any seller, when none has one.
_TINY = 1e-9  # Less than this is rounding error, in ranks and in gradients.


def basis(facts: Facts) -> str | None:
    """What decided the mixture as a whole."""
    result, even = facts.result, facts.result.even_split
    if not facts.to_buy:
        return None if result.command == "value" else "Nothing is bought from any seller."
    if result.offer is not None:
        return f"You accepted offer {result.offer}, in place of the recommended purchase."
    if len(result.sellers) == 1:
        return "Only one seller took part."
    if result.selector is None:
        return "You set the mixture, so the study did not choose these shares."
    if result.selector == "distance":
        return "The shares are those that come nearest to your data. No trial tested them."
    if result.worth is not None and not facts.measured:
        return "Of the mixtures that were tried, these shares promise the greatest net gain."
    if even is not None and even.rows == result.rows:
        return "No mixture beat an even split by more than noise, so the purchase is that split."
    if result.beats_even_split is None:
        return "The shares were chosen from the scores of the trials."
    if result.beats_even_split:
        return "By the trials, these shares beat an even split by more than noise."
    if result.reachable:
        return "These shares are the cheapest way found to reach the target."
    cheaper = even and even.budget == facts.to_buy and (result.cost or 0) < (even.cost or 0)
    return "By the trials, these shares do not beat an even split by more than noise" + (
        ", but they cost less." if cheaper else "."
    )


def no_trend(facts: Facts) -> str | None:
    """Said once for all the sellers whose shares made no clear difference to the trials."""
    trends = [trend(facts, name) for name in facts.result.sellers]
    if 0 not in trends:
        return None
    whom = "any seller but those noted below" if any(trends) else "any one seller"
    return f"Trials did not score clearly better or worse with a larger share from {whom}."


def reasons(facts: Facts) -> dict[str, str]:
    """What the figures show about each seller, with those who sell most first."""
    tellers = (_offered, _stock, _trials, _contribution, _price, _distance, _gradient)
    return {
        name: " ".join(filter(None, (tell(facts, name) for tell in tellers)))
        for name in facts.ranked_sellers()
        if name not in facts.result.excluded
    }


def trend(facts: Facts, name: str) -> int | None:
    """Whether trials with a larger share from this seller scored better (1), worse (-1) or neither.

    This is the t-test of the partial rank correlation of share and score, given the trial's size.
    It uses the chosen strategy's trials, and is None if they are too few or the share never varied.
    """
    result = facts.result
    trials = [
        (trial.mixture[name], facts.direction * trial.score, sum(trial.rows.values()))
        for trial in result.history
        if trial.score is not None and result.strategy in (None, trial.strategy)
    ]
    if len(trials) < _MIN_TRIALS:
        return None
    ranks = np.column_stack([_ranks(own) for own in np.transpose(trials)])  # (trials, 3)
    size = np.column_stack([np.ones(len(ranks)), ranks[:, 2]])
    share, score = (ranks[:, :2] - size @ np.linalg.lstsq(size, ranks[:, :2])[0]).T
    if np.ptp(share) < _TINY:
        return None
    if np.ptp(score) < _TINY:
        return 0
    correlation, freedom = np.corrcoef(share, score)[0, 1], len(trials) - 3
    t = stdtrit(freedom, _FALSE_TREND / 2 / len(result.sellers))
    return int(np.sign(correlation)) if correlation**2 > t**2 / (t**2 + freedom) else 0


def _ranks(values: np.ndarray) -> np.ndarray:
    """Ties share theirs. scipy.stats would take longer to load than the report takes to write."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2


def _offered(facts: Facts, name: str) -> str | None:
    if facts.to_buy or facts.proposal is None:
        return None
    rows = facts.proposal.rows.get(name)
    return f"The best offer would take {counted(rows, 'row') if rows else 'nothing'} from it."


def _stock(facts: Facts, name: str) -> str | None:
    stock = facts.result.sellers[name].stock
    if facts.proposal and facts.proposal.rows.get(name) == stock:
        return f"It has no more than {counted(stock, 'row')} to sell."
    return None


def _trials(facts: Facts, name: str) -> str | None:
    found = trend(facts, name)
    if not found:
        return None
    return f"Trials with a larger share from it scored {'better' if found > 0 else 'worse'}."


def _contribution(facts: Facts, name: str) -> str | None:
    statement = facts.result.sellers[name].statement
    if statement is None or not statement.rows or statement.contribution is None:
        return None
    value, error = statement.contribution, statement.contribution_error
    doubt = ", which may be noise" if error and abs(value) < Z_90 * error else ""
    over = "your own model" if facts.result.baseline else "guessing"
    if facts.rounds_to_zero(value):
        return f"Its part of the gain over {over} is next to nothing."
    part = f"{facts.gain(value, error)} {facts.metric.gain_unit}"
    return f"Its part of the gain over {over} is {part}{doubt}."


def _price(facts: Facts, name: str) -> str | None:
    if (price := facts.result.sellers[name].price) is None:
        return None
    prices = [seller.price or 0 for seller in facts.result.sellers.values()]
    extremes = {min(prices): ", the lowest price", max(prices): ", the highest price"}
    return (
        f"It asks {facts.money(price)} a row{extremes.get(price, '') if len(extremes) > 1 else ''}."
    )


def _distance(facts: Facts, name: str) -> str | None:
    own = facts.result.sellers[name].distance
    distances = [seller.distance for seller in facts.result.sellers.values()]
    if min(distances) == max(distances):
        return None
    place = f"{ordinal(1 + sum(other < own for other in distances))} nearest to"
    place = {min(distances): "nearest to", max(distances): "farthest from"}.get(own, place)
    return f"Of the {len(distances)} sellers, its data is the {place} yours."


def _gradient(facts: Facts, name: str) -> str | None:
    """Without trials, the gradient is the only evidence on a larger share."""
    gradient = facts.result.sellers[name].gradient
    if facts.result.history or abs(gradient) < _TINY:
        return None
    way = "nearer to" if gradient < 0 else "farther from"
    return f"More of its rows would take {facts.gradient_at} {way} your data."
