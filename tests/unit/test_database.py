import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from marketplace import database
from marketplace.database import connect
from marketplace.errors import InputError

PATH, TABLES = Path("t.db"), ["CREATE TABLE t (n INTEGER)"]
UPGRADES = {
    1: lambda db: db.execute("UPDATE t SET n = n + 1"),
    2: lambda db: db.execute("UPDATE t SET n = n * 10"),
}


def write(version):
    with closing(connect(PATH, TABLES, version)) as db:
        db.execute("INSERT INTO t VALUES (1)")


def content(db):
    with closing(db):
        return db.execute("SELECT n, user_version FROM t, pragma_user_version").fetchone()


@pytest.mark.parametrize(("version", "number"), [(1, 20), (2, 10), (3, 1)])
def test_a_file_goes_through_the_later_upgrades_once_and_in_order(version, number):
    write(version)
    assert [content(connect(PATH, TABLES, 3, UPGRADES)) for _ in range(2)] == [(number, 3)] * 2


def test_an_upgrade_that_fails_leaves_the_file_as_it_was():
    write(1)
    with pytest.raises(InputError, match=r"t\.db cannot be opened"):
        connect(PATH, TABLES, 3, UPGRADES | {2: lambda db: db.execute("DROP TABLE absent")})
    assert content(sqlite3.connect(PATH)) == (1, 1)


def test_a_read_only_file_is_upgraded_in_memory_and_takes_no_write(monkeypatch):
    write(1)
    # The mode of a file would not hold back root.
    read_only = {PATH: f"file:{PATH}?mode=ro"}
    monkeypatch.setattr(
        database,
        "_open",
        lambda path: sqlite3.connect(read_only.get(path, path), isolation_level=None, uri=True),
    )
    db = connect(PATH, TABLES, 3, UPGRADES)
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        db.execute("DELETE FROM t")
    assert (content(db), content(sqlite3.connect(PATH))) == ((20, 3), (1, 1))
