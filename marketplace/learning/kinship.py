"""Whether a party's labels go the way that a purchase's models say, however weak those are."""

import numpy as np

from marketplace.check.strays import tame_targets
from marketplace.federation.messages import Kinship
from marketplace.learning.blend.model import Estimates
from marketplace.learning.examples import Examples
from marketplace.tasks import task_of
from marketplace.tasks._rates import Rates


def kinship(examples: Examples, purchase: Estimates) -> Kinship:
    task, y = task_of(examples.layout), tame_targets(examples.y, examples.layout)
    both, weights = np.stack([task.targets(y), np.mean([*purchase.values()], 0)]), task.precision(y)

    def correlation(rows: np.ndarray) -> float:
        shares = weights[rows] / weights[rows].sum()
        own = both[:, rows]
        true, said = (own - (shares @ own)[:, None]) * np.sqrt(shares)[:, None]
        return float((true * said).sum() / (np.linalg.norm(true) * np.linalg.norm(said) or 1))

    rows, bias = np.arange(len(y)), None
    if not task.discrete:
        true, said = task.outputs_of(np.average(both, axis=1, weights=weights))[:, 0]
        bias = float(true - said) / (1 if isinstance(task, Rates) else float(both[0].std()) or 1)
    found = float(np.clip(correlation(rows), -1, 1))
    # Resampling a handful of rows of a rare class understates the error that any rows would leave.
    least = max((1 - found**2) / len(y) ** 0.5, 1 / len(y))
    return Kinship(
        correlation=found,
        error=max(float(examples.split.bootstrap(correlation, rows)), least),
        share=float(both[0, :, 1].mean()) if task.discrete and task.outputs == 2 else None,
        bias=bias,
        rows=examples.split.group_count or len(y),
    )
