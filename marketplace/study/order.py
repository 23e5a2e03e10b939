"""The buyer's wishes, checked against what the parties declare before any data is touched."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from marketplace.config.settings import Settings
from marketplace.errors import InputError, quoted
from marketplace.federation.messages import Header, Source
from marketplace.schema import fold
from marketplace.selection.market import Goal
from marketplace.selection.mixtures import apportion
from marketplace.wording import money

_ONE_MIXTURE = "train needs 'mixture={NAME:SHARE,...}'; run chooses the mixture itself"
_NEEDS_PRICES = "needs prices: add prices.yaml, or set prices={NAME:PRICE}"


@dataclass(frozen=True)
class Order:
    """What the buyer wants from which sellers. Arrays have one entry for each of `sellers`."""

    sellers: list[str]
    stock: np.ndarray
    min_rows: np.ndarray
    prices: np.ndarray | None
    labelled: bool  # whether the buyer has labels
    goal: Goal
    mixture: np.ndarray | None  # the buyer's own, if it gave one
    start: np.ndarray | None  # where the paper's selector begins its ascent
    pilot: int
    max_pilots: np.ndarray  # the most rows that each seller lends
    notes: list[str]
    source: Source = "stock"  # where the sellers draw the rows of the purchase
    tries: bool = False  # whether trials choose the mixture

    @property
    def pilots(self) -> np.ndarray:
        return np.minimum(self.pilot, self.max_pilots)

    def by_name(self, values: np.ndarray) -> dict[str, Any]:
        return dict(zip(self.sellers, values.tolist(), strict=True))


def order_to_run(settings: Settings, sellers: list[Header], buyer: Header) -> Order:
    if settings.mixture is not None:
        raise InputError(_ONE_MIXTURE)
    order = _with_best_rows(settings, _order(settings, sellers, buyer))
    if not order.labelled or settings.selector.name == "distance":
        _refuse_goals(order)
        _refuse_without_trials(order, settings.strategy.name == "auto", "strategy=auto")
        if order.source == "best" and order.goal.budget > order.pilots[0]:
            capped = order.pilots[0] < order.pilot
            cure = f"lower budget to {order.pilots[0]}" if capped else "raise pilot to the budget"
            raise InputError(f"the best rows are picked from the pilot; {cure}")
        return order
    if settings.worth is not None:
        _check_worth(settings, order)
    if order.pilot < order.min_rows.max():
        raise InputError(
            f"pilot={order.pilot} is below the {order.min_rows.max()} rows that the rule "
            f"'min_rows' of '{order.sellers[order.min_rows.argmax()]}' asks for a training"
        )
    least = 2 if settings.selector.name == "paper" else len(settings.strategy.candidates)
    if settings.trials < least:
        raise InputError(f"these settings need trials={least} or more")
    return replace(order, tries=True)


def order_to_value(settings: Settings, sellers: list[Header], buyer: Header) -> Order:
    order = _with_best_rows(settings, _order(settings, sellers, buyer))
    _refuse_goals(order)
    return replace(order, notes=[])  # They speak of what is bought.


def order_to_train(settings: Settings, sellers: list[Header], buyer: Header) -> Order:
    if settings.mixture is None:
        raise InputError(_ONE_MIXTURE)
    order = _order(settings, sellers, buyer)
    _refuse_goals(order)
    _refuse_without_trials(order, settings.strategy.name == "auto", "strategy=auto")
    return order


def _refuse_goals(order: Order) -> None:
    """Without trials no score is predicted, so none can be aimed at or given a price."""
    _refuse_without_trials(order, order.goal.target is not None, "target=")
    _refuse_without_trials(order, order.goal.worth is not None, "worth=")


def _check_worth(settings: Settings, order: Order) -> None:
    if settings.target is not None:
        raise InputError("worth= and target= each decide how much to buy; give only one of them")
    if settings.selector.name == "paper":
        raise InputError("worth= needs selector=guarded")
    if not settings.own_rows:
        raise InputError("worth= needs own_rows=true, since a gain is counted from the own model")
    if order.prices is None:
        raise InputError(f"worth= {_NEEDS_PRICES}")


def _refuse_without_trials(order: Order, asked: bool, setting: str) -> None:
    if asked:
        why = "" if order.labelled else ", and the buyer has no labels to score them"
        raise InputError(f"{setting} needs the trials of `fedmarket run`{why}")


def _with_best_rows(settings: Settings, order: Order) -> Order:
    """Appendix C.3: with one seller and no labels, the choice is among that seller's rows."""
    if order.labelled or len(order.sellers) > 1:
        return order
    return replace(order, source="best", pilot=settings.pilot or int(order.stock[0]))


