"""The one input of a model of arrays or of images, and the private study's features of images."""

import math

import numpy as np

from marketplace.data.dataset import LARGEST
from marketplace.data.imagefile import _REACH
from marketplace.export.graph import Graph, NotExportableError, Value, side_by_side
from marketplace.learning.private.features import _DIRECTIONS, _GRID, _SHADE
from marketplace.schema import Schema

INPUT = "x"


def features(graph: Graph, layout: Schema) -> Value:
    """The rows as models read them, as `Dataset.inputs` makes them."""
    if layout.head:
        raise NotExportableError(
            f"the encoder '{layout.encoder}', whose library prepares each image in Python",
            "run the study with features=pixels",
        )
    x = graph.input(INPUT, np.float32, layout.shape)
    x = x.unless(~(x.op("Abs") < LARGEST), f"{INPUT} has NaN or infinite features")
    if layout.windows:
        black, white = layout.windows["floats"]
        x = ((x.to(float) - black) * 255 / (white - black)).clip(-_REACH, _REACH).to(np.float32)
    if layout.windows or layout.kind != "images":  # Bytes are scaled in single precision.
        x = x.to(float)
    return ((x - layout.centre) / layout.scale).to(np.float32)


def edges(images: Value, shape: tuple[int, ...]) -> Value:
    """As `private.features` makes its histograms of oriented gradients."""
    grey, slopes = images.reduce("Mean", 1), []
    for axis in 3, 2:
        places = np.arange(side := shape[axis - 1])
        after, before = (grey.take((places + step).clip(0, side - 1), axis) for step in (1, -1))
        slopes.append(after - before)
    across, down = slopes
    angles = (np.arange(_DIRECTIONS) * math.pi / _DIRECTIONS)[:, None, None]
    strength = (across * across + down * down).op("Sqrt").op("Max", 1e-6)
    cosines = (across * np.cos(angles) + down * np.sin(angles)) / strength
    cells = _pooled(cosines**4 * strength, shape).op("Sqrt")
    lengths = cells.reduce("L2", 1)
    cells = cells / (lengths + lengths.reduce("Mean", 2, 3) / 2 + 1e-6)
    cells = cells - 0.7 * cells.reduce("Mean", 1)
    lines, shade = (own.op("Flatten") for own in (cells, _pooled(images, shape)))
    lines, shade = (_unit(own - own.reduce("Mean", 1)) for own in (lines, shade))
    return _unit(side_by_side([lines, _SHADE * shade]))


def _pooled(images: Value, shape: tuple[int, ...]) -> Value:
    """As torch's adaptive_avg_pool2d, whose cells may overlap."""
    means, cells = [], np.arange(_GRID)
    for side in shape[1:]:
        places = np.arange(side)[:, None]
        inside = (places >= cells * side // _GRID) & (places < np.ceil((cells + 1) * side / _GRID))
        means.append(inside / inside.sum(axis=0))
    return images.graph.op("MatMul", means[0].T, images @ means[1])


def _unit(rows: Value) -> Value:
    return rows / rows.reduce("L2", 1).op("Max", 1e-12)
