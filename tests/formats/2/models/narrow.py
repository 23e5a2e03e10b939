from torch import nn


class Narrow(nn.Sequential):
    def __init__(self, shape, outputs, width):
        super().__init__(nn.Linear(shape[0], width), nn.Tanh(), nn.Linear(width, outputs))
