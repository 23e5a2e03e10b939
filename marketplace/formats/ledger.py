"""The formats of ledger.db, and of what it keeps."""

import json
import sqlite3
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from random import SystemRandom

import numpy as np
from safetensors.numpy import load, save

from marketplace.files import sync_folder, write_whole
from marketplace.privacy.guarantee import precision_of
from marketplace.seeds import key_of


def _move_log(db: sqlite3.Connection) -> None:
    """Version 0.1.0 logged to the table `sent`. Its entries go before those in sent.jsonl.

    The file is written first, so a crash loses no entry, and a second try finds them in place.
    """
    names = "time", "study", "kind", "size", "sha256"
    rows = db.execute(f"SELECT {', '.join(names)} FROM sent ORDER BY rowid")
    entries = ({"format": 2, **dict(zip(names, row, strict=True))} for row in rows)
    if older := "".join(json.dumps(entry) + "\n" for entry in entries).encode():
        if not (file := db.execute("PRAGMA database_list").fetchone()[2]):
            raise sqlite3.OperationalError("a user who may write to it must open it once")
        log = Path(file).with_name("sent.jsonl")
        newer = log.read_bytes() if log.exists() else b""
        if not newer.startswith(older):
            write_whole(log, older + newer)
            sync_folder(log.parent)
    db.execute("DROP TABLE sent")


def _by_person(db: sqlite3.Connection) -> None:
    """Format 2 added up epsilons for the whole file. All who are in it start from that total.

    A study whose training had begun has paid for the rest of it, with three quarters of its budget.
    """
    db.execute("CREATE TABLE charges (time TEXT, study TEXT, precision REAL, delta REAL)")
    query = "SELECT MAX(time), study, TOTAL(epsilon), TOTAL(delta) FROM spent GROUP BY study"
    studies = db.execute(query).fetchall()
    charges = [
        (time, study, precision_of(epsilon, max(delta, 1e-6)), delta)
        for time, study, epsilon, delta in studies
    ]
    db.executemany("INSERT INTO charges VALUES (?, ?, ?, ?)", charges)
    db.execute("DROP TABLE spent")
    worst = max(precision_of(sum(own[2] for own in studies)), sum(own[2] for own in charges))
    kept = {"most spent": repr(worst)}
    for key, content in db.execute("SELECT * FROM kept WHERE key LIKE 'account/%'").fetchall():
        old = json.loads(content)
        guarantee, rounds = old["guarantee"], old["drawn"].get("training", 0)
        paid = precision_of(old["charged"], guarantee["delta"])
        shares = {"summaries": paid / 4, "prepaid": paid * 3 / 4, "drawn": rounds * 4 / 3}
        kept[key] = json.dumps(
            {"format": 2, "guarantee": guarantee} | (shares if rounds else {"summaries": paid})
        )
    rows = [(key, text.encode()) for key, text in kept.items()]
    db.executemany("INSERT OR REPLACE INTO kept VALUES (?, ?)", rows)


UPGRADES = {1: _move_log, 2: _by_person}


def cells_of(
    summary: Mapping[str, np.ndarray],
    key: str,
    once: Callable[[str, Callable[[], bytes]], bytes],
    labels: np.ndarray,
    classes: int,
) -> np.ndarray:
    """The class of each point of a summary that `release=dp` keeps under `key`.

    Version 0.1.0 did not keep them. Finding them takes the rows' `labels`, so it cannot be done
    when the ledger opens. What is found is kept too, since a second draw would tell more.
    """
    if "cells" in summary:
        return summary["cells"]

    def find() -> bytes:
        points = len(summary["mass"])
        return save({"cells": kept_cells(labels, classes, summary["point_of_row"], points)})

    return load(once(key_of(key, "cells"), find))["cells"]


def kept_cells(cells: np.ndarray, count: int, point_of_row: np.ndarray, points: int) -> np.ndarray:
    """Which of `count` cells a summary's points stand for, found again from the rows' `cells`.

    A point without rows is an empty cell that noise lifted over the bar. Points are in the order
    of their cells, and every empty cell between its neighbours was as likely to be that one. A
    draw among those thus has exactly the distribution of the answer, and so has its guarantee.
    """
    kept, used = np.empty(points, dtype=np.int64), point_of_row >= 0
    kept[point_of_row[used]] = cells[used]
    empty = np.setdiff1d(np.arange(count), cells)
    known = [(-1, -1), *((n, kept[n]) for n in np.unique(point_of_row[used])), (points, count)]
    for (start, low), (end, high) in pairwise(known):
        between = empty[(low < empty) & (empty < high)].tolist()
        kept[start + 1 : end] = sorted(SystemRandom().sample(between, end - start - 1))
    return kept
