"""A standing marketplace on a real SuperLink, on loopback."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.helpers import FEDMARKET, neighbouring_ports
from tests.market_site import ROLES, write_rows
from tests.market_story import PARTIES, make_a_sale, set_terms


class Machines(ExitStack):
    def __init__(self, cli):
        super().__init__()
        self._cli = cli

    def kit(self, name):
        return f"kits/{name}"

    def say(self, _, *arguments):
        status, printed, errors = self._cli(*arguments)
        assert status == 0, errors
        return printed

    def start(self, _, *arguments):
        process = self.enter_context(subprocess.Popen([*FEDMARKET, *map(str, arguments)]))
        self.callback(process.terminate)
        return process

    def start_platform(self):
        self._platform = self.start("platform", "platform", self.kit("platform"))

    def crash(self):
        self._platform.kill()
        self._platform.wait()
        self.start_platform()


@pytest.mark.processes
def test_two_buyers_ask_at_once_and_one_sale_outlives_the_platform(cli):
    assert cli("provision", "--address", f"127.0.0.1:{neighbouring_ports()}", *PARTIES)[0] == 0
    set_terms(Path("kits"))
    with Machines(cli) as machines:
        machines.start_platform()
        for name, file in write_rows(".", ROLES).items():
            machines.start(name, ROLES[name], machines.kit(name), "--data", file)
        make_a_sale(machines, lambda name: Path("kits", name, "state"))
