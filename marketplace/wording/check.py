"""What the data check found, folded into one line for each kind of fault."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from marketplace.files import as_yaml
from marketplace.notes import Note, Sentence
from marketplace.wording import counted, listed, printable

PREFIX = "Data check: "
_SHOWN = 6  # parties in a line, and columns of a party
_LONG_LINE = 1200  # characters, beyond which a line has no further party's rules
_LONGEST = 80  # characters of a name
# In the order in which they are told. The places go in the braces.
_LINES = {
    "check.renamed": "the buyer's columns are lacking {}, while others go unused. They may have "
    "other names there.",
    "check.codes": "the codes seem to mean other things {}.",
    "check.sign": "a column goes with the label the other way round {}.",
    "check.swap": "the labels look swapped {}. Ask whether they mean there what they mean "
    "elsewhere.",
    "check.leak": "a column gives the label away {}. If it will not be known when you predict, "
    "leave it out with data.ignore=[NAME].",
    "check.units": "values lie far from the others' {}. They may be in other units, or have an "
    "offset.",
    "check.apart": "values lie apart from the others' {}. No usual unit explains that, so the "
    "populations may really differ.",
    "check.code": "a value looks like a code for missing {}. If it is one, name it with "
    "data.missing=[VALUE].",
    "check.wild": "wild cells lie far from all others {}. Training holds them in check, but they "
    "may be slips, or codes for data.missing=.",
    "check.constant": "a column is constant {}.",
    "check.empty": "a column is often missing or nearly empty {}.",
}
SENTENCES: dict[str, Sentence] = dict.fromkeys(_LINES, lambda finding: _line([finding]))


def folded(findings: Sequence[Note]) -> Iterator[str]:
    for code in _LINES:
        if own := [finding for finding in findings if finding.code == code]:
            yield _line(own)


def _line(findings: list[Note]) -> str:
    """Of findings with one code. One without a party is an owner's, about its own file."""
    places: dict[str, list[str]] = {}
    for finding in findings:
        subject, detail = _subject(finding), _detail(finding)
        for party in finding.parties or [""]:
            places.setdefault(party, []).append(f"{subject} ({detail})" if detail else subject)
    alike: dict[str, list[str]] = {}
    for party, subjects in places.items():
        alike.setdefault(_some(subjects), []).append(party)
    parts = [
        (f"at {_some(list(map(_named, parties)))} " if any(parties) else "") + f"in {subjects}"
        for subjects, parties in alike.items()
    ]
    if rest := [party for parties in list(alike.values())[_SHOWN:] for party in parties]:
        parts[_SHOWN:] = [f"and at {_some(list(map(_named, rest)))}"]
    line = PREFIX + _LINES[findings[0].code].format("; ".join(parts))
    return line + _cure(findings, _LONG_LINE - len(line))


def _cure(findings: list[Note], room: int) -> str:
    """The rules for each party's policy. Nothing follows the last, so that it can be copied."""
    rules: dict[str, dict[str, Any]] = {}
    for finding in findings:
        for party in finding.parties or [""]:
            for name, rule in _rule(finding).items():
                own = rules.setdefault(party, {})
                if name == "ignore":
                    own[name] = [*own.get(name, []), *rule][:_SHOWN]
                elif len(own.setdefault(name, {})) < _SHOWN:
                    own[name] |= rule
    alike: dict[str, list[str]] = {}
    for party, own in rules.items():
        alike.setdefault(printable(as_yaml(own, one_line=True).strip()), []).append(party)
    parts = [
        f"{'the policy of ' + _some(list(map(_named, names))) if any(names) else 'your policy'} "
        f"needs reading: {rule}"
        for rule, names in alike.items()
    ]
    ends = accumulate(map(len, parts))
    parts[1:] = [part for part, end in zip(parts, ends, strict=True) if end < room][1:]
    return f" If that is a fault, {'; '.join(parts)}" * bool(parts)


def _rule(finding: Note) -> dict[str, Any]:
    """Arrays and images have no columns that a rule could name."""
    label = finding.values.get("part") == "label" or finding.code == "check.swap"
    if not (names := finding.columns or ["label"] * label):
        return {}
    match finding.code, finding.values:
        case "check.renamed", {"rename": pairs}:
            return {"rename": pairs or {"OLD": names[0]}}
        case "check.swap", {"classes": [first, second]}:
            return {"recode": {"label": {first: second, second: first}}}
        case "check.code", {"value": value}:
            return {"recode": {names[0]: {f"{value:.12g}": None}}}
        case _, {"recode": codes}:
            return {"recode": {names[0]: codes}}
        case _, {"convert": rule}:
            return {"convert": {names[0]: short_conversion(rule)}}
        case "check.swap", {"task": "survival"}:
            return {"recode": {"EVENT": {"0": "1", "1": "0"}}}
        case "check.swap", {"task": "regression"}:
            return {"convert": {"label": {"times": -1, "plus": "OFFSET"}}}
        case "check.units", _:
            return {"convert": {names[0]: {"times": "FACTOR"}}}
        case "check.leak" | "check.constant" | "check.empty", _ if not label:
            return {"ignore": names}
    return {}


def short_conversion(rule: dict[str, float]) -> dict[str, float]:
    """Without the part that changes nothing, and with 12 for 12.0."""
    parts = {name: own for name, own in rule.items() if own != (name == "times")}
    return {name: int(own) if own == int(own) else own for name, own in parts.items()}


def _subject(finding: Note) -> str:
    match finding.values:
        case {"classes": [first, second]}:
            return f"{_named(first)} against {_named(second)}"
        case {"classes": []}:
            return "low values against high ones"
        case {"feature": number}:
            return f"feature {number}"
        case {"part": "label"}:
            return "the label"
        case {"part": "features"}:
            return "the features"
    return _some(list(map(_named, finding.columns)))


def _detail(finding: Note) -> str:
    match finding.code, finding.values:
        case "check.renamed", {"unused": names}:
            return f"it has {_some(list(map(_named, names)))}"
        case "check.units" | "check.apart", {"factor": factor}:
            times = _figure(float(f"{max(factor, 1 / factor):.2g}"))
            return f"about {times} times {'larger' if factor > 1 else 'smaller'}"
        case "check.units" | "check.apart", {"quartiles": own, "other_quartiles": other}:
            return "mostly {} to {}, against {} to {}".format(*_told_apart([*own, *other]))
        case "check.code", {"value": value, "rows": rows}:
            return f"{value:.12g} in {counted(rows, 'row')}"
        case "check.wild", {"rows": rows}:
            return counted(rows, "row")
        case "check.constant", {"value": value} if value is not None:
            return f"always {value:.12g}"
        case "check.empty", {"missing": missing, "rows": rows}:
            return f"{100 * missing // rows}% missing"
    return ""


def _named(name: str) -> str:
    return f"'{printable(name)[:_LONGEST]}'"


def _figure(value: float, digits: int = 3) -> str:
    rounded = f"{value:.{digits}g}"
    return f"{float(rounded):,.12g}" if 1e-4 <= abs(value) < 1e12 else rounded


def _told_apart(values: list[float]) -> list[str]:
    """With up to six digits, if fewer would make two of them look alike."""
    shown = [[_figure(value, digits) for value in values] for digits in range(3, 7)]
    return max(shown, key=lambda own: len(set(own)))


def _some(parts: list[str]) -> str:
    more = len(parts) - _SHOWN
    return listed([*parts[:_SHOWN], f"{more:,} more"] if more > 1 else parts)
