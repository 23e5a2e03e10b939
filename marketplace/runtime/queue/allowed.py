"""What a buyer may ask for: nothing that names the platform's files or code, or exhausts it."""

from operator import attrgetter

from marketplace.config.reading import ReadOptions
from marketplace.config.settings import MarketSettings, RuntimeSettings, Settings
from marketplace.errors import InputError
from marketplace.schema import fold

# Each must be empty. A buyer's own `out`, kit and state folder are never sent.
_OPERATORS = {
    "out": "out",
    "prices": "prices",
    "currency": "currency",
    "market.path": "market.path",
    "market.root": "market.root",
    "model._target_": "model.target",
    "strategy._target_": "strategy.target",
    "strategy.args": "strategy.args",
    "release.args": "release.args",
    "runtime.kit": "runtime.kit",
    "runtime.link": "runtime.link",
    "runtime.state": "runtime.state",
}
_MOST = {
    "trials": 200,
    "training.rounds": 1_000,
    "training.epochs": 100,
    "release.k": 100,
    "runtime.patience": 7 * 86_400,
}
_MOST_UNITS = 4_096  # in all hidden layers


def allowed(settings: Settings, buyer: str) -> Settings:
    """The settings of this buyer's study, without any that are the operator's to choose."""
    given = [key for key, field in _OPERATORS.items() if attrgetter(field)(settings)]
    given += [key for key in settings.typed if key.startswith(("market.", "runtime.message_mb"))]
    if given:
        raise InputError(f"{given[0]} is for the platform's operator to set, and not for a buyer")
    if settings.free_rows is not None:
        raise InputError("each seller sets free_rows in its own policy")
    if settings.data.reading() != ReadOptions():
        raise InputError("each party decides how its own file is read, in its policy")
    if fold(settings.buyer or buyer) != fold(buyer):
        raise InputError(f"this kit can ask only for '{buyer}'")
    for key, most in _MOST.items():
        if (value := attrgetter(key)(settings) or 0) > most:
            raise InputError(f"{key}={value:g} is beyond a buyer's limit of {most:,}")
    if sum(settings.model.hidden or []) > _MOST_UNITS:
        raise InputError(f"model.hidden is beyond a buyer's limit of {_MOST_UNITS:,} units in all")
    runtime = RuntimeSettings(
        name="remote", patience=settings.runtime.patience, exchange=settings.runtime.exchange
    )
    own = {"buyer": buyer, "fresh_pilot": settings.fresh_pilot is not False}
    return settings.model_copy(
        update=own | {"runtime": runtime, "market": MarketSettings(name="demo")}
    )
