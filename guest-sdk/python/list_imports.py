"""Prints the modules that a project's base is to import ahead: `list_imports.py PROJECT PACKAGES`.

They are those of the standard library and of the packages that `main.py` imports at its top level, itself or
through the project's other modules. A missed one only makes the start slower. It reads lines and does not
parse, so that the list stays the same while the project has a syntax error, or syntax that is newer than this
Python.
"""

import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

# In every base, so that most projects share one and most new imports need no new one.
COMMON = """
    __future__ abc array base64 bisect builtins collections collections.abc contextlib copy csv dataclasses
    datetime decimal enum functools hashlib heapq importlib io itertools json logging math operator os os.path
    pathlib random re string struct sys time types typing urllib.parse warnings zlib zoneinfo
""".split()  # noqa: SIM905

NAME = r"[A-Za-z_][\w.]*"
IMPORT = re.compile(
    rf"^[ \t]*(?:import[ \t]+([^#;\n]+)|from[ \t]+({NAME})[ \t]+import[ \t]*(\([^)]*|[^#;\n]+))", re.MULTILINE
)
# A function or class at the top level, up to the next statement there.
DEFINITION = re.compile(r"^(?:async|def|class)\b.*(?:\n(?![A-Za-z_]).*)*", re.MULTILINE)


def imported(source: str) -> Iterator[str]:
    """The dotted names that a module imports outside its functions and classes. Some may be no modules."""
    for modules, package, members in IMPORT.findall(DEFINITION.sub("", source)):
        names = re.findall(rf"(?:^|,)[\s(]*({NAME})", re.sub("#.*", "", modules or members))
        yield from (f"{package}.{name}" if package else name for name in names)
        yield from filter(None, [package])


def own_files(project: Path, top: str) -> list[Path]:
    """A package counts as a whole, which saves following its relative imports."""
    return [path for path in (project / f"{top}.py", *(project / top).rglob("*.py")) if path.is_file()]


def has_module(folder: Path, name: str) -> bool:
    path = folder.joinpath(*name.split("."))
    return path.is_dir() or path.with_name(f"{path.name}.py").is_file()


def listed(project: Path, packages: Path) -> list[str]:
    library = Path(sysconfig.get_path("stdlib"))
    found, own, waiting = set(COMMON), {"main"}, [project / "main.py"]
    while waiting:
        for name in imported(waiting.pop().read_text("utf-8-sig", "replace")):
            top = name.partition(".")[0]
            if top in own:
                continue
            if files := own_files(project, top):
                own.add(top)
                waiting += files
            elif has_module(packages, name) or (
                top in sys.stdlib_module_names and (name == top or has_module(library, name))
            ):
                found.add(name)
    return sorted(found)


if __name__ == "__main__":
    print(*listed(Path(sys.argv[1]), Path(sys.argv[2])), sep="\n")
