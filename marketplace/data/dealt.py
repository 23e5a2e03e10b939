"""Deals one table out to sellers and a buyer by a column, and writes an ordinary market folder."""

import difflib
import logging
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from marketplace.codes import code_key, find_codes
from marketplace.config.reading import ReadOptions
from marketplace.config.settings import MarketSettings
from marketplace.data.folder import BUYER
from marketplace.data.forms import TABLE_SUFFIXES, check_size, table_suffix
from marketplace.data.rawtable import RawTable
from marketplace.data.reader import opening
from marketplace.data.rules import with_value_labels
from marketplace.data.tables import read_raw_table, table_of
from marketplace.errors import InputError, some
from marketplace.files import file_name
from marketplace.schema import fold
from marketplace.seeds import generator
from marketplace.wording.notes import sentence

_log = logging.getLogger("fedmarket")
_FEWEST = 10  # rows of a seller; the default policy trains on no fewer, and a group holds as many
_MOST_SOURCES = 200  # A column with more values is a feature or an id, and not a source.


@dataclass(frozen=True)
class SourcedTable:
    """A table's cells by their source, without the column that names the source."""

    path: Path
    by: str
    sources: dict[str, pd.DataFrame]
    delimiter: str | None
    label: str

    def deal(self, market: MarketSettings, seed: int, folder: Path) -> None:
        """`market.buyer` is the buyer, and every other source that is large enough is a seller."""
        buyer = self._source(market.buyer)
        others = {name: cells for name, cells in self.sources.items() if name != buyer}
        if small := [name for name, cells in others.items() if len(cells) < _FEWEST]:
            _log.warning("%s: %s left out, with under %d rows", self.path, some(small), _FEWEST)
        if len(small) == len(others):
            raise InputError(
                f"{self.path}: no other value of '{self.by}' has {_FEWEST} rows, so there is no "
                "seller; choose another market.by"
            )
        if clash := [name for name in others if fold(name) == BUYER]:
            raise InputError(f"{self.path}: a seller cannot be called '{clash[0]}'; rename it")
        if (market.buyer_rows or 0) > (held := len(self.sources[buyer])):
            raise InputError(f"market.buyer_rows is more than the {held} rows of '{buyer}'")
        seed = seed if market.seed is None else market.seed
        (folder / "sellers").mkdir(parents=True, exist_ok=True)
        for name in others.keys() - small:
            cells = self._sample(name, market.rows, seed)
            self._write(cells, folder / "sellers", file_name(name))
        cells = self._sample(buyer, market.buyer_rows, seed)
        self._write(cells if market.buyer_labelled else cells.drop(columns=self.label), folder)

    def _source(self, value: str | None) -> str:
        if value is None or (place := find_codes([value], list(self.sources))[0]) < 0:
            raise InputError(
                f"market.buyer must be a value of the column '{self.by}' in {self.path}; "
                f"choose from {some(list(self.sources))}"
            )
        return list(self.sources)[place]

    def _sample(self, source: str, rows: int | None, seed: int) -> pd.DataFrame:
        cells = self.sources[source]
        return cells.iloc[sorted(generator(seed, "market", source).permutation(len(cells))[:rows])]

    def _write(self, cells: pd.DataFrame, folder: Path, name: str = BUYER) -> None:
        """Text keeps its separator, from which a reader tells the decimal mark."""
        if self.delimiter is None:
            cells.to_parquet(folder / f"{name}.parquet", index=False)
        else:
            path = folder / f"{name}.csv"
            cells.to_csv(path, sep=self.delimiter, index=False)


def read_sourced(path: Path, by: str | None, options: ReadOptions) -> SourcedTable:
    """Spellings of one source are merged, and rows without a source are left out."""
    with opening(path):
        if table_suffix(path) not in TABLE_SUFFIXES:
            raise InputError(f"market=table needs one table, such as a csv file, not {path}")
        check_size(path)
        raw = with_value_labels(read_raw_table(path, options), options)
    column = _column(path, raw, "market.by", by)
    label = _column(path, raw, "data.label", options.label_in_file)
    if column == label:
        raise InputError(f"market.by names the label '{label}'; name the column of the sources")
    for note in raw.notes:  # The parties' own files are written anew, and do not repeat these.
        _log.warning("%s: %s", path, sentence(note))
    cells = raw.cells.drop(columns=column)
    table_of(path, replace(raw, cells=cells), options)  # A fault is told by this file's line.
    names = raw.cells[column].dropna().astype(str)
    names = names[names != ""]
    if len(names) < len(cells):
        _log.warning("%s: rows without a value of '%s' are left out", path, column)
    groups = names.groupby(names.map(code_key))
    if len(groups) > _MOST_SOURCES:
        raise InputError(
            f"{path}: column '{column}' has {len(groups):,} values; market.by needs a column of "
            f"at most {_MOST_SOURCES} sources"
        )
    numeric = raw.cells[column].dtype.kind in "iuf"
    sources = {str(key if numeric else own.iloc[0]): cells.loc[own.index] for key, own in groups}
    return SourcedTable(path, column, sources, raw.delimiter, label)


def _column(path: Path, raw: RawTable, setting: str, name: str | None) -> str:
    by_key = {fold(column): column for column in raw.cells.columns}
    if name is not None and fold(name) in by_key:
        return by_key[fold(name)]
    close = difflib.get_close_matches(name or "", list(by_key.values()), 1)
    hint = f"did you mean '{close[0]}'?" if close else f"it has {some(list(by_key.values()))}"
    raise InputError(f"{setting} must name a column of {path}; {hint}")
