"""How good the selectors' recommendations are, against a broad search at the full budget."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from marketplace.experiments.experiment import Experiment, Findings, Row
from marketplace.experiments.harness import harness, shares, throwaway
from marketplace.seeds import generator
from marketplace.selection.design import nearby
from marketplace.selection.market import Market

MARKETS = ("skew", "mislabel", "messy", "crowd", "cifar10")
_REPEATS = 3
_SHORTFALLS = (0.03, 0.05, 0.08, 0.04)  # of each seed's target below the best mixture's score


def market(experiment: Experiment, case: str, seed: int, *more: str) -> list[str]:
    if case == "cifar10":
        own = ["market=messy", *experiment.data(case), "market.rows=3000", "training.epochs=0.264"]
    else:
        own = [f"market={case}", "market.dataset=fashion"]
    own += ["market.rows=3000"] if case == "crowd" else []
    return experiment.overrides(*own, "model.hidden=32", f"seed={seed}", *more)


def _yardstick(experiment: Experiment, case: str, seed: int) -> list[str]:
    """Trainings at the full budget are the same whatever the sellers lend."""
    return [own for own in market(experiment, case, seed) if not own.startswith("free_rows=")]


def budget_of(case: str) -> int:
    return 3000 if case == "cifar10" else 5000


def search_mixtures(offers: Market, score: Callable[..., np.ndarray], budget: int) -> np.ndarray:
    """96 mixtures in three ever narrower sweeps, then the best six four times each."""
    rng, sellers = generator("search"), len(offers.stock)
    subsets = 1.0 * (rng.random((16, sellers)) < 0.5) + np.eye(sellers)[np.arange(16) % sellers]
    fresh = [offers.even, *np.sign(subsets), *rng.dirichlet(np.ones(sellers), 31)]
    tried, scores = np.empty((0, sellers)), np.empty(0)
    for _ in range(3):
        rows = np.array([offers.purchase(p / p.sum(), budget) for p in fresh])
        tried = np.vstack([tried, rows / budget])
        scores = np.append(scores, score(rows / budget, budget))
        leaders = tried[np.argsort(-scores)[:6]]
        fresh = [p for leader in leaders[:4] for p in nearby(leader, 6, rng)]
    return leaders[score(leaders, budget, repeats=4).argmax()]


def best_mixture(experiment: Experiment, case: str) -> np.ndarray:
    """The search has a deal of the market to itself, so its luck does not carry into the scores."""
    overrides = _yardstick(experiment, case, -1)

    def search() -> np.ndarray:
        with harness(overrides) as bench:
            return search_mixtures(bench.market, bench.scores, budget_of(case))

    return np.array(experiment.noted(["search", overrides], search))


def rescored(experiment: Experiment, case: str, seed: int, mixture: Sequence[float]) -> float:
    """The mean of fresh trainings at the full budget, on the buyer's held-out rows."""
    overrides = _yardstick(experiment, case, seed)

    def measure() -> float:
        with harness(overrides) as bench:
            return bench.held_out([np.array(mixture)], budget_of(case), _REPEATS)[0]

    return experiment.noted(["score", overrides, str(np.round(mixture, 4).tolist())], measure)


def studied(experiment: Experiment, case: str, seed: int, *more: str) -> dict[str, Any]:
    overrides = market(experiment, case, seed, *more)

    def measure() -> dict[str, Any]:
        result = throwaway("value" if "selector=distance" in more else "run", overrides)
        fields = result.model_dump(include={"predicted", "achieved", "reachable", "rows", "trials"})
        return {**fields, "mixture": result.mixture and shares(result)}

    return experiment.noted(["study", overrides], measure)


def _one(experiment: Experiment, case: str, seed: int) -> Row:
    best, budget = best_mixture(experiment, case), f"budget={budget_of(case)}"
    studies = {
        name: studied(experiment, case, seed, budget, f"selector={name}")
        for name in ("guarded", "paper", "distance")
    }
    mixtures = {name: study["mixture"] for name, study in studies.items()}
    mixtures |= {"best": best, "even": np.full(len(best), 1 / len(best))}
    scores = {name: rescored(experiment, case, seed, p) for name, p in mixtures.items()}
    target = round(scores["best"] - _SHORTFALLS[seed % len(_SHORTFALLS)], 3)
    aimed = studied(experiment, case, seed, f"target={target}")
    return {
        "market": case,
        "seed": seed,
        "scores": scores,
        "target": target,
        "aimed": aimed,
        **studies,
    }


def _summary(name: str, runs: list[Row]) -> Row:
    def mean(which: str) -> float:
        return 100 * float(np.mean([run["scores"][which] for run in runs]))

    guarded = [(run["guarded"]["predicted"], run["guarded"]["achieved"]["score"]) for run in runs]
    bought = [run for run in runs if run["aimed"]["reachable"]]
    met = sum(run["aimed"]["achieved"]["score"] >= run["target"] - 0.01 for run in bought)
    return {
        "market": name,
        **{
            which: f"{mean(which):.1f}"
            for which in ("best", "guarded", "even", "distance", "paper")
        },
        "regret": f"{mean('best') - mean('guarded'):.1f}",
        "error": f"{100 * np.mean([abs(p['score'] - got) for p, got in guarded]):.1f}",
        "held": f"{sum(p['low'] <= got <= p['high'] for p, got in guarded)}/{len(runs)}",
        "width": f"{100 * np.mean([p['high'] - p['low'] for p, _ in guarded]):.1f}",
        "targets met": f"{met}/{len(bought)}",
        "declined": len(runs) - len(bought),
    }


def selection(experiment: Experiment) -> Findings:
    cases = experiment.only(MARKETS)
    runs = [_one(experiment, case, seed) for case in cases for seed in experiment.seeds]
    table = [_summary(case, [run for run in runs if run["market"] == case]) for case in cases]
    return Findings([*table, _summary("all", runs)], runs)
