"""Time and peak memory of whole studies, each in a process of its own."""

import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from marketplace.config.compose import configure
from marketplace.data.simulated import simulate
from marketplace.errors import MarketError
from marketplace.experiments.experiment import Experiment, Findings

_CASES = {
    "sellers": ("market.sellers", 10, ["market.rows=500", "pilot=500"]),
    "pilot": ("pilot", 1_000, ["market.rows=10000"]),
    "stock": ("market.rows", 1_900, []),
}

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
    done = subprocess.run([sys.executable, "-c", _METER, *command], capture_output=True, text=True)
    if done.returncode:
        raise MarketError(f"{shlex.join(command)} failed:\n{done.stderr.strip()}")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - began, int(done.stdout) * unit / 1e6


def _cost(overrides: list[str]) -> tuple[float, float]:
    """The market is written beforehand, and is no part of the cost."""
    print(*overrides, file=sys.stderr)
    settings = configure(overrides)
    own = [override for override in overrides if not override.startswith("market")]
    with tempfile.TemporaryDirectory(prefix="fedmarket-") as name:
        simulate(settings.market, settings.seed, Path(name))
        place = ["market=folder", f"market.path={name}", f"out={name}/out"]
        return metered([sys.executable, "-m", "marketplace.cli", "run", *place, *own])


def growth(experiment: Experiment) -> Findings:
    table = []
    for case in experiment.only(list(_CASES)):
        key, small, fixed = _CASES[case]
        own = ["market=iid", "market.dataset=fashion", "model.hidden=32", "budget=3000", *fixed]
        before, after = (
            _cost(experiment.overrides(*own, f"{key}={n}")) for n in (small, 10 * small)
        )
        table.append(
            {
                "what": f"{case}, {small:,} to {10 * small:,}",
                "seconds": f"{before[0]:.0f} to {after[0]:.0f}",
                "time ratio": f"{after[0] / before[0]:.1f}",
                "peak MB": f"{before[1]:,.0f} to {after[1]:,.0f}",
                "memory ratio": f"{after[1] / before[1]:.1f}",
            }
        )
    return Findings(table)
