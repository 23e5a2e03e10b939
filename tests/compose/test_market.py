"""Two buyers, three sellers and the platform, each a compose project from its kit."""

import socket
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.compose.conftest import Project
from tests.helpers import FEDMARKET, shell
from tests.market_site import ROLES, write_rows
from tests.market_story import PARTIES, make_a_sale, set_terms

pytestmark = pytest.mark.compose


class Machines(ExitStack):
    def __init__(self):
        super().__init__()
        self._projects = {}

    def up(self, name, **environment):
        project = Project(Path("kits", name, "docker-compose.yml").absolute(), **environment)
        self._projects[name] = self.enter_context(closing(project))
        project("up", "--detach")
        if name != "platform":  # This stands in for the internet between them.
            cable = f"{project.name}_default", self._projects["platform"].container("gateway")
            shell("docker", "network", "connect", "--alias", "platform.test", *cable)
            self.callback(shell, "docker", "network", "disconnect", *cable)

    def kit(self, _):
        return "/kit"

    def say(self, name, *arguments):
        return self._projects[name]("run", "--rm", "-T", "fedmarket", *arguments).stdout

    def start(self, name, *arguments):
        project = self._projects[name]
        command = project.command("run", "--rm", "-T", "fedmarket", *arguments)
        process = self.enter_context(subprocess.Popen(command, env=project.environment))
        self.callback(process.terminate)
        return process

    def crash(self):
        for action in ("kill", "start"):
            self._projects["platform"](action, "superlink", "gateway", "queue")


def test_two_buyers_ask_at_once_and_one_sale_outlives_the_platform(engine):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"platform.test:{probe.getsockname()[1]}"
    shell(*FEDMARKET, "provision", "--address", address, *PARTIES)
    set_terms(Path("kits"))
    with Machines() as machines:
        machines.up("platform", FEDMARKET_BIND="127.0.0.1")
        for name, file in write_rows(".", ROLES).items():
            machines.up(name, DATA=file.parent)
        make_a_sale(machines, lambda name: Path("kits", name, "state"))
