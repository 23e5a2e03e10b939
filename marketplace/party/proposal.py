"""Compares a party's table with a dictionary, and proposes the rules that would line it up."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from marketplace.check.draft import MOST_ROWS, entries_of, has_classes, label_entry, table
from marketplace.check.relations import Targets
from marketplace.codes import find_codes
from marketplace.config.limits import MOST_CLASSES
from marketplace.config.reading import ReadOptions
from marketplace.data.reader import read
from marketplace.data.table import TableData
from marketplace.dictionary import MOST_CODES, Dictionary, Entries, Entry
from marketplace.errors import InputError, some
from marketplace.lineup import evidence, names
from marketplace.lineup.evidence import CLEAR
from marketplace.lineup.pairs import Pair, pair_up
from marketplace.lineup.rules import Proposal, Rule
from marketplace.schema import fold

_LEAST = 1  # The summaries stay at home, so they may show every code.
_TELLING = 6  # columns, by which the classes are known
_AGREEMENT = 0.3  # from which a column without a telling name is taken for the label
_TRIED = 4  # columns, as the label


def match(path: Path, options: ReadOptions, wanted: Dictionary) -> tuple[ReadOptions, Proposal]:
    """Also returns the options with the name of the label, which may be any in the file."""
    data = _read(path, options, wanted)
    if data.labels is not None or wanted.label is None:
        label = options.label or "label"
        same = fold(label) == fold(wanted.label or label) == "label"
        return options if same else options.updated({"label": label}), propose(data, label, wanted)
    if options.label is not None:
        raise InputError(f"{path} has no column '{options.label}' for data.label")
    hints, found = _label_hints(data, wanted), []
    for name in sorted(hints, key=lambda own: -hints[own])[:_TRIED]:
        proposal = propose(
            _read(path, own := options.updated({"label": name}), wanted), name, wanted
        )
        found.append((hints[name] + proposal.fit, own, proposal))
    found.sort(key=lambda each: -each[0])
    if found and all(found[0][0] - score > CLEAR for score, *_ in found[1:]):
        _, own, proposal = found[0]
        named = hints[own.label or ""] >= names.SHORTENED
        if named or proposal.agreement > _AGREEMENT:
            why = "its name" if named else "how the other columns go with it"
            return own, proposal.model_copy(update={"label": f"'{own.label}', by {why}"})
    guesses = f"; it may be {some([own.label or '' for _, own, _ in found])}" * bool(found)
    raise InputError(
        f"{path}: name the column that is the dictionary's '{wanted.label}' with "
        f"data.label=COLUMN{guesses}"
    )


def _read(path: Path, options: ReadOptions, wanted: Dictionary) -> TableData:
    data = table(read(path, options))
    if data.labels is not None and wanted.label and wanted.columns[wanted.label].kind == "category":
        data.labels.take_for("classification" if len(data.labels.names) <= MOST_CLASSES else None)
    return data


def _label_hints(data: TableData, wanted: Dictionary) -> dict[str, float]:
    """The evidence of each column's name and place, if its values could be the label's."""
    label, features = wanted.label or "", set(map(fold, wanted.features))
    if same := [name for name in data.columns if fold(name) == fold(label)]:
        return {same[0]: names.SAME}
    entry, found = wanted.columns[label], {}
    for name in (name for name in data.columns if fold(name) not in features):
        values, listed = len(set(data.texts(name).tolist()) - {""}), len(entry.codes)
        if entry.kind == "category":
            fits = 1 < values <= (2 if listed == 2 else 2 * listed + 2)
        else:
            fits = bool(data.columns[name]) and values > max(listed / 2, MOST_CODES * (not listed))
        if fits:
            texts = (
                (name, data.meanings.get(name, "")),
                (label, "label", entry.meaning, wanted.predicts),
            )
            last = name == list(data.columns)[-1]
            found[name] = (
                max(names.likeness(a, b) for a in texts[0] for b in texts[1]) + CLEAR * last
            )
    return found


def propose(data: TableData, label: str, wanted: Dictionary) -> Proposal:
    """`label` is the table's name for its label, which need not be the dictionary's."""
    rows, rules = data.order("")[:MOST_ROWS], list[Rule]()
    if data.labels is not None and wanted.label is not None:
        rules += _label_pair(data, label, wanted.columns[wanted.label], wanted, rows).rules()
    classes = rules[0].reading.get("recode", {}).get(label, {}) if rules else {}
    own = entries_of(data, rows, _LEAST, _targets(data, rows, classes))
    pairs = list(pair_up(own, wanted.features))
    settled = {
        pair.new: pair.own for pair, _ in pairs if not (pair.coded and pair.recoding.foreign)
    }
    products = evidence.products(settled, wanted.features)
    wanted_products = evidence.products(
        {n: wanted.features[n] for n in settled}, wanted.features
    ).values()
    for pair, lead in pairs:
        pair = replace(pair, related=evidence.agrees(products, pair.new))
        found = [*([pair.rename()] if lead < math.inf else []), *pair.rules(), *pair.kind()]
        for role in "event", "exposure":
            if pair.new == getattr(wanted, role) and role not in data.outcomes:
                why = f"It is the dictionary's {role}, and no feature."
                found.append(Rule(reading={role: pair.new}, why=why))
        rules += [rule.model_copy(update={"sure": rule.sure and lead > CLEAR}) for rule in found]
    matched = {pair.old: pair.new for pair, lead in pairs if lead > CLEAR}
    return Proposal(
        rules=rules,
        lacking=[name for name in wanted.features if name not in matched.values()],
        unused=[name for name in own if name not in matched],
        fit=sum(pair.fit() for pair, _ in pairs),
        agreement=sum(map(abs, products.values())) / max(sum(wanted_products), 0.01),
    )


def _label_pair(
    data: TableData, name: str, other: Entry, wanted: Dictionary, rows: np.ndarray
) -> Pair:
    """A class is known by how the columns go with it, as a code is by how the classes do."""
    own = label_entry(data, name, rows, _LEAST)
    if has_classes(data):
        features = entries_of(data, rows, _LEAST)
        blind = entries_of(data, rows, _LEAST, Targets.of(None, rows, True, _LEAST))
        pairs = [pair for pair, lead in pair_up(blind, wanted.features) if lead > CLEAR]
        # Some of them may be the other way round, and are outvoted.
        pairs = [
            pair for pair in pairs if pair.other.correlation and features[pair.old].correlation
        ]
        pairs.sort(key=lambda pair: -max(map(abs, pair.other.correlation.values())))
        del pairs[_TELLING:]
        own = _by_columns(own, {pair.new: features[pair.old] for pair in pairs})
        other = _by_columns(other, {pair.new: pair.other for pair in pairs})
    return Pair(name, name, own, other)


def _by_columns(label: Entry, columns: Entries) -> Entry:
    classes = list(label.codes)
    found: dict[str, dict[str, float]] = {name: {} for name in classes}
    for column, entry in columns.items():
        places = find_codes(entry.correlation, classes)
        for place, value in zip(places, entry.correlation.values(), strict=True):
            if place >= 0:
                found[classes[place]][column] = value
                if len(classes) == 2:
                    found[classes[1 - place]][column] = -value
    coded = {c: own.model_copy(update={"correlation": found[c]}) for c, own in label.codes.items()}
    return label.model_copy(update={"codes": coded})


def _targets(data: TableData, rows: np.ndarray, classes: dict[str, str]) -> Targets:
    """By the dictionary's names. Of two classes it has both, as the dictionary may list either."""
    found = Targets.of(data.labels, rows, has_classes(data), _LEAST)
    if data.labels and has_classes(data) and len(data.labels.names) == 2 and found.names:
        found = Targets(data.labels.names, np.hstack([1 - found.y, found.y]))
    return Targets([classes.get(name, name) for name in found.names], found.y)
