"""The cost of selecting, beside that of training every mixture on a grid at the full budget."""

from functools import partial

from marketplace.experiments.bench.selection import MARKETS, budget_of, market
from marketplace.experiments.bench.speed import timed
from marketplace.experiments.experiment import Experiment, Findings
from marketplace.experiments.harness import Harness, harness
from marketplace.experiments.paper import sweeps
from marketplace.seeds import generator
from marketplace.study.pipeline import select

_TIMED = 16  # mixtures of the grid that are trained; the rest are taken to cost the same


def _recommend(bench: Harness) -> None:
    select(bench.plan, bench.federation, bench.distances).recommend()


def grid(experiment: Experiment) -> Findings:
    table = []
    for case in experiment.only(MARKETS):
        with harness(market(experiment, case, 0, f"budget={budget_of(case)}")) as bench:
            budget = bench.plan.order.goal.budget
            mixtures = generator("grid").permutation(sweeps.grid(len(bench.market.stock)))
            _, selecting = timed(partial(_recommend, bench))
            _, sample = timed(partial(bench.scores, mixtures[:_TIMED], budget))
        searching = sample * len(mixtures) / len(mixtures[:_TIMED])
        table.append(
            {
                "market": case,
                "budget": budget,
                "grid points": len(mixtures),
                "selecting (s)": f"{selecting:.0f}",
                "grid (s)": f"{searching:.0f}",
                "share": f"{selecting / searching:.0%}",
            }
        )
    return Findings(table)
