"""Kits that the release handed out keep working."""

import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import yaml

from marketplace import api
from tests.formats.samples import SAMPLES, log, succeed, take
from tests.helpers import FEDMARKET, blobs, neighbouring_ports, result_in, write_market

ADDRESS = "127.0.0.1:9092"
KEYS = {
    "platform": ["ca.crt", "server.crt", "server.key", "superexec.secret"],
    "a": ["ca.crt", "node.key", "node.pub"],
    "buyer": ["ca.crt", "node.key", "node.pub"],
}


def members(kits):
    return yaml.safe_load(Path(kits, "platform/config/roster.yaml").read_text())["members"]


def released_kits():
    take("federation", "kits")
    for folder in ("platform/results", *(f"{kit}/state" for kit in KEYS)):
        Path("kits", folder).mkdir()  # git keeps no empty folders


def rekey(cli, address):
    """The samples hold no secrets, so they get the keys of fresh kits, and nothing else."""
    parties = "--seller", "a", "--buyer", "buyer"
    succeed(cli, "provision", "--out", "fresh", "--address", address, *parties)
    for kit, names in KEYS.items():
        for name in names:
            shutil.copy(Path("fresh", kit, "config", name), Path("kits", kit, "config"))
        identity = Path("kits", kit, "config/kit.yaml")
        identity.write_text(identity.read_text().replace(ADDRESS, address))
    keys = {member["name"]: member["key"] for member in members("fresh")}
    path = Path("kits/platform/config/roster.yaml")
    roster = yaml.safe_load(path.read_text())
    for member in roster["members"]:
        member["key"] = keys[member["name"]]
    path.write_text(yaml.safe_dump(roster, sort_keys=False))


def test_the_kits(cli):
    take("kits")
    listed = re.findall(r"^(seller|buyer) (\w+):", succeed(cli, "provision"), re.MULTILINE)
    assert listed == [("seller", "a"), ("buyer", "buyer")]
    assert "market.test:9092" in cli("provision", "--address", ADDRESS)[2]
    assert "a seller's kit" in cli("buyer", "kits/a")[2]
    Path("market/policies").mkdir()
    shutil.copy("kits/a/config/policy.yaml", "market/policies/a.yaml")
    assert "rule 'releases'" in api.value("market.path=market", "release=rows").excluded["a"]


def test_a_seller_is_added_beside_the_released_kits(cli):
    released_kits()
    before = {path: path.read_bytes() for path in Path("kits").rglob("*") if path.is_file()}
    succeed(cli, "provision", "--seller", "new")
    assert {p.name for p, content in before.items() if p.read_bytes() != content} == {"roster.yaml"}
    *old, new = members("kits")
    for now, then in zip(old, members(SAMPLES / "federation"), strict=True):
        assert now.items() >= then.items()
    assert (new["name"], new["role"]) == ("new", "seller")
    assert Path("kits/new/config/ca.crt").read_bytes() == before[Path("kits/a/config/ca.crt")]
    assert yaml.safe_load(Path("kits/new/config/kit.yaml").read_text())["address"] == ADDRESS


@pytest.mark.parametrize("kit", KEYS)
def test_every_command_in_a_compose_file_is_understood(cli, kit):
    """Each is pointed at a kit that is not there, so it stops once its arguments are accepted."""
    compose = yaml.safe_load((SAMPLES / "federation" / kit / "docker-compose.yml").read_text())
    for service in compose["services"].values():
        line = service.get("command") or service["entrypoint"].removeprefix("fedmarket ")
        for name in ("run", "value", "train") if "${COMMAND" in line else [""]:
            arguments = shlex.split(line.replace("${COMMAND:-run}", name).replace("/kit", "absent"))
            status, _, errors = cli(*arguments)
            assert status == 2 and "absent is not a kit" in errors, line


@pytest.mark.processes
def test_a_standing_federation_without_docker(cli, tmp_path):
    rng = np.random.default_rng(0)
    market = write_market(tmp_path / "m", {"a": blobs(rng, 100)}, blobs(rng, 100))
    released_kits()
    rekey(cli, f"127.0.0.1:{neighbouring_ports()}")
    with ExitStack() as stack:

        def start(*arguments):
            process = stack.enter_context(subprocess.Popen([*FEDMARKET, *map(str, arguments)]))
            stack.callback(process.terminate)

        start("platform", "kits/platform")
        start("buyer", "kits/buyer", "--data", market / "buyer.npz")
        command = [*FEDMARKET, "value", "runtime=remote", "out=out"]
        study = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        stack.callback(study.terminate)
        assert any(line.startswith("Waiting for 'a'") for line in study.stderr)
        start("seller", "kits/a", "--data", market / "sellers/a.npz")
        assert study.wait(300) == 0, study.stderr.read()
        status, _, errors = cli("value", "runtime=remote", "release=rows")
        assert status == 2 and "rule 'releases'" in errors
    assert result_in("out")["privacy"]["epsilon"] == 8  # They trust nobody.
    assert {own["kind"] for own in log(cli, "kits/a")["sent"]} >= {"hello", "statistics"}
    assert not log(cli, "kits/a")["unprotected"]
