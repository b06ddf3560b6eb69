"""Keeps the source of modules inside a component, which can read files only while it is being built.

The standard library and many packages import modules on first use. Those imports are served from here.
"""

import os
import sys
import zlib
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType

# componentize-py mounts each folder of the module path under its number, and the project's is first.
PROJECT = "/0/"
_TESTS = ("conftest", "test", "tests")
# Large, and of no use in a sandbox.
_TOOLS = ("_pyrepl", "ensurepip", "idlelib", "node_modules", "pydoc_data", "tkinter", "turtle", "turtledemo")

_paths: dict[str, str] = {}
_sources: dict[str, bytes] = {}


class _Importer:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in _paths:
            return None
        is_package = os.path.basename(_paths[name]) == "__init__.py"
        spec = ModuleSpec(name, self, origin=_paths[name], is_package=is_package)  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = _paths[module.__name__]
        exec(compile(source(path), path, "exec", dont_inherit=True), vars(module))


def source(path: str) -> bytes:
    """A kept file. Any other is empty."""
    return zlib.decompress(_sources[path]) if path in _sources else b""


def stock() -> None:
    """Keeps the modules that have not been imported yet, and all of the project's, for stacks to quote."""
    for folder in filter(os.path.isdir, sys.path):
        _stock(folder, "")
    sys.meta_path.append(_Importer())


def _stock(folder: str, package: str) -> None:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        stem = entry.name.removesuffix(".py")
        name = package + stem
        is_wanted = name not in _TESTS + _TOOLS and not name.startswith("test_") and stem != "__pycache__"
        if not (stem.isidentifier() and is_wanted) or name in _paths:
            continue
        # What cannot be read, such as a link that leaves the project, could not be imported either.
        with suppress(OSError):
            if entry.is_dir(follow_symlinks=False):
                _stock_package(entry.path, name)
            elif stem not in (entry.name, "__init__"):
                _keep(entry.path, name)


def _stock_package(folder: str, name: str) -> None:
    if os.path.exists(f"{folder}/pyvenv.cfg"):
        return
    known = len(_paths)
    _stock(folder, name + ".")
    if os.path.isfile(init := f"{folder}/__init__.py"):
        _keep(init, name)
    elif len(_paths) > known:
        _paths[name] = init


def _keep(path: str, name: str) -> None:
    if name not in sys.modules or path.startswith(PROJECT):
        with open(path, "rb") as file:
            _sources[path] = zlib.compress(file.read(), 1)
        _paths[name] = path
