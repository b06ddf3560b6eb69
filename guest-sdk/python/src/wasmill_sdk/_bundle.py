"""Copies files into the component: from its attachment, or while it is being built and can read them."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import suppress

from . import _files as files
from ._files import PROJECT

# `wasmill build` puts one of these into the project's folder: its files, or for a base the modules to import.
_ARCHIVE = PROJECT + ".wasmill/build/project.bin"
_IMPORTS = PROJECT + ".wasmill/build/imports.txt"
# `wasmill build` puts the zone database third on the module path, only to have it mounted.
_ZONES_MOUNT = "/2"
# Where `zoneinfo` and `dateutil` look on Linux.
_ZONES = "/usr/share/zoneinfo"
_LIBRARY = "/python"
# At the top of the standard library or of the packages: large, and of no use in a sandbox.
_UNUSED = ("_pyrepl", "bin", "ensurepip", "idlelib", "pydoc_data", "test", "tests", "tkinter", "turtledemo")


def add_packages() -> None:
    """Keeps the packages and the zone database. It must come before any of them is imported."""
    sys.dont_write_bytecode = True
    sys.path.remove(_ZONES_MOUNT)
    for path in _walk(_ZONES_MOUNT):
        _keep(path, _ZONES + path.removeprefix(_ZONES_MOUNT))
    for folder in sys.path:
        if not f"{folder}/".startswith((PROJECT, f"{_LIBRARY}/")):
            for path in _walk(folder):
                _keep(path)
    files.mount()


def is_base() -> bool:
    """Whether the component is being built without a project, which will be attached to it."""
    return os.path.exists(_IMPORTS)


def import_ahead() -> None:
    """Imports what the project is going to. What fails here fails again there, and may be expected."""
    with open(_IMPORTS, encoding="utf-8") as names:
        for name in names.read().split():
            with suppress(BaseException):
                importlib.import_module(name)


def add_project() -> None:
    """Keeps the files of the project that is being built."""
    with open(_ARCHIVE, "rb") as archive:
        for name, content in _unpack(memoryview(archive.read())):
            files.add(PROJECT + name, bytes(content))


def add_attached(archive: memoryview) -> list[str]:
    """Keeps the files of an attached project, and returns their names."""
    names = []
    for name, content in _unpack(archive):
        files.add(PROJECT + name, content)
        names.append(name)
    # The finder remembers the project's folder as empty.
    sys.path_importer_cache.pop(PROJECT.rstrip("/"), None)
    return names


def add_library() -> None:
    """Keeps those modules of the standard library that have not been imported, for a handler to import."""
    imported = {getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())}
    for path in _walk(_LIBRARY):
        if path.endswith(".py") and path not in imported:
            _keep(path)


def _unpack(archive: memoryview) -> Iterator[tuple[str, memoryview]]:
    """Each file is its name and then its content, both after a u32 length."""
    parts = []
    while archive:
        end = 4 + int.from_bytes(archive[:4], "little")
        parts.append(archive[4:end])
        archive = archive[end:]
    return zip((str(name, "utf-8") for name in parts[::2]), parts[1::2], strict=True)


def _walk(root: str) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        unwanted = ("__pycache__", *(_UNUSED if folder == root else ()))
        folders[:] = sorted(name for name in folders if name not in unwanted)
        yield from (f"{folder}/{name}" for name in sorted(names))


def _keep(path: str, place: str | None = None) -> None:
    # A link that leaves its folder cannot be read, here or by the top level of a module.
    with suppress(OSError), open(path, "rb") as file:
        files.add(place or path, file.read())
