"""Processor time and peak memory of reading a large CSV file, beside pandas.read_csv."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from marketplace.experiments.bench.growth import metered
from marketplace.experiments.experiment import Experiment, Findings

_ROWS = 1_000_000
_CHUNK = 50_000  # rows that are made at once
_CASES = {"plain": {"sep": ",", "decimal": "."}, "european": {"sep": ";", "decimal": ","}}
_READERS = {
    "pandas": ("import pandas", "pandas.read_csv(path, **{form})"),
    "fedmarket": (
        "import marketplace.data.delimited, marketplace.data.tables as tables",
        "tables.read_table(path, tables.ReadOptions())",
    ),
}
_SCRIPT = """
import pathlib, sys, time
{imports}
path, began = pathlib.Path(sys.argv[1]), time.process_time()
{call}
path.with_suffix(".seconds").write_text(str(time.process_time() - began))
"""


def _rows(rng: np.random.Generator, count: int) -> pd.DataFrame:
    """35 measurements with 2% missing, 10 counts, 4 categories and a label."""
    measured = rng.normal(0, 100, (count, 35)).round(4)
    measured[rng.random(measured.shape) < 0.02] = np.nan
    parts = {
        "x": measured,
        "n": rng.poisson(200, (count, 10)),
        "c": rng.choice(["north", "south", "east", "west"], (count, 4)),
    }
    frames = [pd.DataFrame(values).add_prefix(name) for name, values in parts.items()]
    return pd.concat(frames, axis=1).assign(label=rng.choice(["no", "yes"], count))


def _cost(reader: str, path: Path, form: dict[str, str]) -> tuple[float, float]:
    """Seconds without the imports, and the peak in MB, in a process of its own."""
    imports, call = _READERS[reader]
    script = _SCRIPT.format(imports=imports, call=call.format(form=form))
    _, peak = metered([sys.executable, "-c", script, str(path)])
    return float(path.with_suffix(".seconds").read_text()), peak


def reading(experiment: Experiment) -> Findings:
    rows, table = experiment.rows(_ROWS), []
    for case in experiment.only(list(_CASES)):
        block = _rows(np.random.default_rng(experiment.seeds[0]), min(rows, _CHUNK))
        header, *lines = block.to_csv(index=False, **_CASES[case]).splitlines(keepends=True)
        with tempfile.TemporaryDirectory(prefix="fedmarket-") as folder:
            path = Path(folder, "rows.csv")
            with path.open("w", newline="") as file:
                file.write(header)
                file.writelines(lines[n % len(lines)] for n in range(rows))
            theirs, ours = (_cost(reader, path, _CASES[case]) for reader in _READERS)
            size = path.stat().st_size / 1e6
        table.append(
            {
                "file": f"{case}, {rows:,} rows, {size:,.0f} MB",
                "seconds, pandas and ours": f"{theirs[0]:.1f}, {ours[0]:.1f}",
                "time ratio": f"{ours[0] / theirs[0]:.1f}",
                "peak MB": f"{theirs[1]:,.0f}, {ours[1]:,.0f}",
                "memory ratio": f"{ours[1] / theirs[1]:.1f}",
            }
        )
    return Findings(table)
