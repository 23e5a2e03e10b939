"""A market folder: which file is whose, and the public facts beside them."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError, model_validator

from marketplace.config.settings import Currency, Settings
from marketplace.data.forms import FORMS, TABLE_SUFFIXES, table_suffix
from marketplace.data.images import is_hidden
from marketplace.errors import InputError
from marketplace.files import owner_of, read_model, read_yaml
from marketplace.formats import records, upgraded
from marketplace.records import Frozen, Role, Task
from marketplace.schema import fold

BUYER = "buyer"
# The settings that files can give.
FACTS = ("prices", "currency", "data.task", "data.labels", "data.bounds")
_log = logging.getLogger("fedmarket")
_DOCUMENTS = (".md", ".txt", ".pdf", ".yaml", ".yml", ".json", ".sas7bcat", "")


class PublicFacts(Frozen):
    """market.yaml: defaults for `currency`, and for the settings of these names under `data`."""

    format: Literal[2] = 2
    currency: Currency | None = None
    task: Task | None = None
    labels: list[str] | None = None
    bounds: dict[str, tuple[float, float]] | None = None

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, stored: Any) -> Any:
        return upgraded(stored, records.FACTS)


@dataclass(frozen=True)
class Holding:
    name: str
    role: Role
    data: Path
    policy: Path | None


def _entries(folder: Path) -> list[tuple[str, Path]]:
    """The data files and folders in `folder`, by the name of their owner."""
    found = []
    for path in sorted(folder.iterdir()):
        if is_hidden(path.name) or (path.suffix.lower() in _DOCUMENTS and not path.is_dir()):
            continue
        if path.is_dir():
            name = path.name.removesuffix(".parquet")
        else:
            name = path.stem if table_suffix(path) == path.suffix.lower() else Path(path.stem).stem
        found.append((owner_of(name), path))
    return found


def holdings(market: Path) -> list[Holding]:
    """The sellers in the order of their names, then the buyer."""
    if not market.is_dir():
        raise InputError(f"market.path: the folder {market} does not exist")
    top = _entries(market)
    folders = [path for name, path in top if fold(name) == "sellers" and path.is_dir()]
    sellers = _entries(folders[0]) if folders else []
    buyers = [path for name, path in top if fold(name) == BUYER]
    for path in folders[0].glob("*.[tT][xX][tT]") if folders else []:
        if not (is_hidden(path.name) or fold(path.stem).startswith(("readme", "licen"))):
            _log.warning("%s is skipped; if it is a seller's table, let it end in .csv", path)
    if not sellers:
        raise InputError(f"{market / 'sellers'} must hold a file for each seller: {FORMS}")
    if not buyers:
        raise InputError(f"{market} has no buyer.npz, nor a buyer in another form: {FORMS}")
    seen: dict[str, Path] = {}
    for name, path in [*sellers, *((BUYER, path) for path in buyers)]:
        if not path.is_dir() and table_suffix(path) not in (".npz", *TABLE_SUFFIXES):
            raise InputError(f"{path} is not in a form that can be read; use {FORMS}")
        if seen.setdefault(fold(name), path) != path:
            raise InputError(f"{seen[fold(name)]} and {path} name one party; keep one of them")
    policies = {owner_of(path.stem): path for path in (market / "policies").glob("[!.]*.y*ml")}
    if strays := [path for name, path in policies.items() if name not in (BUYER, *dict(sellers))]:
        raise InputError(f"{strays[0]} is the policy of no party; name it as its data is named")
    parties = [Holding(name, "seller", path, policies.get(name)) for name, path in sorted(sellers)]
    return [*parties, Holding(BUYER, "buyer", buyers[0], policies.get(BUYER))]


def sole_data(path: Path) -> Path:
    """A folder that holds nothing but one data file stands for that file, as a mount does."""
    entries = [entry for _, entry in _entries(path)] if path.is_dir() else []
    lone = len(entries) == 1 and table_suffix(entries[0]) in (".npz", *TABLE_SUFFIXES)
    return entries[0] if lone and entries[0].is_file() else path


def with_public_facts(settings: Settings, market: Path) -> Settings:
    """Fill settings that were left open from prices.yaml and market.yaml."""
    update: dict[str, Any] = {}
    prices = next(market.glob("prices.y*ml"), None)
    if settings.prices is None and prices is not None:
        update["prices"] = read_prices(prices)
    update["currency"] = settings.currency or (_currency(prices) if prices else None)
    if (market / "market.yaml").exists():
        facts = read_model(market / "market.yaml", PublicFacts)
        given = {
            name: getattr(settings.data, name) or getattr(facts, name)
            for name in ("task", "labels", "bounds")
        }
        update["currency"] = update["currency"] or facts.currency
        update["data"] = settings.data.model_copy(update=given)
    return settings.model_copy(update=update)


def _currency(path: Path) -> str | None:
    """The entry `currency` of prices.yaml. With a number, it is the price of such a seller."""
    try:
        text = read_yaml(path)["currency"]
        return TypeAdapter(Currency).validate_python(text)
    except (KeyError, ValidationError):
        return None


def read_prices(path: Path) -> dict[str, float]:
    prices = {}
    for key, text in read_yaml(path).items():
        if (name := str(key)) == "currency" and _currency(path):
            continue
        try:
            prices[name] = float(text)
        except (TypeError, ValueError):
            prices[name] = -1
        if not 0 <= prices[name] < float("inf"):
            raise InputError(f"{path}: the price of '{name}' must be a number such as 0.05")
    return prices
