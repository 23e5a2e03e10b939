"""Versioned SQLite files."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from marketplace.errors import InputError


def connect(path: Path, tables: Sequence[str], version: int) -> sqlite3.Connection:
    """Open `path` of any format up to `version`, creating `tables` if it is new.

    A file of another kind is left untouched.
    """
    try:
        db = sqlite3.connect(path, timeout=600, isolation_level=None, check_same_thread=False)
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            with transaction(db):
                if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    for statement in (*tables, f"PRAGMA user_version = {version:d}"):
                        db.execute(statement)
        (found,) = db.execute("PRAGMA user_version").fetchone()
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} cannot be opened: {error}") from None
    if not 1 <= found <= version:
        db.close()
        raise InputError(f"{path} has format {found}; this fedmarket reads up to format {version}")
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """All or nothing, and no other writer in between. An inner one is part of the outer."""
    if db.in_transaction:
        yield
        return
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
    except BaseException:
        db.rollback()
        raise
    db.commit()
