"""A model whose whole state is one flat vector, so that it can be stacked and averaged."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn
from torch.nn.parameter import is_lazy

from marketplace.config.settings import ModelSettings
from marketplace.errors import InputError, RefusalError, blamed
from marketplace.learning.learners.network.buffers import Slot, as_bytes
from marketplace.learning.learners.network.models import build
from marketplace.learning.learners.network.outputs import heads_in
from marketplace.schema import Schema
from marketplace.tasks import task_of

_CHUNK = 256
_PROBE_RANGE = 1.5  # Made-up scaled values lie this far on either side of 0.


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
        self.task, self._format = task_of(layout), torch.contiguous_format
        self.first_code = 0  # the least whole number that the model reads in every feature
        with self.seeded(seed):
            # It moves before its first pass, in which it may cache tensors that would not follow.
            self.module: nn.Module = build(spec, layout.input_shape, layout.outputs).to(self.device)
            self._probe()
        if spec.name in ("cnn", "resnet18"):
            self._format = torch.channels_last
            self.module.to(memory_format=self._format)
        self.parameters = [p for p in self.module.parameters() if p.requires_grad]
        self._sent = {n: Slot.of(t) for n, t in self.untrained().items() if n not in held}
        self.trainable = sum(p.numel() for p in self.parameters)
        self.size = self.trainable + sum(slot.size for slot in self._sent.values())
        if not self.trainable:
            raise InputError(f"model {spec.target} has no parameters to train")

    @torch.no_grad()
    def _probe(self) -> None:
        """Find a misfit now rather than in training. This also fills in lazy layers."""
        shape = self.layout.input_shape
        x = torch.zeros(2, *shape, device=self.device)
        with blamed(f"the model cannot read rows of shape {shape}"):
            self.module.eval()
            try:
                self.forward(x)
            except IndexError:  # It may look up codes that count from 1.
                self.first_code = 1
                self.forward(x + 1)
            if any(map(is_lazy, self.tensors().values())):  # Only training uses those layers.
                self.module.train()
                self.forward(x + self.first_code)
        for name, tensor in self.tensors().items():
            if is_lazy(tensor):
                raise InputError(f"the model never uses its lazy layer '{name}'; remove it")
            if tensor.layout != torch.strided or (tensor.requires_grad and tensor.is_complex()):
                raise InputError(f"the model's '{name}' must be a dense tensor of real numbers")

    def tensors(self) -> dict[str, torch.Tensor]:
        return {**dict(self.module.named_parameters()), **dict(self.module.named_buffers())}

    def untrained(self) -> dict[str, torch.Tensor]:
        """Frozen parameters and buffers. A forward pass may rebind one, so they go by name."""
        frozen = {n: p for n, p in self.module.named_parameters() if not p.requires_grad}
        return {**frozen, **dict(self.module.named_buffers())}

    def scaled(self) -> torch.Tensor:
        """For each feature of a row, whether the schema changes its values."""
        changed = (np.array(self.layout.centre) != 0) | (np.array(self.layout.scale) != 1)
        return torch.tensor(changed).expand(self.layout.input_shape)

    def probe_rows(self, count: int = 32) -> torch.Tensor:
        """Made-up rows. An unscaled feature may be a code, and so gets one of the first two."""
        shape = count, *self.layout.input_shape
        draws = torch.rand(shape, generator=torch.Generator().manual_seed(0))
        draws[0], draws[1] = 0, 1
        centred = (2 * draws - 1) * _PROBE_RANGE
        return torch.where(self.scaled(), centred, draws.round() + self.first_code).to(self.device)

    @torch.no_grad()
    def constants(self) -> list[str]:
        """The frozen parameters and buffers that a pass in training mode does not write to.

        The pass may change the others, so call this on a network that is then thrown away.
        """
        before = {n: (t, t._version, as_bytes(t).clone()) for n, t in self.untrained().items()}
        if not before:
            return []
        try:
            with self.seeded(0):
                self.module.train()
                self.forward(self.probe_rows())
        except (RuntimeError, ValueError, AssertionError):  # It may need another batch size.
            return [name for name, (t, *_) in before.items() if isinstance(t, nn.Parameter)]
        after = self.untrained()
        return [
            name
            for name, (tensor, writes, values) in before.items()
            if after.get(name) is tensor
            and tensor._version == writes
            and as_bytes(tensor).equal(values)
        ]

    def digest(self) -> str:
        """The hash of the names and bytes of what is held."""
        digest, untrained = hashlib.sha256(), self.untrained()
        for name in self.held:
            digest.update(name.encode())
            digest.update(as_bytes(untrained[name]).cpu().numpy().data)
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
        trained = [p.detach().reshape(-1).float() for p in self.parameters]
        others = [slot.pack(tensor) for slot, tensor in self._slots()]
        return torch.cat([*trained, *others]).cpu().numpy()

    def split(self, vector: np.ndarray) -> list[torch.Tensor]:
        """Cut the trainable part of a vector into tensors like the model's parameters."""
        trainable = torch.tensor(vector[: self.trainable], device=self.device)
        parts = trainable.split([p.numel() for p in self.parameters])
        return [
            torch.empty_like(parameter).copy_(part.view(parameter.shape))
            for part, parameter in zip(parts, self.parameters, strict=True)
        ]

    @torch.no_grad()
    def load(self, weights: np.ndarray) -> None:
        for parameter, part in zip(self.parameters, self.split(weights), strict=True):
            parameter.copy_(part)
        others = torch.tensor(weights[self.trainable :], device=self.device)
        parts = others.split([slot.size for slot in self._sent.values()]) if self._sent else ()
        for (slot, tensor), part in zip(self._slots(), parts, strict=True):
            slot.unpack(part, tensor)

    def _slots(self) -> Iterator[tuple[Slot, torch.Tensor]]:
        untrained = self.untrained() if self._sent else {}
        for name, slot in self._sent.items():
            if name not in untrained or not slot.fits(untrained[name]):
                raise RefusalError(
                    f"the model changes the shape or the type of its buffer '{name}', which "
                    "therefore cannot be averaged; keep both as the constructor made them"
                )
            yield slot, untrained[name]

    def stored_state(self) -> dict[str, torch.Tensor]:
        """What a file holds: the state dict, as far as that is tensors.

        Non-persistent buffers join it where a new module would have other values.
        """
        state = self.module.state_dict()
        kept = {name: value for name, value in state.items() if isinstance(value, torch.Tensor)}
        if unlisted := self._non_persistent():
            new = Network(self.spec, self.layout).untrained()
            kept |= {n: t for n, t in unlisted.items() if not as_bytes(t).equal(as_bytes(new[n]))}
        return {name: tensor.detach().cpu().contiguous().clone() for name, tensor in kept.items()}

    @torch.no_grad()
    def restore_state(self, stored: dict[str, torch.Tensor]) -> None:
        """Extra state that is no tensor stays as the constructor made it, as it did in training."""
        unlisted, state = self._non_persistent(), self.module.state_dict()
        extra = {n: value for n, value in state.items() if not isinstance(value, torch.Tensor)}
        self.module.load_state_dict(extra | {n: t for n, t in stored.items() if n not in unlisted})
        for name in unlisted.keys() & stored.keys():
            unlisted[name].data = stored[name].to(self.device)

    def _non_persistent(self) -> dict[str, torch.Tensor]:
        listed = self.module.state_dict()
        return {name: buffer for name, buffer in self.module.named_buffers() if name not in listed}

    def on_device(self, x: np.ndarray, y: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.as_tensor(x, device=self.device), torch.as_tensor(y, device=self.device)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.heads(x)[0]

    def heads(self, x: torch.Tensor) -> list[torch.Tensor]:
        """The main output (rows, outputs), and then any auxiliary ones."""
        returned = self.module(x.contiguous(memory_format=self._format))
        return heads_in(returned, (len(x), self.layout.outputs))

    @torch.no_grad()
    def outputs(self, x: np.ndarray) -> np.ndarray:
        self.module.eval()
        return torch.cat([self._main(chunk) for chunk in torch.as_tensor(x).split(_CHUNK)]).numpy()

    def _main(self, x: torch.Tensor) -> torch.Tensor:
        """A user's model gets a copy of the rows to write to, and never one alone to squeeze."""
        count = len(x)
        if self.spec.target is not None:
            x = torch.cat([x] * (2 if count == 1 else 1))
        return self.forward(x.to(self.device))[:count].cpu()
