"""release=dp: a profile and a summary that together are (epsilon, delta)-private for each row."""

import math

import numpy as np
from scipy.fft import dctn
from scipy.special import ndtri

from marketplace.data.dataset import Dataset
from marketplace.data.encoder import distance_inputs
from marketplace.federation.messages import DP_WIDTH, Describe, Profile
from marketplace.ot.measure import Measure
from marketplace.privacy.mechanisms import Budget, cell_totals, clip, common_names, rough_moments
from marketplace.schema import Schema
from marketplace.seeds import generator

PROFILE_SHARE = 0.5  # when a profile is needed at all
_CELLS = 8  # that stand in for classes where there are none
_EDGES = ndtri(np.arange(1, _CELLS) / _CELLS)
_MIDDLES = ndtri((np.arange(_CELLS) + 0.5) / _CELLS)


def private_profile(data: Dataset, rows: np.ndarray, asked: Describe, budget: Budget) -> Profile:
    each = budget.part(1 / asked.parts)
    found: dict[str, object] = {}
    if asked.labels and data.labels is not None:
        found["labels"] = common_names([data.labels.texts[rows]], each)[0]
    if asked.categories:
        names = common_names([data.texts(name)[rows] for name in asked.categories], each)
        found["categories"] = dict(zip(asked.categories, names, strict=True))
    if asked.moments != "none":
        x = data.numbers(rows, asked.columns)
        found["moments"] = rough_moments(x, asked.moments == "shared", each)
    if asked.target and data.labels is not None and data.labels.numbers is not None:
        found["target"] = rough_moments(data.labels.numbers[rows, None], False, each)[0]
    return Profile.model_validate(found)


def feature_map(x: np.ndarray, layout: Schema) -> np.ndarray:
    """A linear map to at most DP_WIDTH features, fixed by the schema, to a length near 1."""
    width = x.shape[1]
    if len(layout.shape) == 3 and layout.encoder is None:
        spectrum = dctn(x.reshape(-1, *layout.shape), axes=(2, 3), norm="ortho")
        frequency = np.indices(layout.shape)[1:].sum(axis=0).ravel()
        lowest = np.argsort(frequency, kind="stable")[:DP_WIDTH]
        return spectrum.reshape(len(x), -1)[:, lowest] / math.sqrt(0.7 * width)
    if width <= DP_WIDTH:
        return x / math.sqrt(width)
    directions = np.linalg.qr(generator("dp map").standard_normal((width, DP_WIDTH)))[0]
    return x @ directions / math.sqrt(DP_WIDTH)


def mapped(data: Dataset, rows: np.ndarray, layout: Schema) -> np.ndarray:
    chunks = np.array_split(rows, -(-len(rows) // 1000))
    return np.vstack([feature_map(distance_inputs(data, c, layout), layout) for c in chunks])


def cells_of(z: np.ndarray, y: np.ndarray | None, layout: Schema) -> tuple[np.ndarray, int]:
    """Each row's cell, and how many there are: classes, bands of the target, or half-spaces."""
    if y is None:
        sides = z @ generator("dp cells").standard_normal((z.shape[1], 3)) > 0
        return sides @ np.array([1, 2, 4]), _CELLS
    if layout.task == "regression":
        return np.searchsorted(_EDGES, y), _CELLS
    return y, len(layout.labels)


def private_summary(
    z: np.ndarray, y: np.ndarray | None, layout: Schema, budget: Budget
) -> tuple[Measure, np.ndarray]:
    """Noisy means and counts of the cells that stand out from the noise, and which those are."""
    totals = cell_totals(z, *cells_of(z, y, layout), budget)
    counts = np.maximum(totals[:, -1], 1)
    kept = np.flatnonzero(counts >= min(2.5 * budget.sigma(2), counts.max()))
    points = clip(totals[kept, :-1] / counts[kept, None])
    if y is not None:
        label = _MIDDLES[kept, None] if layout.task == "regression" else points
        points = np.hstack([points, label])
    return Measure(points, counts[kept]), kept
