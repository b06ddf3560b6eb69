"""The component's exports, in the world `sdk`. componentize-py imports this, and with it `main.py`."""

import importlib
import logging
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world.exports.snapshot import Entry
from wit_world.imports import batch, log, metrics, output, setup, types, window_records

from . import _bundle as bundle
from . import _roles as roles
from ._codec import decode
from ._guest import Guest
from ._stack import describe

P = ParamSpec("P")
R = TypeVar("R")

# `main.py` may choose another level.
logging.root.setLevel(logging.INFO)
bundle.add_project()
try:
    _choices = roles.exported(vars(importlib.import_module("main")).values())
except Exception as error:
    # `wasmill build` shows what is between these lines, and not the tool's own stack.
    print("-- wasmill --", describe(error), "-- wasmill --", sep="\n", file=sys.stderr, flush=True)
    raise SystemExit from None
bundle.add_library()

_guest: Guest
_counters: list[tuple[int, Callable[[], int]]] = []
_gauges: list[tuple[int, Callable[[], float | None]]] = []


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = ("DEBUG", "DEBUG", "INFO", "WARN", "ERROR")[min(record.levelno // 10, 4)]
        error = record.exc_info[1] if record.exc_info else None
        message = record.getMessage() + ("" if error is None else f": {describe(error)}")
        log.write(log.Level[level], message.encode(errors="backslashreplace").decode())


def _call(body: Callable[P, R]) -> Callable[P, R]:
    """Makes an exception the call's error, and reports its metrics. The host drops those of a failed call."""

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return body(*args, **kwargs)
        except BaseException as error:
            message = describe(error)
        finally:
            for metric, take_amount in _counters:
                if amount := take_amount():
                    metrics.add(metric, min(amount, (1 << 64) - 1))
            for metric, take_value in _gauges:
                if (value := take_value()) is not None:
                    metrics.set(metric, value)
        raise Err(message)

    return call


def _declare(guest: Guest) -> None:
    kinds = {
        roles.Operator: "OPERATOR",
        roles.Aggregate: "AGGREGATE",
        roles.WindowFunction: "WINDOW_FUNCTION",
    }
    setup.declare_role(next(setup.Role[name] for kind, name in kinds.items() if isinstance(guest.code, kind)))
    declared = guest.setup
    for state in declared._states:
        setup.declare_state(state.name, setup.StateKind[state.kind.upper()])
        if state.ttl:
            setup.set_ttl(state.id, state.ttl[0], types.TimeDomain[state.ttl[1].upper()])
        if state.version:
            setup.set_version(state.id, state.version, min(state.migrations, default=state.version))
    for name in declared._outputs:
        setup.declare_output(name)
    if guest.fields is not None:
        setup.select_fields(guest.fields)
    _counters.extend((metrics.declare_counter(name), it._take) for name, it in declared._counters.items())
    _gauges.extend((metrics.declare_gauge(name), it._take) for name, it in declared._gauges.items())


class Lifecycle:
    @_call
    def open(self) -> None:
        global _guest
        # The handlers that `main.py` has set would print each line a second time.
        logging.basicConfig(handlers=[_Log()], force=True)
        config = decode(setup.config().encode(), "the config")
        _guest = Guest(roles.choose(_choices, config), config)
        _declare(_guest)


class BatchHandler:
    @_call
    def on_batch(self, events: bytes, keys: bytes, values: bytes, now: int) -> tuple[int, bytes]:
        return _guest.on_batch(batch, events, keys, values, now)


class Snapshot:
    def keeps_memory(self) -> bool:
        return _guest.keeps_memory

    @_call
    def save(self) -> list[Any]:
        return [Entry(key, value) for key, value in _guest.save()]

    @_call
    def restore(self, entries: list[Any]) -> None:
        _guest.restore((entry.key, entry.value) for entry in entries)


class Migration:
    @_call
    def migrate(self, state: int, version: int, value: bytes) -> bytes:
        return _guest.setup._states[state].migrate(version, value)


class Aggregate:
    @_call
    def create(self) -> bytes:
        return _guest.create()

    @_call
    def add(self, accumulator: bytes, records: list[bytes]) -> bytes:
        return _guest.add(accumulator, records)

    @_call
    def merge(self, first: bytes, second: bytes) -> bytes:
        return _guest.merge(first, second)

    @_call
    def result(self, accumulator: bytes) -> bytes:
        return _guest.result(accumulator)


class WindowFunction:
    @_call
    def on_window(self, key: str, bounds: tuple[int, int] | None) -> None:
        _guest.on_window(key, bounds, window_records.next_page, output.emit)
