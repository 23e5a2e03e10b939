"""Clean markets of many kinds. Each function makes one table, which `deal` splits among parties."""

import numpy as np
import pandas as pd
from sklearn import datasets


def bundled(name):
    def make(rng):
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        return _frame(x, y)

    return make


def drawn(draw, rows=1500, quantity=False):
    """Six columns from `draw`, and a noisy label that hangs on the ranks of the first two."""

    def make(rng):
        x = pd.DataFrame(draw(rng, (rows, 6)).astype(float))
        score = x[[0, 1]].rank(pct=True).fillna(0.5).sum(axis=1) + rng.normal(0, 0.2, rows)
        return _frame(x, np.exp(2 * score) if quantity else (score > 1).astype(int))

    return make


def _frame(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(label=np.asarray(y))


def _mixed(rng):
    frame = drawn(lambda r, n: np.where(r.random(n) < 0.2, np.nan, r.normal(70, 9, n)))(rng)
    return frame.assign(kind=rng.choice(list("abcd"), len(frame), p=[0.9, 0.06, 0.03, 0.01]))


def deal(frame, how, rng):
    """The buyer is a fair sample. The sellers' rows are dealt at `random`, or by their labels."""
    frame = frame.sample(frac=1, random_state=rng).reset_index(drop=True)
    buyer, rest = frame[: len(frame) // 4], frame[len(frame) // 4 :]
    if how != "random":
        blur = rng.normal(0, 0.25 * (how == "skewed"), len(rest))
        rest = rest.iloc[np.argsort(rest.label.rank(pct=True) + blur, kind="stable")]
    parts = np.array_split(np.arange(len(rest)), 3)
    return {"buyer": buyer} | {
        name: rest.iloc[rows] for name, rows in zip("abc", parts, strict=True)
    }


TABLES = {
    **{name: bundled(name) for name in ("iris", "wine", "breast_cancer", "digits", "diabetes")},
    "log-normal": drawn(lambda r, n: r.lognormal(0, [0.5, 1, 1.5, 2, 3, 1], n)),
    "long tails": drawn(lambda r, n: r.standard_t([2, 3, 3, 5, 5, 9], n), quantity=True),
    "counts": drawn(lambda r, n: r.negative_binomial(1, [0.01, 0.05, 0.2, 0.5, 0.9, 0.98], n)),
    "zero-inflated": drawn(
        lambda r, n: (
            r.gamma([1, 0.5, 2, 30, 1, 1], 50, n) * (r.random(n) < [0.5, 0.3, 0.1, 0.6, 0.05, 0.01])
        )
    ),
    "rare flags": drawn(lambda r, n: r.random(n) < [0.5, 0.2, 0.05, 0.01, 0.005, 0.001]),
    "ratings": drawn(
        lambda r, n: r.integers([1, 0, -1, 1990, 0, 1], [6, 11, 2, 2020, 101, 100], n)
    ),
    "small": drawn(lambda r, n: r.exponential(size=n), rows=110),
    "gaps and words": _mixed,
}
