"""FedAvg, FedProx, SCAFFOLD and FedNova as Flower strategies over a stack of models."""

from strategies.base import Course, MarketStrategy, Round
from strategies.fedavg import FedAvg
from strategies.fednova import FedNova
from strategies.fedprox import FedProx
from strategies.scaffold import Scaffold
from strategies.scaffold_m import ScaffoldM

__all__ = [
    "Course",
    "FedAvg",
    "FedNova",
    "FedProx",
    "MarketStrategy",
    "Round",
    "Scaffold",
    "ScaffoldM",
]
