"""What `privacy.epsilon` and a secure sum cost, and whether the audit catches a broken worker."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

from marketplace.audit.canaries import audit_file
from marketplace.config.compose import configure
from marketplace.data.folder import holdings
from marketplace.data.simulated import market_folder
from marketplace.experiments.bench.noisy import NoisyTrainings
from marketplace.experiments.bench.rivals import metric_of
from marketplace.experiments.bench.selection import search_mixtures
from marketplace.experiments.bench.tables import SOURCE, natural_tables, typed_sources
from marketplace.experiments.experiment import Experiment, Row, spread
from marketplace.experiments.harness import harness, throwaway

_EPSILONS, _REPEATS, _AUDIT_RUNS = (1, 4), 5, 150
_BUDGET, _BUYER_ROWS = 5_000, 2_000
# What is replaced in each worker.
BREAKAGES: dict[str, dict[str, object]] = {
    "intact": {},
    "no noise": {"seller_client.noisy.perturb": lambda values, sigma: values},
    "no clipping": {"marketplace.learning.private.network._MARGIN": 1e30},
}


class _Case(NamedTuple):
    name: str
    market: list[str]
    budget: int


def _cases(experiment: Experiment) -> Iterator[_Case]:
    """A table's buyer is its second largest source."""
    yield _Case("skew", ["market=skew", "market.dataset=fashion"], 18_000)
    yield _Case("messy", ["market=messy", "market.dataset=fashion"], _BUDGET)
    if experiment.tables is None:
        return
    for name, table in natural_tables(experiment.model_copy(update={"cases": []})):
        sources = typed_sources(table)
        sizes = pd.Series({n: len(rows) for n, rows in sources.items()}).sort_values()
        market = [
            *("market=table", f"market.path={table.path}", f"market.by={SOURCE}"),
            f"market.buyer={sizes.index[-2]}",
            f"market.buyer_rows={min(sizes.iloc[-2], _BUYER_ROWS)}",
            f"metric={metric_of(pd.concat(sources.values()).label)}",
        ]
        yield _Case(name, market, min(_BUDGET, int(sizes.sum() - sizes.iloc[-2]) // 2))


def _overrides(experiment: Experiment, case: _Case, epsilon: float, seed: int) -> list[str]:
    own = "model=linear", f"budget={case.budget}", f"privacy.epsilon={epsilon}", f"seed={seed}"
    return experiment.overrides(*case.market, *own)


def _best(overrides: list[str], budget: int) -> np.ndarray:
    with tempfile.TemporaryDirectory() as state, harness(overrides, **_ledgers(state)) as bench:
        if budget == bench.market.stock.sum():
            return bench.market.stock / budget
        return search_mixtures(bench.market, NoisyTrainings(bench).scores, budget)


def _ledgers(folder: str) -> dict[str, str]:
    return {"runtime.state": folder}


def _study(overrides: list[str], budget: int, best: list[float]) -> Row:
    with tempfile.TemporaryDirectory() as state:
        result = throwaway("run", overrides, **_ledgers(state))
        assert result.rows is not None
        rows = np.array(list(result.rows.values()))
        with harness(overrides, **_ledgers(state)) as bench:
            trainings, mixtures = NoisyTrainings(bench), np.array([best, rows / budget])
            regret = 0.0
            if not np.allclose(*mixtures):
                regret = np.subtract(*trainings.scores(mixtures, budget, _REPEATS, held_out=True))
            found = {"regret": regret, "opacus": trainings.opacus(rows)}
    return found | result.model_dump(include={"predicted", "achieved", "rows", "metric"})


def epsilon_table(experiment: Experiment) -> Iterator[Row]:
    """Scores are in points, which are hundredths of the metric."""
    for case in _cases(experiment):
        for epsilon in _EPSILONS:
            search, runs = _overrides(experiment, case, epsilon, -1), []
            best = experiment.noted(["search", search], partial(_best, search, case.budget))
            for seed in experiment.seeds:
                own = _overrides(experiment, case, epsilon, seed)
                runs.append(
                    experiment.noted(["study", own], partial(_study, own, case.budget, best))
                )
            pairs = [(run["predicted"], run["achieved"]["score"]) for run in runs]
            yield {
                "market": case.name,
                "rows": f"{case.budget:,}",
                "epsilon": epsilon,
                "metric": runs[0]["metric"],
                "score": spread([100 * got for _, got in pairs], 1),
                "predicted": f"{100 * np.mean([p['score'] for p, _ in pairs]):.1f}",
                "error": f"{100 * np.mean([abs(p['score'] - got) for p, got in pairs]):.1f}",
                "held": f"{sum(p['low'] <= got <= p['high'] for p, got in pairs)}/{len(runs)}",
                "regret": f"{100 * np.mean([run['regret'] for run in runs]):.1f}",
                "Opacus": spread([100 * run["opacus"] for run in runs], 1),
            }


def _audited(overrides: list[str], breakage: str) -> float:
    settings = configure(overrides)
    with market_folder(settings) as market, ExitStack() as stack:
        assert market is not None
        for target, replacement in BREAKAGES[breakage].items():
            stack.enter_context(patch(target, replacement))
        seller: Path = next(own.data for own in holdings(market) if own.role == "seller")
        return audit_file(settings, seller, _AUDIT_RUNS).epsilon_lower_bound


def audit_table(experiment: Experiment) -> Iterator[Row]:
    """The first seller of each kind of data is audited."""
    for case in (case for case in _cases(experiment) if case.name != "messy"):
        own, row = _overrides(experiment, case, 1, 0), {"market": case.name, "claimed epsilon": "1"}
        for breakage in BREAKAGES:
            bound = experiment.noted(["canaries", own, breakage], partial(_audited, own, breakage))
            row[breakage] = f"{bound:.2f}"
        yield row


def _timed(overrides: list[str]) -> list[list[float]]:
    """The score and the processor's seconds, without a secure sum and with one."""
    throwaway("run", [*overrides, "trials=1", "training.rounds=1"])  # Neither pays for imports.
    found = []
    for secure in (False, True):
        began = time.process_time()
        achieved = throwaway("run", [*overrides, f"privacy.secure_sum={secure}"]).achieved
        assert achieved is not None
        found.append([100 * achieved.score, time.process_time() - began])
    return found


def secure_sum_table(experiment: Experiment) -> Iterator[Row]:
    """Whole studies with the default network, and no epsilon."""
    for case in (case for case in _cases(experiment) if case.name != "messy"):
        own = experiment.overrides(*case.market, f"budget={min(case.budget, _BUDGET)}")
        plain, secure = experiment.noted(["secure sum", own], partial(_timed, own))
        yield {
            "market": case.name,
            "plain": f"{plain[0]:.1f}",
            "secure sum": f"{secure[0]:.1f}",
            "time": f"{secure[1] / plain[1]:.2f}",
        }


TABLES = {"epsilon": epsilon_table, "audit": audit_table, "secure_sum": secure_sum_table}
