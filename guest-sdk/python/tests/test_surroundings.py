"""Which changes by a top level come too late for the modules of a base."""

import builtins
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import pytest
from wasmill_sdk._surroundings import Surroundings

CHANGES: list[tuple[str, Callable[[pytest.MonkeyPatch], None]]] = [
    ("os.environ", lambda patch: patch.setenv("SHOP_MODE", "1")),
    ("sys.path", lambda patch: patch.setattr(sys, "path", ["vendor", *sys.path])),
    ("sys.meta_path", lambda patch: patch.setattr(sys, "meta_path", sys.meta_path[1:])),
    ("builtins", lambda patch: patch.setattr(builtins, "SHOP_MODE", 1, raising=False)),
    ("sys.modules", lambda patch: patch.setitem(sys.modules, "stub", ModuleType("stub"))),
    ("sys.modules", lambda patch: patch.setitem(sys.modules, "alias", importlib)),
    ("sys.modules", lambda patch: patch.setitem(sys.modules, "blocked", None)),
    ("sys.modules", lambda patch: patch.setitem(sys.modules, "pathlib", ModuleType("pathlib"))),
    ("sys.modules", lambda patch: patch.delitem(sys.modules, "pathlib")),
]


@pytest.mark.parametrize(("name", "change"), CHANGES)
def test_a_change_is_named(name: str, change: Callable[[pytest.MonkeyPatch], None]) -> None:
    surroundings = Surroundings()
    with pytest.MonkeyPatch.context() as patch:
        change(patch)
        changed = surroundings.changed()
    assert changed == name


def test_an_import_is_no_change(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "plain_shop").mkdir()
    (tmp_path / "plain_shop/tax.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    surroundings = Surroundings()
    importlib.import_module("plain_shop.tax")
    assert surroundings.changed() is None
