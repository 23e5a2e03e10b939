"""The baselines of the training benchmarks, in everyday PyTorch."""

import copy

import numpy as np
import torch
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

from marketplace.experiments.harness import Harness
from marketplace.learning.learners import draw_batches
from marketplace.learning.learners.network.flat import Network
from marketplace.learning.learners.network.models import build
from marketplace.selection.trial import Trial
from seller_client import Seller
from strategies import Course

_POOLED_BATCH, _POOLED_RATE = 32, 0.05


def _bought(bench: Harness, course: Course) -> dict[str, TensorDataset]:
    """The rows that each seller draws for this course."""
    agreement, datasets = bench.agreement, {}
    for seller in bench.workers:
        if isinstance(seller, Seller) and seller.name in course.rows:
            pilot = seller.pilot(agreement.terms)
            x, y, _, [rows] = seller.sampler.take(agreement, [course.job(seller.name, 1)], pilot)
            datasets[seller.name] = TensorDataset(torch.tensor(x[rows]), torch.tensor(y[rows]))
    return datasets


def plain_fedavg(bench: Harness, trial: Trial) -> np.ndarray:
    """The same rows in the same order as the product uses, so that the weights can be compared."""
    agreement, sgd = bench.agreement, bench.agreement.sgd
    [course] = bench.averaging.strategy_for([trial]).courses
    model = build(agreement.model, agreement.layout.input_shape, agreement.layout.outputs)
    torch.nn.utils.vector_to_parameters(torch.tensor(bench.averaging.start), model.parameters())
    datasets = _bought(bench, course)
    for number in range(1, bench.averaging.rounds + 1):
        average = {name: 0 * tensor for name, tensor in model.state_dict().items()}
        for name, dataset in datasets.items():
            job, local = course.job(name, number), copy.deepcopy(model)
            batches = draw_batches(np.arange(job.rows), job.steps, sgd.batch_size, job.order_seed)
            optimiser = torch.optim.SGD(local.parameters(), lr=sgd.lr)
            for inputs, labels in DataLoader(dataset, batch_sampler=batches.tolist()):
                optimiser.zero_grad()
                functional.cross_entropy(local(inputs), labels).backward()
                optimiser.step()
            for key, tensor in local.state_dict().items():
                average[key] += course.shares[name] * tensor
        model.load_state_dict(average)
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy()


def plain_pooled(bench: Harness, trial: Trial) -> np.ndarray:
    """The trial's rows in one place, passed over as often, by SGD whose rate falls to zero."""
    [course] = bench.averaging.strategy_for([trial]).courses
    network = Network(bench.agreement.model, bench.agreement.layout)
    parts = [own.tensors for own in _bought(bench, course).values()]
    x, y = (torch.cat(tensors).to(network.device) for tensors in zip(*parts, strict=True))
    network.load(bench.averaging.start)
    network.module.train()
    rounds = bench.plan.training.fitted_to(int(trial.rows.sum())).rounds
    steps = round(trial.samples_per_round * rounds / _POOLED_BATCH)
    rate = bench.agreement.sgd.lr if y.is_floating_point() else _POOLED_RATE
    optimiser = torch.optim.SGD(
        network.parameters, rate, weight_decay=bench.agreement.sgd.weight_decay
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for rows in draw_batches(np.arange(len(y)), steps, _POOLED_BATCH, trial.seed):
        outputs = network.forward(x[rows])
        optimiser.zero_grad()
        if y.is_floating_point():
            (functional.mse_loss(outputs[:, 0], y[rows]) / 2).backward()
        else:
            functional.cross_entropy(outputs, y[rows]).backward()
        optimiser.step()
        schedule.step()
    return network.weights()
