"""docker-compose.yml: one stack, which the tests use in turn."""

import json
import time

import pytest

from marketplace import api
from tests.compose.conftest import IMAGE, Project
from tests.helpers import FEDMARKET, ROOT, answer, result_in, rounds_done, shell, wait_for

pytestmark = pytest.mark.compose
STUDY = ["trials=2", "training.rounds=1", "budget=300"]
PARTIES = ("a", "b", "c", "buyer")
# Kills a process inside a container, by the name of its script.
KILL = """
import os, pathlib
for path in pathlib.Path('/proc').glob('[0-9]*/cmdline'):
    if any(part.endswith(b'/bin/flwr-serverapp') for part in path.read_bytes().split(b'\\0')):
        os.kill(int(path.parent.name), 9)
        print('killed')
"""


@pytest.fixture(scope="module")
def stack(engine, tmp_path_factory):
    results = tmp_path_factory.mktemp("stack") / "results"
    study = " ".join([*STUDY, "out=first"])
    project = Project(ROOT / "docker-compose.yml", RESULTS=results, STUDY=study)
    project.results = results
    try:
        project("up", "--detach")
        yield project
    finally:
        project.close()


def finished(stack, container):
    assert shell("docker", "wait", container, timeout=3000).stdout.strip() == "0", shell(
        "docker", "logs", container
    )


def replies(printed, kind):
    """How many replies of a kind a party's log holds, for its last study."""
    log = json.loads(printed)["sent"]
    return sum(row["kind"] == kind and row["study"] == log[-1]["study"] for row in log)


def test_up_gives_the_embedded_answer(stack):
    finished(stack, stack.container("study"))
    assert answer(result_in(stack.results / "first")) == answer(api.run(*STUDY).model_dump())
    assert "slower messages" not in shell("docker", "logs", stack.container("study")).stderr
    assert (stack.results / "first" / "report.html").stat().st_size > 10_000


def test_containers_are_healthy_unprivileged_and_restarted(stack):
    for service in [
        "superlink",
        "gateway",
        *(f"{p}-{k}" for p in PARTIES for k in ("node", "worker")),
    ]:
        wait_for(
            lambda s=service: stack.inspect(s)["State"]["Health"]["Status"] == "healthy", service
        )
        found = stack.inspect(service)
        assert found["Config"]["User"] == "1000"
        assert found["HostConfig"]["RestartPolicy"]["Name"] == "unless-stopped"
        data = [m for m in found["Mounts"] if "demo-" in m.get("Name", "")]
        expected = [(f"{stack.name}_demo-{service[:-7]}", False)] * service.endswith("-worker")
        assert [(m["Name"], m["RW"]) for m in data] == expected


def test_only_the_worker_can_open_the_data(stack):
    assert stack.python("a-worker", "open('/data/a.npz', 'rb')").returncode == 0
    assert "Read-only" in stack.python("a-worker", "open('/data/a.npz', 'ab')").stderr
    assert "FileNotFoundError" in stack.python("a-node", "open('/data/a.npz', 'rb')").stderr


def test_a_party_reaches_the_gateway_and_nothing_else(stack):
    def reach(service, network, port):
        host = stack.inspect(service)["NetworkSettings"]["Networks"][f"{stack.name}_{network}"]
        code = f"import socket; socket.create_connection(('{host['IPAddress']}', {port}), 3)"
        return stack.python("a-node", code)

    assert reach("gateway", "a", 9092).returncode == 0
    for blocked in (reach("superlink", "control", 9093), reach("b-node", "b", 9094)):
        assert "unreachable" in blocked.stderr or "timed out" in blocked.stderr  # not just refused
    assert stack.inspect("a-worker")["HostConfig"]["NetworkMode"] == "none"


def test_the_control_api_is_closed_to_sellers(stack):
    code = """
import http.client, ssl
for path in {paths}:
    trust = ssl.create_default_context(cafile='/kit/config/ca.crt')
    link = http.client.HTTPSConnection('{address}', context=trust)
    link.request('POST', path, b'', {{'content-type': 'application/protobuf'}})
    print(link.getresponse().status)
"""
    paths = ["/v1/control/list-nodes", "/v1/fleet/../control/list-nodes"]
    paths += ["/v1/fleet/..%2Fcontrol%2Flist-nodes", "/v1/fleet/register-node"]
    inside = stack.python("gateway", code.format(paths=paths[:1], address="superlink:9093"))
    outside = stack.python("a-node", code.format(paths=paths, address="gateway:9092"))
    assert (inside.stdout.split(), outside.stdout.split()) == (["200"], ["404"] * 4)


def test_an_unregistered_key_is_turned_away(stack):
    script = (
        "fedmarket keygen /tmp/key && flower-supernode --superlink gateway:9092 "
        "--root-certificates /kit/config/ca.crt --auth-supernode-private-key /tmp/key/node.key"
    )
    done = shell(
        *("docker", "run", "--rm", "--network", f"{stack.name}_a", "--entrypoint", "sh"),
        *("-e", "FLWR_DISABLE_UPDATE_CHECK=1", "-v", f"{stack.name}_kit-a:/kit:ro"),
        *(IMAGE, "-c", script),
        check=False,
    )
    assert done.returncode != 0
    assert "Starting Flower SuperNode" in done.stderr and "SuperNode ID" not in done.stderr


def test_a_study_survives_every_fault(stack):
    # A round takes a small part of a second, so there are enough for each fault to fall among them.
    study, out = ["trials=2", "training.rounds=300", "strategy=scaffold"], stack.results / "faults"
    study += ["model=linear", "training.epochs=1", "budget=300"]
    runner = stack("run", "--detach", "--no-deps", "study", *study, "out=faults").stdout.strip()

    def after(stage, number):
        wait_for(lambda: rounds_done(out, stage) >= number, f"round {number} of {stage}", 900)

    def kill(service):
        shell("docker", "kill", stack.container(service))
        time.sleep(5)
        shell("docker", "start", stack.container(service))

    def sent(party, kind):
        command = "docker", "exec", stack.container(f"{party}-worker"), "fedmarket", "log"
        return replies(shell(*command, "/state", "--json").stdout, kind)

    def progressed(stage):
        after(stage, rounds_done(out, stage) + 10)

    after("wave/1", 1)
    kill("a-node")
    progressed("wave/1")
    kill("b-worker")
    progressed("wave/1")
    cable = f"{stack.name}_c", stack.container("c-node")
    shell("docker", "network", "disconnect", *cable)
    time.sleep(30)
    assert rounds_done(out, "wave/1") < 300
    shell("docker", "network", "connect", *cable)
    after("formal", 1)
    kill("superlink")
    progressed("formal")
    assert "killed" in shell("docker", "exec", runner, "python", "-c", KILL).stdout
    finished(stack, runner)

    api.run(*STUDY, "runtime.state=state")  # The stack's buyer owns what its first study bought.
    assert answer(result_in(out)) == answer(api.run(*study, "runtime.state=state").model_dump())
    printed = shell("docker", "logs", runner).stderr
    assert printed.count("resuming from the store") == 2 and "slower messages" not in printed
    assert sent("buyer", "evaluate") == 1  # no trial was scored twice
    needed = replies(shell(*FEDMARKET, "log", "state/a", "--json").stdout, "train")
    assert needed <= sent("a", "train") <= needed + 3  # Three of the faults can repeat one round.
