"""A model card in plain words and tables."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from marketplace.card import Evaluation, Figure, Importance, ModelCard, Source, Subject
from marketplace.federation.messages import Survivors
from marketplace.learning.metrics import get_metric
from marketplace.plot import tick
from marketplace.wording import counted, filled_columns, listed, number

Table = list[dict[str, str]]
_NAMED = 6  # classes, in a sentence
_SHARE = "{:.0%}".format
_KINDS = {"number": "Numbers", "category": "Categories", "text": "Free text", "date": "Dates"}
# The members of a blend, by the first word of their names.
_ORIGINS = {
    "own": "models of your rows alone",
    "purchased": "models of the purchased rows",
    "adapted": "purchased models adapted to your rows",
}


@dataclass(frozen=True)
class Bar:
    """A line of a list. `places` are those of a figure's low, value and high, and of a rule."""

    name: str
    note: str = ""
    value: str = ""
    interval: str = ""
    places: tuple[float, ...] = ()  # from 0 to 1
    clear: bool = True


def predicted(subject: Subject) -> str:
    """What is predicted, as the object of a sentence."""
    label = f"'{subject.label}'" if subject.label else "the buyer's label"
    if subject.task == "survival":
        event = f"the event '{subject.event}'" if subject.event else "an event"
        return f"the risk of {event} and the chance of surviving, with times as in {label}"
    if subject.task == "counts":
        return f"the count {label}" + f", at a row's '{subject.exposure}'" * bool(subject.exposure)
    if subject.kind == "images":
        label = "the class of an image" if subject.classes else "a label of an image"
    if not (classes := subject.classes):
        return f"{label}, which is a number"
    if len(classes) > _NAMED:
        return f"{label}, as one of {len(classes):,} classes such as {listed(classes[:3])}"
    return f"{label}, as {' or '.join(filter(None, [', '.join(classes[:-1]), classes[-1]]))}"


def make_up(members: dict[str, float]) -> str | None:
    """Where a model's answers come from, as the end of a sentence about it."""
    totals = dict.fromkeys(_ORIGINS, 0.0)
    for member, weight in members.items():
        totals[member.split()[0]] += weight
    used = {_ORIGINS[origin]: total for origin, total in totals.items() if total}
    if len(used) > 1:
        return f"gives a weight of {listed([f'{w:.0%} to {title}' for title, w in used.items()])}"
    return f"gives all its weight to {next(iter(used))}" if used else None


def survivors(points: list[Survivors]) -> Table:
    return [
        {
            "risk": own.risk,
            "rows": f"{own.rows:,}",
            "time": f"{own.time:,.10g}",
            "predicted": _SHARE(own.predicted),
            "observed": _SHARE(own.observed),
        }
        for own in points
    ]


class About:
    """What the model is."""

    def __init__(self, card: ModelCard) -> None:
        self.card, self.sources = card, card.provenance.sources

    def inputs(self) -> str:
        own = self.card.inputs
        through = f", through {listed(own.encoders)}" * bool(own.encoders)
        if own.columns:
            return f"It reads {counted(len(own.columns), 'column')}{through}."
        if self.card.subject.kind == "images":
            channels, size = own.shape[0], " by ".join(map(str, own.shape[:0:-1]))
            return f"It reads images of {size} pixels, in {counted(channels, 'channel')}{through}."
        return f"It reads arrays of {' by '.join(map(str, own.shape))} numbers."

    def columns(self) -> dict[str, list[str]]:
        kinds = self.card.inputs.columns
        found = {title: [n for n in kinds if kinds[n] == kind] for kind, title in _KINDS.items()}
        return {title: names for title, names in found.items() if names}

    def learned(self) -> str:
        own, bought = self.card.own_rows, sum(source.rows for source in self.sources)
        parts = [f"{counted(bought, 'purchased row')}"] * bool(bought)
        parts += [f"{own:,} of your own rows"] * bool(own)
        said = f"It learned from {listed(parts)}." + " Nothing was bought." * (not bought)
        if bought and (made := make_up(self.card.members)):
            said += f" It {made}."
        return said + " It was refitted after its delivery." * self.card.provenance.refitted

    def purchases(self) -> Table:
        study = self.card.provenance.study
        return filled_columns(
            [
                {"seller": own.seller, "rows": f"{own.rows:,}", "training": _training(own)}
                | {"bought": "earlier" * (own.study != study)}
                for own in self.sources
            ]
        )

    def guarantee(self) -> str:
        kinds, said = {own.training for own in self.sources}, []
        if kinds == {"private"}:
            said.append(
                "The purchased rows were trained on under differential privacy for each person, "
                "with the epsilon and delta of each purchase above."
            )
        elif "exact" in kinds:
            said.append(
                "An exact training has no formal guarantee, so the model may give away the "
                "sellers' rows. It also takes in any that you had bought from them before."
            )
        elif kinds:
            said.append("Only its own report tells the guarantee of an earlier purchase.")
        if self.card.own_rows:
            said.append("No guarantee covers your own rows, so guard the model like your file.")
        return " ".join(said)


