"""Copies files into the component while it is being built, which is the only time that it can read them."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress

from . import _files as files
from ._files import PROJECT

# `wasmill build` lists the project's files here.
_PROJECT_LIST = PROJECT + ".wasmill/build/files.json"
# `wasmill build` puts the zone database third on the module path, only to have it mounted.
_ZONES_MOUNT = "/2"
# Where `zoneinfo` and `dateutil` look on Linux.
_ZONES = "/usr/share/zoneinfo"
_LIBRARY = "/python"
# At the top of the standard library or of the packages: large, and of no use in a sandbox.
_UNUSED = ("_pyrepl", "bin", "ensurepip", "idlelib", "pydoc_data", "test", "tests", "tkinter", "turtledemo")


def add_project() -> None:
    """Keeps the project, its packages and the zone database. It must come before the import of `main`."""
    sys.dont_write_bytecode = True
    sys.path.remove(_ZONES_MOUNT)
    with open(_PROJECT_LIST, encoding="utf-8") as names:
        for name in json.load(names):
            _keep(PROJECT + name)
    for path in _walk(_ZONES_MOUNT):
        _keep(path, _ZONES + path.removeprefix(_ZONES_MOUNT))
    for folder in sys.path:
        if not f"{folder}/".startswith((PROJECT, f"{_LIBRARY}/")):
            for path in _walk(folder):
                _keep(path)
    files.mount()


def add_library() -> None:
    """Keeps those modules of the standard library that have not been imported, for a handler to import."""
    imported = {getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())}
    for path in _walk(_LIBRARY):
        if path.endswith(".py") and path not in imported:
            _keep(path)


def _walk(root: str) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        unwanted = ("__pycache__", *(_UNUSED if folder == root else ()))
        folders[:] = sorted(name for name in folders if name not in unwanted)
        yield from (f"{folder}/{name}" for name in sorted(names))


def _keep(path: str, place: str | None = None) -> None:
    # A link that leaves its folder cannot be read, here or by the top level of a module.
    with suppress(OSError), open(path, "rb") as file:
        files.add(place or path, file.read())
