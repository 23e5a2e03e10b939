"""Rows on which a model can be tried, from its schema alone."""

from typing import TypeAlias

import numpy as np
import pandas as pd

from marketplace.export.sources import Sources, value_of
from marketplace.learning.delivered import Delivered
from marketplace.schema import Schema
from marketplace.seeds import generator

Rows: TypeAlias = pd.DataFrame | np.ndarray
_ROWS, _FEWEST_ROWS, _MOST_VALUES = 256, 8, 1 << 20
_PARTS = (1990, 2040), (1, 13), (1, 29), (0, 24)
_YEAR = 365 * 86_400  # seconds
_MISSING_SHARE = 0.1


def made_up(model: Delivered, sources: Sources | None) -> Rows:
    rng, codes = generator("export"), _codes(model)
    if sources is None:
        return _array(model.layout, codes, rng)
    return pd.DataFrame(
        {sources.reading.in_file(name): _cells(sources, name, codes, rng) for name in sources.names}
    )


def _codes(model: Delivered) -> list[int]:
    """If a user's module may look up its unscaled features as codes, those that it must know."""
    layout = model.layout
    if set(layout.centre) != {0} or set(layout.scale) != {1}:
        return []
    own = [vars(learner)["network"] for learner, _ in model.models.values() if learner.spec.target]
    return [own[0].first_code, own[0].first_code + 1] if own else []


def _array(layout: Schema, codes: list[int], rng: np.random.Generator) -> np.ndarray:
    shape = int(np.clip(_MOST_VALUES // np.prod(layout.shape), _FEWEST_ROWS, _ROWS)), *layout.shape
    if layout.windows:
        return rng.uniform(*layout.windows["floats"], shape).astype(np.float32)
    if layout.kind == "images":
        return rng.integers(256, size=shape, dtype=np.uint8)
    usual = rng.standard_normal(shape) * layout.scale + layout.centre
    return (rng.choice(codes, shape) if codes else usual).astype(np.float32)


def _cells(sources: Sources, name: str, codes: list[int], rng: np.random.Generator) -> pd.Series:
    if (part := sources.part(name)) is not None:
        return pd.Series(rng.integers(*_PARTS[part], _ROWS))
    if name == sources.layout.exposure:
        return pd.Series(rng.integers(1, 50, _ROWS) / 10)
    if sources.holds_dates(name):
        seconds = rng.integers(-30 * _YEAR, 60 * _YEAR, _ROWS)
        cells = pd.Series(seconds.astype("datetime64[s]").astype(str))
    elif sources.categories(name):
        known = [code for column in sources.categories(name) for code in column.categories or ()]
        listed = [*known, *map(str.upper, known), *sources.recoding(name), "never seen"]
        cells = pd.Series(rng.choice(listed, _ROWS))
    elif codes:
        return pd.Series(rng.choice(codes, _ROWS))
    else:
        cells = _numbers(sources, name, rng)
    return cells.mask(rng.random(_ROWS) < _MISSING_SHARE)


def _numbers(sources: Sources, name: str, rng: np.random.Generator) -> pd.Series:
    """Decimals that their input can hold, and some of the codes that a rule lists."""
    values = sources.usual(name, rng.standard_normal(_ROWS) * rng.choice([1, 1, 1, 4], _ROWS))
    as_text = sources.is_string(name)
    cells = np.array([f"{value:.{12 if as_text else 5}g}" for value in values], object)
    listed = [*sources.recoding(name), *(sources.reading.missing or ())]
    if listed := [code for code in listed if as_text or not np.isnan(value_of(code))]:
        cells[::8] = rng.choice(listed, len(cells[::8])).tolist()
    return pd.Series(cells) if as_text else pd.Series(list(map(value_of, cells)))
