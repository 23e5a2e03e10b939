"""How good the quotes of `bench natural` were, beside the true gains."""

from collections.abc import Callable

import numpy as np

from marketplace.experiments.experiment import Row

_LARGE = 0.04  # a true gain that the verdict should not miss


def share(runs: list[Row], holds: Callable[[Row], bool]) -> str:
    return f"{sum(map(holds, runs))}/{len(runs)}"


def ratio(part: np.ndarray, whole: np.ndarray) -> str:
    """That of the means, with its standard error by the delta method."""
    found = part.sum() / whole.sum()
    return f"{found:.0%} ± {np.linalg.norm(part - found * whole) / abs(whole.sum()):.0%}"


def true_gain(run: Row, of: str = "delivered") -> float:
    return (run[of] - run["own"]) * (-1 if run["kind"] == "counts" else 1)


def _unit(run: Row) -> float:
    """A deviance gains by the share that it falls."""
    return run["own"] if run["kind"] == "counts" else 1.0


def buys(run: Row) -> bool:
    return run["verdict"] == "buy"


def gain_held(run: Row) -> bool:
    return run["gain"]["low"] <= true_gain(run) <= run["gain"]["high"]


def verdicts(name: str, everything: list[Row]) -> Row:
    finished = [run for run in everything if "refused" not in run]
    runs = [run for run in finished if not (run["shuffled"] or run["swapped"])]
    errors = [(run["gain"]["score"] - true_gain(run)) / _unit(run) for run in runs]
    # With hindsight, a buyer uses what it has kept only where that helps.
    keepers = [run for run in runs if run["keeps"]]
    kept = np.array([max(true_gain(run, "kept"), 0) / _unit(run) for run in keepers])
    paid = np.array([true_gain(run) / _unit(run) for run in keepers])
    return {
        "buyers": name,
        "studies": len(runs),
        "kept": f"{ratio(kept, paid)} of {len(kept)}" if len(kept) > 1 and paid.sum() > 0 else "",
        "gain's error": f"{np.sqrt(np.mean(np.square(errors))):.3f}" if errors else "",
        "unclear": share(runs, lambda run: run["verdict"] == "unclear"),
        f"buy, over {_LARGE}": share([r for r in runs if true_gain(r) / _unit(r) > _LARGE], buys),
        "buy, no gain": share([run for run in runs if true_gain(run) <= 0], buys),
        "buy, shuffled": share([run for run in finished if run["shuffled"]], buys),
        "buy, swapped": share([run for run in finished if run["swapped"]], buys),
        "gain held": share(runs, gain_held),
    }
