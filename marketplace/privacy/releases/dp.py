"""release=dp: a profile and a summary that are (epsilon, delta)-private for each person."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from safetensors.numpy import load, save
from scipy.fft import dctn
from scipy.special import ndtri

from marketplace.config.settings import DataSettings
from marketplace.errors import InputError
from marketplace.federation.messages import ReleaseRequest
from marketplace.federation.profile import Describe, Profile
from marketplace.formats.ledger import cells_of
from marketplace.ot.measure import Measure
from marketplace.privacy import keys
from marketplace.privacy.mechanisms import Lot, Noise, cell_totals, clip
from marketplace.privacy.noisy_profile import noisy_profile
from marketplace.privacy.releases import Release
from marketplace.privacy.releases._owner import Owner
from marketplace.schema import Schema
from marketplace.seeds import generator

_MOST = 20_000  # The release reads all the people on offer, up to this many.
_WIDTH = 36  # Noise grows with the number of features, so rows are mapped to at most this many.
_PROFILE_SHARE = 0.5  # of the budget, when a profile is needed at all
_CELLS = 8  # that stand in for classes where there are none
_EDGES = ndtri(np.arange(1, _CELLS) / _CELLS)
_MIDDLES = ndtri((np.arange(_CELLS) + 0.5) / _CELLS)


class DifferentiallyPrivate(Release):
    """Each answer is paid for once and kept, so the same question costs nothing the next time."""

    description = (
        "a noisy summary that is differentially private for each person "
        "(epsilon {epsilon:g}, delta {delta:g})."
    )
    private = True
    hidden_spread = 0.5  # A class's one point hides the spread of its rows, of length up to 1.

    def parameters(self) -> dict[str, Any]:
        return {"epsilon": self.settings.epsilon, "delta": self.settings.delta}

    def check_data(self, data: DataSettings) -> None:
        if data.scaling == "none":
            raise InputError("release=dp clips scaled rows, so it cannot use data.scaling=none")

    def width(self, layout: Schema, labelled: bool) -> int:
        width = min(layout.feature_width, _WIDTH)
        return width + labelled * (1 if layout.task == "regression" else width)

    def most_points(self, layout: Schema, stock: int) -> int:
        return max(len(layout.labels), _CELLS)

    def covered(self, owner: Owner, pilot: int) -> np.ndarray:
        return owner.offered[:_MOST]

    def profile(self, owner: Owner, asked: Describe, rows: np.ndarray) -> Profile:
        def make(lot: Lot, noise: Noise) -> bytes:
            return noisy_profile(owner.data, asked, lot, noise).model_dump_json().encode()

        found = owner.noisy(asked.terms, self._key(owner, asked, rows), _PROFILE_SHARE, _MOST, make)
        return Profile.model_validate_json(found)

    def summary(
        self, owner: Owner, request: ReleaseRequest, rows: np.ndarray
    ) -> tuple[Measure, np.ndarray]:
        layout = request.layout

        def make(lot: Lot, noise: Noise) -> bytes:
            read = np.union1d(rows, lot.rows)
            chunks = np.array_split(read, -(-len(read) // 1000))
            z = np.vstack([_feature_map(owner.features(c, layout), layout) for c in chunks])
            y, weights = owner.labels(read, request), np.zeros(len(read))
            weights[read.searchsorted(lot.rows)] = lot.weights
            measure, kept = noisy_summary(z, y, weights, layout, noise)
            cells = _cells(z, y, layout)[0][read.searchsorted(rows)]
            point_of_row = np.where(np.isin(cells, kept), np.searchsorted(kept, cells), -1)
            found = {"points": measure.points, "mass": measure.mass, "cells": kept}
            return save({**found, "point_of_row": point_of_row})

        profile = self._key(owner, request.described, rows)
        key = keys.noisy_summary(profile, layout, request.terms.labelled)
        share = 1 - _PROFILE_SHARE * bool(request.described.parts)
        stored = load(owner.noisy(request.terms, key, share, _MOST, make))
        measure, point_of_row = Measure(stored["points"], stored["mass"]), stored["point_of_row"]
        if not self.names_classes(layout, request.terms.labelled):
            return measure, point_of_row
        y = owner.labels(rows, request)
        assert y is not None
        cells = cells_of(stored, key, owner.ledger.once, y, len(layout.labels))
        return replace(measure, classes=cells), point_of_row

    def as_rows(self, points: np.ndarray, layout: Schema) -> np.ndarray:
        """The shortest rows that the feature map would send to these points."""
        width = layout.feature_width
        origin = _feature_map(np.zeros((1, width)), layout)
        axes = (np.eye(min(256, width - start), width, start) for start in range(0, width, 256))
        matrix = np.vstack([_feature_map(part, layout) for part in axes]) - origin
        return (points[:, : min(width, _WIDTH)] - origin) @ np.linalg.pinv(matrix)

    def _key(self, owner: Owner, asked: Describe, rows: np.ndarray) -> str:
        cost = self.settings.epsilon, self.settings.delta
        return keys.noisy_profile(owner.data.fingerprint, len(rows), *cost, asked)


def _feature_map(x: np.ndarray, layout: Schema) -> np.ndarray:
    """A linear map to at most _WIDTH features, fixed by the schema, to a length near 1."""
    width = x.shape[1]
    if len(layout.shape) == 3 and layout.encoder is None:
        spectrum = dctn(x.reshape(-1, *layout.shape), axes=(2, 3), norm="ortho")
        frequency = np.indices(layout.shape)[1:].sum(axis=0).ravel()
        lowest = np.argsort(frequency, kind="stable")[:_WIDTH]
        return spectrum.reshape(len(x), -1)[:, lowest] / math.sqrt(0.7 * width)
    if width <= _WIDTH:
        return x / math.sqrt(width)
    directions = np.linalg.qr(generator("dp map").standard_normal((width, _WIDTH)))[0]
    return x @ directions / math.sqrt(_WIDTH)


def _cells(z: np.ndarray, y: np.ndarray | None, layout: Schema) -> tuple[np.ndarray, int]:
    """Each row's cell, and how many there are: classes, bands of the target, or half-spaces."""
    if y is None:
        sides = z @ generator("dp cells").standard_normal((z.shape[1], 3)) > 0
        return sides @ np.array([1, 2, 4]), _CELLS
    if layout.task == "regression":
        return np.searchsorted(_EDGES, y), _CELLS
    return y, len(layout.labels)


def noisy_summary(
    z: np.ndarray, y: np.ndarray | None, weights: np.ndarray, layout: Schema, noise: Noise
) -> tuple[Measure, np.ndarray]:
    """Noisy means and counts of the cells that stand out from the noise, and which those are."""
    cells, count = _cells(z, y, layout)
    totals = noise.added(cell_totals(z, weights[:, None] * (cells[:, None] == range(count))), 2)
    counts = np.maximum(totals[:, -1], 1)
    kept = np.flatnonzero(counts >= min(2.5 * noise.sigma(2), counts.max()))
    points = clip(totals[kept, :-1] / counts[kept, None])
    if y is not None:
        label = _MIDDLES[kept, None] if layout.task == "regression" else points
        points = np.hstack([points, label])
    return Measure(points, counts[kept]), kept
