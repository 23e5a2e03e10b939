"""Table 2: the private distance against FedWad, in accuracy and in time."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from marketplace.data.public import load
from marketplace.experiments.experiment import Experiment, Findings, spread
from marketplace.ot.distance import Landscape
from marketplace.ot.measure import Measure, interpolate, shared_measure
from marketplace.privacy.summaries import group, summarise
from marketplace.report.canvas import canvas, legend_below
from marketplace.seeds import generator

Labelled = tuple[np.ndarray, np.ndarray]
Method = Callable[[Sequence[Labelled], Labelled], float]


def exact(sellers: Sequence[Labelled], buyer: Labelled) -> float:
    return _combined([summarise(*rows) for rows in sellers], summarise(*buyer))


def _combined(sellers: list[Measure], buyer: Measure, t: float = 0.0) -> float:
    return Landscape(sellers, buyer, t).at(np.ones(len(sellers))).value


def released(rows: Labelled, grouped: bool = True, k: int = 1) -> Measure:
    """What a party's worker computes, with the default t and sigma."""
    measure = summarise(*rows, group(*rows, 10) if grouped else None)
    return interpolate(measure, shared_measure(0, k, measure.points.shape[1], 1.0), 0.5)


def ours(grouped: bool = True, k: int = 1) -> Method:
    def distance(sellers: Sequence[Labelled], buyer: Labelled) -> float:
        *offers, wish = (released(rows, grouped, k) for rows in (*sellers, buyer))
        return _combined(offers, wish, 0.5)

    return distance


def fedwad(k: int | None = None, iterations: int = 20) -> Method:
    """Rakotomamonjy et al.: Z moves towards both sides. By default Z is as large as X."""

    def distance(sellers: Sequence[Labelled], buyer: Labelled) -> float:
        if len(sellers) > 1:
            return float("nan")
        x, y = summarise(*sellers[0]), summarise(*buyer)
        z = shared_measure(0, k or len(x.mass), x.points.shape[1], 1.0)
        for _ in range(iterations):
            z = interpolate(interpolate(z, x, 0.5), interpolate(z, y, 0.5), 0.5)
        return _combined([x], z) + _combined([z], y)

    return distance


def samples(experiment: Experiment, dataset: str, seed: int, sizes: list[int]) -> list[Labelled]:
    source = load(dataset, experiment.cifar10 if dataset == "cifar10" else None)
    order = generator(seed, "samples").permutation(len(source.y))
    return [
        (source.x[rows].reshape(len(rows), -1) / np.float32(255), source.y[rows])
        for rows in np.split(order, np.cumsum(sizes))[:-1]
    ]


def comparison(experiment: Experiment) -> Findings:
    methods = {
        "exact": exact,
        "FedWad, k=n": fedwad(),
        "FedWad, k=100": fedwad(100),
        "rows, k=100": ours(False, 100),
        "rows, k=1": ours(False),
        "groups, k=1": ours(),
    }
    figure, panels = canvas(1, len(experiment.cases))
    table, details = [], {}
    for axes, dataset in zip(panels, experiment.cases, strict=True):
        found: dict[str, list[list[float]]] = {name: [] for name in methods}
        for seed in experiment.seeds:
            buyer, (x, y), *others = samples(experiment, dataset, seed, [experiment.rows(2000)] * 4)
            wrong = np.where(np.arange(len(y)) % 5, y, (y + 1 + np.arange(len(y)) % 9) % 10)
            for name, method in methods.items():
                rest = method([(x, wrong)], buyer), method([(x, wrong), *others], buyer)
                began, clean = time.perf_counter(), method([(x, y)], buyer)  # imports are done
                found[name].append([clean, *rest, time.perf_counter() - began])
        details[dataset] = found
        for name, runs in found.items():
            columns = zip(
                ("clean", "20% wrong", "three sellers", "seconds"), np.array(runs).T, strict=True
            )
            cells = {k: "n/a" if np.isnan(v).any() else spread(v) for k, v in columns}
            table.append({"data": dataset, "method": name, **cells})
            distance, *_, seconds = np.mean(runs, axis=0)
            axes.scatter(seconds, distance, label=name, marker="x" if name == "exact" else "o")
        axes.set(title=dataset, xlabel="seconds", ylabel="distance", xscale="log")
    legend_below(figure)
    return Findings(table, details, figure)
