from pathlib import Path

import httpx
import pytest
import yaml
from starlette.testclient import TestClient

from marketplace.runtime.gateway import gateway
from marketplace.runtime.kits import Kit
from tests.helpers import ROOT

FIRST = "provision", "--address", "market.test:9092", "--seller", "a", "--buyer", "us"


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_each_kit_holds_its_own_secret_and_no_other(cli):
    assert cli("keygen", "own")[0] == 0
    assert cli(*FIRST, "--seller", "b=own/node.pub")[0] == 0
    secrets = {str(path) for path, content in files("kits").items() if b"PRIVATE KEY" in content}
    assert secrets == {
        f"kits/{n}.key" for n in ("a/config/node", "us/config/node", "platform/config/server")
    }
    assert all(kit.stat().st_mode & 0o077 == 0 for kit in Path("kits").iterdir())
    assert "rows" not in Kit(Path("kits/a")).policy().releases


def test_adding_and_revoking_change_only_the_roster(cli):
    cli(*FIRST, "--seller", "b")
    before = files("kits")
    assert cli("provision", "--seller", "<b>Ünï & co</b>", "--revoke", "b")[0] == 0
    assert {p.name for p, content in before.items() if p.read_bytes() != content} == {"roster.yaml"}
    members = Kit(Path("kits/platform")).roster().members
    assert [member.name for member in members] == ["a", "us", "<b>Ünï & co</b>"]
    status, _, errors = cli("provision", "--seller", "again=kits/b/config/node.pub")
    assert status == 2 and "revoked" in errors


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--revoke", "us"], "--buyer"),
        (["--seller", "A"], "is taken"),
        (["--seller", "platform"], "is taken"),
        (["--seller", "us"], "another role"),
        (["--seller", "z=kits/a/config/node.key"], "not a P-384 public key"),
        (["--revoke", "nobody"], "'nobody'"),
        (["--address", "other.test:1"], "another address"),
    ],
)
def test_a_wrong_change_leaves_the_kits_alone(cli, arguments, says):
    cli(*FIRST)
    before = files("kits")
    status, _, errors = cli("provision", *arguments)
    assert status == 2 and says in errors and files("kits") == before


def test_in_every_compose_file_data_reaches_only_workers_without_a_network(cli):
    cli(*FIRST)
    mounted = 0
    for file in [ROOT / "docker-compose.yml", *Path("kits").glob("*/docker-compose.yml")]:
        for name, service in yaml.safe_load(file.read_text())["services"].items():
            for volume in (v for v in service["volumes"] if ":/data" in v):
                assert name.endswith("worker") and service["network_mode"] == "none"
                assert volume.endswith(":ro")
                mounted += 1
    assert mounted == 6


def test_the_gateway_passes_on_the_fleet_api_alone():
    seen = []
    transport = httpx.MockTransport(
        lambda r: seen.append(r.url.path) or httpx.Response(200, text="ok")
    )
    client = TestClient(
        gateway(httpx.AsyncClient(transport=transport, base_url="https://link.test"), "key")
    )
    assert client.post("/v1/fleet/pull-messages").text == "ok"
    for path in ("control/start-run", "fleet/register-node", "fleet/..%2Fcontrol%2Fstart-run"):
        assert client.post(f"/v1/{path}").status_code == 404
    assert client.post("/v1/fleet/push-object", content=bytes(17 << 20)).status_code == 413
    assert seen == ["/v1/fleet/pull-messages"]
