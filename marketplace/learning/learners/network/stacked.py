"""SGD on a stack of linear models or MLPs, with one batched product for each layer and step.

The backward pass is written out because autograd would build each weight gradient as a tensor
of its own, while `baddbmm_` adds it to the weights in place.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch

from marketplace.federation.messages import Sgd
from marketplace.learning.learners import LocalRound
from marketplace.learning.learners.network.flat import Network
from marketplace.learning.learners.network.local import fixed_pull
from marketplace.tasks import Task

Tensors = list[torch.Tensor]
# The weights of one stack on a CPU, and the rows of its step. More fall out of the cache.
_STACK_BYTES, _BATCH_BYTES = 2 << 20, 4 << 20


def train_in_stacks(
    network: Network, x: torch.Tensor, y: torch.Tensor, jobs: Sequence[LocalRound]
) -> tuple[np.ndarray, np.ndarray]:
    """The new weights (jobs, size) and each job's mean training loss."""
    weights, losses = np.empty((len(jobs), network.size), dtype=np.float32), np.empty(len(jobs))
    longest_first = np.argsort([-len(job.batches) for job in jobs], kind="stable")
    batches = len(jobs) * jobs[0].sgd.batch_size * x[0].nbytes
    loads = max(weights.nbytes / _STACK_BYTES, batches / _BATCH_BYTES)
    stacks = math.ceil(loads) if network.device.type == "cpu" else 1
    for stack in np.array_split(longest_first, min(stacks, len(jobs))):
        own = [jobs[n] for n in stack]
        weights[stack], losses[stack] = _train_stack(network, x.flatten(1), y, own)
    return weights, losses


def _unpack(network: Network, flat: np.ndarray) -> Tensors:
    """Per layer, the weights (models, out, in) and the biases (models, out, 1)."""
    shapes = [p.shape for p in network.parameters]
    parts = torch.as_tensor(flat, device=network.device).split([s.numel() for s in shapes], dim=1)
    return [
        part.reshape(len(flat), shape[0], -1).clone(memory_format=torch.contiguous_format)
        for part, shape in zip(parts, shapes, strict=True)
    ]


@torch.inference_mode()
def _train_stack(
    network: Network, x: torch.Tensor, y: torch.Tensor, jobs: Sequence[LocalRound]
) -> tuple[np.ndarray, np.ndarray]:
    """`jobs` must come longest first, so that the models still training are always a prefix."""
    sgd, mu = jobs[0].sgd, jobs[0].mu
    steps = np.array([len(job.batches) for job in jobs])
    schedule = np.zeros((steps[0], len(jobs), sgd.batch_size), dtype=np.int64)
    for number, job in enumerate(jobs):
        schedule[: steps[number], number] = job.batches
    batches = torch.as_tensor(schedule, device=network.device)
    state = _unpack(network, np.stack([job.weights for job in jobs]))
    fixed = [pull for job in jobs if (pull := fixed_pull(job, network.trainable)) is not None]
    pulls = _unpack(network, np.stack(fixed)) if fixed else []
    velocity = [torch.zeros_like(tensor) for tensor in state] if sgd.momentum else []
    inputs = x.new_empty(len(jobs) * sgd.batch_size, x.shape[1])
    losses = x.new_zeros(len(jobs), 1, sgd.batch_size)
    begun = 0
    for active in range(len(jobs), 0, -1):
        views = [[tensor[:active] for tensor in group] for group in (state, pulls, velocity)]
        batch, loss = inputs[: active * sgd.batch_size], losses[:active]
        columns = batch.view(active, sgd.batch_size, -1).mT
        for rows in batches[begun : steps[active - 1], :active].flatten(1):
            torch.index_select(x, 0, rows, out=batch)
            labels = y.index_select(0, rows).view(active, -1, *y.shape[1:])
            loss += _step(network.task, columns, labels, views[0], views[1], views[2], sgd, mu)
        begun = steps[active - 1]
    flat = torch.cat([tensor.flatten(1) for tensor in state], dim=1)
    return flat.cpu().numpy(), losses.mean(dim=(1, 2)).cpu().numpy() / steps


def _step(
    task: Task,
    x: torch.Tensor,
    y: torch.Tensor,
    state: Tensors,
    pulls: Tensors,
    velocity: Tensors,
    sgd: Sgd,
    mu: float,
) -> torch.Tensor:
    """Update `state` in place on x (models, features, batch); return the loss of each row."""
    seen = [x]
    for layer in range(0, len(state), 2):
        out = torch.baddbmm(state[layer + 1], state[layer], seen[-1])
        seen.append(out.relu_() if layer + 2 < len(state) else out)
    loss, delta = task.stacked_loss(seen.pop(), y)
    decay, share = sgd.weight_decay + mu, 1 / sgd.batch_size
    for layer in range(len(state) - 2, -1, -2):
        below = seen.pop()
        further = torch.bmm(state[layer].mT, delta).mul_(below.sign()) if layer else delta
        for at, rows in ((layer, below.mT), (layer + 1, below.new_ones(*loss.mT.shape))):
            if velocity:
                velocity[at].baddbmm_(delta, rows, beta=sgd.momentum, alpha=share)
                if decay:
                    velocity[at].add_(state[at], alpha=decay)
                if pulls:
                    velocity[at].add_(pulls[at])
                state[at].sub_(velocity[at], alpha=sgd.lr)
            else:
                state[at].baddbmm_(delta, rows, beta=1 - sgd.lr * decay, alpha=-sgd.lr * share)
                if pulls:
                    state[at].sub_(pulls[at], alpha=sgd.lr)
        delta = further
    return loss
