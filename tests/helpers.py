import json
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from marketplace.federation.envelope import Envelope
from marketplace.learning.modelfile import load_model
from marketplace.learning.modelfolder import Bought, model_files, write_files
from marketplace.runtime.embedded import EmbeddedGrid

ROOT = Path(__file__).parent.parent
FEDMARKET = [sys.executable, "-m", "marketplace.cli"]
SHORT = "trials=6", "training.rounds=3", "training.epochs=2"  # for a test that names its model
QUICK = *SHORT, "model.args.trees=3", "model.args.depth=3"  # the default study, in small
BARE = *SHORT, "model=linear", "own_rows=false"  # The purchased model then stands alone.
CENTRES = np.random.default_rng(7).normal(size=(10, 12)) * 0.8


def blobs(rng, rows, classes=(0, 1, 2, 3), wrong=0.0):
    y = rng.choice(classes, rows)
    x = CENTRES[y] + rng.normal(size=(rows, CENTRES.shape[1]))
    return x.astype(np.float32), np.where(rng.random(rows) < wrong, (y + 1) % 4, y)


def write_party(path, rows):
    """As arrays or as a table, by the file's ending. Only tables get the default's trees."""
    arrays = dict(zip("xy", rows, strict=False))
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    else:
        frame = pd.DataFrame(arrays["x"]).add_prefix("x").assign(label=arrays["y"])
        frame.to_csv(path, index=False)


def write_market(folder, sellers, buyer, prices=None, ending="npz"):
    (folder / "sellers").mkdir(parents=True)
    for name, rows in {**{f"sellers/{n}": r for n, r in sellers.items()}, "buyer": buyer}.items():
        write_party(folder / f"{name}.{ending}", rows)
    if prices:
        (folder / "prices.yaml").write_text(json.dumps(prices))
    return folder


def set_policy(market, party, text):
    (market / "policies").mkdir(exist_ok=True)
    (market / "policies" / f"{party}.yaml").write_text(text)


def on(folder):
    return "market=folder", f"market.path={folder}"


def shell(*command, check=True, timeout=900, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options
    )
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def neighbouring_ports():
    while True:
        try:
            with socket.create_server(("127.0.0.1", 0)) as first:
                port = first.getsockname()[1]
                socket.create_server(("127.0.0.1", port + 1)).close()
                return port
        except OSError:
            continue


def wait_for(condition, what, seconds=600, pause=0.2):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return found


def rounds_done(out, stage):
    """The last stored round of any model in a stage of a running study."""
    try:
        with closing(sqlite3.connect(f"file:{out}/study.db?mode=ro", uri=True)) as db:
            rows = db.execute("SELECT body FROM steps WHERE key LIKE ?", (f"{stage}/%/rounds/%",))
            return max((int(body) for (body,) in rows), default=0)
    except sqlite3.Error:
        return 0


def noted(result, *codes):
    """The result's notes that have one of these codes."""
    return [note for note in result.notes if note.code in codes]


def codes(result):
    return [note.code for note in result.notes]


def answer(result):
    """What must not depend on the runtime or on faults. BLAS builds differ in the last digits."""
    kept = {key: result[key] for key in ("rows", "predicted", "achieved", "history", "exchanges")}
    return json.loads(json.dumps(kept), parse_float=lambda text: round(float(text), 8))


def result_in(out):
    return json.loads((Path(out) / "result.json").read_text())


def first_model_alone(study):
    """A folder in which the study's model.safetensors answers without its blend."""
    learner, weights, card = load_model(Path(study, "model.safetensors"))
    models = {card.model.name: Bought(learner, weights, weights)}
    write_files(Path("alone"), model_files(models, card.reading, None))
    return "alone"


def tamper(monkeypatch, change):
    """Pass each embedded reply through change(party, kind, envelope). None loses the reply."""
    pull = EmbeddedGrid.pull_messages

    def pulled(grid, ids):
        asked, kept = dict(grid._queue), []
        for reply in pull(grid, ids):
            request = Envelope.from_record(asked[reply.metadata.reply_to_message_id].content)
            kind = json.loads(request.payloads[0].body)["kind"]
            party = grid.workers[reply.metadata.src_node_id].name
            if (changed := change(party, kind, Envelope.from_record(reply.content))) is not None:
                reply.content = changed.to_record()
                kept.append(reply)
        return kept

    monkeypatch.setattr(EmbeddedGrid, "pull_messages", pulled)


def patients(seed, rows=200, shift=0.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"age": rng.normal(50 + shift, 10, rows), "dose": rng.normal(0, 1e-3, rows)}
    )
    frame["ward"] = rng.choice(["east", "west"], rows)
    ill = frame.dose * 1e3 + np.where(frame.ward == "east", 1, -1) > 0
    frame.loc[::17, "age"] = np.nan
    return frame.assign(label=np.where(ill, "Ill", "Well"))


def tables(folder, **frames):
    Path(folder, "sellers").mkdir(parents=True)
    for name, frame in frames.items():
        frame.to_csv(Path(folder, "" if name == "buyer" else "sellers", f"{name}.csv"), index=False)
    return on(folder)
