"""The owner's records: what left the machine, the privacy spent, and what must be reused."""

import errno
import hashlib
import json
import os
import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from marketplace.database import connect, transaction
from marketplace.errors import InputError
from marketplace.files import sync_folder, writing
from marketplace.formats.ledger import UPGRADES
from marketplace.privacy.guarantee import epsilon_of
from marketplace.records import now

LEDGER_FILE = "ledger.db"
WORST = "most spent"
# One line of JSON for each message. A commit in SQLite would take longer than a round of training.
LOG_FILE = "sent.jsonl"
_LOG_FORMAT = 2
_FIELDS = ("time", "study", "kind", "size", "sha256")
# Entries of the rounds survive the process at once, and a power cut once the system has written
# them, or the next entry of another kind has. Every other entry is on the disk before it is sent.
_ROUNDS = ("train", "sums", "gradient", "leaves")
_TABLES = (
    "CREATE TABLE kept (key TEXT PRIMARY KEY, content BLOB)",
    "CREATE TABLE charges (time TEXT, study TEXT, precision REAL, delta REAL)",
)


def by_study(sent: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """The log's entries for each study. The one that began last comes first."""
    found: dict[str, list[dict[str, Any]]] = {}
    for entry in sent:
        found.setdefault(entry["study"], []).append(entry)
    return dict(reversed(found.items()))


class Ledger:
    """A write is on the disk when it returns, or else when the transaction around it ends."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.folder = folder
        self._db = connect(folder / LEDGER_FILE, _TABLES, version=3, upgrades=UPGRADES)
        # By default, a power cut soon after a commit can bring its journal back, and so undo it.
        self._db.execute("PRAGMA synchronous = EXTRA")
        self.secret = self.once("secret", lambda: secrets.token_bytes(32))
        self._log_path = folder / LOG_FILE
        self._log: int | None = None  # opened by the first entry, so that a reader writes nothing

    def close(self) -> None:
        self._end_log()
        self._db.close()

    def transaction(self) -> AbstractContextManager[None]:
        return transaction(self._db)

    def recall(self, key: str) -> bytes | None:
        row = self._db.execute("SELECT content FROM kept WHERE key = ?", (key,)).fetchone()
        return None if row is None else row[0]

    def recall_all(self, prefix: str) -> dict[str, bytes]:
        """By the rest of their keys."""
        query = "SELECT key, content FROM kept WHERE instr(key, ?) = 1"
        return {k.removeprefix(prefix): own for k, own in self._db.execute(query, (prefix,))}

    def recall_between(self, first: str, end: str) -> list[bytes]:
        query = "SELECT content FROM kept WHERE key >= ? AND key < ?"
        return [content for (content,) in self._db.execute(query, (first, end))]

    def keep(self, key: str, content: bytes) -> None:
        with self.transaction():
            self._db.execute("INSERT OR REPLACE INTO kept VALUES (?, ?)", (key, content))

    def once(self, key: str, make: Callable[[], bytes]) -> bytes:
        """What `make` returned the first time. If it fails, all that it recorded is undone."""
        if (content := self.recall(key)) is not None:
            return content
        with self.transaction():
            if (content := self.recall(key)) is None:
                self.keep(key, content := make())
            return content

    def forget(self, prefix: str) -> None:
        with self.transaction():
            self._db.execute("DELETE FROM kept WHERE instr(key, ?) = 1", (prefix,))

    def record(self, study: str, precision: float, delta: float) -> None:
        """What a study has cost the people who paid most for it."""
        with self.transaction():
            row = now(), study, precision, delta
            self._db.execute("INSERT INTO charges VALUES (?, ?, ?, ?)", row)

    def charged(self, study: str) -> float:
        query = "SELECT TOTAL(precision) FROM charges WHERE study = ?"
        return self._db.execute(query, (study,)).fetchone()[0]

    def worst(self) -> float:
        """The most precision that any one person has spent."""
        return float(self.recall(WORST) or 0)

    def delta(self) -> float:
        return self._db.execute("SELECT TOTAL(delta) FROM charges").fetchone()[0]

    def spent(self) -> tuple[float, float]:
        """The epsilon and the delta of the person who has spent most, over all studies."""
        return epsilon_of(self.worst()), self.delta()

    def spending(self) -> dict[str, float]:
        """The epsilon of each study alone."""
        query = "SELECT study, TOTAL(precision) FROM charges GROUP BY study"
        return {study: epsilon_of(precision) for study, precision in self._db.execute(query)}

    def log(self, study: str, kind: str, content: bytes) -> None:
        row = now(), study, kind, len(content), hashlib.sha256(content).hexdigest()
        line = json.dumps({"format": _LOG_FORMAT, **dict(zip(_FIELDS, row, strict=True))}) + "\n"
        try:
            with writing(self._log_path):
                self._append(line, sync=kind not in _ROUNDS)
        except OSError:
            self._end_log()
            raise

    def _append(self, line: str, sync: bool) -> None:
        if self._log is None:
            self._log = os.open(self._log_path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o644)
            sync_folder(self._log_path.parent)
            size = os.fstat(self._log).st_size
            if size and os.pread(self._log, 1, size - 1) != b"\n":  # The last line was cut.
                line = "\n" + line
        if os.write(self._log, line.encode()) < len(line):
            raise OSError(errno.ENOSPC, "it could not take a whole entry")
        if sync:
            os.fsync(self._log)

    def _end_log(self) -> None:
        if self._log is not None:
            os.close(self._log)
            self._log = None

    def sent(self) -> list[dict[str, Any]]:
        """Every entry, oldest first. A line that was cut short stands for no message that left."""
        entries = []
        lines = self._log_path.read_bytes().splitlines() if self._log_path.exists() else []
        for line in lines:
            try:
                entry = json.loads(line)
            except ValueError:
                continue
            if not isinstance(entry, dict) or entry.get("format") != _LOG_FORMAT:
                raise InputError(f"{self._log_path} has an entry that is not of format 2")
            entries.append({name: entry.get(name) for name in _FIELDS})
        return entries
