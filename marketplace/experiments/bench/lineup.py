"""Real tables that are altered at one seller, before the data check and before `match`.

No study runs. The parties describe their columns as they would in an exact one.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from marketplace.check.columns import Comparison
from marketplace.check.draft import LEAST, draft, has_classes
from marketplace.check.renamed import renamed_notes
from marketplace.check.survey import Survey
from marketplace.config.reading import ReadOptions
from marketplace.data.design import structure_of
from marketplace.data.rawtable import TEXT, RawTable
from marketplace.data.table import TableData
from marketplace.data.tables import table_of
from marketplace.errors import InputError
from marketplace.experiments.bench.markets import Market, all_markets
from marketplace.experiments.experiment import Experiment, Findings
from marketplace.federation.messages import Header
from marketplace.federation.profile import Profile, Question
from marketplace.lineup.rules import Rule, with_rules
from marketplace.notes import Note
from marketplace.party.proposal import propose
from marketplace.seeds import generator

_BUYER_ROWS, _SELLER_ROWS, _FEWEST = 300, 3_000, 100
_COLUMNS = 6  # that are altered in turn, for each fault and each buyer
_RELATED = 0.1  # the correlation with the label from which a column counts as related to it
_FACTORS = 2.54, 0.45359237, 12, 18.016, 38.67, 88.42, 10, 100, 1000
_ABOUT_CODES = "check.codes", "check.sign"
Alter = Callable[[pd.Series, np.ndarray, np.random.Generator], pd.Series]  # with all its values


def _words(cells: pd.Series, values: np.ndarray, rng: np.random.Generator) -> pd.Series:
    return cells.map(dict(zip(values, rng.permutation(list("abcdefgh")), strict=False))).radd("k")


# The kinds of column that each fault applies to, and what it does.
_FAULTS: dict[str, tuple[tuple[str, ...], Alter]] = {
    "another name": (("quantity", "flag", "grades", "words"), lambda c, v, rng: c.rename("other")),
    "another unit": (
        ("quantity",),
        lambda c, v, rng: c * rng.choice(_FACTORS) ** rng.choice([-1, 1]),
    ),
    "shifted codes": (("flag", "grades"), lambda c, v, rng: c + 1),
    "other words": (("words", "two words"), _words),
    "flipped codes": (
        ("flag", "two words"),
        lambda c, v, rng: c.map(dict(zip(v, v[::-1], strict=True))),
    ),
    "reversed codes": (("grades",), lambda c, v, rng: v[0] + v[-1] - c),
    "opposite sign": (("quantity",), lambda c, v, rng: -c),
}


def _kind(cells: pd.Series) -> str | None:
    values = cells.dropna().unique()
    if len(values) < 2:
        return None
    if cells.dtype.kind not in "iuf":
        return "two words" if len(values) == 2 else "words" if len(values) <= 8 else None
    if len(values) <= 8 and (values % 1 == 0).all() and values.max() < 100:
        return "flag" if len(values) == 2 else "grades"
    return "quantity" if len(values) > 20 else None


def _table(rows: pd.DataFrame, options: ReadOptions) -> TableData:
    cells = {n: c if c.dtype.kind in "iuf" else c.astype(TEXT).fillna("") for n, c in rows.items()}
    raw = RawTable(pd.DataFrame(cells).reset_index(drop=True), from_file=False)
    return table_of(Path("table"), raw, options)


def _header(name: str, data: TableData) -> Header:
    facts = {"kind": "table", "shape": data.shape, "labels": "untold", "stock": 1, "min_rows": 1}
    return Header(name=name, role="seller", version="", columns=data.columns, **facts)


class _Case:
    """One buyer of a market, with the others as sellers."""

    def __init__(self, market: Market, buyer: str, seed: int) -> None:
        self.rng = generator(seed, "lineup", market.name, buyer)
        sources = sorted(market.sources.items(), key=lambda own: own[0] != buyer)
        self.frames = {
            name: rows.sample(frac=1, random_state=self.rng)[: _SELLER_ROWS if n else _BUYER_ROWS]
            for n, (name, rows) in enumerate(sources)
            if len(rows) >= _FEWEST
        }
        self.buyer, *self.sellers = self.frames
        own = _table(self.frames[buyer], ReadOptions())
        apart = [
            *structure_of(own, ReadOptions()).left_out,
            *own.free_text,
            "event",
            "exposure",
            market.group,
        ]
        self.columns = {name: kind for name, kind in own.columns.items() if name not in apart}
        self.options = ReadOptions(keep=[*self.columns, "other"])
        self.tables = (
            {name: self.table(rows) for name, rows in self.frames.items()} if self.columns else {}
        )
        numeric = [name for name, kind in self.columns.items() if kind is not False]
        self.asked = Question(
            task="classification" if has_classes(own) else "regression",
            labels=has_classes(own),
            target=not has_classes(own),
            categories=[name for name in self.columns if name not in numeric],
            columns=numeric,
            moments="none",
            sketches="columns" if numeric else None,
        )
        self.profiles = {name: self.profile(name, own) for name, own in self.tables.items()}

    def table(self, rows: pd.DataFrame, options: ReadOptions | None = None) -> TableData:
        used = [name for name in rows if name in (*self.columns, "other", "label")]
        return _table(rows[used], options or self.options)

    def profile(self, name: str, data: TableData) -> Profile:
        """A buyer describes half of its rows."""
        data.may_lack_columns = True
        rows = np.arange(data.rows // (1 + (name == self.buyer)))
        found = Survey(data, rows, self.asked, LEAST, LEAST).profile(rows)
        assert data.labels is not None
        return found.model_copy(update={"labels": data.labels.names * self.asked.labels})

    def findings(self, seller: str, data: TableData) -> list[Note]:
        tables = {self.buyer: self.tables[self.buyer], seller: data}
        headers = {n: _header(n, t) for n, t in tables.items()}
        if renamed := list(renamed_notes(headers)):
            return renamed
        profiles = self.profiles | {seller: self.profile(seller, data)}
        return list(Comparison(self.asked, profiles).findings())

    def outcome(self, rules: list[Rule], seller: str, column: str, rows: pd.DataFrame) -> str:
        """Whether these rules give the column as it was. Rare words may be left as they are."""
        if not rules:
            return "none"
        try:
            data = self.table(rows, with_rules(self.options, rules))
        except InputError:  # Some words are left among numbers.
            return "in part"
        if column not in data.columns:
            return "wrong"
        x, y = data.column(column), self.tables[seller].column(column)
        if x.dtype.kind == y.dtype.kind == "f":
            return "right" if np.allclose(x, y, 1e-6, equal_nan=True) else "wrong"
        wrong = x.astype(str) != y.astype(str)
        left = x.astype(str) == self.table(rows).texts(column) if column in rows else ~wrong
        return "wrong" if (wrong & ~left).any() else "in part" if wrong.any() else "right"

    def alterations(self) -> Iterator[tuple[str, str, str, pd.DataFrame, bool]]:
        """The fault, its seller and column, the altered rows, and whether it is related."""
        pooled = pd.concat(self.frames.values())
        kinds = {name: _kind(pooled[name]) for name in self.columns}
        for fault, (wanted, alter) in _FAULTS.items():
            names = [name for name in self.columns if kinds[name] in wanted]
            for column in self.rng.permutation(names)[:_COLUMNS].tolist():
                rows = self.frames[seller := str(self.rng.choice(self.sellers))]
                if (
                    min(own[column].count() for own in (rows, self.frames[self.buyer]))
                    < _FEWEST / 2
                ):
                    continue
                cells = alter(rows[column], np.sort(pooled[column].dropna().unique()), self.rng)
                altered = pd.concat([rows.drop(columns=column), cells], axis=1)
                if not altered.equals(rows[altered.columns.intersection(rows.columns)]):
                    yield fault, seller, column, altered, _related(pooled, column)


def _related(rows: pd.DataFrame, column: str) -> bool:
    def numbers(cells: pd.Series, coded: bool) -> pd.DataFrame:
        return (pd.get_dummies(cells) if coded else cells.rank().to_frame()).astype(float)

    rows = rows[rows[column].notna()].reset_index(drop=True)
    x = numbers(rows[column], rows[column].dtype.kind not in "iuf")
    y = numbers(rows.label, rows.label.nunique() <= 20)
    return bool(max(x.corrwith(y[name]).abs().max() for name in y) >= _RELATED)


def _measure(market: Market, buyer: str, seed: int) -> list[dict[str, object]]:
    case, found = _Case(market, buyer, seed), list[dict[str, object]]()
    if not case.sellers or not case.columns:
        return []
    own = case.tables[buyer]
    wanted = draft(own, case.options, np.arange(own.rows))
    clean = list(Comparison(case.asked, case.profiles).findings())
    for seller in case.sellers:
        said = [
            [n.code, *n.columns]
            for n in clean
            if n.parties in ([seller], [buyer] * (seller == case.sellers[0]))
        ]
        rules = [r.text for r in propose(case.tables[seller], "label", wanted).rules if r.sure]
        found.append(
            {
                "fault": None,
                "seller": seller,
                "said": said,
                "rules": rules,
                "columns": len(case.columns),
            }
        )
    for fault, seller, column, rows, related in case.alterations():
        data = case.table(rows)
        named = [
            n.code
            for n in case.findings(seller, data)
            if n.parties == [seller] and column in n.columns and n not in clean
        ]
        proposal = propose(data, "label", wanted)
        own_rules = [r for r in proposal.rules if f"{{{column}:" in r.text or "{other:" in r.text]
        sure = [rule for rule in own_rules if rule.sure]

        outcome = case.outcome(sure, seller, column, rows)
        if not sure and case.outcome(own_rules, seller, column, rows) == "right":
            outcome = "in doubt"
        found.append(
            {"fault": fault, "seller": seller, "column": column, "related": related}
            | {"said": named, "match": outcome, "rules": [rule.text for rule in own_rules]}
        )
    return found


def lineup(experiment: Experiment) -> Findings:
    details = []
    for market in all_markets(experiment):
        if market.kind == "id removed" or market.name not in (experiment.cases or [market.name]):
            continue
        for seed in experiment.seeds:
            large = [name for name, rows in market.sources.items() if len(rows) >= _FEWEST]
            for buyer in (
                generator(seed, market.name).permutation(large)[: experiment.studies].tolist()
            ):
                key = market.name, buyer, seed
                rows = experiment.noted(key, lambda: _measure(market, buyer, seed))  # noqa: B023
                details += [{"market": market.name, "buyer": buyer} | row for row in rows]
    table = [_row(fault, [d for d in details if d["fault"] == fault]) for fault in _FAULTS]
    table.append(_row("all", [d for d in details if d["fault"]]))
    clean = [d for d in details if not d["fault"]]
    said = Counter(code for d in clean for code, *_ in d["said"])
    unaltered = {
        "sellers": len(clean),
        "columns": sum(d["columns"] for d in clean),
        "findings about codes": sum(said[code] for code in _ABOUT_CODES),
        "about units": said["check.units"],
        "may really differ": said["check.apart"],
        "rules proposed": sum(len(d["rules"]) for d in clean),
    }
    return Findings(table, details, further={"unaltered": [unaltered]})


def _row(fault: str, cases: list[dict]) -> dict[str, object]:
    def named(own: list[dict]) -> str:
        return f"{sum(bool(set(d['said']) - {'check.apart'}) for d in own)} of {len(own)}"

    matched = Counter(d["match"] for d in cases)
    found = {
        "fault": fault,
        "named": named(cases),
        "in related columns": named([d for d in cases if d["related"]]),
    }
    return found | {
        f"match: {own}": matched[own] for own in ("right", "in part", "in doubt", "wrong")
    }
