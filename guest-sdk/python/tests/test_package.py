"""The SDK as a wheel."""

import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

SDK = Path(__file__).parent.parent


def test_the_wheel_is_typed_and_runs_the_templates_operator(tmp_path: Path) -> None:
    build = "import sys, flit_core.buildapi as api; api.build_wheel(sys.argv[1])"
    subprocess.run([sys.executable, "-c", build, tmp_path], cwd=SDK, check=True)
    (wheel,) = tmp_path.glob("wasmill_sdk-*-py3-none-any.whl")
    with ZipFile(wheel) as files:
        assert "wasmill_sdk/py.typed" in files.namelist()
        (licence,) = (name for name in files.namelist() if name.endswith("/LICENSE"))
        assert b"Apache License" in files.read(licence)
    use = "import sys; sys.path += sys.argv[1:]; import test_main; test_main.test_counts_each_user_apart()"
    subprocess.run([sys.executable, "-IB", "-c", use, wheel, SDK / "template"], check=True)
