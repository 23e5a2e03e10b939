from typing import Any

from strategies.fedavg import FedAvg


class FedProx(FedAvg):
    """Li et al., 2020: FedAvg, with (mu / 2) |y - x|^2 added to each seller's loss."""

    def __init__(self, *args: Any, mu: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.mu = mu
