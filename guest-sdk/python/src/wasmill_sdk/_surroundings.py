"""What an import depends on. A change to it comes too late for the modules that a base has imported."""

import builtins
import os
import sys


def _settings() -> dict[str, object]:
    return {
        "os.environ": dict(os.environ),
        "sys.path": list(sys.path),
        "sys.meta_path": list(sys.meta_path),
        "sys.path_hooks": list(sys.path_hooks),
        "builtins": dict(vars(builtins)),
    }


def _is_imported(name: str, module: object) -> bool:
    """Whether the import system has made this entry of `sys.modules`."""
    spec = getattr(module, "__spec__", None)
    return getattr(spec, "name", None) == name and getattr(spec, "loader", None) is not None


class Surroundings:
    """Remembers them as they are now."""

    def __init__(self) -> None:
        self._settings = _settings()
        self._modules = dict(sys.modules)

    def changed(self) -> str | None:
        """The name of something that has changed since, other than by the import of a module."""
        for name, setting in _settings().items():
            if setting != self._settings[name]:
                return name
        modules = dict(sys.modules)
        are_kept = all(modules.pop(name, self) is module for name, module in self._modules.items())
        if not (are_kept and all(_is_imported(name, module) for name, module in modules.items())):
            return "sys.modules"
        return None
