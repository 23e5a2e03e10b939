"""One round of local SGD for one network, by autograd.

Each step follows g = gradient + weight_decay * y + mu * (y - x) + correction, then
v = momentum * v + g and y = y - lr * v, where x is the model at the start of the round.

BatchNorm normalises a seller's rows by their own statistics, which hides how they differ from the
other sellers' rows. Later rounds therefore fix the averaged statistics (Zhong et al., 2023).
"""

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from marketplace.learning.learners import LocalRound
from marketplace.learning.learners.network.flat import Network

# With fixed statistics nothing rescales the layers, so longer gradients are cut to this length.
_MAX_NORM = 2.0
AUXILIARY_WEIGHT = 0.3  # of the loss of each further head, as in GoogLeNet (Szegedy et al., 2015)


def train_one(network: Network, x: torch.Tensor, y: torch.Tensor, job: LocalRound) -> float:
    """Leave the new weights in `network`, and return the main output's mean training loss."""
    network.load(job.weights)
    network.module.train()
    fixed = [m.eval() for m in network.module.modules() if job.fixed and isinstance(m, _BatchNorm)]
    parameters: list[torch.Tensor] = list(network.parameters)
    sgd, pull = job.sgd, job.pull(network.trainable)
    pulls = None if pull is None else network.split(pull)
    optimiser = torch.optim.SGD(
        parameters, sgd.lr, sgd.momentum, weight_decay=sgd.weight_decay + job.mu, foreach=True
    )
    total, loss_of = torch.zeros((), device=network.device), network.task.loss
    with network.seeded(job.seed):  # for dropout
        for rows in torch.as_tensor(job.batches, device=network.device):
            main, *auxiliary = network.heads(x.index_select(0, rows))
            loss = loss_of(main, y[rows])
            objective = sum((AUXILIARY_WEIGHT * loss_of(h, y[rows]) for h in auxiliary), loss)
            found = torch.autograd.grad(objective, parameters, materialize_grads=True)
            gradients = tuple(g.to_dense() if g.is_sparse else g for g in found)
            if fixed:
                norm = torch.stack([gradient.norm() for gradient in gradients]).norm()
                scale = (_MAX_NORM / norm).clamp(max=1)
                gradients = tuple(scale * gradient for gradient in gradients)
            for number, parameter in enumerate(parameters):
                gradient = gradients[number]
                parameter.grad = gradient if pulls is None else gradient + pulls[number]
            optimiser.step()
            total += loss.detach()
    return float(total) / len(job.batches)
