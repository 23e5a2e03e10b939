"""The record of a sale, which the buyer, each seller and the platform keep in the same form."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from marketplace.files import read_record, write_whole
from marketplace.formats import upgraded
from marketplace.formats.records import SALE
from marketplace.records import Frozen, Role
from marketplace.wording import harmless

_TERMS = ("sale", "time", "study", "buyer", "seller", "rows", "price", "payment")


class Sale(Frozen):
    """One seller's part of a purchase. All parts of one purchase have the same `sale`."""

    sale: str = Field(pattern=r"^[0-9a-f]{16}$")
    time: str
    study: str
    buyer: str
    seller: str
    rows: PositiveInt
    price: NonNegativeFloat | None
    payment: NonNegativeFloat | None
    # Of `message`, by the key of each one's kit. On one machine nobody has a key.
    buyer_signature: str | None = None
    seller_signature: str | None = None

    @property
    def message(self) -> bytes:
        """It begins unlike anything else that the same keys sign."""
        return b"fedmarket sale\n" + json.dumps([getattr(self, term) for term in _TERMS]).encode()

    def party(self, role: Role) -> str:
        return self.buyer if role == "buyer" else self.seller

    def signature(self, role: Role) -> str | None:
        return self.buyer_signature if role == "buyer" else self.seller_signature


class _Purchase(Frozen):
    format: Literal[2] = 2
    parts: list[Sale]

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, stored: Any) -> Any:
        return upgraded(stored, SALE)


def payment_for(rows: int, price: float | None) -> float | None:
    return None if price is None else round(price * rows, 10)


def record_sales(folder: Path, parts: Sequence[Sale]) -> None:
    """A purchase has one file, and the first record stands, so a repeated request adds nothing."""
    if parts and not (path := folder / "sales" / f"{parts[0].sale}.json").exists():
        write_whole(path, _Purchase(parts=list(parts)).model_dump_json(indent=2) + "\n")


def read_purchase(path: Path) -> list[Sale]:
    return read_record(path, _Purchase).parts


def read_sales(*folders: Path) -> list[Sale]:
    """The oldest come first, and one that several folders hold comes once."""
    paths = (path for folder in folders for path in folder.glob("sales/[!.]*.json"))
    sales = {sale for path in paths for sale in read_purchase(path)}
    return sorted(sales, key=lambda sale: (sale.time, sale.sale, sale.seller))


def sales_csv(sales: Iterable[Sale]) -> str:
    table = csv.writer(text := io.StringIO())
    table.writerow(_TERMS)
    rows = ([getattr(sale, term) for term in _TERMS] for sale in sales)
    table.writerows([harmless(c) if isinstance(c, str) else c for c in row] for row in rows)
    return text.getvalue()
