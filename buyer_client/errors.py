"""Where the delivered model goes wrong, for the report. No figure stands for only a few rows."""

import numpy as np

from buyer_client.own_rows import OwnRows
from marketplace.federation.messages import ErrorGroup, Survivors
from marketplace.learning.blend.model import Estimates
from marketplace.learning.metrics import Predictions
from marketplace.tasks import task_of
from marketplace.tasks.survival import Survival


def error_groups(
    delivered: Predictions, own: Predictions | None, least_rows: float
) -> list[ErrorGroup]:
    """The mistakes in each of the task's groups. A smaller group is not told.

    The rest would give a single such group away, so then the next smallest is not told either.
    """
    task = task_of(delivered.layout)
    groups = task.groups(delivered.outputs, delivered.y)
    sizes = sorted(len(rows) for rows, _ in groups)
    if sum(size < least_rows for size in sizes) == 1:
        least_rows = max(sizes[:2]) + 1

    def error(of: Predictions, rows: np.ndarray) -> float:
        return of[rows].mean(task.mistakes(of.outputs, of.y)[rows])

    return [
        ErrorGroup.model_validate(
            place
            | {"rows": len(rows), "error": error(delivered, rows)}
            | {"own_error": own and error(own, rows)}
        )
        for rows, place in groups
        if len(rows) >= least_rows
    ]


def survivors(
    rows: OwnRows, purchase: Estimates, delivered: Predictions, least: int
) -> list[Survivors]:
    """Calibration over time on the held-out rows, in all and by thirds of their risk.

    It is told as far as enough rows were followed. `purchase` is as for `OwnRows.rank`, since the
    chances are calibrated on the selecting rows alone.
    """
    if not isinstance(task := rows.task, Survival):
        return []
    fitted = (
        rows.calibration(rows.rank(purchase), rows.selecting) if rows.agreement.own_rows else []
    )
    order, found = np.argsort(delivered.outputs[:, 0], kind="stable"), []
    for risk, part in zip(
        ("all", "low", "middle", "high"), (order, *np.array_split(order, 3)), strict=True
    ):
        if len(part) < least:
            continue
        own = delivered[part]
        columns = task.chances(own.outputs, fitted).T
        for time, chances, observed, followed in zip(
            task.horizons, columns, *task.observed(own.y, own.row_weights), strict=True
        ):
            if followed >= least:
                shares = {"predicted": min(own.mean(chances), 1), "observed": round(observed, 2)}
                found.append(
                    Survivors.model_validate(
                        {"risk": risk, "time": time, "rows": len(part)} | shares
                    )
                )
    return found
