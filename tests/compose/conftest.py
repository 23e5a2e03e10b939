"""Real containers. BASE_IMAGE, TORCH and BUILD_NETWORK choose how the image is built."""

import json
import os
import secrets
import shutil

import pytest

from tests.helpers import ROOT, shell

IMAGE = "fedmarket-test"


class Project:
    def __init__(self, file, **environment):
        self.name, self.file = f"fedmarket-test-{secrets.token_hex(3)}", file
        self.environment = {**os.environ, "FEDMARKET_IMAGE": IMAGE}
        self.environment |= {key: str(value) for key, value in environment.items()}

    def command(self, *arguments):
        return ["docker", "compose", "-p", self.name, "-f", str(self.file), *arguments]

    def __call__(self, *arguments, **options):
        return shell(*self.command(*arguments), env=self.environment, **options)

    def container(self, service):
        return self("ps", "-aq", service).stdout.split()[0]

    def inspect(self, service):
        return json.loads(shell("docker", "inspect", self.container(service)).stdout)[0]

    def python(self, service, code):
        return shell("docker", "exec", self.container(service), "python", "-c", code, check=False)

    def close(self):
        profiles = "--profile", "study", "--profile", "command"
        self(*profiles, "down", "--volumes", "--remove-orphans", "--timeout", "2")


@pytest.fixture(scope="session")
def engine():
    if not shutil.which("docker") or shell("docker", "info", check=False).returncode:
        pytest.skip("no Docker engine is running")
    assert shell("docker", "compose", "version", check=False).returncode == 0, "needs Compose v2"
    Project(ROOT / "docker-compose.yml")("build", "provision", timeout=3600)
