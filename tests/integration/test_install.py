"""The wheel works without the checkout."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from tests.helpers import ROOT, SHORT, result_in, shell


@pytest.mark.processes
def test_the_wheel_runs_the_demo_on_its_own_and_loads_no_experiment(tmp_path):
    if not (uv := shutil.which("uv", path=Path(sys.executable).parent)):
        pytest.skip("needs uv, which Flower installs")
    shell(
        uv,
        "build",
        "--wheel",
        "--no-build-isolation",
        "--python",
        sys.executable,
        "-o",
        tmp_path,
        ROOT,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    assert (
        not (site / "conf").exists() and (site / "marketplace/runtime/compose/party.yml").exists()
    )
    code = (
        "import sys; from marketplace import api; from marketplace.config import compose; "
        "api.run(*sys.argv[1:], out='out'); print(compose.CONF); "
        "assert not [name for name in sys.modules if 'marketplace.experiments' in name]"
    )
    done = shell(sys.executable, "-c", code, *SHORT, env={**os.environ, "PYTHONPATH": str(site)})
    assert Path(done.stdout.strip()) == site / "marketplace/conf"
    assert result_in("out")["trials"] == 6 and Path("out/report.html").exists()
