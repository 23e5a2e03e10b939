"""The blend of the purchased models and the buyer's own, as `learning.blend` computes it."""

import math
from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np

from marketplace.export import forests, learners
from marketplace.export.graph import Value, side_by_side
from marketplace.export.tasks import Link
from marketplace.learning.blend.features import _LARGEST_SIDE, Features, Leaves, Scaling, Units
from marketplace.learning.delivered import Delivered


def outputs(x: Value, model: Delivered, link: Link) -> Value:
    """The task's outputs (rows, outputs), in double precision."""
    purchased = {name: learners.outputs(x, *own).to(float) for name, own in model.models.items()}
    if (blend := model.blend) is None:
        return purchased[model.card.model.name]
    purchased = {name: link.estimates_of(own) for name, own in purchased.items()}
    z = _scaled(_columns(x, model.layout.shape), blend.scaling) if blend.scaling else x
    width = blend.scaling.plain if blend.scaling else 0
    smoothers = {name: _smoother(z, width, own) for name, own in blend.features.items()}
    shares = []
    for member in blend.members:
        parts = [purchased[member.purchased]] if member.purchased else []
        if member.smoother:
            readout = blend.readouts[member.name]
            parts.append(smoothers[member.smoother](readout[:-1]).to(float) + readout[-1])
            parts = [link.sharpened(reduce(add, parts), member.power)]
        shares.append(parts[0] * member.weight)
    return link.outputs_of(x.graph.op("Sum", *shares))


def _columns(x: Value, shape: tuple[int, ...]) -> Value:
    """A large image's blocks are summed in NumPy's order, since a forest may split at a tie."""
    for axis, side in enumerate(shape[1:], 2) if len(shape) == 3 else ():
        if (block := math.ceil(side / _LARGEST_SIDE)) > 1:
            pads = np.eye(8, dtype=np.int64)[4 + axis] * (-side % block)
            x = x.op("Pad", x.graph.value(pads, np.int64))
            first, *rest = (x.take(np.arange(0, side, block) + n, axis) for n in range(block))
            x = (first + reduce(add, rest)) / block
    return x.op("Flatten")


def _scaled(x: Value, scaling: Scaling) -> Value:
    gaps = x.op("IsNaN")
    held = gaps.where(scaling.median, x.to(float)).clip(scaling.low, scaling.high)
    parts = [(held - scaling.centre) / scaling.scale]
    if scaling.gapped.any():
        parts.append(gaps.take(np.flatnonzero(scaling.gapped)))
    return side_by_side([part.to(np.float32) for part in parts])


def _smoother(z: Value, width: int, features: Features) -> Callable[[np.ndarray], Value]:
    """From a readout (features, outputs) to its product with the features."""
    if isinstance(features, Leaves):
        leaves, nodes = forests.reached(z, features)
        return lambda readout: forests.summed(leaves, readout[nodes] / len(features.roots))
    if isinstance(features, Units):
        values = z.op("Gemm", features.weights, features.biases).op("Relu")
    else:
        values = z.take(np.arange(width)[slice(*features.span)])
    return lambda readout: values @ readout
