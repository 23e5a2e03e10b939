"""How a buffer or a frozen parameter of any type lies in a vector of finite float32."""

from dataclasses import dataclass
from typing import Self

import torch

_INFINITIES = (-torch.inf, 0.0, torch.inf, torch.nan)  # for the marks -1, 0, 1 and 2


@dataclass(frozen=True)
class Slot:
    """One tensor's part of the vector.

    Infinity cannot be averaged, and elsewhere means that a training diverged. So a tensor that is
    built with such entries is `marked`: they travel as 0, and then come the marks of all entries.
    """

    shape: torch.Size
    dtype: torch.dtype
    marked: bool

    @classmethod
    def of(cls, tensor: torch.Tensor) -> Self:
        return cls(tensor.shape, tensor.dtype, not _real(tensor).float().isfinite().all())

    @property
    def size(self) -> int:
        return self.shape.numel() * (1 + self.dtype.is_complex) * (1 + self.marked)

    def fits(self, tensor: torch.Tensor) -> bool:
        return (tensor.shape, tensor.dtype) == (self.shape, self.dtype)

    def pack(self, tensor: torch.Tensor) -> torch.Tensor:
        values = _real(tensor).reshape(-1).float()
        if not self.marked:
            return values
        marks = torch.where(values.isnan(), 2, torch.where(values.isinf(), values.sign(), 0))
        return torch.cat([values.nan_to_num(0, 0, 0), marks])

    def unpack(self, part: torch.Tensor, tensor: torch.Tensor) -> None:
        """Write `part` into `tensor`, without losing digits of a constant that float32 lacks."""
        if self.marked:
            values, marks = part.chunk(2)
            part = values + part.new_tensor(_INFINITIES)[marks.round().clamp(-1, 2).long() + 1]
        own = _real(tensor)
        part = part.view(own.shape)
        if not (same := own.float() == part).all():
            new = part if own.is_floating_point() else part.round()
            own.copy_(torch.where(same, own, new.to(own.dtype)))


def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """A form in which NaN equals itself."""
    return tensor.detach().flatten().contiguous().view(torch.uint8)


def _real(tensor: torch.Tensor) -> torch.Tensor:
    """A view, in which a complex number is two real ones."""
    return torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor.detach()
