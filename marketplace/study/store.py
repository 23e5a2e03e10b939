"""study.db: each step is written as it ends, so that a study can resume after any of them."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from marketplace.database import connect, transaction
from marketplace.federation.messages import Arrays

STORE_FILE = "study.db"
_TABLES = (
    "CREATE TABLE steps (key TEXT PRIMARY KEY, body TEXT, exchanges INTEGER)",
    "CREATE TABLE arrays (key TEXT, name TEXT, content BLOB, PRIMARY KEY (key, name))",
)


class Store:
    """A step has a JSON body, named arrays, and the number of exchanges that it took."""

    def __init__(self, path: Path) -> None:
        self._db = connect(path, _TABLES, version=1)

    def close(self) -> None:
        self._db.close()

    def transaction(self) -> AbstractContextManager[None]:
        return transaction(self._db)

    def get(self, key: str) -> Any:
        row = self._db.execute("SELECT body FROM steps WHERE key = ?", (key,)).fetchone()
        return None if row is None else json.loads(row[0])

    def arrays(self, key: str) -> Arrays:
        rows = self._db.execute("SELECT name, content FROM arrays WHERE key = ?", (key,))
        return {name: load(content)["array"] for name, content in rows}

    def put(self, key: str, body: Any, arrays: Arrays | None = None, exchanges: int = 0) -> None:
        rows = (
            (key, name, save({"array": np.ascontiguousarray(array)}))
            for name, array in (arrays or {}).items()
        )
        with self.transaction():
            step = key, json.dumps(body), exchanges
            self._db.execute("INSERT OR REPLACE INTO steps VALUES (?, ?, ?)", step)
            self._db.execute("DELETE FROM arrays WHERE key = ?", (key,))
            self._db.executemany("INSERT INTO arrays VALUES (?, ?, ?)", rows)

    def exchanges(self) -> int:
        return int(self._db.execute("SELECT TOTAL(exchanges) FROM steps").fetchone()[0])

    def compact(self) -> None:
        self._db.execute("VACUUM")


def differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """The dotted keys at which a stored record and a new one differ."""
    for key in old.keys() | new.keys():
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            yield from differences(old[key], new[key], f"{prefix}{key}.")
        elif old.get(key) != new.get(key):
            yield prefix + key
