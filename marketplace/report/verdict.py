"""The verdict in plain words: why it fell as it did, and the figures behind it."""

from collections.abc import Iterator

from marketplace.report.facts import Facts
from marketplace.wording import counted

TITLES = {
    "buy": "Verdict: buy.",
    "do_not_buy": "Verdict: do not buy.",
    "unclear": "Verdict: unclear.",
}
_DROWNED = 0.6  # the noise's variance over the sample's, from which it takes much of a gain


def grounds(facts: Facts) -> str | None:
    """Why the verdict is what it is, and for an unclear one what would settle it."""
    privacy, found = facts.result.privacy, _evidence(facts)
    if found is None or facts.result.verdict == "buy" or (privacy.noise_ratio or 0) < _DROWNED:
        return found
    return (
        f"{found} At epsilon {privacy.epsilon:g} these are too few people for so many columns, and "
        "noise takes much or all of what they could teach. An exact study has none. It needs "
        "privacy.exact=true, and from each seller an approval or your name under 'trusted'."
    )


def _evidence(facts: Facts) -> str | None:
    result, proposal = facts.result, facts.proposal
    if result.verdict is None or result.baseline is None:
        return None
    own, target = result.baseline.own.score, result.target
    if facts.keeps_own and target is not None and facts.direction * (own - target) >= 0:
        return f"Your own model already reaches the target of {facts.score(target)}."
    if proposal is None or proposal.gain is None:
        return None
    title, gain = proposal.title, proposal.gain
    net = facts.net_gain(gain, proposal.cost)
    if result.verdict == "buy":
        pays = ", and the gain is worth more than it costs" if net and net.score > 0 else ""
        verb = "improved" if facts.measured else "should improve"
        return f"{title.capitalize()} {verb} on the model that your own rows give{pays}."
    if result.verdict == "do_not_buy":
        if result.reachable is False:
            return None  # The headline gives the reason.
        if net and net.high is not None and net.high < 0 < (gain.high or 0):
            return f"Even at best, the gain from {title} is worth less than it costs."
        return (
            f"{title.capitalize()} adds next to nothing to the model that your own rows give, "
            "and little even at best."
        )
    doubt, open_gain = "improves on your own model", "gain"
    if net and (gain.low or 0) > 0:
        doubt, open_gain = "is worth its cost", "net gain"
    cure = f"The {open_gain} is too near zero for any likely number of rows to settle it."
    if result.rows_to_settle is not None:
        rows = counted(result.rows_to_settle, "more labelled row")
        cure = f"About {rows} of your own should settle it."
    return f"The evidence cannot show whether {title} {doubt}. {cure}{_next_step(facts)}"


def _next_step(facts: Facts) -> str:
    result = facts.result
    if (result.status == "bought" and facts.to_buy) or not result.offers() or result.seen is None:
        return ""
    if result.settling_offer is None:
        return " No purchase would, since your rows could not show a gain of that size."
    offer = result.offers()[result.settling_offer]
    cost = "" if offer.cost is None else f" for {facts.money(offer.cost)}"
    return (
        f" The smallest purchase that should settle it is offer={result.settling_offer}, of "
        f"{counted(offer.budget, 'row')}{cost}. You can top that up, and pay for each row once."
    )


def figures(facts: Facts) -> Iterator[str]:
    """The gain, what it is worth, and the scores that it is measured from."""
    result, proposal, metric = facts.result, facts.proposal, facts.metric
    if result.baseline is None:
        return
    if (declined := result.declined) is not None:
        cost = "" if declined.cost is None else f" for {facts.money(declined.cost)}"
        yield f"The best offer, which was turned down, is {counted(declined.budget, 'row')}{cost}."
    if proposal and proposal.gain:
        kind = "measured" if facts.measured else "expected"
        kind = kind.capitalize() if facts.to_buy else f"That offer's {kind}"
        fall = "" if facts.direction > 0 else f" A gain is a fall in the {metric.title}."
        yield f"{kind} gain over your own model: {facts.gain_interval(proposal.gain)}.{fall}"
        if net := facts.net_gain(proposal.gain, proposal.cost):
            unit = metric.gain_unit.replace("units", "unit" if metric.step == 1 else "units")
            yield (
                f"Net gain in money: {facts.money_interval(net)} after the cost, if a gain of "
                f"{metric.show_gain(metric.step)} {unit} is worth {facts.money(result.worth)}."
            )
    if (measured := result.measured_gain) is not None:
        found = "is real" if (measured.low or 0) > 0 else "is still open"
        yield f"On your own rows the gain {found}: {facts.gain_interval(measured)}."
    earlier = any(note.code == "starts_from" for note in result.notes)
    yield (
        f"Your own model's {metric.title}: {facts.interval(result.baseline.own)}, from "
        f"{'your rows and what you own' if earlier else 'your rows alone'}. "
        f"A constant answer scores {facts.score(result.baseline.constant)}."
    )


def why_bought(facts: Facts) -> str:
    """Why rows were bought although the verdict does not favour it."""
    if facts.result.offer is not None:
        return "An offer that you accept is bought whatever the verdict."
    if facts.measured:
        return "The gain could be measured only after the rows were bought."
    if facts.result.target is not None:
        return "Rows that a target needs are bought whatever the verdict."
    return (
        "A set number of rows is bought whatever the verdict. Without budget=, the study buys "
        "only on the verdict buy."
    )
