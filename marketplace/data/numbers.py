"""Numbers as people write them. Where a file could mean two things, it is refused."""

import re
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marketplace.codes import code_key
from marketplace.config.reading import Mark, ReadOptions
from marketplace.data.rawtable import NO_DELIMITER, RawTable
from marketplace.data.stored import in_days
from marketplace.data.survey import Facts
from marketplace.errors import InputError
from marketplace.notes import note

# What a spreadsheet writes where a formula has failed.
ERRORS: tuple[str, ...] = (
    "#n/a",
    "#div/0!",
    "#value!",
    "#ref!",
    "#name?",
    "#num!",
    "#null!",
    "#spill!",
    "#calc!",
)
ERRORS += ("#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#n/d", "#¡div/0!", "#¡valor!")
MISSING = ("", "na", "n/a", "nan", "null", "?", "-", "--", ".", "\u2013", "\u2014", "<na>", *ERRORS)
IN_ANY_CASE = pa.array(
    {"".join(cell) for code in MISSING for cell in product(*zip(code, code.upper(), strict=True))},
    pa.large_string(),
)
_CURRENCY = "[$€£¥]"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_NOTATIONS: dict[Mark, str] = {
    "point": rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:,\d\d\d?)*,\d\d\d|\d+)(?:\.\d*)?|\.\d+){_EXPONENT}%?",
    "comma": rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:\.\d\d\d)+|\d+)(?:,\d*)?|,\d+){_EXPONENT}%?",
}
_THOUSANDS = {"point": ",", "comma": "."}
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
# The full-width forms of ASCII, and the Arabic marks of decimals, thousands and percent.
_OTHER_SIGNS = {n + 0xFEE0: n for n in range(0x21, 0x7F)} | str.maketrans(
    "\u066b\u066c\u066a\uffe5\u3000", ".'%¥ "
)
_DURATION = r"-?\d+ days?(?:,? \+?\d\d?:\d\d:\d\d(?:\.\d+)?)?"
_BOUND = r"(?:[<>]=?|[≤≥]) ?[-+]?[\d.,]+"
_FIRST = 20  # cells, a look at which mostly spares a pass over a long column
_BITS = ("0", "1")
_MEASURED = 10  # distinct numbers, beside which a few words do not make categories
ANY = f"(?:{_NOTATIONS['point']}|{_NOTATIONS['comma']}|(?i:[-+]?inf(?:inity)?))"
_SET_DECIMAL = "set data.decimal=point or data.decimal=comma"


def looks_numeric(cell: str) -> bool:
    return re.fullmatch(ANY, cell) is not None


