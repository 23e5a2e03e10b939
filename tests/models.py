"""Users' own models, as the tests name them in model._target_."""

import math

import numpy as np
import torch
from torch import nn

_OWN = np.random.default_rng(0)  # No seed of a study reaches it, so each copy of a model differs.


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


class Fixed(nn.Linear):
    """It was written for one market, of 12 features and 4 classes."""

    def __init__(self, shape, outputs):
        super().__init__(12, 4)


class Misfit(nn.Linear):
    def __init__(self, shape, outputs):
        super().__init__(shape[0], outputs + 1)


class Lifted(nn.Module):
    """A fixed random layer, as a parameter or a buffer, under a small head that is trained."""

    def __init__(self, shape, outputs, buffer=False, seeded=True):
        super().__init__()
        draws = torch.randn(shape[0], 20_000) if seeded else torch.tensor(_OWN.normal(size=(12, 9)))
        if buffer:
            self.register_buffer("lift", draws.float())
        else:
            self.lift = nn.Parameter(draws.float(), requires_grad=False)
        self.head = nn.Linear(9, outputs)

    def forward(self, x):
        return self.head(x @ self.lift[:, :9] / 3)


class Counting(nn.Linear):
    """It counts its steps by rebinding a buffer, and writes to another only from the fifth on."""

    def __init__(self, shape, outputs):
        super().__init__(shape[0], outputs)
        self.register_buffer("steps", torch.zeros(()))
        self.register_buffer("late", torch.zeros(()))

    def forward(self, x):
        if self.training:
            self.steps = self.steps + 1
            if self.steps >= 5:
                self.late += 1
        return super().forward(x)
