"""The content of catalog.json."""

from typing import Literal

from marketplace.federation.messages import Listing
from marketplace.records import Frozen

CATALOG_FILE = "catalog.json"


class Catalog(Frozen):
    format: Literal[1] = 1
    sellers: dict[str, Listing]
    excluded: dict[str, str]  # why each other seller has no entry
