"""A model whose whole state is one flat vector, so that it can be stacked and averaged."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from marketplace.config.settings import ModelSettings
from marketplace.errors import InputError
from marketplace.learning.learners.network.models import build
from marketplace.schema import Schema

_CHUNK = 256
_PROBE_ROWS = 4  # BatchNorm needs more than one.


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Network:
    """The vector holds the `trainable` parameters first, then frozen ones and buffers.

    Those that are named in `held` stay out of the vector, and keep the values they were built with.
    """

    def __init__(
        self, spec: ModelSettings, layout: Schema, seed: int = 0, held: Collection[str] = ()
    ) -> None:
        self.spec, self.layout, self.device, self.held = spec, layout, device(), held
        with self.seeded(seed):
            # It moves before its first pass, in which it may cache tensors that would not follow.
            self.module: nn.Module = build(spec, layout.input_shape, layout.outputs).to(self.device)
            self._probe()
        self._format = torch.contiguous_format
        if spec.name in ("cnn", "resnet18"):
            self._format = torch.channels_last
            self.module.to(memory_format=self._format)
        self.parameters = [p for p in self.module.parameters() if p.requires_grad]
        self._sent = [name for name in self._untrained() if name not in held]
        self.trainable = sum(p.numel() for p in self.parameters)
        self.size = sum(t.numel() for t in self._tensors)
        if not self.trainable:
            raise InputError(f"model {spec.target} has no parameters to train")

    def _probe(self) -> None:
        """Find a misfit now rather than in training. This also fills in lazy layers."""
        wanted = (2, self.layout.outputs)
        x = torch.zeros(2, *self.layout.input_shape, device=self.device)
        try:
            with torch.no_grad():
                found = tuple(self.module.eval()(x).shape)
        except (RuntimeError, ValueError, AttributeError) as error:
            raise InputError(
                f"the model cannot read rows of shape {self.layout.input_shape}: {error}"
            ) from None
        if found != wanted:
            raise InputError(f"the model returns shape {found} for two rows; it must be {wanted}")

    def _untrained(self) -> dict[str, torch.Tensor]:
        """Frozen parameters and buffers. A forward pass may rebind one, so they go by name."""
        frozen = {n: p for n, p in self.module.named_parameters() if not p.requires_grad}
        return {**frozen, **dict(self.module.named_buffers())}

    @property
    def _tensors(self) -> list[torch.Tensor]:
        untrained = self._untrained() if self._sent else {}
        return [*self.parameters, *(untrained[name] for name in self._sent)]

    @torch.no_grad()
    def constants(self) -> list[str]:
        """The frozen parameters and buffers that a pass in training mode does not write to.

        The pass may change the others, so call this on a network that is then thrown away.
        """
        before = {name: (t, t._version, t.clone()) for name, t in self._untrained().items()}
        if not before:
            return []
        try:
            with self.seeded(0):
                x = torch.randn(_PROBE_ROWS, *self.layout.input_shape)
                self.module.train()(x.to(self.device))
        except (RuntimeError, ValueError, IndexError):  # It reads only real rows, such as codes.
            return [name for name, (t, *_) in before.items() if isinstance(t, nn.Parameter)]
        after = self._untrained()
        return [
            name
            for name, (tensor, writes, values) in before.items()
            if after.get(name) is tensor and tensor._version == writes and tensor.equal(values)
        ]

    def digest(self) -> str:
        """The hash of the names and bytes of what is held."""
        digest, untrained = hashlib.sha256(), self._untrained()
        for name in self.held:
            digest.update(name.encode())
            digest.update(untrained[name].detach().flatten().cpu().view(torch.uint8).numpy().data)
        return digest.hexdigest()

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Seed the CPU and this network's GPU, and give the caller's random state back after."""
        gpus = [torch.cuda.current_device()] if self.device.type == "cuda" else []
        with torch.random.fork_rng(devices=gpus):
            torch.default_generator.manual_seed(seed)
            if gpus:
                torch.cuda.manual_seed(seed)
            yield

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
