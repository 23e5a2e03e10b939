"""A standing federation on a real SuperLink: on IPv6, with a proxy set on every machine."""

import os
import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
import pytest

from marketplace import api
from marketplace.federation.stream import wire
from marketplace.runtime.keys import make_certificates
from marketplace.runtime.kits import Kit, provision
from marketplace.runtime.supervisor import free_ports
from tests.helpers import (
    FEDMARKET,
    answer,
    blobs,
    on,
    result_in,
    rounds_done,
    shell,
    wait_for,
    write_market,
)
from tests.integration.proxy import Proxy

STUDY = ["trials=2", "training.rounds=100", "model=linear", "budget=100"]


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def make_kits(address, name):
    """The seller knows the platform by `name`, which only the proxy can resolve."""
    provision(Path("kits"), address, {"a": ("seller", None), "buyer": ("buyer", None)})
    for party in ("a", "buyer"):  # Only exact studies can be compared with embedded ones.
        Kit(Path("kits", party)).trust_everyone()
    make_certificates(
        Path("kits/platform/config"), ["::1", "platform.test", "localhost", "127.0.0.1"]
    )
    shutil.move("kits/a/config/ca.crt", "other-ca.crt")
    for party in ("a", "buyer"):
        shutil.copy("kits/platform/config/ca.crt", f"kits/{party}/config")
    identity = Path("kits/a/config/kit.yaml")
    identity.write_text(identity.read_text().replace(address, name))


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6 loopback")
@pytest.mark.processes
def test_streams_pass_a_proxy_survive_cuts_and_give_way_to_messages(tmp_path):
    rng, (port, private) = np.random.default_rng(0), free_ports(2)
    market = write_market(tmp_path / "m", {"a": blobs(rng, 200)}, blobs(rng, 200))
    address, link = f"[::1]:{port}", f"127.0.0.1:{private}"
    make_kits(address, f"platform.test:{port}")
    remote = "runtime=remote", f"runtime.link={link}"
    with ExitStack() as stack:
        proxy = stack.enter_context(Proxy(f"platform.test:{port}", ("::1", port)))
        env = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        env |= {"HTTPS_PROXY": proxy.url, "HTTP_PROXY": proxy.url}

        def start(*arguments, **options):
            command = [*FEDMARKET, *map(str, arguments)]
            process = stack.enter_context(subprocess.Popen(command, env=env, **options))
            stack.callback(process.terminate)
            return process

        start("platform", "kits/platform", "--link", link)
        start("seller", "kits/a", "--data", market / "sellers/a.npz")
        start("buyer", "kits/buyer", "--data", market / "buyer.npz")
        study = start("run", *remote, *STUDY, "out=cut", stderr=subprocess.PIPE, text=True)
        wait_for(lambda: rounds_done("cut", "wave/1") or study.poll() is not None, "a round")
        proxy.cut()
        trust = ssl.create_default_context(cafile="kits/buyer/config/ca.crt")
        with httpx.Client(base_url=f"https://{address}", verify=trust, trust_env=False) as client:
            guess = {wire.KEY: "Bearer 0", wire.SECRET: "0", wire.NUMBER: "0"}
            assert client.put(wire.STREAMS, headers=guess, json={}).status_code == 401
            assert client.get(wire.CLOCK).json() > 0
        printed = study.communicate(timeout=600)[1]
        assert study.returncode == 0 and "Note" not in printed, printed

        # The SuperNode has read the true authority already, so only new streams fail.
        shutil.copy("other-ca.crt", "kits/a/config/ca.crt")
        printed = shell(*FEDMARKET, "value", *remote, "out=plain", env=env).stderr
        assert printed.count("Note") == 1 and "'a' has no stream (ConnectError)" in printed
    assert set(proxy.asked) == {f"platform.test:{port}"}
    assert answer(result_in("cut")) == answer(api.run(*on(market), *STUDY).model_dump())
    assert result_in("plain")["distance"] == api.value(*on(market)).distance
