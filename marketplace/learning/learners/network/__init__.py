"""The learner of PyTorch networks: `cnn`, `resnet18` and a user's own."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.torch

from marketplace.config.settings import ModelSettings
from marketplace.errors import InputError, MarketError, RefusalError, described
from marketplace.federation.messages import Agreement
from marketplace.learning.learners import Learner, LocalRound
from marketplace.learning.learners.network.check import check_own_model
from marketplace.learning.learners.network.flat import Network
from marketplace.learning.learners.network.local import train_one
from marketplace.notes import Note
from marketplace.schema import Schema


class NetworkLearner(Learner):
    def __init__(self, spec: ModelSettings, layout: Schema) -> None:
        super().__init__(spec, layout)
        self.network = Network(spec, layout)
        self._digest: str | None = None

    @classmethod
    def check(cls, agreement: Agreement, scaling_chosen: bool) -> list[Note]:
        return [] if agreement.model.target is None else check_own_model(agreement, scaling_chosen)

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
        # Only what is held comes from the seed. The rest of the module is as `predict` builds it.
        held = self.network.constants()
        self.network = Network(self.spec, self.layout, held=held)
        if held:
            own, seeded = (
                self.network.untrained(),
                Network(self.spec, self.layout, seed).untrained(),
            )
            for name in held:
                own[name].data = seeded[name].data
        self._digest = self.network.digest() if self.network.held else None
        return self._digest

    def local_step(self, x: np.ndarray, y: np.ndarray, job: LocalRound) -> tuple[np.ndarray, float]:
        loss = train_one(self.network, *self.network.on_device(x, y), job)
        return self.network.weights(), loss

    def local_steps(
        self, x: np.ndarray, y: np.ndarray, jobs: Sequence[LocalRound]
    ) -> tuple[np.ndarray, np.ndarray]:
        with self._on_real_rows():
            found = super().local_steps(x, y, jobs)
        if self._digest is not None and self.network.digest() != self._digest:
            raise RefusalError(
                "training changed a buffer or parameter that seemed frozen; "
                "set training.send_frozen=true"
            )
        return found

    def predict(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        self.network.load(weights)
        with self._on_real_rows():
            return self.network.outputs(x)

    @contextmanager
    def _on_real_rows(self) -> Iterator[None]:
        """What a user's model raises may quote the rows, so only their owner reads the text."""
        try:
            yield
        except Exception as error:
            if self.spec.target is None or isinstance(error, MarketError):
                raise
            logging.getLogger("fedmarket").error("%s: %s", self.spec.target, described(error))
            cure = "an embedding needs an entry for every code"
            raise RefusalError(
                f"{self.spec.target} raised {type(error).__name__} on the rows; "
                + (cure if isinstance(error, IndexError) else "their owner's log has the text")
            ) from None

    def save(self, weights: np.ndarray, metadata: dict[str, str]) -> bytes:
        """A state dict, which plain PyTorch can load."""
        self.network.load(weights)
        return safetensors.torch.save(self.network.stored_state(), metadata)

    def load(self, path: Path) -> np.ndarray:
        try:
            self.network.restore_state(safetensors.torch.load_file(path))
        except RuntimeError:
            raise InputError(f"{path} no longer fits the class {self.spec.target}") from None
        return self.network.weights()
