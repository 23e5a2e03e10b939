"""Users' models with something unusual about them. Each reads rows of three numbers."""

from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn

_UNSEEDED = np.random.default_rng(0)  # No seed of a study reaches it.
Pair = namedtuple("Pair", "aux logits")
WRAPPERS = {
    "tuple": lambda main, aux: (main, aux),
    "reversed": lambda main, aux: [aux, main],
    "named": lambda main, aux: Pair(aux, main),
    "dict": lambda main, aux: {"aux": aux, "logits": main},
    "object": lambda main, aux: SimpleNamespace(logits=main, aux_logits=aux),
    "nested": lambda main, aux: (main.square().mean(), main, [aux], None),
}


class Plain(nn.Module):
    def __init__(self, shape, outputs, **args):
        super().__init__()
        self.head, self.outputs = nn.Linear(shape[0], outputs), outputs
        self.more(**args)

    def more(self):
        pass

    def forward(self, x):
        return self.head(x)


class TwoHeads(Plain):
    def more(self, form, always=False):
        self.side, self.wrap, self.always = nn.LazyLinear(self.outputs), WRAPPERS[form], always

    def forward(self, x):
        if self.training or self.always:
            return self.wrap(self.head(x), self.side(x))
        return self.head(x)


class Masked(Plain):
    def more(self):
        self.register_buffer("mask", torch.full((3, 3), -torch.inf).triu(1))
        self.register_buffer("unset", torch.full((2,), torch.nan))

    def forward(self, x):
        return self.head(x @ self.mask.softmax(dim=1).T)


class Observing(Plain):
    """Its buffer starts at infinity, and is finite after the first batch."""

    def more(self):
        self.register_buffer("least", torch.full((3,), torch.inf))

    def forward(self, x):
        if self.training:
            self.least = torch.minimum(self.least, x.amin(dim=0))
        return self.head(x + self.least.nan_to_num(posinf=0) / 10)


class Typed(Plain):
    """Constants that float32 would change: an odd integer, a tiny difference, an imaginary part."""

    def more(self):
        self.register_buffer("odd", torch.tensor(2**40 + 1))
        self.register_buffer("near", torch.tensor(1 + 1e-12, dtype=torch.float64))
        self.register_buffer("turn", torch.tensor([1j]))
        self.register_buffer("keep", torch.tensor([True, True, False]))

    def forward(self, x):
        one = (self.odd % 2) * ((self.near - 1) * 1e12) * self.turn.imag
        return self.head(x * self.keep) * one


class Projected(Plain):
    """A random rotation that the state dict does not list."""

    def more(self, registered):
        self.register_buffer("constant", torch.ones(1))
        rotation = torch.linalg.qr(torch.randn(3, 3)).Q
        if registered:
            self.register_buffer("rotation", rotation, persistent=False)
        else:
            self.rotation = rotation

    def forward(self, x):
        return self.head(x @ self.rotation)


class Centring(Plain):
    def more(self, home, detached=True):
        self.detached = detached
        if home == "attribute":
            self.mean = torch.zeros(3)
        else:
            self.register_buffer("mean", torch.zeros(3), persistent=home == "buffer")
        self.first = nn.Linear(3, 3)

    def forward(self, x):
        x = self.first(x) + 5
        if self.training:
            now = x.mean(dim=0)
            self.mean = 0.1 * self.mean + 0.9 * (now.detach() if self.detached else now)
        return self.head(x - self.mean)


class Tied(Plain):
    def more(self):
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 3)
        self.second.weight = self.first.weight

    def forward(self, x):
        return self.head(x + self.second(self.first(x)))


class Extra(Plain):
    def more(self, counts=False):
        self.state, self.counts = {"classes": {"a", "b"}, "steps": 0}, counts

    def forward(self, x):
        self.state["steps"] += self.counts and self.training
        return self.head(x)

    def get_extra_state(self):
        return dict(self.state)

    def set_extra_state(self, state):
        self.state = state


class Careless(Plain):
    """It squeezes its output, writes to its input, and returns nothing from `train`."""

    def train(self, mode=True):
        super().train(mode)

    def forward(self, x):
        return self.head(x.mul_(2)).squeeze()


class Coded(nn.Module):
    def __init__(self, shape, outputs, first=0, clamped=False, sparse=False):
        super().__init__()
        self.table = nn.Embedding(4, outputs, sparse=sparse)
        self.first, self.clamped = first, clamped

    def forward(self, x):
        codes = x[:, 0].round().to(torch.int64) - self.first
        return self.table(codes.clamp(0, 3) if self.clamped else codes)


class Binned(Plain):
    """It looks up positions, and bins of scaled values. Neither are codes from the file."""

    def more(self):
        self.bins, self.places = nn.Embedding(32, self.outputs), nn.Embedding(3, self.outputs)

    def forward(self, x):
        bins = self.bins((4 * x[:, 0] + 16).clamp(0, 31).long())
        return self.head(x) + (bins + self.places(torch.arange(3.0).long()).sum(dim=0)) / 10


class Faulty(Plain):
    def more(self, fault):
        self.fault = fault
        self.register_buffer("seen", torch.zeros(1, 3))
        self.order = torch.tensor(_UNSEEDED.normal(size=3)).float() if fault == "unseeded" else 1
        self.head.requires_grad_(fault != "frozen")
        if fault == "constructor":
            raise KeyError("depth")
        if fault == "lazy":
            self.idle = nn.LazyLinear(2)
        if fault == "sparse":
            self.register_buffer("graph", torch.eye(3).to_sparse())

    def forward(self, x):
        if self.training and self.fault == "growing":
            self.seen = torch.cat([self.seen, x])
        assert not (self.training and self.fault == "training"), "labels are needed"
        y = self.head(x.log() if self.fault == "log" else x * self.order)
        return {
            "detached": y.detach(),
            "classes": y.argmax(dim=1),
            "nothing": None,
            "softmax": y.softmax(dim=1),
            "flat": y.flatten() if self.training else y,
        }.get(self.fault, y)
