"""Imports the project's `main.py`: during the build, or from the attachment as an instance starts."""

import gc
import importlib
import sys
from typing import NamedTuple

from . import _bundle as bundle
from . import _functions as functions
from . import _roles as roles
from ._stack import describe
from ._trial import Trial

# A batch has thousands of objects alive at once, and collecting them finds no garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000


class Main(NamedTuple):
    """What `main.py` exports."""

    choices: dict[str | None, type[roles.Code]]
    functions: list[functions.Function]


class StartError(Exception):
    """Why the project cannot start, in words for `wasmill build` to show."""


def prepare() -> Main | None:
    """Does all that goes into the snapshot. A base has no project yet."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    is_base, main = bundle.is_base(), None
    bundle.add_packages()
    if is_base:
        bundle.import_ahead()
    else:
        bundle.add_project()
        try:
            main = _import_main()
        except StartError as error:
            # `wasmill build` shows what is between these lines, and not the tool's own stack.
            print("-- wasmill --", error, "-- wasmill --", sep="\n", file=sys.stderr, flush=True)
            raise SystemExit from None
    bundle.add_library()
    # A collection would write to every page of the snapshot, which instances otherwise share.
    gc.collect()
    gc.freeze()
    return main


def import_attached(attachment: bytes) -> Main:
    """An attachment is a byte that says whether the build is trying it out, and then the project's files."""
    names = bundle.add_attached(memoryview(attachment)[1:])
    if not attachment[0]:
        return _import_main()
    trial = Trial(names)
    try:
        with trial:
            return _import_main()
    finally:
        if trial.objection:
            raise StartError(trial.objection)


def _import_main() -> Main:
    try:
        members = list(vars(importlib.import_module("main")).values())
        main = Main(roles.exported(members), functions.marked(members))
        if not any(main):
            raise LookupError("main.py has no class that is marked with `@export`, and no marked function")
    except Exception as error:
        raise StartError(f"main.py cannot be imported: {describe(error)}") from error
    return main
