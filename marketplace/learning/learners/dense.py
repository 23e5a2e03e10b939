"""The learner of `linear` and `mlp`. It needs no torch, which takes longer to load than they train.

A wave's models train as a stack, with one batched product for each layer and step. The file is the
state dict of nn.Sequential(nn.Flatten(), nn.Linear(...), nn.ReLU(), nn.Linear(...), ...).
"""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from marketplace.config.limits import MOST_WEIGHTS
from marketplace.config.settings import ModelSettings
from marketplace.errors import InputError
from marketplace.learning.learners import Learner, LocalRound
from marketplace.schema import Schema

Layers = list[tuple[np.ndarray, np.ndarray]]  # weights (..., out, in) and biases (..., out, 1)
# The weights of one stack, and the rows of its step. More fall out of the cache.
_STACK_BYTES, _BATCH_BYTES = 1 << 19, 1 << 19


def dense_widths(widths: list[int]) -> list[tuple[int, int]]:
    """Each layer's inputs and outputs."""
    pairs = list(itertools.pairwise(widths))
    if (size := sum((before + 1) * after for before, after in pairs)) > MOST_WEIGHTS:
        raise InputError(
            f"the network would have {size:,} weights, beyond the limit of {MOST_WEIGHTS:,}; "
            "lower model.hidden, or give it fewer features"
        )
    return pairs


class Dense(Learner):
    def __init__(self, spec: ModelSettings, layout: Schema) -> None:
        super().__init__(spec, layout)
        hidden = spec.hidden or [] if spec.name == "mlp" else []
        self._widths = dense_widths([math.prod(layout.input_shape), *hidden, layout.outputs])

    @property
    def size(self) -> int:
        return sum((before + 1) * after for before, after in self._widths)

    def layers(self, flat: np.ndarray) -> Layers:
        """Views of one vector (size,), or of a stack of them."""
        found, start, stack = [], 0, flat.shape[:-1]
        for before, after in self._widths:
            middle = start + before * after
            weights = flat[..., start:middle].reshape(*stack, after, before)
            found.append((weights, flat[..., middle : (start := middle + after), None]))
        return found

    def start(self, seed: int) -> np.ndarray:
        """As PyTorch's: uniform, within one over the root of a layer's inputs."""
        flat = np.random.default_rng(seed).uniform(-1, 1, self.size).astype(np.float32)
        for weights, biases in self.layers(flat):
            biases /= (root := math.sqrt(weights.shape[1] or 1))
            weights /= root
        return flat

    @np.errstate(all="ignore")  # The callers find a model that has diverged.
    def predict(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        columns = x.reshape(len(x), self._widths[0][0]).astype(np.float32, copy=False).T
        return _forward(self.layers(weights), columns)[-1].T.copy()

    def local_step(self, x: np.ndarray, y: np.ndarray, job: LocalRound) -> tuple[np.ndarray, float]:
        [weights], [loss] = self.local_steps(x, y, [job])
        return weights, float(loss)

    def local_steps(
        self, x: np.ndarray, y: np.ndarray, jobs: Sequence[LocalRound]
    ) -> tuple[np.ndarray, np.ndarray]:
        weights, losses = np.empty((len(jobs), self.size), dtype=np.float32), np.empty(len(jobs))
        longest_first = np.argsort([-len(job.batches) for job in jobs], kind="stable")
        batches = len(jobs) * jobs[0].sgd.batch_size * x[0].nbytes
        stacks = math.ceil(max(weights.nbytes / _STACK_BYTES, batches / _BATCH_BYTES))
        for stack in np.array_split(longest_first, min(stacks, len(jobs))):
            own = [jobs[n] for n in stack]
            weights[stack], losses[stack] = self._train(x.reshape(len(x), -1), y, own)
        return weights, losses

    @np.errstate(all="ignore")
    def _train(
        self, x: np.ndarray, y: np.ndarray, jobs: Sequence[LocalRound]
    ) -> tuple[np.ndarray, np.ndarray]:
        """`jobs` come longest first, so that the models still training are always a prefix."""
        sgd, decay = jobs[0].sgd, jobs[0].sgd.lr * (jobs[0].sgd.weight_decay + jobs[0].mu)
        steps = np.array([len(job.batches) for job in jobs])
        batches = np.zeros((steps[0], len(jobs), sgd.batch_size), dtype=np.intp)
        for number, job in enumerate(jobs):
            batches[: steps[number], number] = job.batches
        stack = np.stack([job.weights for job in jobs], dtype=np.float32)
        fixed = [pull for job in jobs if (pull := job.pull(self.size)) is not None]
        pulls = np.float32(sgd.lr) * np.array(fixed, dtype=np.float32)
        velocities = np.zeros_like(stack[: len(jobs) * bool(sgd.momentum)])
        moves, losses, begun = np.empty_like(stack), np.zeros(batches.shape[1:], np.float32), 0
        for active in np.flatnonzero(np.diff(steps, append=0))[::-1] + 1:
            state, move, velocity = stack[:active], moves[:active], velocities[:active]
            layers, slopes = self.layers(state), self.layers(move)
            for rows in batches[begun : (begun := steps[active - 1]), :active]:
                seen = _forward(layers, x.take(rows, axis=0).mT)
                loss, delta = self.task.stacked_loss(seen.pop(), y.take(rows, axis=0))
                losses[:active] += loss
                delta *= sgd.lr / sgd.batch_size
                _backward(layers, seen, delta, slopes)
                if decay:
                    move += decay * state
                if fixed:
                    move += pulls[:active]
                if sgd.momentum:
                    velocity *= sgd.momentum
                    velocity += move
                state -= velocity if sgd.momentum else move
        return stack, losses.mean(axis=1) / steps

    def _state(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        return {
            f"{2 * number + 1}.{name}": array
            for number, (weights, biases) in enumerate(self.layers(flat))
            for name, array in (("weight", weights), ("bias", biases[:, 0]))
        }

    def save(self, weights: np.ndarray, metadata: dict[str, str]) -> bytes:
        state = self._state(np.ascontiguousarray(weights, dtype=np.float32))
        return safetensors.numpy.save(state, metadata)

    def load(self, path: Path) -> np.ndarray:
        stored, flat = safetensors.numpy.load_file(path), np.empty(self.size, np.float32)
        state = self._state(flat)
        if {n: own.shape for n, own in stored.items()} != {n: a.shape for n, a in state.items()}:
            raise InputError(f"{path} is damaged: its layers do not fit its own description")
        for name, array in state.items():
            array[:] = stored[name]
        return flat


def _forward(layers: Layers, x: np.ndarray) -> list[np.ndarray]:
    """What each layer reads (..., in, n) of the rows x, and last the outputs."""
    seen = [x]
    for weights, biases in layers:
        seen.append(out := weights @ seen[-1])
        out += biases
        if len(seen) <= len(layers):
            np.maximum(out, np.zeros(out.shape[-2:], out.dtype), out=out)
    return seen


def _backward(layers: Layers, seen: list[np.ndarray], delta: np.ndarray, slopes: Layers) -> None:
    """Write the gradient to `slopes`, given its part `delta` in the outputs."""
    ones = np.ones((delta.shape[-1], 1), np.float32)
    for number in reversed(range(len(layers))):
        np.matmul(delta, seen[number].mT, out=slopes[number][0])
        np.matmul(delta, ones, out=slopes[number][1])
        if number:
            back = layers[number][0].mT  # BLAS is slow at a product over a single output.
            delta = back * delta if delta.shape[-2] == 1 else back @ delta
            delta *= seen[number] > 0
