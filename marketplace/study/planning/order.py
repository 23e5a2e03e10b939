"""The buyer's wishes, checked against what the parties declare before any data is touched."""

import math
from collections.abc import Mapping

import numpy as np

from marketplace.config.settings import Command, Settings
from marketplace.errors import InputError, quoted
from marketplace.federation.messages import Header
from marketplace.notes import Note, note
from marketplace.schema import fold
from marketplace.selection.market import Goal
from marketplace.selection.mixtures import apportion
from marketplace.study.plan import Order, Search

_NEEDS_PRICES = "needs prices: add prices.yaml, or set prices={NAME:PRICE}"
_TRAININGS = 40  # of a study's trials together, unless the buyer names their number


def take_order(
    command: Command,
    settings: Settings,
    headers: dict[str, Header],
    usual_pilot: int,
    may_pick: bool = True,
) -> tuple[Order, int, list[Note]]:
    """The order, the pilot that is asked of each seller, and notes. The buyer comes first."""
    buyer, *sellers = headers.values()
    if command != "value" and (settings.mixture is None) == (command == "train"):
        raise InputError("train needs 'mixture={NAME:SHARE,...}'; run chooses the mixture itself")
    if short := [s for s in sellers if s.stock < s.min_rows]:
        raise InputError(
            f"'{short[0].name}' offers {short[0].stock} rows, fewer than the "
            f"{short[0].min_rows} that its policy's rule 'min_rows' asks for a training"
        )
    names = [seller.name for seller in sellers]
    stock, min_rows = np.array([[seller.stock, seller.min_rows] for seller in sellers]).T
    lent = np.array([min(seller.max_pilot or seller.stock, seller.stock) for seller in sellers])
    prices, notes = _prices(settings, sellers)
    mixture = _shares(settings, "mixture", settings.mixture, names)
    goal = _goal(settings, names, stock, min_rows, mixture)
    cheapest = 0 if prices is None else (prices * min_rows).min()
    if (settings.spend or math.inf) < cheapest or goal.budget < min_rows.min():
        raise InputError("not even the smallest order can be bought; raise spend or budget")

    # Appendix C.3: with one seller and no labels, the choice is among that seller's rows.
    picks_rows = may_pick and command != "train" and buyer.labels == "none" and len(sellers) == 1
    pilot = settings.pilot or (int(stock[0]) if picks_rows else usual_pilot)
    if not (sized := settings.budget is not None or not goal.exact):
        notes.append(note("no_budget", rows=goal.budget, stock=int(stock.sum())))
    pilots = np.minimum(pilot, lent)
    tries = _tries(command, settings, buyer)
    free = np.array([(tries and seller.free_rows) or pilot for seller in sellers])
    order = Order(
        sellers=names,
        stock=stock,
        owned=np.array([seller.owned for seller in sellers]),
        pilots=np.minimum(pilots, free),
        sampled=bool((free < pilots).any()),
        min_rows=min_rows,
        prices=prices,
        goal=goal,
        sized=sized or command == "train",
        mixture=mixture,
        source="best" if picks_rows else "stock",
    )
    if tries:
        _check_trials(settings, order, pilot)
    else:
        _check_without_trials(command, settings, order, buyer, pilot)
    notes += [
        note("small_pilot", [name], rows=int(most))
        for name, most, rows in zip(names, lent, stock, strict=True)
        if most < min(pilot, rows)
    ]
    return order, pilot, [] if command == "value" else notes  # They speak of what is bought.


def plan_search(
    command: Command, settings: Settings, order: Order, buyer: Header, models: int
) -> Search | None:
    """Each trial trains that many `models`. There are over two only where trials are simulated."""
    if not _tries(command, settings, buyer):
        return None
    start = _shares(settings, "selector.start", settings.selector.start, order.sellers)
    trials = settings.trials or _TRAININGS // min(models, 2)
    return Search(selector=settings.selector, trials=trials, start=start)


def _tries(command: Command, settings: Settings, buyer: Header) -> bool:
    return command == "run" and buyer.labels != "none" and settings.selector.name != "distance"


def _check_trials(settings: Settings, order: Order, pilot: int) -> None:
    if settings.worth is not None:
        _check_worth(settings, order)
    if pilot < order.min_rows.max():
        raise InputError(
            f"pilot={pilot} is below the {order.min_rows.max()} rows that the rule "
            f"'min_rows' of '{order.sellers[order.min_rows.argmax()]}' asks for a training"
        )
    least = 2 if settings.selector.name == "paper" else len(settings.strategy.candidates)
    if (settings.trials or least) < least:
        raise InputError(f"these settings need trials={least} or more")


def _check_without_trials(
    command: Command, settings: Settings, order: Order, buyer: Header, pilot: int
) -> None:
    """No score is then predicted, so none can be aimed at, given a price or compared."""
    for setting, asked in {
        "target=": settings.target is not None,
        "worth=": settings.worth is not None,
        "strategy=auto": settings.strategy.name == "auto" and command != "value",
    }.items():
        if asked:
            why = ", and the buyer has no labels to score them" * (buyer.labels == "none")
            raise InputError(f"{setting} needs the trials of `fedmarket run`{why}")
    if command == "run" and order.source == "best" and order.goal.budget > order.pilots[0]:
        capped = order.pilots[0] < pilot
        cure = f"lower budget to {order.pilots[0]}" if capped else "raise pilot to the budget"
        raise InputError(f"the best rows are picked from the pilot; {cure}")
    priced = (
        order.prices is not None
        and order.mixture is not None
        and np.any(order.prices * order.mixture)
    )
    if command == "train" and not (settings.budget or settings.spend) and priced:
        raise InputError("these rows have a price; say how many to buy with budget= or spend=")


def _check_worth(settings: Settings, order: Order) -> None:
    if settings.target is not None:
        raise InputError("worth= and target= each decide how much to buy; give only one of them")
    if settings.selector.name == "paper":
        raise InputError("worth= needs selector=guarded")
    if not settings.own_rows:
        raise InputError("worth= needs own_rows=true, since a gain is counted from the own model")
    if order.prices is None:
        raise InputError(f"worth= {_NEEDS_PRICES}")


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
        raise InputError(
            f"budget={budget} is above the sellers' stock of {total} rows, which does not count "
            "any that you already own"
        )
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


def _prices(settings: Settings, sellers: list[Header]) -> tuple[np.ndarray | None, list[Note]]:
    """The prices, and notes on them. A seller's own price overrides any other."""
    names = [seller.name for seller in sellers]
    own = {seller.name: seller.price for seller in sellers if seller.price is not None}
    if settings.prices is None and not own:
        if settings.spend is not None:
            raise InputError(f"spend= {_NEEDS_PRICES}")
        return None, []
    listed = _by_seller(settings, "prices (prices.yaml)", settings.prices or {}, names)
    notes = [
        note("own_price", [name], price=price, listed=listed[name])
        for name, price in own.items()
        if listed.get(name, price) != price
    ]
    if missing := [name for name in names if name not in listed | own]:
        if settings.prices is not None:
            raise InputError(f"prices (prices.yaml) has no price for {quoted(missing)}")
        notes.append(note("no_price", missing))
    return np.array([(listed | own).get(name, 0.0) for name in names]), notes
