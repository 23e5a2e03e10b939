"""release=dp: a profile and a summary that together are (epsilon, delta)-private for each row."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from safetensors.numpy import load, save
from scipy.fft import dctn
from scipy.special import ndtri

from marketplace.config.settings import DataSettings
from marketplace.errors import InputError, RefusalError
from marketplace.federation.messages import ReleaseRequest
from marketplace.federation.profile import Describe, Profile
from marketplace.formats.ledger import cells_of
from marketplace.ot.measure import Measure
from marketplace.privacy import keys
from marketplace.privacy.mechanisms import Budget, cell_totals, clip, common_names, rough_moments
from marketplace.privacy.releases import Release
from marketplace.privacy.releases._owner import Owner
from marketplace.schema import Schema
from marketplace.seeds import generator
from marketplace.wording.notes import worded

_ROWS = 20_000  # The release reads all the rows on offer, up to this many.
_WIDTH = 36  # Noise grows with the number of features, so rows are mapped to at most this many.
_PROFILE_SHARE = 0.5  # of the budget, when a profile is needed at all
_CELLS = 8  # that stand in for classes where there are none
_EDGES = ndtri(np.arange(1, _CELLS) / _CELLS)
_MIDDLES = ndtri((np.arange(_CELLS) + 0.5) / _CELLS)


class DifferentiallyPrivate(Release):
    """Each answer is paid for once and kept, so the same question costs nothing the next time."""

    description = (
        "a noisy summary that is differentially private for each row "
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
        if calls := worded(owner.data.close_calls):
            raise RefusalError(
                f"under release=dp no single row may decide how a file is read, but {calls[0]}"
            )
        return owner.offered[:_ROWS]

    def profile(self, owner: Owner, asked: Describe, rows: np.ndarray) -> Profile:
        key = self._key(owner, asked, rows)

        def make() -> bytes:
            owner.charge(asked.terms.study, *self._cost, unused=key)
            profile = _noisy_profile(owner, rows, asked, self._budget(_PROFILE_SHARE))
            return profile.model_dump_json().encode()

        return Profile.model_validate_json(owner.ledger.once(key, make))

    def summary(
        self, owner: Owner, request: ReleaseRequest, rows: np.ndarray
    ) -> tuple[Measure, np.ndarray]:
        # The key has this request's own epsilon, so it redeems only what was paid at its price.
        paid, layout = self._key(owner, request.described, rows), request.layout

        def make() -> bytes:
            if not owner.ledger.redeem(paid):
                owner.charge(request.terms.study, *self._cost)
            budget = self._budget(1 - _PROFILE_SHARE if request.described.parts else 1)
            chunks = np.array_split(rows, -(-len(rows) // 1000))
            z = np.vstack([_feature_map(owner.features(c, layout), layout) for c in chunks])
            y = owner.labels(rows, request)
            measure, kept = noisy_summary(z, y, layout, budget)
            cells = _cells(z, y, layout)[0]
            point_of_row = np.where(np.isin(cells, kept), np.searchsorted(kept, cells), -1)
            found = {"points": measure.points, "mass": measure.mass, "cells": kept}
            return save({**found, "point_of_row": point_of_row})

        key = keys.noisy_summary(paid, layout, request.terms.labelled)
        stored = load(owner.ledger.once(key, make))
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

    @property
    def _cost(self) -> tuple[float, float]:
        return self.settings.epsilon, self.settings.delta

    def _budget(self, share: float) -> Budget:
        return Budget(self.settings.epsilon, self.settings.delta, share)

    def _key(self, owner: Owner, asked: Describe, rows: np.ndarray) -> str:
        return keys.noisy_profile(owner.data.fingerprint, len(rows), *self._cost, asked)


def _noisy_profile(owner: Owner, rows: np.ndarray, asked: Describe, budget: Budget) -> Profile:
    data, each = owner.data, budget.part(1 / asked.parts)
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
    z: np.ndarray, y: np.ndarray | None, layout: Schema, budget: Budget
) -> tuple[Measure, np.ndarray]:
    """Noisy means and counts of the cells that stand out from the noise, and which those are."""
    totals = cell_totals(z, *_cells(z, y, layout), budget)
    counts = np.maximum(totals[:, -1], 1)
    kept = np.flatnonzero(counts >= min(2.5 * budget.sigma(2), counts.max()))
    points = clip(totals[kept, :-1] / counts[kept, None])
    if y is not None:
        label = _MIDDLES[kept, None] if layout.task == "regression" else points
        points = np.hstack([points, label])
    return Measure(points, counts[kept]), kept
