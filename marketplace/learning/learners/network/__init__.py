"""The learner of PyTorch networks: `linear`, `mlp`, `cnn`, `resnet18` and a user's own."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch

from marketplace.config.settings import ModelSettings
from marketplace.errors import InputError, RefusalError
from marketplace.learning.learners import Learner, LocalRound
from marketplace.learning.learners.network.flat import Network
from marketplace.learning.learners.network.local import train_one
from marketplace.learning.learners.network.stacked import train_in_stacks
from marketplace.schema import Schema


class NetworkLearner(Learner):
    def __init__(self, spec: ModelSettings, layout: Schema) -> None:
        super().__init__(spec, layout)
        self.network = Network(spec, layout)
        self._digest: str | None = None

    @property
    def size(self) -> int:
        return self.network.size

    @property
    def trainable(self) -> int:
        return self.network.trainable

    def start(self, seed: int) -> np.ndarray:
        return Network(self.spec, self.layout, seed, self.network.held).weights()

    def hold_frozen(self, seed: int) -> str | None:
        if self.spec.target is None:  # The built-in networks train all of their weights.
            return None
        self.network = Network(self.spec, self.layout, seed, self.network.constants())
        self._digest = self.network.digest() if self.network.held else None
        return self._digest

    def local_step(self, x: np.ndarray, y: np.ndarray, job: LocalRound) -> tuple[np.ndarray, float]:
        loss = train_one(self.network, *self.network.on_device(x, y), job)
        return self.network.weights(), loss

    def local_steps(
        self, x: np.ndarray, y: np.ndarray, jobs: Sequence[LocalRound]
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.spec.dense:
            return train_in_stacks(self.network, *self.network.on_device(x, y), jobs)
        found = super().local_steps(x, y, jobs)
        if self._digest is not None and self.network.digest() != self._digest:
            raise RefusalError(
                "training changed a buffer or parameter that seemed frozen; "
                "set training.send_frozen=true"
            )
        return found

    def predict(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        self.network.load(weights)
        return self.network.outputs(x)

    def save(self, weights: np.ndarray, metadata: dict[str, str]) -> bytes:
        """A state dict, which plain PyTorch can load."""
        self.network.load(weights)
        state = self.network.module.state_dict()
        tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in state.items()}
        return safetensors.torch.save(tensors, metadata)

    def load(self, path: Path) -> np.ndarray:
        try:
            self.network.module.load_state_dict(safetensors.torch.load_file(path))
        except RuntimeError:
            raise InputError(f"{path} no longer fits the class {self.spec.target}") from None
        return self.network.weights()
