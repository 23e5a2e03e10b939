"""A full disk, a locked database, a faulty policy and hostile names all end in a plain message."""

import errno
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from marketplace import database
from marketplace.config.compose import configure
from marketplace.errors import StorageError
from tests.helpers import BARE, on, patients, set_policy, tables

ESCAPE = "\x1b[2J\x9b\u202e"
RAW = re.compile("[\x1b\x9b\u202e]")


def full(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("command", ["value", "simulate", "provision", "inspect"])
def test_a_full_disk_is_named_and_leaves_no_draft(cli, market, monkeypatch, command):
    patients(0).to_csv("t.csv", index=False)
    arguments = {
        "value": [*on(market), "out=out"],
        "simulate": ["out=out"],
        "provision": ["--address", "127.0.0.1:9", "--seller", "a", "--buyer", "b", "--out", "out"],
        "inspect": ["t.csv", "--dictionary", "out.yaml"],
    }[command]
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        status, _, errors = cli(command, *arguments)
    assert status and re.search("out.*: No space left on device; free some space", errors)
    assert not list(Path().rglob(".draft-*"))
    assert cli(command, *arguments)[0] == 0


def test_a_database_that_cannot_grow_is_named():
    with closing(database.connect(Path("t.db"), ["CREATE TABLE t (n)"], 1)) as db:
        db.execute("PRAGMA max_page_count = 3")
        with pytest.raises(StorageError, match=r"t\.db: .*full; free some space"):
            db.executemany("INSERT INTO t VALUES (?)", [(bytes(100_000),)])


@pytest.mark.parametrize("file", ["out/study.db", "out/parties/a/ledger.db"])
@pytest.mark.parametrize("lock", ["EXCLUSIVE", "IMMEDIATE"])
def test_a_locked_database_is_named(cli, market, monkeypatch, file, lock):
    monkeypatch.setattr(database, "_PATIENCE", 0.05)
    assert cli("quote", *on(market), *BARE, "budget=100", "out=out")[0] == 0
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        db.execute(f"BEGIN {lock}")
        status, _, errors = cli("accept", "out")
    assert status and f"{file}: database is locked; close the program" in errors
    assert "Traceback" not in errors and cli("accept", "out")[0] == 0


DOUBLING = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60)
)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("buyers: " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("price: 2024-02-30", "'price'"),
        ("price: !!timestamp 2024-02-30", "day is out of range|day 30 must be in range"),
        ("price: !!int x", "not valid YAML"),
        ("buyers: &a [*a]", "'buyers"),
        ("max_rows: " + "9" * 5000, "'max_rows'"),
        (DOUBLING, "unknown entry 'a0'"),
    ],
    ids=range(7),
)
def test_a_policy_that_yaml_cannot_digest_is_named(cli, market, text, says):
    set_policy(market, "a", text)
    status, _, errors = cli("value", *on(market))
    assert status == 2 and "a.yaml" in errors and re.search(says, errors)


def test_no_setting_expands_a_name():
    name = "${oc.env:HOME}"
    typed = [
        f"data.ignore=['{name}']",
        f"data.group='{name}'",
        f"exclude=['{name}']",
        f"data.label='{name}'",
    ]
    settings = configure(typed)
    assert [*settings.data.ignore, settings.data.group, *settings.exclude, settings.data.label] == [
        name
    ] * 4


def test_errors_spell_out_what_a_terminal_would_obey(cli):
    Path("t.csv").write_text(f'a{ESCAPE},label\n1,x\n2,y\n"3{ESCAPE}\nerror: forged",x\n')
    status, _, errors = cli("inspect", "t.csv")
    assert status == 2 and not RAW.search(errors) and len(errors.splitlines()) == 1
    assert "'a\\u001b[2J" in errors


def test_warnings_pages_and_proposals_do_too(cli):
    def rows(seed):
        frame = patients(seed).replace({"ward": {"east": f"east{ESCAPE}"}})
        return frame.rename(columns={"ward": f"ward{ESCAPE}"}).replace({"Ill": f"Ill{ESCAPE}"})

    odd = rows(1).rename(columns={"age": f"age{ESCAPE}"})
    market = tables("m", **{f"a{ESCAPE}": rows(0), "b": odd, "buyer": rows(2)})
    rows(3).assign(**{f"ward{ESCAPE}": "new"}).to_csv("new.csv", index=False)
    said = [
        cli("train", *market, *BARE[1:], "mixture={b:1}", "budget=100", "out=out"),
        cli("predict", "out", "new.csv"),
        cli("inspect", "m/buyer.csv", "--dictionary", "d.yaml"),
        cli("match", "m/sellers/b.csv", "d.yaml"),
    ]
    assert [status for status, *_ in said] == [0] * 4 and "knows none" in said[1][2]
    pages = [Path("out/report.html"), Path("d.yaml"), *Path("out").rglob("privacy.html")]
    for text in [out + errors for _, out, errors in said] + [page.read_text() for page in pages]:
        assert not RAW.search(text)
