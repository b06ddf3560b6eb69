"""Watches the import of `main.py` for what would give other results in each instance than in the build."""

import re
import sys
from types import BuiltinFunctionType, CodeType, MethodDescriptorType
from typing import Any

from . import _files as files
from ._surroundings import Surroundings

# The built-in functions that every use of the wall clock or of random numbers comes down to.
_CLOCKS = {"ctime", "gmtime", "localtime", "now", "strftime", "time", "time_ns", "today", "utcnow"}
_CHANCE = {"getrandbits", "random", "seed", "urandom"}
# Those that change the process, which a base's modules have already looked at.
_ENVIRONMENT = {"chdir", "putenv", "unsetenv"}
# It reads the clock for each line, which changes no result.
_LOGGING = "/python/logging/"
# What the import system looks for, and need not find.
_PROBES = ("__pycache__", "/__init__.")
_is_test = re.compile("tests?|test_.*|conftest").fullmatch
# A number in `sys.monitoring` that no debugger or profiler has.
_TOOL = 4


class Trial:
    """A context for that import. `names` are those of the project's files."""

    def __init__(self, names: list[str]) -> None:
        self.objection = ""
        """Why the build has to import it, if it has to."""
        for name in names:
            if name.endswith(".py") and (module := name.removesuffix(".py").split("/")[0]) in sys.modules:
                self._object(f"its module `{module}` has the name of one of Python's or of a package")
        self._surroundings = Surroundings()
        # The SDK is checked for Python 3.11, which lacks it.
        self._monitoring: Any = vars(sys)["monitoring"]

    def __enter__(self) -> None:
        files.on_missing = self._on_missing
        self._monitoring.use_tool_id(_TOOL, "wasmill")
        self._monitoring.register_callback(_TOOL, self._monitoring.events.CALL, self._on_call)
        self._monitoring.set_events(_TOOL, self._monitoring.events.CALL)

    def __exit__(self, kind: object, error: BaseException | None, stack: object) -> None:
        self._monitoring.set_events(_TOOL, 0)
        files.on_missing = None
        self._check_surroundings()
        cause = error.__cause__ if error else None
        if isinstance(cause, MemoryError | OSError):
            self._object(f"its top level meets a limit of the sandbox: {type(cause).__name__}")
        elif isinstance(cause, ModuleNotFoundError) and _is_test(cause.name or ""):
            self._object(f"it imports `{cause.name}`, and tests are not attached")

    def _object(self, objection: str) -> None:
        self.objection = self.objection or objection

    def _check_surroundings(self) -> None:
        if changed := self._surroundings.changed():
            self._object(f"its top level changes `{changed}`")

    def _on_missing(self, path: str) -> None:
        is_in_project = path.startswith(files.PROJECT) or not path.startswith(("/", "<"))
        if is_in_project and not any(probe in path for probe in _PROBES):
            self._object(f"its top level looks for {path.removeprefix(files.PROJECT)}, which is no data file")

    def _on_call(self, code: CodeType, offset: int, called: Any, argument: object) -> Any:
        is_built_in = type(called) in (BuiltinFunctionType, MethodDescriptorType)
        if is_built_in and called.__name__ in _CHANCE:
            self._object("its top level draws random numbers")
        elif is_built_in and called.__name__ in _CLOCKS and not code.co_filename.startswith(_LOGGING):
            self._object("its top level reads the clock")
        elif is_built_in and called.__name__ in _ENVIRONMENT:
            self._object("its top level changes the environment")
        elif argument is sys.path or argument is sys.modules or argument is sys.meta_path:
            # The call may be about to take a change back.
            self._check_surroundings()
        # Each place is looked at once, so the import runs at its usual speed.
        return self._monitoring.DISABLE
