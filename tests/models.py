"""Users' own models, as the tests name them in model._target_."""

import math

import torch
from torch import nn


class Normed(nn.Sequential):
    def __init__(self, shape, outputs, width=8):
        super().__init__(
            nn.Flatten(),
            nn.Linear(math.prod(shape), width),
            nn.BatchNorm1d(width),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Linear(width, outputs),
        )
        self.unused = nn.Identity()
        self.register_parameter("idle", nn.Parameter(torch.ones(2)))
        self.register_parameter("frozen", nn.Parameter(torch.ones(3), requires_grad=False))


class Looped(nn.Sequential):
    """The built-in MLP's shape, but trained model by model."""

    def __init__(self, shape, outputs):
        super().__init__(nn.Linear(shape[0], 5), nn.ReLU(), nn.Linear(5, outputs))


class Misfit(nn.Linear):
    def __init__(self, shape, outputs):
        super().__init__(shape[0], outputs + 1)
