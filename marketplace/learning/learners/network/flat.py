"""A model whose whole state is one flat vector, so that it can be stacked and averaged."""

import numpy as np
import torch
from torch import nn

from marketplace.config.settings import ModelSettings
from marketplace.errors import InputError
from marketplace.learning.learners.network.models import build
from marketplace.schema import Schema

_CHUNK = 256


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Network:
    """The vector holds the `trainable` parameters first, then frozen ones and buffers."""

    def __init__(self, spec: ModelSettings, layout: Schema, seed: int = 0) -> None:
        self.spec, self.layout, self.device = spec, layout, device()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.module: nn.Module = build(spec, layout.input_shape, layout.outputs)
            self._probe()
        self.module.to(self.device)
        self._format = torch.contiguous_format
        if spec.name in ("cnn", "resnet18"):
            self._format = torch.channels_last
            self.module.to(memory_format=self._format)
        self.parameters = [p for p in self.module.parameters() if p.requires_grad]
        frozen = [p for p in self.module.parameters() if not p.requires_grad]
        self._tensors: list[torch.Tensor] = [*self.parameters, *frozen, *self.module.buffers()]
        self.trainable = sum(p.numel() for p in self.parameters)
        self.size = sum(t.numel() for t in self._tensors)
        if not self.trainable:
            raise InputError(f"model {spec.target} has no parameters to train")

    def _probe(self) -> None:
        """Find a misfit now rather than in training. This also fills in lazy layers."""
        wanted = (2, self.layout.outputs)
        try:
            with torch.no_grad():
                found = tuple(self.module.eval()(torch.zeros(2, *self.layout.input_shape)).shape)
        except (RuntimeError, ValueError, AttributeError) as error:
            raise InputError(
                f"the model cannot read rows of shape {self.layout.input_shape}: {error}"
            ) from None
        if found != wanted:
            raise InputError(f"the model returns shape {found} for two rows; it must be {wanted}")

    def weights(self) -> np.ndarray:
        return torch.cat([t.detach().reshape(-1).float() for t in self._tensors]).cpu().numpy()

    def split(self, vector: np.ndarray) -> list[torch.Tensor]:
        """Cut a whole vector, or its trainable part, into tensors of the model's shapes."""
        tensors = self._tensors if len(vector) == self.size else self.parameters
        parts = torch.tensor(vector, device=self.device).split([t.numel() for t in tensors])
        return [
            torch.empty_like(tensor, dtype=torch.float32).copy_(part.view(tensor.shape))
            for part, tensor in zip(parts, tensors, strict=True)
        ]

    @torch.no_grad()
    def load(self, weights: np.ndarray) -> None:
        for tensor, part in zip(self._tensors, self.split(weights), strict=True):
            tensor.copy_(part if tensor.is_floating_point() else part.round())

    def on_device(self, x: np.ndarray, y: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.as_tensor(x, device=self.device), torch.as_tensor(y, device=self.device)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.module(x.contiguous(memory_format=self._format))

    @torch.no_grad()
    def outputs(self, x: np.ndarray) -> np.ndarray:
        self.module.eval()
        chunks = torch.as_tensor(x).split(_CHUNK)
        return torch.cat([self.forward(chunk.to(self.device)).cpu() for chunk in chunks]).numpy()
