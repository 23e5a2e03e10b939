"""SCAFFOLD's control c_i, which under a secure sum only its seller may know."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from marketplace.federation.messages import Job
from marketplace.files import write_whole


class Controls:
    """Odd and even rounds have a file each, so a round that is repeated reads what it read before.

    A control is an estimate of the seller's gradient, and each round makes it anew. One that is
    stale or lost therefore spoils the correction of a single round.
    """

    def __init__(self, folder: Path) -> None:
        self._paths = [folder / f"controls-{parity}.safetensors" for parity in (0, 1)]

    def corrections(self, round: int, jobs: Sequence[Job], common: np.ndarray) -> np.ndarray:
        """c - c_i for each job, given the platform's c (jobs, trainable)."""
        kept, found = {}, np.zeros_like(common)
        with suppress(OSError, SafetensorError):
            kept = load_file(self._paths[(round - 1) % 2]) if round > 1 else {}
        for number, job in enumerate(jobs):
            if np.shape(own := kept.get(str(job.sample_seed), 0)) == common[number].shape:
                found[number] = common[number] - own
        return found

    def keep(self, round: int, jobs: Sequence[Job], controls: np.ndarray) -> None:
        by_job = {str(job.sample_seed): own for job, own in zip(jobs, controls, strict=True)}
        write_whole(self._paths[round % 2], save(by_job), 0o600, sync=False)

    def discard(self) -> None:
        for path in self._paths:
            path.unlink(missing_ok=True)
