"""Ratios against plain baselines: both sides in one process, with the same threads."""

import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
import ot
from scipy.stats import spearmanr

from marketplace.errors import MarketError
from marketplace.experiments.bench.plain import plain_fedavg
from marketplace.experiments.experiment import Experiment, Findings, Row
from marketplace.experiments.harness import harness
from marketplace.experiments.paper import fedwad
from marketplace.ot.distance import Landscape
from marketplace.ot.solver import ground_cost
from marketplace.privacy.summaries import summarise
from marketplace.seeds import generator
from marketplace.selection.ascent import ascend

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[T, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def compared(work: str, ours: float, baseline: float, agreement: str, agrees: bool) -> Row:
    if not agrees:
        raise MarketError(f"{work}: the two sides give different answers ({agreement})")
    seconds = {"ours (s)": f"{ours:.3g}", "baseline (s)": f"{baseline:.3g}"}
    return {"work": work, **seconds, "ratio": f"{baseline / ours:.1f}", "agreement": agreement}


def _wave(experiment: Experiment, model: str) -> Row:
    rounds, budget = (5, 3000) if model == "mlp" else (2, 1000)
    own = [f"model={model}", f"training.rounds={rounds}", "training.epochs=2", "strategy=fedavg"]
    own += ["training.schedule=constant", "training.batch_size=32", "training.lr=0.05"]
    with harness(experiment.overrides("market=skew", "market.dataset=fashion", *own)) as bench:
        trials = bench.trials(generator("wave").dirichlet(np.full(3, 3.0), 16), budget)
        bench.train(trials[:1])  # neither side pays for torch's first call
        plain_fedavg(bench, trials[0])
        weights, ours = timed(lambda: bench.weights(trials))
        plain, baseline = timed(lambda: np.array([plain_fedavg(bench, t) for t in trials]))
    moved = np.linalg.norm(plain - bench.averaging.start, axis=1)
    gap = (np.linalg.norm(plain - weights, axis=1) / moved).max()
    return compared(
        f"16 {model.upper()} trials", ours, baseline, f"updates within {gap:.1%}", gap < 0.05
    )


def _skewed(experiment: Experiment, each: int, buyer: int) -> list[fedwad.Labelled]:
    """Three sellers with classes of their own, then a buyer with all of them."""
    (x, y), wish = fedwad.samples(experiment, "fashion", 0, [5 * each, buyer])
    owners = np.minimum(y // 3, 2)
    return [*((x[owners == n][:each], y[owners == n][:each]) for n in range(3)), wish]


def _cold(parties: list[fedwad.Labelled], mixtures: np.ndarray) -> np.ndarray:
    """`ot.emd` from scratch for each mixture, on one cost matrix of the pooled rows."""
    *sellers, buyer = (summarise(*rows).points for rows in parties)
    cost, values = ground_cost(np.vstack(sellers), buyer), []
    for mixture in mixtures:
        mass = np.repeat(mixture, len(sellers[0])) / len(sellers[0])
        _, log = ot.emd(mass, ot.unif(len(buyer)), cost, numItermax=2_000_000_000, log=True)
        values.append(log["cost"])
    return np.sqrt(values)


def _distances(experiment: Experiment) -> Row:
    parties, mixtures = (
        _skewed(experiment, 3000, 2000),
        generator("bench").dirichlet(np.ones(3), 60),
    )

    def release_and_solve() -> np.ndarray:
        *sellers, buyer = map(fedwad.released, parties)
        return Landscape(sellers, buyer, 0.5).values(mixtures)

    (found, ours), (exact, baseline) = (
        timed(release_and_solve),
        timed(partial(_cold, parties, mixtures)),
    )
    rank = spearmanr(found, exact).statistic
    return compared(
        "60 distances and gradients", ours, baseline, f"Spearman {rank:.3f}", rank >= 0.98
    )


def _path(experiment: Experiment) -> Row:
    parties, visited = _skewed(experiment, 2000, 1000), []

    def descend() -> np.ndarray:
        *sellers, buyer = (fedwad.released(rows, grouped=False) for rows in parties)
        landscape = Landscape(sellers, buyer, 0.5)

        def closeness(mixture: np.ndarray) -> tuple[float, np.ndarray]:
            visited.append(mixture)
            return -landscape.at(mixture).value, -landscape.at(mixture).gradient

        ascend(closeness, np.array([0.08, 0.06, 0.86]), np.ones(3))
        return landscape.values(np.array(visited))

    found, ours = timed(descend)
    exact, baseline = timed(partial(_cold, parties, np.array(visited)))
    gap = np.abs(found / exact - 1).max()
    return compared(
        f"a path of {len(visited)} steps", ours, baseline, f"within {gap:.0e}", gap < 1e-6
    )


def _fedwad(experiment: Experiment) -> list[Row]:
    """Both sides estimate, so each is set against the exact value. Groups only rank alike."""
    seller, *_, buyer = _skewed(experiment, 1000, 1000)
    exact = fedwad.exact([seller], buyer)
    theirs, baseline = timed(partial(fedwad.fedwad(), [seller], buyer))
    table = []
    for release in ("rows", "groups"):
        found, ours = timed(partial(fedwad.ours(release == "groups"), [seller], buyer))
        agreement = f"{found / exact - 1:+.0%} from exact; FedWad {theirs / exact - 1:+.0%}"
        agrees = found <= exact if release == "groups" else abs(found - exact) <= theirs - exact
        table.append(compared(f"one distance, {release}", ours, baseline, agreement, agrees))
    return table


def speed(experiment: Experiment) -> Findings:
    cases: dict[str, Callable[[], list[Row]]] = {
        "mlp": lambda: [_wave(experiment, "mlp")],
        "cnn": lambda: [_wave(experiment, "cnn")],
        "distances": lambda: [_distances(experiment)],
        "path": lambda: [_path(experiment)],
        "fedwad": lambda: _fedwad(experiment),
    }
    chosen = experiment.only(list(cases))
    return Findings([row for case in chosen for row in cases[case]()])
