"""The usual market: three sellers of 3,000 rows and 20 columns, and a buyer of 300 rows."""

from pathlib import Path

import numpy as np
import pandas as pd

from marketplace.seeds import generator

TABLES = ("numbers", "categories")  # with a quantity to predict, and with classes
BUDGET = 3_000
_OWN_ROWS, _UNSEEN_ROWS = 300, 3_000
_WORDS = np.array(["none", "low", "middle", "high", "severe"])


def write_usual(
    name: str,
    folder: Path,
    sellers: int = 3,
    rows: int = 3_000,
    columns: int = 20,
    classes: int = 2,
) -> pd.DataFrame:
    """Write the market's folder, and return further rows like the buyer's.

    The label follows the columns in a line, by steps and by products. Each party's are shifted.
    """
    rng = generator("usual", name)
    line = rng.normal(size=(columns, classes)) / np.arange(1, columns + 1)[:, None] ** 0.5
    bends = rng.normal(size=(3, classes))

    def party(count: int) -> pd.DataFrame:
        x = rng.normal(size=(count, columns)) + rng.normal(0, 0.25, columns)
        bent = np.column_stack([x[:, 0] * x[:, 1], 2 * (x[:, 2] > 0.5), np.abs(x[:, 3])])
        scores = x @ line + bent @ bends + rng.normal(size=(count, classes))
        table = pd.DataFrame((50 + 10 * x).round(2)).add_prefix("measure_")
        if name == "numbers":
            return table.assign(label=(100 + 10 * scores[:, 0]).round(2))
        table = table.mask(rng.random(table.shape) < 0.02)
        for number in range(0, columns, 3):
            table[f"measure_{number}"] = _WORDS[np.digitize(x[:, number], [-1, -0.3, 0.3, 1])]
        return table.assign(label=np.char.add("class_", scores.argmax(axis=1).astype(str)))

    (folder / "sellers").mkdir(parents=True, exist_ok=True)
    buyer = party(_OWN_ROWS + _UNSEEN_ROWS)
    buyer[:_OWN_ROWS].to_csv(folder / "buyer.csv", index=False)
    for number in range(sellers):
        party(rows).to_csv(folder / "sellers" / f"site_{number}.csv", index=False)
    return buyer[_OWN_ROWS:].reset_index(drop=True)
