"""One round of local SGD for several models at once.

Each step follows g = gradient + weight_decay * y + mu * (y - x) + correction, then
v = momentum * v + g and y = y - lr * v, where x is the model at the start of the round.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from marketplace.federation.messages import Sgd
from marketplace.learning.network import Network
from marketplace.learning.stacked import train_stacked
from marketplace.learning.work import Work

_STACK_BYTES = 2 << 20  # weights in one stack on a CPU; larger stacks fall out of the cache


def draw_batches(rows: np.ndarray, steps: int, size: int, seed: int) -> np.ndarray:
    """Shuffled passes over `rows`, cut into (steps, size).

    A pass runs on into the next, so every batch is full and none has a single row.
    """
    passes = np.tile(rows, (-(-steps * size // len(rows)), 1))
    shuffled = np.random.default_rng(seed).permuted(passes, axis=1)
    return shuffled.ravel()[: steps * size].reshape(steps, size)


def train_locally(
    network: Network, x: np.ndarray, y: np.ndarray, works: Sequence[Work], sgd: Sgd, mu: float
) -> tuple[np.ndarray, np.ndarray]:
    """The new weights (models, size) and each model's mean training loss."""
    inputs = torch.as_tensor(x, device=network.device)
    targets = torch.as_tensor(y, device=network.device)
    weights = np.empty((len(works), network.size), dtype=np.float32)
    losses = np.empty(len(works))
    if not network.spec.dense:
        for number, work in enumerate(works):
            losses[number] = _train_one(network, inputs, targets, work, sgd, mu)
            weights[number] = network.weights()
        return weights, losses
    longest_first = np.argsort([-len(work.batches) for work in works], kind="stable")
    stacks = -(-weights.nbytes // _STACK_BYTES) if network.device.type == "cpu" else 1
    for stack in np.array_split(longest_first, min(stacks, len(works))):
        weights[stack], losses[stack] = train_stacked(
            network, inputs.flatten(1), targets, [works[n] for n in stack], sgd, mu
        )
    return weights, losses


def _train_one(
    network: Network, x: torch.Tensor, y: torch.Tensor, work: Work, sgd: Sgd, mu: float
) -> float:
    network.load(work.weights)
    network.module.train()
    parameters: list[torch.Tensor] = list(network.parameters)
    pull = work.pull(network.trainable, mu)
    pulls = None if pull is None else network.split(pull)
    optimiser = torch.optim.SGD(
        parameters, sgd.lr, sgd.momentum, weight_decay=sgd.weight_decay + mu, foreach=True
    )
    total = torch.zeros((), device=network.device)
    with torch.random.fork_rng(devices=[] if network.device.type == "cpu" else None):
        torch.manual_seed(work.seed)  # for dropout
        for rows in torch.as_tensor(work.batches, device=network.device):
            outputs = network.forward(x.index_select(0, rows))
            if y.is_floating_point():
                loss = 0.5 * functional.mse_loss(outputs[:, 0], y[rows])
            else:
                loss = functional.cross_entropy(outputs, y[rows])
            gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
            for number, parameter in enumerate(parameters):
                gradient = gradients[number]
                parameter.grad = gradient if pulls is None else gradient + pulls[number]
            optimiser.step()
            total += loss.detach()
    return float(total) / len(work.batches)
