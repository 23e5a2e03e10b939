"""The limits that depend on what the parties offer. `config/limits.py` has the others."""

from marketplace.config.limits import MOST_ROWS_A_ROUND, MOST_STEPS_A_ROUND
from marketplace.config.settings import Settings
from marketplace.errors import InputError
from marketplace.federation.messages import Header
from marketplace.privacy.releases import get_release
from marketplace.schema import Schema
from marketplace.study.order import Order
from marketplace.study.training import default_sgd, samples_per_round


def check_buyer(settings: Settings, buyer: Header) -> None:
    """A labelled buyer offers the larger half of its rows, and those must make one group."""
    if settings.guarantee is not None and buyer.labels == "none":
        raise InputError(
            "privacy.epsilon takes the classes and the scales from the buyer's file, so that file "
            "needs labels; check data.label, or use release=dp"
        )
    group = get_release(settings.release).parameters().get("group_size", 1)
    if buyer.stock >= group:
        return
    needs, why = f"{group:,} rows", "they"
    if buyer.labels != "none":
        needs, why = f"{2 * group - 1:,} rows", "half of them are kept for scoring and the rest"
    cure = f", or lower that setting to {buyer.stock} if every policy allows it"
    raise InputError(
        f"the buyer has too few rows: it needs at least {needs}, since {why} must make a group "
        f"of release.group_size={group}. Add rows{cure if buyer.stock > 1 else ''}"
    )


def check_round(settings: Settings, order: Order, layout: Schema) -> None:
    """Refuse a round that sellers could not hold in memory, or would not accept."""
    if settings.model.name == "trees" or settings.guarantee:  # They take no steps of SGD.
        return
    budget, pilots = order.goal.budget, order.pilots
    purchase = samples_per_round(settings, order, budget)
    trial = samples_per_round(settings, order, min(budget, pilots.sum())) if order.tries else 0
    # One seller at a time holds its share of a wave of trials.
    rows = max(purchase, settings.trials * trial / len(order.sellers))
    steps = purchase / default_sgd(settings, layout, budget).batch_size
    key = "effort" if settings.training.epochs is None else "epochs"
    for count, limit, unit in (
        (rows, MOST_ROWS_A_ROUND, "rows"),
        (steps, MOST_STEPS_A_ROUND, "steps"),
    ):
        if count > limit:
            others = ", budget or trials" if order.tries else " or budget"
            raise InputError(
                f"one round of training would take {count:,.0f} {unit}, beyond the limit of "
                f"{limit:,}; lower training.{key}{others}"
            )
