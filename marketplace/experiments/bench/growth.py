"""Time and peak memory of whole studies, each in a process of its own."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from marketplace.errors import MarketError
from marketplace.experiments.bench.usual import BUDGET, write_usual
from marketplace.experiments.experiment import Experiment, Findings

_CASES = {"sellers": 3, "rows": 3_000, "columns": 20, "classes": 2}  # of the usual market

_OURS = "OMP_WAIT_POLICY", "OPENBLAS_THREAD_TIMEOUT"  # fedmarket sets these, which slow a baseline

# A process inherits its parent's peak memory, so the command gets a small parent of its own.
_METER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def metered(command: list[str]) -> tuple[float, float]:
    """Seconds, and peak resident memory in MB."""
    began = time.perf_counter()
    plain = {name: own for name, own in os.environ.items() if name not in _OURS}
    done = subprocess.run(
        [sys.executable, "-c", _METER, *command], capture_output=True, text=True, env=plain
    )
    if done.returncode:
        raise MarketError(f"{shlex.join(command)} failed:\n{done.stderr.strip()}")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - began, int(done.stdout) * unit / 1e6


def study_cost(experiment: Experiment, market: Path) -> tuple[float, float]:
    """Of a whole `fedmarket run` with its default models."""
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as out:
        own = [f"market.path={market}", f"budget={BUDGET}", f"out={out}", *experiment.extra]
        return metered([sys.executable, "-m", "marketplace.cli", "run", *own])


def _cost(experiment: Experiment, **sizes: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as market:
        write_usual("categories", Path(market), **sizes)
        return study_cost(experiment, Path(market))


def growth(experiment: Experiment) -> Findings:
    table, cases = [], experiment.only(list(_CASES))
    before = min(_cost(experiment) for _ in range(2))  # A slow start would flatter every ratio.
    for case in cases:
        small = _CASES[case]
        after = _cost(experiment, **{case: 10 * small})
        table.append(
            {
                "what": f"{case}, {small:,} to {10 * small:,}",
                "seconds": f"{before[0]:.1f} to {after[0]:.1f}",
                "time ratio": f"{after[0] / before[0]:.1f}",
                "peak MB": f"{before[1]:,.0f} to {after[1]:,.0f}",
                "memory ratio": f"{after[1] / before[1]:.1f}",
            }
        )
    return Findings(table)
