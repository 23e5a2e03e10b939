"""The natural markets of `tables=DIR`: tables with the columns `source` and `label`."""

import io
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score, roc_auc_score

from marketplace.config.reading import ReadOptions
from marketplace.config.settings import MarketSettings
from marketplace.data.dataset import Dataset
from marketplace.data.dealt import SourcedTable, read_sourced
from marketplace.data.forms import TABLE_SUFFIXES, table_suffix
from marketplace.data.table import TableData
from marketplace.errors import InputError
from marketplace.experiments.experiment import Experiment
from marketplace.schema import Schema

SOURCE = "source"


def natural_tables(experiment: Experiment) -> Iterator[tuple[str, SourcedTable]]:
    """The tables by name, or those among `cases`. One that cannot be a market is skipped."""
    folder = experiment.tables
    if folder is None or not folder.is_dir():
        raise InputError(f"give tables=DIR, a folder of tables with the columns {SOURCE} and label")
    files = [path for path in sorted(folder.iterdir()) if table_suffix(path) in TABLE_SUFFIXES]
    paths, found = {path.name.partition(".")[0]: path for path in files}, False
    for name in experiment.only(list(paths)) or paths:
        try:
            table = read_sourced(paths[name], SOURCE, ReadOptions())
        except InputError as error:
            print(f"Skipped: {error}", file=sys.stderr)
            continue
        found = True
        yield name, table
    if not found:
        raise InputError(f"tables={folder} holds no table that can be dealt as a market")


@contextmanager
def dealt(
    table: SourcedTable, buyer: str, buyer_rows: int | None = None, seed: int = 0
) -> Iterator[Path]:
    """The folder that `market=table` would make, without reading the table again."""
    market = MarketSettings(name="table", path=table.path, buyer=buyer, buyer_rows=buyer_rows)
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as folder:
        table.deal(market, seed, Path(folder))
        yield Path(folder)


def typed_sources(table: SourcedTable) -> dict[str, pd.DataFrame]:
    """Each source's rows as pandas would type them, with the labels in the column `label`."""
    text = pd.concat(table.sources.values()).rename(columns={table.label: "label"}).to_csv()
    typed = pd.read_csv(io.StringIO(text), index_col=0).dropna(subset="label")
    return {name: typed[typed.index.isin(cells.index)] for name, cells in table.sources.items()}


def frames(parties: list[Dataset], layout: Schema) -> list[pd.DataFrame]:
    """Each party's columns as they were read, with one set of categories, for other libraries."""
    tables = [party for party in parties if isinstance(party, TableData)]
    columns: dict[str, pd.Categorical | np.ndarray] = {}
    for column in layout.columns:
        if column.categories is None:
            columns[column.name] = np.concatenate([t.column(column.name) for t in tables])
        else:
            texts = np.concatenate([t.texts(column.name) for t in tables])
            columns[column.name] = pd.Categorical(texts).rename_categories(str)
    pooled, ends = pd.DataFrame(columns), np.cumsum([table.rows for table in tables])
    return [pooled[end - table.rows : end] for table, end in zip(tables, ends, strict=True)]


def usual_score(y: np.ndarray, outputs: np.ndarray) -> tuple[str, float]:
    """R2, AUC or accuracy, for `outputs` (n, 1), (n, 2) or (n, more) of logits or probabilities."""
    if outputs.shape[1] == 1:
        return "R2", r2_score(y, outputs[:, 0])
    if outputs.shape[1] == 2 and len(np.unique(y)) == 2:
        return "AUC", roc_auc_score(y, outputs[:, 1] - outputs[:, 0])
    return "accuracy", float((outputs.argmax(axis=1) == y).mean())
