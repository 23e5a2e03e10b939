"""The examples of docs/extending.md, added to a copy of the source as the page says."""

import json
import os
import re
import shlex
import shutil
import sys
from contextlib import closing

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file
from sklearn.metrics import top_k_accuracy_score
from sklearn.neighbors import NearestCentroid

from buyer_client.buyer import Buyer
from marketplace.party.policy import Policy
from marketplace.study.store import RELEASES, STORE_FILE, Store
from tests.helpers import ROOT, result_in, shell

COPIED = "marketplace", "strategies", "seller_client", "buyer_client", "conf"
# Runs the commands, and notes which rows and which sellers' weights went into each model.
DRIVER = """
import contextlib, json, sys
import numpy as np
from marketplace.cli.main import main
from marketplace.learning.learners.nearest_mean import NearestMean
from median import Median

seen = {"x": [], "y": [], "start": [], "local": []}
step, combine = NearestMean.local_step, Median.combine

def watched_step(self, x, y, job):
    seen["x"].extend(x[job.rows]), seen["y"].extend(y[job.rows])
    return step(self, x, y, job)

def watched_combine(self, update):
    if self.courses[0].source == "stock":
        seen["start"].append(update.start.copy()), seen["local"].append(update.local.copy())
    return combine(self, update)

NearestMean.local_step, Median.combine = watched_step, watched_combine
for command in json.loads(sys.argv[1]):
    with open(f"{command[0]}.txt", "a") as file, contextlib.redirect_stdout(file):
        assert main(command) == 0, command
np.savez("seen.npz", **seen)
"""


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder, commands = tmp_path_factory.mktemp("checkout"), []
    for name in COPIED:
        shutil.copytree(ROOT / name, folder / name)
    page = (ROOT / "docs/extending.md").read_text()
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, flags=re.DOTALL):
        if language == "sh":
            commands += [shlex.split(line)[1:] for line in code.splitlines()]
        else:
            with (folder / re.match(r"# (\S+)\n", code)[1]).open("x") as new_file:
                new_file.write(code)
    env = os.environ | {"PYTHONPATH": str(folder), "XDG_STATE_HOME": str(folder / "xdg")}
    shell(sys.executable, "-c", DRIVER, json.dumps(commands), cwd=folder, env=env)
    return folder


def scaled_rows(checkout, party, study):
    with safe_open(checkout / study / "model.safetensors", "np") as file:
        layout = json.loads(file.metadata()["fedmarket"])["layout"]
    rows = np.load(checkout / f"digits/{party}.npz")
    return (rows["x"].reshape(len(rows["y"]), -1) - layout["centre"]) / layout["scale"], rows["y"]


def linear_model(study):
    bias, matrix = sorted(load_file(study / "model.safetensors").values(), key=np.ndim)
    return matrix, bias


def check_the_metric(checkout):
    x, y = scaled_rows(checkout, "buyer", "top-two-study")
    buyer = Buyer("buyer", checkout / "digits/buyer.npz", Policy(), checkout / "state")
    held_out = np.setdiff1d(np.arange(len(y)), buyer.offered)
    matrix, bias = linear_model(checkout / "top-two-study")
    logits = x[held_out] @ matrix.T + bias
    one, two = (top_k_accuracy_score(y[held_out], logits, k=k) for k in (1, 2))
    assert result_in(checkout / "top-two-study")["achieved"]["score"] == pytest.approx(two)
    assert two > one and "top-two accuracy" in (checkout / "run.txt").read_text()


def check_the_learner(checkout):
    seen, result = np.load(checkout / "seen.npz"), result_in(checkout / "nearest-study")
    assert len(seen["y"]) == sum(result["rows"].values()) and result["achieved"]["score"] > 0.8
    pooled = NearestCentroid().fit(seen["x"].reshape(len(seen["y"]), -1), seen["y"])
    expected = pooled.predict(scaled_rows(checkout, "buyer", "nearest-study")[0])
    assert (checkout / "predict.txt").read_text().split() == list(map(str, expected))


def check_the_release(checkout):
    with closing(Store(checkout / "means-study" / STORE_FILE)) as store:
        sent = store.arrays(RELEASES)
    x, y = scaled_rows(checkout, "sellers/a", "nearest-study")
    assert sent["mass/a"].tolist() == np.bincount(y).tolist()
    means = np.array([x[y == digit].mean(axis=0) for digit in range(5)])
    moved = sent["points/a"][:, : x.shape[1]] / 0.5  # Eq. 6 halves the points and shifts them.
    assert moved - moved[0] == pytest.approx(means - means[0], abs=1e-4)
    result = result_in(checkout / "means-study")
    assert result["privacy"]["release"] == "class_means" and result["sellers"]["a"]["distance"] > 0


def check_the_strategy(checkout):
    seen = np.load(checkout / "seen.npz")
    weights, velocity = seen["start"][0], 0
    assert len(seen["local"]) == 3
    for local in seen["local"]:
        ordered = np.sort(local, axis=0)
        middle = (ordered[len(local) // 2] + ordered[(len(local) - 1) // 2]) / 2
        velocity = 0.5 * velocity + middle - weights
        weights = weights + velocity
    matrix, bias = linear_model(checkout / "median-study")
    assert np.append(matrix, bias) == pytest.approx(weights, abs=1e-5)
    assert result_in(checkout / "median-study")["strategy"] == "custom"


@pytest.mark.filterwarnings("ignore:self.within_class_std_dev_")  # Some pixels are always blank.
def test_the_four_examples(checkout):
    """One test, since each of pytest's workers would otherwise run the commands again."""
    check_the_metric(checkout)
    check_the_learner(checkout)
    check_the_release(checkout)
    check_the_strategy(checkout)
