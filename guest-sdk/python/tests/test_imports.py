"""Which modules a project's base imports ahead."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parent.parent / "list_imports.py"
MAIN = """
import statistics, json as j  # import uuid
from xml.etree import (  # comment
    ElementTree,
    no_module,
)
import secret_name, shop.tax
try:
    from dateutil import tz, Thing
except ImportError:
    pass

def late(
    a,
):
    import email

import fractions
)(
"""


def listed(project: Path, files: dict[str, str]) -> set[str]:
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    return set(
        subprocess.check_output([sys.executable, SCRIPT, project, project / ".env"], text=True).split()
    )


def test_only_what_main_reaches_of_the_library_and_the_packages_is_listed(tmp_path: Path) -> None:
    common = listed(tmp_path, {"main.py": ""})
    files = {
        "main.py": MAIN,
        "shop/a.py": "import queue",
        "tool.py": "import argparse",
        ".env/dateutil/tz.py": "",
    }
    expected = "dateutil dateutil.tz fractions queue statistics xml.etree xml.etree.ElementTree"
    assert sorted(listed(tmp_path, files) - common) == expected.split()
