"""Many mixtures of three sellers, trained at one budget: the raw material of most figures."""

import itertools
from dataclasses import dataclass

import numpy as np

from marketplace.experiments.experiment import Experiment
from marketplace.experiments.harness import harness, scores_of
from marketplace.seeds import generator
from marketplace.selection.surrogate import Points


@dataclass(frozen=True)
class Sweep:
    points: Points
    singles: np.ndarray
    scores: np.ndarray
    losses: np.ndarray


def grid(sellers: int) -> np.ndarray:
    """All mixtures in steps of 0.1."""
    bars = np.array(list(itertools.combinations(range(9 + sellers), sellers - 1)))
    return (np.diff(bars, prepend=-1, append=9 + sellers) - 1) / 10


def settings_of(
    experiment: Experiment, market: str, dataset: str, seed: int, *more: str
) -> list[str]:
    stock = min(experiment.rows(15_000), 9_000 if market == "imbalance" else 15_000)
    rows = [] if dataset == "mnist5k" else [f"market.rows={stock}"]
    own = [f"market={market}", *experiment.data(dataset), *rows, *experiment.training]
    return experiment.overrides(*own, f"seed={seed}", *more)


def sweep(
    experiment: Experiment, market: str, dataset: str, seed: int, budget: int, *more: str
) -> Sweep:
    """A seed fixes the mixtures, so sweeps that differ in budget or strategy can be paired."""
    overrides = settings_of(experiment, market, dataset, seed, *more)
    mixtures = generator(seed, "sweep").permutation(grid(3))[: experiment.mixtures]

    def measure() -> dict[str, np.ndarray]:
        with harness(overrides) as bench:
            finished = bench.train(bench.trials(mixtures, budget))
            return {
                "distances": bench.points(mixtures, budget).distances,
                "singles": bench.distances.landscape.singles,
                "scores": np.nan_to_num(scores_of(finished)),  # a diverged model scores nothing
                "losses": np.array([done.loss for done in finished], dtype=float),
            }

    noted = experiment.noted(["sweep", overrides, budget, len(mixtures)], measure)
    found = {name: np.array(values) for name, values in noted.items()}
    sizes = np.full(len(mixtures), float(budget))
    return Sweep(Points(mixtures, found.pop("distances"), sizes), **found)


def sweeps(experiment: Experiment, market: str, dataset: str, *more: str) -> list[Sweep]:
    """One sweep for each seed, at the smallest of the paper's budgets."""
    budget = experiment.rows(4_000)
    return [sweep(experiment, market, dataset, seed, budget, *more) for seed in experiment.seeds]