class Judged:
    """How good the model is."""

    def __init__(self, card: ModelCard, found: Evaluation) -> None:
        self.found, self.metric = found, get_metric(found.metric)
        self.shares, self._bought = bool(card.subject.classes), bool(card.provenance.sources)

    def score(self) -> str:
        found, show = self.found, self.metric.show
        others = [f"A constant answer scores {show(found.constant)}"]
        if found.own is not None and self._bought:
            others.append(f"your own model {show(found.own)}")
        return (
            f"Its {self.metric.title} is {show(found.score.value)} (90% interval "
            f"{_ends(found.score, show)}). {', and '.join(others)}."
        )

    def how(self) -> str:
        design, rows = self.found.design, self.found.score.rows
        apart = ""
        if "groups" in design.judged_on:
            apart = f" or any with its '{design.group}'" if design.group else " or its group"
        return (
            f"All figures are for {design.judged_on} like yours, and come from {rows:,} of your "
            f"{'later ' * bool(design.time)}rows that were held out. Each was answered by a model "
            f"that did not learn from it{apart}{', but from earlier rows' * bool(design.time)}. "
            f"No figure is given for fewer than {self.found.least_rows} rows."
        )

    def calibrated(self) -> str:
        if self.found.positive is not None:
            return f"the probability of '{self.found.positive}', against the share that had it"
        if self.shares:
            return "the probability of the likeliest class, against the share that had it"
        return "the mean prediction, against the mean label"

    def bins(self) -> Table:
        show = _SHARE if self.shares else number
        return [
            {"rows": f"{own.observed.rows:,}", "predicted": show(own.predicted)}
            | {"observed": show(own.observed.value), "90% interval": _ends(own.observed, show)}
            for own in self.found.calibration
        ]

    def classes(self) -> list[Bar]:
        ranked = sorted(self.found.classes.items(), key=lambda item: item[1].value)
        return [_bar(name, own, _SHARE, lambda value: value) for name, own in ranked]

    def subgroups(self) -> dict[str, list[Bar]]:
        """All on one scale, whose rule is the score of all rows."""
        every, whole = self.found.subgroups, self.found.score.value
        place = _scale([own.score for groups in every.values() for own in groups], whole)
        return {
            column: [
                _bar(own.name, own.score, _short(self.metric.show), place, whole)
                if own.score
                else Bar(own.name, counted(own.rows, "row"), "no score")
                for own in groups
            ]
            for column, groups in every.items()
        }

    def shuffled(self, found: Importance) -> str:
        metric, rows = get_metric(found.metric), next(iter(found.columns.values())).rows
        untried = (
            f" Only the {len(found.columns)} columns that correlate most with the model's answers "
            f"were tried, and {counted(found.untried, 'other')} may matter too."
        )
        return (
            f"Each figure is how much the {metric.title} worsens, in {metric.gain_unit}, when that "
            f"column is shuffled among {rows:,} held-out rows. It shows what the model uses, and "
            "not what causes the label, and columns that go together share their credit. A grey "
            f"one may not matter at all.{untried * bool(found.untried)}"
        )

    def importances(self, found: Importance) -> list[Bar]:
        metric, place = get_metric(found.metric), _scale(found.columns.values(), 0)
        largest = max(max(-own.low, own.high) for own in found.columns.values())

        def show(value: float) -> str:
            digits = 2 - int(f"{largest:e}".partition("e")[2])  # three of the largest
            return _short(metric.show_gain)(round(value, 3 if metric.percent else digits) + 0)

        return [
            Bar(name, "", show(own.value), _ends(own, show), _places(own, place, 0), own.low > 0)
            for name, own in found.columns.items()
        ]


def _training(source: Source) -> str:
    if own := source.guarantee:
        return f"epsilon {own.epsilon:g}, delta {own.delta:g}"
    return "exact" if source.training == "exact" else "not recorded"


def _short(show: Callable[[float], str]) -> Callable[[float], str]:
    """A squared error can have more digits than a line has room for."""
    return lambda value: show(value) if abs(value) < 1e4 else tick(float(f"{value:.3g}"))


def _ends(figure: Figure, show: Callable[[float], str]) -> str:
    return f"{show(figure.low)} to {show(figure.high)}"


def _scale(figures: Iterable[Figure | None], rule: float) -> Callable[[float], float]:
    ends = [rule, *(end for own in figures if own for end in (own.low, own.high))]
    return lambda value: (value - min(ends)) / (max(ends) - min(ends) or 1)


def _places(own: Figure, place: Callable[[float], float], *rule: float) -> tuple[float, ...]:
    return tuple(map(place, (own.low, own.value, own.high, *rule)))


def _bar(
    name: str,
    own: Figure,
    show: Callable[[float], str],
    place: Callable[[float], float],
    *rule: float,
) -> Bar:
    rows = counted(own.rows, "row")
    return Bar(name, rows, show(own.value), _ends(own, show), _places(own, place, *rule))
