import shutil
import signal
from collections import OrderedDict
from copy import deepcopy
from functools import cache

import hydra
import numpy as np
import pytest
import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.override_parser.overrides_parser import OverridesParser

from marketplace.cli.main import main
from marketplace.config import compose
from marketplace.federation import dispatcher
from marketplace.learning.blend import blender, smoothers
from tests.helpers import blobs, write_market

# A shell starts background jobs with Ctrl-C ignored, and the tested commands would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no worker is left alone with them at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("processes"))


@cache
def composed(conf, name, choices):
    return hydra.compose(name, list(choices))


@pytest.fixture(autouse=True)
def composed_once(request, monkeypatch):
    """Hydra is slow to read its files. Each set of choices is read once, and then given values."""

    def quickly(name, overrides):
        parsed = OverridesParser.create().parse_overrides(overrides)
        choices = [
            o for o in parsed if o.is_sweep_override() or (compose.CONF / o.key_or_group).is_dir()
        ]
        config = deepcopy(composed(compose.CONF, name, tuple(o.input_line for o in choices)))
        values = [o for o in parsed if o not in choices]
        ConfigLoaderImpl._apply_overrides_to_config(values, config)
        return config

    if request.path.parent.name != "config":  # Those tests are of the composing itself.
        monkeypatch.setattr(compose, "compose", quickly)


_SMOOTHERS = OrderedDict()


@pytest.fixture(autouse=True)
def smoothed_once(monkeypatch):
    """A verdict sets up the buyer's own models a dozen times, and many tests share a buyer."""

    def remembered(z, plain, used, targets, rows, seed):
        arrays = z, used, targets, rows.split.units, rows.weights
        key = z.shape, *(own.tobytes() for own in arrays), plain, rows.least, seed, smoothers._TREES
        found = _SMOOTHERS.pop(key, None) or smoothers.smoothers(
            z, plain, used, targets, rows, seed
        )
        _SMOOTHERS[key] = found
        if len(_SMOOTHERS) > 80:
            _SMOOTHERS.popitem(last=False)
        return found

    monkeypatch.setattr(blender, "smoothers", remembered)


@pytest.fixture
def rough_verdicts(monkeypatch):
    """Smaller own models and fewer resamples, for tests of the way that a study takes."""
    monkeypatch.setattr(smoothers, "_TREES", 12)
    monkeypatch.setattr(smoothers, "_UNITS", 60)
    monkeypatch.setattr("marketplace.split._RESAMPLES", 40)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test writes to the checkout or to the user's ledgers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg"))


@pytest.fixture(autouse=True)
def one_process(monkeypatch):
    """Tests patch the workers, which a host would not know of."""
    monkeypatch.setattr("marketplace.runtime.host.cores", lambda: 1)


@pytest.fixture
def virtual_time(monkeypatch):
    """The dispatcher's clock moves only as it sleeps, so a slow machine uses up no patience."""

    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(dispatcher, "time", Clock())


@pytest.fixture
def forgetful(monkeypatch):
    """Sellers sell their rows again, as they would to another buyer."""
    monkeypatch.setattr("marketplace.party.holdings.Holdings.record", lambda *_: None)


@pytest.fixture
def ending():
    """Of the market's files. A module that wants tables has a fixture of this name."""
    return "npz"


@pytest.fixture
def market(tmp_path, ending):
    """a and b have two classes each; c has all four, with most labels wrong."""
    rng = np.random.default_rng(0)
    sellers = {"a": blobs(rng, 300, [0, 1]), "b": blobs(rng, 300, [2, 3])}
    sellers["c"] = blobs(rng, 300, wrong=0.8)
    return write_market(tmp_path / "market", sellers, blobs(rng, 400), ending=ending)


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and returns its status, output and errors."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def later_release(tmp_path, monkeypatch):
    """Calling it changes many defaults, as a later release might."""

    def upgrade():
        conf = shutil.copytree(compose.CONF, tmp_path / "later-conf")
        config = yaml.safe_load((conf / "config.yaml").read_text())
        config["defaults"] = [
            {"strategy": "fednova"} if "strategy" in entry else entry
            for entry in config["defaults"]
        ]
        config["training"] |= {"rounds": 2, "batch_size": 16}
        (conf / "config.yaml").write_text(yaml.safe_dump(config | {"trials": 5}))
        (conf / "model/mlp.yaml").write_text("{name: mlp, hidden: [9]}")
        # A default that moves to another choice takes the settings of the old one along.
        (conf / "strategy/fednova.yaml").write_text("{name: fednova, mu: 0}")
        monkeypatch.setattr(compose, "CONF", conf)

    return upgrade
