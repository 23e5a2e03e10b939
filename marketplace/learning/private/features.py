"""Features that depend on one row and the public schema alone, and have a length near 1."""

import math

import numpy as np

from marketplace.errors import InputError
from marketplace.schema import TEXT_LENGTH, Schema

_GRID, _DIRECTIONS = 7, 4  # An image's edges are counted in so many cells a side, and directions.
_SHADE = 0.3  # the length of an image's coarse pixels, beside that of its edges
_MOST_FEATURES, _MOST_WEIGHTS = 2_048, 250_000  # Noise would leave nothing of a larger model.
_CHUNK = 1_000  # images
_LARGEST = 1e6  # of a scaled value, so that nothing overflows whatever the schema says


def fixed_width(layout: Schema) -> int:
    shape = layout.input_shape
    return (_DIRECTIONS + shape[0]) * _GRID**2 if len(shape) == 3 else math.prod(shape)


def check_size(layout: Schema, weights: int = 0) -> None:
    width = fixed_width(layout)
    weights = weights or width * layout.outputs
    if width > _MOST_FEATURES or weights > _MOST_WEIGHTS:
        raise InputError(
            f"a guarantee covers up to {_MOST_FEATURES:,} features and {_MOST_WEIGHTS:,} weights, "
            f"and this model has {width:,} and {weights:,}; lower "
            "model.hidden, leave columns out with data.ignore, or ask for privacy.exact=true"
        )


def fixed_features(x: np.ndarray, layout: Schema) -> np.ndarray:
    """Finite features (n, fixed_width), for rows as any model reads them."""
    limit = min(layout.limit or _LARGEST, _LARGEST)
    x = np.nan_to_num(x).clip(-limit, limit)
    if len(layout.input_shape) == 3:
        return np.vstack([_edges(part) for part in np.split(x, range(_CHUNK, len(x), _CHUNK))])
    return x.reshape(len(x), -1) / np.float32(usual_length(layout))


def usual_length(layout: Schema) -> float:
    """Of a scaled row that is no image."""
    squares = sum(TEXT_LENGTH**2 if column.text else 1 for column in layout.columns)
    return math.sqrt(squares or fixed_width(layout))


def _edges(images: np.ndarray) -> np.ndarray:
    """Histograms of oriented gradients (Dalal and Triggs, 2005), and each cell's mean pixel."""
    import torch  # The platform asks only for the width.
    from torch.nn.functional import adaptive_avg_pool2d, normalize, pad

    x = torch.from_numpy(images).float()
    grey = pad(x.mean(dim=1, keepdim=True), (1, 1, 1, 1), mode="replicate")
    across, down = (
        grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2],
        grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1],
    )
    angles = (torch.arange(_DIRECTIONS) * math.pi / _DIRECTIONS)[:, None, None]
    strength = torch.hypot(across, down).clamp(min=1e-6)
    cosines = (across * angles.cos() + down * angles.sin()) / strength
    cells = adaptive_avg_pool2d(cosines.square().square() * strength, _GRID).sqrt()
    lengths = cells.square().sum(dim=1, keepdim=True).sqrt()
    cells = cells / (lengths + lengths.mean(dim=(2, 3), keepdim=True) / 2 + 1e-6)
    cells = cells - 0.7 * cells.mean(dim=1, keepdim=True)  # Direction tells more than strength.
    edges, shade = (own.flatten(1) for own in (cells, adaptive_avg_pool2d(x, _GRID)))
    edges, shade = (normalize(own - own.mean(dim=1, keepdim=True)) for own in (edges, shade))
    return normalize(torch.cat([edges, _SHADE * shade], dim=1)).numpy()
