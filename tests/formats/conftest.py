import shutil

import pytest

from tests.formats.samples import SAMPLES


@pytest.fixture(autouse=True)
def market(isolated):
    """The sample market, in the working folder."""
    shutil.copytree(SAMPLES / "market", "market")
