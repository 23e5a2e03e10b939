"""study.db: each step is written as it ends, so that a study can resume after any of them."""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from marketplace.database import connect, transaction
from marketplace.federation.messages import Arrays

STORE_FILE = "study.db"
# The step that holds the settings, the handshake and the releases. Until all have come, nothing is
# stored, so a corrected command can use the same folder. Format 2 adds the key "typed" to it.
INTAKE = "intake"
# The steps that hold the quote, its acceptance, the sale that follows training, and the result.
QUOTE, ACCEPTANCE, SOLD, RESULT = "quote", "acceptance", "sold", "result"
NOISY_ROUNDS = "noisy rounds"  # of formal training under `privacy.epsilon`
PLACE = "place"  # the settings by which `accept` finds the parties again
_TABLES = (
    "CREATE TABLE steps (key TEXT PRIMARY KEY, body TEXT, exchanges INTEGER)",
    "CREATE TABLE arrays (key TEXT, name TEXT, content BLOB, PRIMARY KEY (key, name))",
)


class Store:
    """A step has a JSON body, named arrays, and the number of exchanges that it took."""

    def __init__(self, path: Path) -> None:
        self._db = connect(path, _TABLES, version=2)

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

    def is_sold(self) -> bool:
        """Whether the purchase is final. In format 1, only its delivery shows that."""
        return self.get(SOLD) is not None or self.get("delivery") is not None

    def clear(self) -> None:
        """Forget every step, but not the number of exchanges that they took."""
        with self.transaction():
            spent = self.exchanges()
            self._db.execute("DELETE FROM steps")
            self._db.execute("DELETE FROM arrays")
            self.put("withdrawn", True, exchanges=spent)

    def drop_arrays(self, prefix: str) -> None:
        self._db.execute("DELETE FROM arrays WHERE instr(key, ?) = 1", (prefix,))

    def exchanges(self) -> int:
        return int(self._db.execute("SELECT TOTAL(exchanges) FROM steps").fetchone()[0])

    def compact(self) -> None:
        self._db.execute("VACUUM")