def without_marks(value: float) -> str:
    """As in 1234e-3, which means the same whatever the decimal mark is."""
    sign, digits, exponent = Decimal(repr(value)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def is_missing(cells: pd.Series, options: ReadOptions, usual: bool = True) -> np.ndarray:
    """Whether each cell is empty, one of the `usual` codes, or one that data.missing names."""
    codes = options.missing or []
    if cells.dtype.kind in "iuf":
        plain = pd.Series([code for code in codes if not re.match(r"0\d", code)], dtype=object)
        values = pd.to_numeric(plain, errors="coerce").dropna()
        stored = values.to_numpy(cells.dtype if cells.dtype == np.float32 else float)
        return (cells.isna() | cells.isin(stored)).to_numpy(bool)
    found = np.array(pc.is_in(pa.array(cells), IN_ANY_CASE) if usual else cells == "", bool)
    if codes:
        found |= cells.str.lower().isin([code.strip().lower() for code in codes]).to_numpy()
    return found


def is_code(values: pd.Series, options: ReadOptions, usual: bool = True) -> np.ndarray:
    """As `is_missing`, for a column of text in which -9.0 is the code -9 too."""
    found = is_missing(values, options, usual and options.missing != [])
    if options.missing and values.dtype.kind not in "iuf":
        keys = set(map(code_key, options.missing))
        found = found | values.isin([c for c in values.unique() if code_key(c) in keys]).to_numpy()
    return found


def ascii_digits(cells: pd.Series) -> pd.Series:
    """With the digits and signs of any script, such as full-width or Arabic ones, in ASCII."""
    other = cells.str.contains("[^ -~]")
    written = cells[other].str.replace(_OTHER_DIGIT, lambda digit: str(int(digit[0])), regex=True)
    return cells.mask(other, written.str.translate(_OTHER_SIGNS))


def tidy(cells: pd.Series) -> pd.Series:
    """Without currency signs, spaces and apostrophes between thousands, or unusual minus signs."""
    cells = ascii_digits(cells)
    cells = cells.str.replace("\u2212", "-").str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    cells = cells.str.replace(f"[ \u00a0]?{_CURRENCY}[ \u00a0]?|^'", "", regex=True)
    cells = cells.str.replace("[ \u00a0\u202f\u2009'\u2019](\\d\\d\\d)", r"\1", regex=True)
    return cells.str.replace("[ \u00a0]%$", "%", regex=True).str.replace(
        r"^([\d.,]+)-$", r"-\1", regex=True
    )


@dataclass(frozen=True)
class Numbers:
    """A column's filled cells, and their values under each decimal mark that fits them all."""

    cells: pd.Series
    readings: dict[Mark, np.ndarray]

    @classmethod
    def of(cls, cells: pd.Series, tidied: bool = False) -> "Numbers":
        text = pa.array(cells.str.removesuffix("%") if tidied else cells)
        scale = np.where(cells.str.endswith("%"), 100, 1) if tidied else 1
        readings: dict[Mark, np.ndarray | None] = {}
        for mark in _NOTATIONS:
            if _floats(text[:_FIRST], mark) is not None:
                readings[mark] = _floats(text, mark)
        return cls(cells, {mark: own / scale for mark, own in readings.items() if own is not None})

    @property
    def ambiguous(self) -> bool:
        both = self.readings
        return len(both) == 2 and not np.array_equal(both["point"], both["comma"])

    def example(self, name: str, unfit_for: Mark | None) -> str:
        """The first cell that a decimal mark does not fit, or else the first with any mark."""
        for cells in self.cells.iloc[:_FIRST], self.cells:
            text = cells.str
            found = ~text.fullmatch(_NOTATIONS[unfit_for]) if unfit_for else text.contains("[.,]")
            if found[line := found.idxmax()]:
                break
        return f"'{self.cells[line]}' (line {line}, column '{name}')"


def _floats(text: pa.Array, mark: Mark) -> np.ndarray | None:
    """pyarrow reads the cells, once the thousands marks are known to be in their places."""
    if len(grouped := text.filter(pc.match_substring(text, _THOUSANDS[mark]))):
        if not pc.all(pc.match_substring_regex(grouped, f"^(?:{_NOTATIONS[mark]})$")).as_py():
            return None
        text = pc.replace_substring(text, _THOUSANDS[mark], "")
    text = pc.replace_substring(text, ",", ".") if mark == "comma" else text
    try:
        return np.asarray(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def numbers_in(
    path: Path, raw: RawTable, name: str, options: ReadOptions, needed: bool = False
) -> Numbers | None:
    """None for a column of text, unless numbers are `needed`.

    A few words among numbers are more likely slips, and refused. So are limits such as <0.5, and
    one word in however many cells of a measurement.
    """
    missing = is_missing(raw.cells[name], options)
    cells = raw.cells[name][~missing] if missing.any() else raw.cells[name]
    found, kind, fault = _read_cells(path, raw, name, cells, needed)

    def refuse(facts: Facts) -> None:
        """A column holds numbers, truths or durations, and one of these only."""
        if "fault" in facts and (len(facts["kinds"]) > 1 or facts["kinds"] == {"words"}):
            raise InputError(facts["fault"])

    kinds = {"truths" if _all_bits(cells) else kind} if len(cells) else None
    raw.survey.settle(("numbers", name), {"kinds": kinds, "fault": fault}, refuse)
    return found


def _all_bits(cells: pd.Series) -> bool:
    return cells.iloc[0] in _BITS and bool(cells.isin(_BITS).all())


def mostly_numbers(raw: RawTable, name: str, options: ReadOptions) -> bool:
    if (cells := raw.cells[name]).dtype.kind in "iuf":
        return True
    counts = cells[~is_missing(cells, options)].value_counts()
    valid = tidy(counts.index.to_series()).str.fullmatch(ANY)
    facts = {"surplus": int(counts[valid].sum() - counts[~valid].sum())}
    return raw.survey.settle(("mostly", name), facts, lambda own: own.get("surplus", 0) >= 0)


def _read_cells(
    path: Path, raw: RawTable, name: str, cells: pd.Series, needed: bool
) -> tuple[Numbers | None, str, str | None]:
    """The values, the kind of the cells, and what is wrong if they should all be numbers."""
    if (found := Numbers.of(cells)).readings:
        return found, "numbers", None
    codes, distinct = pd.factorize(cells)
    written, counts = pd.Series(distinct), np.bincount(codes)
    tidied, lower = tidy(written), written.str.lower()
    valid = tidied.str.fullmatch(ANY).to_numpy()
    odd = ~valid & (lower != "none").to_numpy()  # "None" is a category among words, but not here.
    if not odd.any():
        plain = tidied.take(codes).set_axis(cells.index)[valid[codes]]
        return Numbers.of(plain, tidied=True), "numbers", None
    cell = cells[line := cells.index[odd[codes]][0]][:80]
    other = "" if needed else f"; or set data.categorical=[{name}]"
    fault = (
        f"{path}, line {line}: '{cell}' in the numeric column '{name}'; correct the cell, list it "
        f"in data.missing, or give it a number with recode: {{{name}: {{'{cell}': NUMBER}}}}{other}"
    )
    if (known := _without_digits(raw, name, lower)) is not None:
        return Numbers(cells, dict.fromkeys(_NOTATIONS, known[1][codes])), known[0], fault
    lettered = counts[odd & written.str.match(r"\pL.*\d").to_numpy()].sum()  # as in V57 or PC 175
    bounds, mostly = tidied[odd].str.fullmatch(_BOUND).all(), counts[valid].sum() > len(cells) / 2
    measured = valid.any() if bounds else valid.sum() >= _MEASURED * odd.sum()
    if not needed and (lettered >= max(3, len(cells) / 50) or not (mostly or measured)):
        if mostly or valid.sum() >= _MEASURED:
            raw.notes.append(note("numbers_and_codes", columns=[name]))
        return None, "words", None
    return None, "words", fault


def _without_digits(raw: RawTable, name: str, cells: pd.Series) -> tuple[str, np.ndarray] | None:
    """The values of truths, or of durations in days. The cells are in lower case."""
    if cells.isin(["true", "false", *_BITS]).all():
        return "truths", cells.isin(["true", "1"]).to_numpy(float)
    if cells.str.fullmatch(_DURATION).all():
        days = in_days(pd.to_timedelta(cells.astype(object), errors="coerce"))
        if days.notna().all():
            raw.notes.append(note("durations", columns=[name]))
            return "durations", days.to_numpy()
    return None


def decimal_mark(
    path: Path, raw: RawTable, columns: dict[str, Numbers], options: ReadOptions
) -> Mark:
    """The one mark that fits all of a file's numbers."""
    known, before = options.decimal or raw.decimal, options.before
    facts, names, marks = _mark_facts(columns), list(columns), [known] if known else [*_NOTATIONS]
    # A file with another separator may come from another program than the study's did.
    delimiter, usual = raw.delimiter, {";": "comma", ",": "point"}.get(raw.delimiter or "")
    familiar = delimiter in (None, NO_DELIMITER, before.delimiter) or before.decimal == usual

    def choose(facts: Facts) -> tuple[Mark, bool]:
        """Also says whether the cells show it."""
        unfit = {mark: _example(facts, mark, names) for mark in marks}
        if not (fitting := [mark for mark, cell in unfit.items() if cell is None]):
            cells = " and ".join(map(str, unfit.values()))
            if options.decimal:
                raise InputError(f"{path}: {cells} has no decimal {known}; check data.decimal")
            raise InputError(
                f"{path} mixes decimal marks: {cells}; use one, or list codes in data.categorical"
            )
        if len(fitting) == 1:
            return fitting[0], not options.decimal
        if not _example(facts, "ambiguous", names):
            return "point", False
        if before.decimal and familiar:
            return before.decimal, False
        if unclear := _unclear(facts, names, bool(before.decimal) or delimiter == ";"):
            cell = facts["ambiguous", unclear[0]]
            raise InputError(
                f"{path}: {cell} could have a decimal or a thousands mark; {_SET_DECIMAL}"
            )
        return "point", True

    mark, shown = raw.survey.settle("decimal mark", facts, choose)
    if shown:
        raw.shown_mark = mark
        if not known:
            _check_support(path, raw, columns, facts, mark, before.decimal)
        if unclear := _unclear(facts, names, delimiter == ";" or mark == "comma"):
            raw.notes.append(note("decimal_of_other_columns", columns=unclear[:1], mark=mark))
    return mark


def _mark_facts(columns: dict[str, Numbers]) -> Facts:
    """By column: a cell that a mark does not fit, or one that both marks fit."""
    facts: Facts = {}
    for mark in _NOTATIONS:
        if name := next((n for n, own in columns.items() if mark not in own.readings), None):
            facts[mark, name] = columns[name].example(name, mark)
    for name, own in columns.items():
        if own.ambiguous:
            facts["ambiguous", name] = own.example(name, None)
            facts["commas", name] = bool(own.cells.str.contains(",", regex=False).any())
    return facts


def _example(facts: Facts, what: str, names: list[str]) -> str | None:
    return next((facts[what, name] for name in names if (what, name) in facts), None)


def _unclear(facts: Facts, names: list[str], doubtful: bool) -> list[str]:
    """Unless the file is `doubtful`, a lone point is a decimal point."""
    return [name for name in names if facts.get(("ambiguous" if doubtful else "commas", name))]


def _check_support(
    path: Path,
    raw: RawTable,
    columns: dict[str, Numbers],
    facts: Facts,
    mark: Mark,
    before: Mark | None,
) -> None:
    """Refuse a mark that a stray cell suggests, if it makes many others a thousand times larger.

    Against the mark of a model's study, one cell does not count for any other.
    """
    other: Mark = "comma" if mark == "point" else "point"
    signs, names = "[.,]" if before == other else re.escape(_THOUSANDS[mark]), list(columns)
    hinging, telling = pd.Index([], int), pd.Index([], int)
    for own in columns.values():
        if len(grouped := own.cells[own.cells.str.contains(signs, regex=signs != ",")]):
            fits = grouped.str.fullmatch(rf"[-+]?\d+{signs}\d{{3}}%?")
            hinging = hinging.union(grouped.index[fits])
    if not raw.survey.anywhere(("hinging", mark), len(hinging)):
        return
    for own in columns.values():
        if other not in own.readings:
            telling = telling.union(own.cells.index[~own.cells.str.fullmatch(_NOTATIONS[other])])
    unusual = before == other or (not before and mark == "comma" and raw.delimiter != ";")

    def refuse(facts: Facts) -> None:
        support, cell = facts.get("telling", 0), _example(facts, other, names)
        if cell and facts.get("hinging", 0) > (0 if support == 1 and unusual else 20 * support):
            where = "the model's study had" if before == other else "most cells seem to have"
            raise InputError(
                f"{path}: {cell} has a decimal {mark}, but {where} a decimal {other}; correct it, "
                f"or {_SET_DECIMAL}"
            )

    counts = {"hinging": len(hinging.difference(telling)), "telling": len(telling)}
    raw.survey.settle(("support", mark), facts | counts, refuse)