def _order(settings: Settings, sellers: list[Header], buyer: Header) -> Order:
    if short := [s for s in sellers if s.stock < s.min_rows]:
        raise InputError(
            f"'{short[0].name}' offers {short[0].stock} rows, fewer than the "
            f"{short[0].min_rows} that its policy's rule 'min_rows' asks for a training"
        )
    names = [seller.name for seller in sellers]
    stock, min_rows = np.array([[seller.stock, seller.min_rows] for seller in sellers]).T
    prices, notes = _prices(settings, sellers)
    mixture = _shares(settings, "mixture", settings.mixture, names)
    goal = _goal(settings, names, stock, min_rows, mixture)
    # Unless the buyer finishes the model on its rows, half of them are kept for the final score.
    goal = replace(goal, scored_rows=buyer.stock if settings.own_rows else (buyer.stock + 1) // 2)
    cheapest = 0 if prices is None else (prices * min_rows).min()
    if (settings.spend or math.inf) < cheapest or goal.budget < min_rows.min():
        raise InputError("not even the smallest order can be bought; raise spend or budget")
    if goal.exact and settings.budget is None:
        notes.append(f"No budget was given, so {goal.budget:,} of {stock.sum():,} rows are bought.")
    start = _shares(settings, "selector.start", settings.selector.start, names)
    labelled, pilot = buyer.labels != "none", settings.pilot_rows
    lent = np.array([min(seller.max_pilot or seller.stock, seller.stock) for seller in sellers])
    notes += [
        f"'{name}' lends a pilot of only {most:,} rows, so the prediction rests on fewer."
        for name, most, rows in zip(names, lent, stock, strict=True)
        if most < min(pilot, rows)
    ]
    return Order(names, stock, min_rows, prices, labelled, goal, mixture, start, pilot, lent, notes)


def _goal(
    settings: Settings,
    names: list[str],
    stock: np.ndarray,
    min_rows: np.ndarray,
    mixture: np.ndarray | None,
) -> Goal:
    total = int(stock.sum())
    exact = settings.target is None and settings.spend is None and settings.worth is None
    budget = settings.budget or (max(total // 2, int(min_rows.max())) if exact else total)
    if budget > total:
        raise InputError(f"budget={budget} is above the sellers' stock of {total} rows")
    if mixture is not None and exact:
        most = (stock + 1e-6) / np.maximum(mixture, 1e-12)
        if settings.budget is not None and budget > most.min():
            short = most.argmin()
            raise InputError(
                f"mixture asks '{names[short]}' for {mixture[short] * budget:.0f} rows, "
                f"above its stock of {stock[short]}; lower the budget or its share"
            )
        budget, named = min(budget, int(most.min())), mixture > 0
        apportion(mixture[named], budget, min_rows[named], stock[named])  # raises if it cannot
    if exact:
        apportion(stock / total, budget, min_rows, stock)
    confidence = settings.selector.confidence
    return Goal(budget, settings.spend, settings.target, confidence, exact, settings.worth)


def _excluded(settings: Settings, name: str) -> bool:
    return fold(name) in map(fold, settings.exclude)


def _by_seller(
    settings: Settings, setting: str, values: Mapping[str, float], names: list[str]
) -> dict[str, float]:
    """The values under the sellers' own names. Those of excluded sellers are dropped."""
    values = {name: value for name, value in values.items() if not _excluded(settings, name)}
    known = {fold(name): name for name in names}
    if unknown := [name for name in values if fold(name) not in known]:
        raise InputError(f"{setting} names {quoted(unknown)}, but the sellers are {quoted(names)}")
    return {known[fold(name)]: value for name, value in values.items()}


def _shares(
    settings: Settings, setting: str, values: Mapping[str, float] | None, names: list[str]
) -> np.ndarray | None:
    if values is None:
        return None
    if both := [name for name, share in values.items() if share and _excluded(settings, name)]:
        raise InputError(
            f"{setting} gives a share to {quoted(both)}, which exclude leaves out; "
            "remove the name from one of them"
        )
    given = _by_seller(settings, setting, values, names)
    shares = np.array([given.get(name, 0.0) for name in names])
    if not shares.any():
        raise InputError(f"{setting} needs a share above zero for at least one seller")
    return shares / shares.sum()


def listed_price(settings: Settings, name: str) -> float | None:
    """What `prices` or prices.yaml asks for one row of this seller."""
    return {fold(n): price for n, price in (settings.prices or {}).items()}.get(fold(name))


def _prices(settings: Settings, sellers: list[Header]) -> tuple[np.ndarray | None, list[str]]:
    """The prices, and notes on them. A seller's own price overrides any other."""
    names = [seller.name for seller in sellers]
    own = {seller.name: seller.price for seller in sellers if seller.price is not None}
    if settings.prices is None and not own:
        if settings.spend is not None:
            raise InputError(f"spend= {_NEEDS_PRICES}")
        return None, []
    listed = _by_seller(settings, "prices (prices.yaml)", settings.prices or {}, names)
    notes = [
        f"'{name}' sets its own price of {money(price)} a row, in place of {money(listed[name])}."
        for name, price in own.items()
        if listed.get(name, price) != price
    ]
    if missing := [name for name in names if name not in listed | own]:
        if settings.prices is not None:
            raise InputError(f"prices (prices.yaml) has no price for {quoted(missing)}")
        notes.append(f"No price is set for {quoted(missing)}, so those rows count as free.")
    return np.array([(listed | own).get(name, 0.0) for name in names]), notes
