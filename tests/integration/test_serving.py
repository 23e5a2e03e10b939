"""The examples of docs/export.md run as written."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pandas as pd
import pytest

from marketplace import api
from tests.exported import export
from tests.helpers import neighbouring_ports, patients, shell, tables, wait_for
from tests.integration.test_docs import blocks

pytestmark = pytest.mark.usefixtures("rough_verdicts")


@pytest.fixture
def cars(cli):
    """A small study of the tutorial's market, exported by the page's command."""
    exec(blocks("tutorial.md", "Make a market")[0][1], {})
    small = "mixture={usa:1}", "budget=100", "training.rounds=3", "model.args.trees=3"
    api.train("market.path=cars", "data.label=mpg", *small, out="study")
    assert cli(*blocks("export.md")[0][1].split()[1:])[0] == 0


def test_the_file_runs_in_onnx_runtime(cars):
    exec(blocks("export.md", "Running it")[0][1], names := {})
    assert names["predictions"] == pytest.approx(api.predict("study", "new.csv"), rel=1e-5)


@contextmanager
def served():
    """It gives the page's request, for the port that the server has."""
    assert shutil.which("mlflow"), "put an environment with MLflow on the PATH"
    port = str(neighbouring_ports())
    script, serve, ask = (c.replace("5001", port) for _, c in blocks("export.md", "Serving it"))
    Path("wrap.py").write_text(script)
    path = f"{Path(shutil.which('mlflow')).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": ""}
    server = subprocess.Popen(["sh", "-ec", serve], env=environment, start_new_session=True)

    def ready():
        assert server.poll() is None, "the server has ended"
        return not shell("curl", "-sf", f"http://127.0.0.1:{port}/ping", check=False).returncode

    try:
        wait_for(ready, "MLflow", 180)
        yield ask, f"http://127.0.0.1:{port}/invocations"
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


@pytest.mark.serving
def test_mlflow_answers_the_request_of_the_manual(cars):
    with served() as (ask, _):
        reply = json.loads(shell("sh", "-c", ask).stdout)
    row = {name: own[0] for name, own in json.loads(ask.split("'")[-2])["inputs"].items()}
    promised = api.load_model("study").predict(pd.DataFrame(row, dtype=float))
    assert reply["predictions"]["prediction"] == pytest.approx(promised, rel=1e-5)


@pytest.mark.serving
def test_mlflow_serves_categories_and_classes(cli):
    words = tables("m", buyer=patients(0, 60), a=(rows := patients(1)))
    api.train(*words, "mixture={a:1}", "budget=100", "training.rounds=3", out=(study := "study"))
    inputs = {}
    for own in export(cli, study).get_inputs():
        cells = rows[[own.name]].fillna("") if own.type == "tensor(string)" else rows[[own.name]]
        inputs[own.name] = json.loads(cells.to_json(orient="values"))
    with served() as (_, address):
        reply = httpx.post(address, json={"inputs": inputs}, trust_env=False).json()["predictions"]
    model = api.load_model(study)
    assert any(isinstance(cells[0][0], str) for cells in inputs.values())
    assert reply["prediction"] == model.predict(rows).tolist()
    assert reply["probabilities"] == pytest.approx(model.predict_proba(rows), abs=1e-5)
