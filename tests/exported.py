"""Uses an exported model as a user would, with nothing but ONNX Runtime and the file's cells."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from marketplace.export.check import session


def export(cli, study):
    status, _, errors = cli("export", study, "--output", "model.onnx")
    assert (status, errors) == (0, "")
    return session(Path("model.onnx").read_bytes())


def metadata(runner):
    return {key: json.loads(own) for key, own in runner.get_modelmeta().custom_metadata_map.items()}


def run(runner, rows):
    """`rows` is an array, or a frame of the cells as they were written."""
    feed = {}
    for own in runner.get_inputs():
        if isinstance(rows, np.ndarray):
            feed[own.name] = rows.astype(np.float32)
        elif own.type == "tensor(string)":
            feed[own.name] = rows[[own.name]].to_numpy(object)
        else:
            feed[own.name] = rows[[own.name]].replace("", "nan").to_numpy(np.float32)
    names = [own.name for own in runner.get_outputs()]
    return dict(zip(names, runner.run(None, feed), strict=True))


def cells(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def assert_answers(runner, rows, promised):
    """`promised` is a table that `predict --output` wrote."""
    ours = run(runner, rows)
    theirs = pd.read_csv(promised).rename(columns={"risk": "prediction"})
    if (chances := ours.pop("probabilities", None)) is not None:
        names = [f"p_{label}" for label in metadata(runner)["classes"]]
        assert_allclose(chances, theirs[names], atol=2e-5)
        assert ours["prediction"].tolist() == theirs.prediction.tolist()
        return
    assert list(ours) == list(theirs)
    for name, own in ours.items():
        assert_allclose(own, theirs[name], rtol=0, atol=1e-4 * theirs[name].std() + 1e-7)


def assert_exports(cli, study, data, rows=None):
    status, _, errors = cli("predict", study, data, "--output", "promised.csv")
    assert status == 0, errors
    runner = export(cli, study)
    assert_answers(runner, cells(data) if rows is None else rows, "promised.csv")
    return runner
