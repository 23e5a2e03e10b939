"""The owner's records: what left the machine, the privacy spent, and what must be reused."""

import hashlib
import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from marketplace.config.settings import ReleaseSettings
from marketplace.database import connect, transaction
from marketplace.errors import broken
from marketplace.party.policy import Policy

LEDGER_FILE = "ledger.db"
_TABLES = (
    "CREATE TABLE sent (time TEXT, study TEXT, kind TEXT, size INTEGER, sha256 TEXT)",
    "CREATE TABLE kept (key TEXT PRIMARY KEY, content BLOB)",
    "CREATE TABLE spent (time TEXT, study TEXT, epsilon REAL, delta REAL, unused TEXT)",
)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Ledger:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._db = connect(folder / LEDGER_FILE, _TABLES, version=1)
        self.secret = self.once("secret", lambda: secrets.token_bytes(32))

    def close(self) -> None:
        self._db.close()

    def transaction(self) -> AbstractContextManager[None]:
        return transaction(self._db)

    def recall(self, key: str) -> bytes | None:
        row = self._db.execute("SELECT content FROM kept WHERE key = ?", (key,)).fetchone()
        return None if row is None else row[0]

    def keep(self, key: str, content: bytes) -> None:
        self._db.execute("INSERT OR REPLACE INTO kept VALUES (?, ?)", (key, content))

    def once(self, key: str, make: Callable[[], bytes]) -> bytes:
        """What `make` returned the first time. If it fails, all that it recorded is undone."""
        with self.transaction():
            if (content := self.recall(key)) is None:
                self.keep(key, content := make())
            return content

    def spent(self) -> tuple[float, float]:
        """Epsilon and delta, each added up over all releases."""
        return self._db.execute("SELECT TOTAL(epsilon), TOTAL(delta) FROM spent").fetchone()

    def charge(
        self, study: str, release: ReleaseSettings, policy: Policy, unused: str | None = None
    ) -> None:
        """Pay for one release. `unused` names a part of it that `redeem` can claim, once."""
        epsilon, delta = self.spent()
        if epsilon + release.epsilon > policy.max_epsilon + 1e-9:
            detail = f"{epsilon:g} of {policy.max_epsilon:g} is spent; {release.epsilon:g} is asked"
            raise broken("max_epsilon", detail)
        if delta + release.delta > policy.max_delta * (1 + 1e-9):
            raise broken("max_delta", f"{delta:g} of {policy.max_delta:g} is spent")
        row = _now(), study, release.epsilon, release.delta, unused
        self._db.execute("INSERT INTO spent VALUES (?, ?, ?, ?, ?)", row)

    def redeem(self, unused: str) -> bool:
        claim = self._db.execute("UPDATE spent SET unused = NULL WHERE unused = ?", (unused,))
        return claim.rowcount > 0

    def log(self, study: str, kind: str, content: bytes) -> None:
        row = _now(), study, kind, len(content), hashlib.sha256(content).hexdigest()
        self._db.execute("INSERT INTO sent VALUES (?, ?, ?, ?, ?)", row)

    def sent(self) -> list[dict[str, Any]]:
        cursor = self._db.execute("SELECT * FROM sent ORDER BY rowid")
        return [dict(zip((c[0] for c in cursor.description), row, strict=True)) for row in cursor]
