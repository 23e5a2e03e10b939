"""Finds the logits in what a model returns: a tensor, a tuple, a dict or an object."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from marketplace.errors import RefusalError

_MAIN = ("logits", "out")  # as transformers and torchvision name it
_ATTRIBUTES = (*_MAIN, "aux_logits")


def heads_in(returned: Any, shape: tuple[int, int]) -> list[torch.Tensor]:
    """All returned tensors of that shape, as float32. One with a known name comes first."""
    found = tensors_in(returned)
    fitting = [t.float() for t in found if t.shape == shape and t.is_floating_point()]
    if not fitting:
        shapes = " and ".join(f"shape {tuple(t.shape)} of {t.dtype}" for t in found)
        raise RefusalError(
            f"the model returns {shapes or type(returned).__name__} for {shape[0]} rows; "
            f"it must return a tensor of floats of shape {shape}"
        )
    return fitting


def tensors_in(returned: Any) -> list[torch.Tensor]:
    if isinstance(returned, torch.Tensor):
        return [returned]
    return [tensor for part in _parts(returned) for tensor in tensors_in(part)]


def _parts(returned: Any) -> Iterator[Any]:
    if hasattr(returned, "_asdict"):
        returned = returned._asdict()
    if isinstance(returned, tuple | list):
        yield from returned
    elif isinstance(returned, Mapping):
        yield from (returned[key] for key in sorted(returned, key=lambda key: key not in _MAIN))
    else:
        yield from (getattr(returned, name) for name in _ATTRIBUTES if hasattr(returned, name))
