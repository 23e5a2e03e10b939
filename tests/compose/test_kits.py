"""Kits, each a compose project on a network of its own, as on separate machines."""

import shutil
import socket
from contextlib import ExitStack, closing

import numpy as np
import pytest

from marketplace import api
from tests.compose.conftest import Project
from tests.helpers import FEDMARKET, answer, blobs, on, result_in, shell, wait_for, write_market

pytestmark = pytest.mark.compose
STUDY = ["trials=2", "training.rounds=1", "model=linear", "budget=200"]


class Federation:
    def __init__(self, folder, stack):
        self.folder, self.kits, self.stack, self.parties = folder, folder / "kits", stack, {}
        rng = np.random.default_rng(0)
        self.rows = {name: blobs(rng, 200) for name in ("a", "late", "buyer")}

    def provision(self, *arguments):
        """The studies must be exact, to be compared with embedded ones."""
        shell(*FEDMARKET, "provision", "--one-machine", "--out", self.kits, *arguments)

    def project(self, name, **environment):
        project = Project(self.kits / name / "docker-compose.yml", **environment)
        return self.stack.enter_context(closing(project))

    def join(self, name):
        """The gateway joins the party's network, standing in for the internet between them."""
        (data := self.folder / name).mkdir(mode=0o755)
        np.savez(data / "rows.npz", x=self.rows[name][0], y=self.rows[name][1])
        self.parties[name] = party = self.project(name, DATA=data)
        party("up", "--detach")
        cable = f"{party.name}_default", self.platform.container("gateway")
        shell("docker", "network", "connect", "--alias", "platform.test", *cable)
        self.stack.callback(shell, "docker", "network", "disconnect", *cable)

    def study(self, command, *overrides, check=True):
        self.platform.environment["COMMAND"] = command
        return self.platform("run", "--rm", "study", *overrides, check=check)

    def result(self, out):
        return result_in(self.kits / "platform" / "results" / out)


@pytest.fixture(scope="module")
def federation(engine, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"platform.test:{probe.getsockname()[1]}"
    with ExitStack() as stack:
        made = Federation(tmp_path_factory.mktemp("federation"), stack)
        made.provision("--address", address, "--seller", "a", "--buyer", "buyer")
        made.platform = made.project("platform", FEDMARKET_BIND="127.0.0.1")
        made.platform("up", "--detach")
        for name in ("a", "buyer"):
            made.join(name)
        yield made


def test_a_seller_with_its_own_key_joins_and_the_answer_is_the_embedded_one(federation, tmp_path):
    federation.study("value", "out=before")
    assert list(federation.result("before")["sellers"]) == ["a"]
    shell(*FEDMARKET, "keygen", tmp_path / "own")
    federation.provision("--seller", f"late={tmp_path}/own/node.pub")
    shutil.copyfile(tmp_path / "own/node.key", federation.kits / "late/config/node.key")
    federation.join("late")
    assert "slower messages" not in federation.study("run", *STUDY, "out=after").stderr
    rows = federation.rows
    market = write_market(tmp_path / "m", {n: rows[n] for n in ("a", "late")}, rows["buyer"])
    assert answer(federation.result("after")) == answer(api.run(*on(market), *STUDY).model_dump())


@pytest.mark.parametrize(
    ("name", "role", "status", "says"),
    [
        ("a", "seller", 1, "'late' was refused: it claims to be the seller 'a'"),
        ("buyer", "buyer", 2, "'late' refused: a buyer does not answer 'browse'"),
    ],
)
def test_a_seller_cannot_pass_for_another_party(federation, name, role, status, says):
    kit, late = federation.kits / "late", federation.parties["late"]
    identity = (kit / "config/kit.yaml").read_text()
    forged = identity.replace("name: late", f"name: {name}").replace(
        "role: seller", f"role: {role}"
    )
    late("stop", "worker")
    (kit / "config/kit.yaml").write_text(forged)
    arguments = "/kit", "--data", "/data", "--part", "worker", "--socket", "/socket/worker"
    impostor = late("run", "--detach", "worker", role, *arguments).stdout.strip()
    try:
        done = federation.study("value", f"out=forged-{role}", check=False)
    finally:
        shell("docker", "rm", "--force", impostor)
        (kit / "config/kit.yaml").write_text(identity)
    assert done.returncode == status and says in done.stderr


def test_a_revoked_key_is_turned_away(federation):
    late = federation.parties["late"]

    def logged(text):
        return late("logs", "node").stdout.count(text)

    admitted, started = logged("SuperNode ID"), logged("Starting Flower SuperNode")
    federation.provision("--revoke", "late")
    wait_for(lambda: logged("Starting Flower SuperNode") >= started + 2, "two attempts to return")
    assert logged("SuperNode ID") == admitted
    federation.study("value", "out=without")
    assert list(federation.result("without")["sellers"]) == ["a"]
