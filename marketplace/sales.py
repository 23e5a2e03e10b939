"""The record of a sale, which the buyer, each seller and the platform keep in the same form."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from marketplace.files import read_record, write_whole
from marketplace.records import Frozen
from marketplace.wording import harmless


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


class _Purchase(Frozen):
    format: Literal[1] = 1
    parts: list[Sale]


def record_sales(folder: Path, parts: Sequence[Sale]) -> None:
    """A purchase has one file, and the first record stands, so a repeated request adds nothing."""
    if parts and not (path := folder / "sales" / f"{parts[0].sale}.json").exists():
        write_whole(path, _Purchase(parts=list(parts)).model_dump_json(indent=2) + "\n")


def read_sales(*folders: Path) -> list[Sale]:
    """The oldest come first, and one that several folders hold comes once."""
    paths = (path for folder in folders for path in folder.glob("sales/[!.]*.json"))
    sales = {sale for path in paths for sale in read_record(path, _Purchase).parts}
    return sorted(sales, key=lambda sale: (sale.time, sale.sale, sale.seller))


def sales_csv(sales: Iterable[Sale]) -> str:
    table = csv.writer(text := io.StringIO())
    table.writerow(Sale.model_fields)
    table.writerows(
        [harmless(cell) if isinstance(cell, str) else cell for _, cell in sale] for sale in sales
    )
    return text.getvalue()
