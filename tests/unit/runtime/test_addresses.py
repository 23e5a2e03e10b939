import os

import httpx
import pytest

from marketplace.errors import InputError
from marketplace.runtime.kits import Kit, provision, split_address
from marketplace.runtime.proxies import bypassing
from marketplace.runtime.remote import gateway_access

PARTIES = {"a": ("seller", None), "buyer": ("buyer", None)}


@pytest.mark.parametrize("address", ["::1:9092", "[:::]:9092", "[::1]", "[abc]:1", "host:0"])
def test_a_bad_address_is_shown_the_two_forms(address):
    with pytest.raises(InputError, match=r"HOST:PORT or \[IPV6\]:PORT"):
        split_address(address)


def test_the_compose_file_of_an_ipv6_platform_publishes_its_port_on_ipv6(tmp_path):
    provision(tmp_path, "[2001:db8::1]:9092", PARTIES)
    assert "${FEDMARKET_BIND:-[::]}:9092" in (tmp_path / "platform/docker-compose.yml").read_text()


@pytest.mark.parametrize(
    ("address", "link", "nearby"),
    [
        ("market.test:9092", "superlink:9093", ("gateway:9092",)),
        ("market.test:9092", "127.0.0.1:9093", ("127.0.0.1:9092", "[::1]:9092")),
        ("[::1]:9092", "127.0.0.1:9093", ("[::1]:9092",)),
    ],
)
def test_the_gateway_is_sought_beside_the_superlink_first(tmp_path, address, link, nearby):
    provision(tmp_path, address, PARTIES)
    access = gateway_access(Kit(tmp_path / "platform"), link)
    assert (access.nearby, access.address) == (nearby, address)


def test_the_users_exceptions_are_kept_and_its_variables_put_back(monkeypatch):
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.setenv("NO_PROXY", "intranet.test")
    monkeypatch.setenv("ALL_PROXY", "socks5://proxy.test:1")
    before = dict(os.environ)
    with bypassing("superlink"):
        assert os.environ["no_proxy"] == "intranet.test,localhost,127.0.0.1,::1,superlink"
        httpx.Client().close()
    assert dict(os.environ) == before
