"""No answer leaves before its charge is on the disk, whatever stands in the way of a commit."""

import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from marketplace import database
from marketplace.config.settings import ReleaseSettings
from marketplace.federation.envelope import Envelope
from marketplace.federation.messages import Payload
from marketplace.federation.profile import Describe, Terms
from marketplace.party.ledger import LEDGER_FILE, LOG_FILE, Ledger
from marketplace.party.policy import Policy
from marketplace.privacy.guarantee import precision_of
from seller_client import Seller
from tests.helpers import patients

STATE = Path("state")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(database, "_PATIENCE", 0.02)


@pytest.fixture
def seller():
    patients(0, 60).to_csv("a.csv", index=False)
    with closing(Seller("a", Path("a.csv"), Policy(trusted="*"), STATE)) as seller:
        yield seller


@pytest.fixture
def ledger():
    with closing(Ledger(STATE)) as ledger:
        yield ledger


@contextmanager
def reader():
    """Its lock lets a transaction begin and write, but not commit."""
    with closing(sqlite3.connect(STATE / LEDGER_FILE, isolation_level=None)) as db:
        db.execute("BEGIN")
        db.execute("SELECT * FROM charges").fetchall()
        yield


def on_disk():
    with closing(Ledger(STATE)) as restarted:
        return round(restarted.charged("ab"), 9)


def half_of(*epsilons):
    """A profile takes that much of a release."""
    return round(sum(map(precision_of, epsilons)) / 2, 9)


def question(epsilon):
    release = ReleaseSettings(name="dp", t=0.5, k=1, sigma=1, power=2, epsilon=epsilon)
    terms = Terms(study="ab", seed=0, pilot=60, release=release, labelled=True)
    parts = {"labels": True, "categories": [], "moments": "none", "columns": [], "target": False}
    return Envelope([Payload.of(Describe(terms=terms, task="classification", **parts))])


def test_a_reader_holds_an_answer_back_and_later_answers_are_charged(seller):
    first, second = question(2), question(3)
    with reader():
        for asked in (first, first, second):
            reply = seller.answer(asked)
            assert (reply.status, reply.payloads) == ("failed", [])
    assert on_disk() == 0
    assert seller.answer(second).status == "ok" and on_disk() == half_of(3)
    assert seller.answer(first).status == "ok" and on_disk() == half_of(3, 2)
    with reader():  # What is paid for needs no commit.
        assert seller.answer(question(2)).status == "ok"


def test_an_answer_that_cannot_be_logged_stays_and_is_paid_for_once(seller):
    asked = question(2)
    (STATE / LOG_FILE).mkdir()
    for _ in range(2):
        reply = seller.answer(asked)
        assert (reply.status, reply.payloads) == ("failed", [])
    (STATE / LOG_FILE).rmdir()
    assert seller.answer(asked).status == "ok" and on_disk() == half_of(2)
    assert [entry["kind"] for entry in seller.ledger.sent()] == ["describe"]


def test_each_write_commits_or_raises(ledger):
    ledger.record("ab", 1, 0)
    writes = [
        lambda: ledger.keep("key", b"kept"),
        lambda: ledger.record("ab", 2, 0),
        lambda: ledger.forget("key"),
    ]
    for write in writes:
        with reader(), pytest.raises(sqlite3.OperationalError, match="locked"):
            write()
    assert (ledger.recall("key"), ledger.charged("ab"), on_disk()) == (None, 1, 1)
    assert [write() for write in writes] == [None] * 3 and on_disk() == 3


def test_a_part_that_fails_is_undone_though_the_whole_goes_on(ledger):
    def make():
        ledger.record("ab", 1, 0)
        raise ValueError

    with ledger.transaction():
        ledger.record("ab", 2, 0)
        with pytest.raises(ValueError):
            ledger.once("key", make)
    assert on_disk() == 2


def test_a_transaction_that_sqlite_gave_up_does_not_pass_for_committed():
    with closing(database.connect(Path("t.db"), ["CREATE TABLE t (n UNIQUE)"], 1)) as db:
        with pytest.raises(sqlite3.OperationalError), database.transaction(db):
            db.execute("INSERT INTO t VALUES (1)")
            with pytest.raises(sqlite3.IntegrityError):  # A full disk rolls back in the same way.
                db.execute("INSERT OR ROLLBACK INTO t VALUES (1)")
        assert db.execute("SELECT * FROM t").fetchall() == []
