"""The usual conversions between units, and which of them two columns suggest."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from marketplace.config.reading import Conversion
from marketplace.dictionary import Entry
from marketplace.lineup import evidence
from marketplace.lineup.names import words

_SPAN = "stay duration tenure los"
_LONG = f"{_SPAN} time futime surviv follow day month year"
_LENGTH = "height ht length width depth waist stature"
_PRESSURE = "pressure bp sbp dbp trestbps pres"
_HEAT = "temp heat dewp"
# One of the first unit is `times` of the second, `plus` an offset. Last, how such names begin.
_TABLE: list[tuple[str, str, float, float, str]] = [
    ("years", "months", 12, 0, f"age {_LONG}"),
    ("years", "days", 365.25, 0, f"age {_LONG}"),
    ("months", "days", 30.4375, 0, _LONG),
    ("weeks", "days", 7, 0, f"gest {_SPAN}"),
    ("days", "hours", 24, 0, _SPAN),
    ("hours", "minutes", 60, 0, _SPAN),
    ("minutes", "seconds", 60, 0, _SPAN),
    ("inches", "cm", 2.54, 0, _LENGTH),
    ("m", "cm", 100, 0, _LENGTH),
    ("ft", "cm", 30.48, 0, _LENGTH),
    ("ft", "m", 0.3048, 0, f"{_LENGTH} altitude elevation"),
    ("miles", "km", 1.609344, 0, "dist"),
    ("m/s", "km/h", 3.6, 0, "speed wind wspm"),
    ("lb", "kg", 0.45359237, 0, "weight wt mass"),
    ("kg", "g", 1000, 0, "weight wt mass"),
    ("°C", "°F", 1.8, 32, _HEAT),
    ("°C", "K", 1, 273.15, _HEAT),
    ("kPa", "mmHg", 7.50062, 0, _PRESSURE),
    ("mmol/L", "mg/dL", 38.67, 0, "chol ldl hdl"),
    ("mmol/L", "mg/dL", 88.57, 0, "trig"),
    ("mmol/L", "mg/dL", 18.016, 0, "glu sugar"),
    ("mmol/L", "mg/dL", 2.801, 0, "urea bun"),
    ("mmol/L", "mg/dL", 4.008, 0, "calcium"),
    ("mg/dL", "µmol/L", 88.42, 0, "creat"),
    ("mg/dL", "µmol/L", 17.1, 0, "bili"),
    ("mg/dL", "µmol/L", 59.48, 0, "uric urate"),
    ("percent", "mmol/mol", 10.929, -23.49735, "hba"),
    ("g/dL", "g/L", 10, 0, "hb hgb haemoglobin hemoglobin albumin protein"),
]
_SPELLINGS = {
    **dict.fromkeys(("year", "yr", "yrs"), "years"),
    **dict.fromkeys(("inch", "in"), "inches"),
    **dict.fromkeys(("lbs", "pounds"), "lb"),
    "month": "months",
    "day": "days",
    "min": "minutes",
    "feet": "ft",
    "umol": "μmol",
    "celsius": "c",
    "fahrenheit": "f",
    "kelvin": "k",
}
# What each conversion must overcome, by what speaks for it beside the values.
_UNNAMED, _ROUND, _NAMED, _FOR_EACH_UNIT = 6.0, 4.5, 3.0, 1.5
_STATED = -5.0  # where both units are stated
_DIGITS = 12


class Converted(NamedTuple):
    rule: Conversion
    units: str  # in words
    fit: float  # the evidence that the two are one column, and that this is their conversion
    cost: float = 0.0  # what that had to overcome

    @property
    def is_named(self) -> bool:
        """Whether a name or a stated unit speaks for it, beside the values."""
        return self.cost <= _NAMED

    @property
    def is_likely(self) -> bool:
        """Some factor or other of the table fits any column, so those count only if named."""
        return self.is_named or (not self.rule.plus and math.log10(self.rule.times) % 1 == 0)


def _both_ways() -> Iterator[tuple[str, str, Conversion, str]]:
    for old, new, times, plus, names in _TABLE:
        yield old, new, Conversion(times=times, plus=plus), names
        back = {"times": 1 / times, "plus": -plus / times + 0.0}
        yield new, old, Conversion(**{k: float(f"{v:.{_DIGITS}g}") for k, v in back.items()}), names


_CONVERSIONS = list(_both_ways())
_PLAIN = [(Conversion(), ""), (Conversion(times=-1), "the sign")]
_POWERS = [
    (Conversion(times=float(f"1e{n}")), "by a power of ten") for n in (-6, -3, -2, -1, 1, 2, 3, 6)
]
_ALL = [*_PLAIN, *_POWERS, *((rule, f"{old} to {new}") for old, new, rule, _ in _CONVERSIONS)]
_TIMES, _PLUS = np.array([(rule.times, rule.plus) for rule, _ in _ALL]).T[:, :, None]
_MOLAR = np.array(["mol" in old + new for old, new, *_ in _CONVERSIONS])  # by the substance


@lru_cache(10_000)
def _hints(name: str, meaning: str, unit: str) -> np.ndarray:
    """For each conversion (3, n), whether the column is of its quantity, old unit and new one."""
    said = (*words(name), *words(meaning), *["hba"] * ("a1c" in name.lower()))
    spelled = " ".join(
        _SPELLINGS.get(word, word) for word in words((unit or name).replace("%", " percent"))
    )

    def has(wanted: tuple[str, ...]) -> bool:
        """A name may end in a unit or its first part, as chol_mmol does."""
        form = " ?".join(wanted)
        return bool(re.fullmatch(form if unit else f"(.+ )?({form}|{wanted[0]})", spelled))

    found = [
        [
            any(word.startswith(tuple(names.split())) for word in said),
            has(words(old)),
            has(words(new)),
        ]
        for old, new, _, names in _CONVERSIONS
    ]
    return np.array(found).T


def _costs(names: tuple[str, str], own: Entry, other: Entry) -> np.ndarray:
    mine, theirs = (
        _hints(names[0], own.meaning, own.unit),
        _hints(names[1], other.meaning, other.unit),
    )
    named, stated = mine[0] | theirs[0], 1 * mine[1] + theirs[2]
    costs = np.where(named, _NAMED, _UNNAMED + named.any()) - _FOR_EACH_UNIT * stated
    costs[(stated == 2) & (named | ~_MOLAR)] = _STATED
    return np.array([0, _NAMED, *[_UNNAMED if named.any() else _ROUND] * len(_POWERS), *costs])


def through(usual: evidence.Usual, rule: Conversion) -> evidence.Usual:
    low, middle, high = sorted(value * rule.times + rule.plus for value in usual)
    return low, middle, high


def conversions(names: tuple[str, str], own: Entry, other: Entry) -> list[Converted]:
    """From the first column's unit to the second's, the likeliest first. One changes nothing."""
    costs = _costs(names, own, other)
    fits, found = -costs, dict[tuple[float, float], Converted]()
    if own.usual and other.usual:
        usuals = np.sort(np.array(own.usual) * _TIMES + _PLUS)
        fits += evidence.of_values(usuals, other.usual, evidence.rows_of(own, other))
    for place in np.argsort(-fits, kind="stable").tolist():
        rule, units = _ALL[place]
        found.setdefault((rule.times, rule.plus), Converted(rule, units, fits[place], costs[place]))
    return list(found.values())


def usual_conversion(name: str, own: Entry, other: Entry, lead: float = 0) -> Converted | None:
    """The one that fits best, if it fits at all, and by that `lead` better than none."""
    best = (found := conversions((name, name), own, other))[0]
    none = next(each for each in found if not each.units)
    fits = own.usual and other.usual and best.fit > -_UNNAMED / 2
    return best if fits and best.fit - none.fit > lead else None


def reflection(own: Entry, other: Entry) -> Converted | None:
    """The conversion that turns a column round, if its values then fit the other's no worse."""
    if not (own.usual and other.usual):
        return None
    rows = evidence.rows_of(own, other)
    around = (sum(own.usual) + sum(other.usual)) / 3
    step = 10.0 ** math.floor(math.log10(max(other.usual[2] - other.usual[0], 1e-100)))
    negated = abs(around) < other.usual[2] - other.usual[0] or own.usual[1] * other.usual[1] < 0
    rule = Conversion(times=-1, plus=0 if negated else float(f"{round(around / step) * step:.6g}"))
    fit, before = evidence.of_values(
        np.array([through(own.usual, rule), own.usual]), other.usual, rows
    )
    # Any column fits one that was turned round on its middle, so it must also have fitted before.
    return Converted(rule, "turned round", fit) if fit > 0 and (negated or before > 0) else None
