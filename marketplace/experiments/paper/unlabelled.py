"""Fig. 8: buying without labels. The diabetes data stands in for RSNA Bone Age."""

import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge

from marketplace.config.compose import configure
from marketplace.config.reading import ReadOptions
from marketplace.data.public import load
from marketplace.data.reader import read
from marketplace.experiments.experiment import Experiment, Findings, spread
from marketplace.party.ledger import Ledger
from marketplace.report.canvas import canvas, legend_below
from marketplace.runtime.launch import launch
from marketplace.seeds import generator
from marketplace.selection.mixtures import apportion
from marketplace.study.result import Result, load_result
from seller_client.sampler import ranking_key

_BUDGETS = (20, 40, 80, 160)
_EXAMINED = 40  # rows of each ranking, whose spread and centre are set against the buyer's


def daved(seller: np.ndarray, buyer: np.ndarray, steps: int = 500) -> np.ndarray:
    """Lu et al., 2024: row weights that minimise the buyer's mean prediction variance."""
    weights = np.full(len(seller), 1 / len(seller))
    for step in range(steps):  # Frank-Wolfe
        inverse = np.linalg.inv(seller.T @ (weights[:, None] * seller))
        best = ((buyer @ inverse @ seller.T) ** 2).mean(axis=0).argmax()
        rate = 2 / (step + 10)
        weights *= 1 - rate
        weights[best] += rate
    return weights


class _Trade:
    """Every method's rows go to the same ridge regression, which is scored on the buyer's rows."""

    def __init__(self, experiment: Experiment, seed: int) -> None:
        source = load("diabetes")
        self.x, self.y = source.x / source.x.std(axis=0), source.y
        self.rng = generator(seed, "unlabelled")
        self.experiment, self.seed = experiment, seed

    def error(self, bought: np.ndarray, buyer: np.ndarray) -> float:
        guess = Ridge().fit(self.x[bought], self.y[bought]).predict(self.x[buyer])
        return float(((guess - self.y[buyer]) ** 2).mean())

    def value(
        self, sellers: list[np.ndarray], buyer: np.ndarray, release: str = "rows"
    ) -> tuple[Result, np.ndarray, np.ndarray]:
        """The valuation, and the first seller's rows by gradient and as it would sell them."""
        overrides = self.experiment.overrides(f"release={release}", f"seed={self.seed}")
        with tempfile.TemporaryDirectory(prefix="fedmarket-") as name:
            folder = Path(name)
            (folder / "sellers").mkdir()
            for number, rows in enumerate(sellers):
                np.savez(folder / "sellers" / f"{number}.npz", x=self.x[rows], y=self.y[rows])
            np.savez(folder / "buyer.npz", x=self.x[buyer])
            place = {"market.path": folder, "out": folder / "out"}
            result = load_result(launch("value", configure([*overrides, "budget=80"], place)))
            scores = next(folder.glob("out/parties/0/studies/*/row_scores.csv"))
            ranking = np.loadtxt(scores, delimiter=",", skiprows=1)[::-1, 0].astype(int)
            key = ranking_key(read(folder / "sellers/0.npz", ReadOptions()), scores.parent.name)
            with closing(Ledger(scores.parents[2])) as ledger:
                sold = np.frombuffer(ledger.recall(key) or b"", dtype=np.int64)
            return result, sellers[0][ranking], sellers[0][sold]

    def one_seller(self) -> dict[str, list[float]]:
        """Each rule's error at each budget, then the variance and the offset of its first rows."""
        buyer, seller = np.split(self.rng.permutation(len(self.y)), [50])
        _, by_gradient, sold = self.value([seller], buyer)
        rankings = {
            "gradient": by_gradient,
            "random": seller,
            "DAVED": seller[np.argsort(-daved(self.x[seller], self.x[buyer]), kind="stable")],
            "design, rows": sold,
            "design, groups": self.value([seller], buyer, "groups")[2],
        }
        found, wish = {}, self.x[buyer]
        for name, rows in rankings.items():
            first, errors = (
                self.x[rows[:_EXAMINED]],
                [self.error(rows[:n], buyer) for n in _BUDGETS],
            )
            offset = float(np.linalg.norm(first.mean(axis=0) - wish.mean(axis=0)))
            found[name] = [*errors, first.var(axis=0).sum() / wish.var(axis=0).sum(), offset]
        return found

    def three_sellers(self) -> list[float]:
        """Sellers hold thirds of the target's range, and the buyer leans to the low end."""
        by_target = np.argsort(self.y, kind="stable")
        lean = np.linspace(1, 0, len(by_target)) ** 2
        buyer = self.rng.choice(by_target, 60, replace=False, p=lean / lean.sum())
        thirds = np.array_split(by_target[~np.isin(by_target, buyer)], 3)
        sellers, errors = list(map(self.rng.permutation, thirds)), []
        path = self.value(sellers, buyer)[0].path or []
        for mixture in (path[0], path[-1]):
            rows = apportion(np.array([*mixture.values()]), 80, np.ones(3), np.full(3, 120))
            bought = [own[:count] for own, count in zip(sellers, rows, strict=True)]
            errors.append(self.error(np.concatenate(bought), buyer))
        return errors


def selection(experiment: Experiment) -> Findings:
    trades = [_Trade(experiment, seed) for seed in experiment.seeds]
    single = [trade.one_seller() for trade in trades]
    several = np.array([trade.three_sellers() for trade in trades])
    figure, (left, right) = canvas(1, 2)
    table = []
    for name in single[0]:
        *by_budget, variance, offset = np.array([run[name] for run in single]).T
        cells = {f"{n} rows": spread(e, 0) for n, e in zip(_BUDGETS, by_budget, strict=True)}
        cells |= {"variance": spread(variance), "offset": spread(offset)}
        table.append({"method": f"one seller, {name}", **cells})
        left.plot(_BUDGETS, np.mean(by_budget, axis=1), marker="o", label=name)
    stages = ["even split", "least distance"]
    for stage, errors in zip(stages, several.T, strict=True):
        table.append({"method": f"three sellers, {stage}", "80 rows": spread(errors, 0)})
    left.set(title="one seller", xlabel="rows bought", ylabel="mean squared error")
    legend_below(figure)
    right.plot(stages, several.T, color="grey", marker="o", linewidth=0.7)
    right.set(title="three sellers, one line for each seed", ylabel="mean squared error")
    return Findings(table, {"one seller": single, "three sellers": several}, figure)
