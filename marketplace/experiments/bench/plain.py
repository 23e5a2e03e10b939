"""The baseline of the training benchmarks: one trial after another, in everyday PyTorch."""

import copy

import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset

from marketplace.experiments.harness import Harness
from marketplace.learning.learners import draw_batches
from marketplace.learning.learners.network.models import build
from marketplace.selection.trial import Trial
from seller_client import Seller


def plain_fedavg(bench: Harness, trial: Trial) -> np.ndarray:
    """The same rows in the same order as the product uses, so that the weights can be compared."""
    agreement, sgd = bench.agreement, bench.agreement.sgd
    [course] = bench.trainer.strategy_for([trial]).courses
    model = build(agreement.model, agreement.layout.input_shape, agreement.layout.outputs)
    torch.nn.utils.vector_to_parameters(torch.tensor(bench.trainer.start), model.parameters())
    samples = {}
    for seller in bench.workers:
        if isinstance(seller, Seller) and seller.name in course.rows:
            pilot = seller.pilot(agreement.terms)
            x, y, [rows] = seller.sampler.take(agreement, [course.job(seller.name, 1)], pilot)
            samples[seller.name] = TensorDataset(torch.tensor(x), torch.tensor(y)), rows
    for number in range(1, bench.settings.training.rounds + 1):
        average = {name: 0 * tensor for name, tensor in model.state_dict().items()}
        for name, (dataset, rows) in samples.items():
            job, local = course.job(name, number), copy.deepcopy(model)
            batches = draw_batches(rows, job.steps, sgd.batch_size, job.order_seed).tolist()
            optimiser = torch.optim.SGD(local.parameters(), lr=sgd.lr)
            for inputs, labels in DataLoader(dataset, batch_sampler=batches):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(local(inputs), labels).backward()
                optimiser.step()
            for key, tensor in local.state_dict().items():
                average[key] += course.shares[name] * tensor
        model.load_state_dict(average)
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy()
