"""Versioned SQLite files."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any

from marketplace.errors import InputError, StorageError

Upgrades = Mapping[int, Callable[[sqlite3.Connection], None]]  # each from its format to the next
_PATIENCE = 30.0  # seconds to wait for another connection's lock
_CURES = {
    sqlite3.SQLITE_BUSY: "close the program that holds it, or wait until that is done",
    sqlite3.SQLITE_FULL: "free some space on that disk",
    sqlite3.SQLITE_IOERR: "see that the disk is sound and has space",
    sqlite3.SQLITE_CANTOPEN: "see that you may write to its folder, and that the disk has space",
    sqlite3.SQLITE_READONLY: "get the right to write to it and to its folder",
    sqlite3.SQLITE_CORRUPT: "put back a sound copy",
}


class DatabaseError(StorageError, sqlite3.OperationalError):
    """A fault of the file or of its disk, and not of a statement."""


class _Connection(sqlite3.Connection):
    path: Path | str

    def execute(self, *statement: Any) -> sqlite3.Cursor:
        with _explained(self.path):
            return super().execute(*statement)

    def executemany(self, *statement: Any) -> sqlite3.Cursor:
        with _explained(self.path):
            return super().executemany(*statement)


@contextmanager
def _explained(path: Path | str) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if (code := getattr(error, "sqlite_errorcode", 0) & 0xFF) not in _CURES:
            raise
        found = DatabaseError(f"{path}: {error}; {_CURES[code]}, and give the command again")
        found.sqlite_errorcode = code
        raise found from None


def connect(
    path: Path, tables: Sequence[str], version: int, upgrades: Upgrades = MappingProxyType({})
) -> sqlite3.Connection:
    """Open `path` in format `version`, creating `tables` if it is new.

    An older file goes through its `upgrades` in one transaction, so they must not commit, as
    `executescript` does. If it is read-only, a copy in memory is upgraded, and is read-only too.
    A file of another kind is left untouched.
    """
    try:
        with ExitStack() as unless_returned:
            db = _open(path)
            unless_returned.callback(db.close)
            if _is_new(db):
                _create(db, tables, version)
            if not 1 <= (found := _format(db)) <= version:
                raise InputError(
                    f"{path} has format {found}; this fedmarket reads up to format {version}"
                )
            try:
                _upgrade(db, upgrades)
            except sqlite3.OperationalError as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_READONLY:
                    raise
                return _upgraded_copy(db, upgrades)
            unless_returned.pop_all()
            return db
    except DatabaseError:
        raise
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} cannot be opened: {error}") from None


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """All or nothing, and no other writer in between. If it does not raise, all is committed.

    An inner one is undone alone if it fails, and is otherwise committed with the outer.
    """
    inner = db.in_transaction
    db.execute("SAVEPOINT part" if inner else "BEGIN IMMEDIATE")
    try:
        yield
        # Unlike `db.commit()`, these fail if SQLite has given the transaction up meanwhile.
        db.execute("RELEASE part" if inner else "COMMIT")
    except BaseException:
        _undo(db, ("ROLLBACK TO part", "RELEASE part") if inner else ("ROLLBACK",))
        raise


def _undo(db: sqlite3.Connection, statements: Sequence[str]) -> None:
    """A transaction that stayed open would take in all later ones, and commit none of them."""
    try:
        for statement in statements if db.in_transaction else ():
            db.execute(statement)
    except sqlite3.Error:
        db.close()


def _open(path: Path | str) -> sqlite3.Connection:
    with _explained(path):
        db = _Connection(path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False)
    db.path = path
    return db


def _is_new(db: sqlite3.Connection) -> bool:
    return db.execute("SELECT 1 FROM sqlite_master").fetchone() is None


def _format(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchone()[0]


def _create(db: sqlite3.Connection, tables: Sequence[str], version: int) -> None:
    with transaction(db):
        if _is_new(db):  # Another process may have come first.
            for statement in (*tables, f"PRAGMA user_version = {version:d}"):
                db.execute(statement)


def _upgrade(db: sqlite3.Connection, upgrades: Upgrades) -> None:
    if _format(db) not in upgrades:
        return
    with transaction(db):
        while (found := _format(db)) in upgrades:  # Another process may have come first.
            db.execute(f"PRAGMA user_version = {found + 1:d}")  # A read-only file fails here.
            upgrades[found](db)


def _upgraded_copy(db: sqlite3.Connection, upgrades: Upgrades) -> sqlite3.Connection:
    db.backup(copy := _open(":memory:"))
    _upgrade(copy, upgrades)
    copy.execute("PRAGMA query_only = ON")
    return copy
