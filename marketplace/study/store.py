"""study.db: each step is written as it ends, so that a study can resume after any of them."""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from safetensors.numpy import load, save

from marketplace.database import connect, transaction
from marketplace.federation.messages import Arrays
from marketplace.formats import study

T = TypeVar("T")
STORE_FILE = "study.db"
# These three are stored together once all releases have come. Until then, a corrected command can
# use the same folder.
ORIGIN, PLAN, RELEASES = "origin", "plan", "releases"
QUOTE, ACCEPTANCE, FORMAL, SOLD, RESULT = "quote", "acceptance", "formal", "sold", "result"
DELIVERY = "delivery"
OWNED = "owned"  # what each seller has listed as the buyer's before this study
JUDGED = "judged"  # the formal training again, without the days that judge it
PROTECTION = "protection"  # the guarantee that the sellers' terms came to
PLACE = "place"  # the settings by which `accept` finds the parties again

_TABLES = (
    "CREATE TABLE steps (key TEXT PRIMARY KEY, body TEXT, exchanges INTEGER)",
    "CREATE TABLE arrays (key TEXT, name TEXT, content BLOB, PRIMARY KEY (key, name))",
)


class Store:
    """A step has a JSON body, named arrays, and the number of exchanges that it took."""

    def __init__(self, path: Path) -> None:
        self._db = connect(path, _TABLES, version=7, upgrades=study.UPGRADES)

    def close(self) -> None:
        self._db.close()

    def transaction(self) -> AbstractContextManager[None]:
        return transaction(self._db)

    def has(self, key: str) -> bool:
        query = "SELECT 1 FROM steps WHERE key = ?"
        return self._db.execute(query, (key,)).fetchone() is not None

    def has_begun(self, key: str) -> bool:
        """Whether that step is there, or one that is named under it."""
        query = "SELECT 1 FROM steps WHERE key = ? OR instr(key, ?) = 1"
        return self._db.execute(query, (key, f"{key}/")).fetchone() is not None

    def get(self, key: str) -> Any:
        row = self._db.execute("SELECT body FROM steps WHERE key = ?", (key,)).fetchone()
        return None if row is None else json.loads(row[0])

    def require(self, key: str, form: type[T]) -> T:
        return TypeAdapter(form).validate_python(self.get(key))

    def read(self, key: str, form: type[T]) -> T | None:
        return self.require(key, form) if self.has(key) else None

    def arrays(self, key: str) -> Arrays:
        rows = self._db.execute("SELECT name, content FROM arrays WHERE key = ?", (key,))
        return {name: load(content)["array"] for name, content in rows}

    def put(self, key: str, body: Any, arrays: Arrays | None = None, exchanges: int = 0) -> None:
        rows = (
            (key, name, save({"array": np.ascontiguousarray(array)}))
            for name, array in (arrays or {}).items()
        )
        with self.transaction():
            step = key, json.dumps(to_jsonable_python(body, by_alias=False)), exchanges
            self._db.execute("INSERT OR REPLACE INTO steps VALUES (?, ?, ?)", step)
            self._db.execute("DELETE FROM arrays WHERE key = ?", (key,))
            self._db.executemany("INSERT INTO arrays VALUES (?, ?, ?)", rows)

    def clear(self) -> None:
        """Forget every step, but not the exchanges, the sellers' terms or where the parties are."""
        with self.transaction():
            spent, kept = self.exchanges(), (PLACE, PROTECTION, OWNED)
            self._db.execute("DELETE FROM steps WHERE key NOT IN (?, ?, ?)", kept)
            self._db.execute("DELETE FROM arrays")
            self.put("withdrawn", True, exchanges=spent)

    def drop_arrays(self, key: str) -> None:
        """Those of the step's parts."""
        with self.transaction():
            self._db.execute("DELETE FROM arrays WHERE instr(key, ?) = 1", (f"{key}/",))

    def exchanges(self) -> int:
        return int(self._db.execute("SELECT TOTAL(exchanges) FROM steps").fetchone()[0])

    def compact(self) -> None:
        self._db.execute("VACUUM")
