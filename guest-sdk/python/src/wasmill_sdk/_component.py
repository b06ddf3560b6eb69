"""The component's exports, in the world `sdk`. componentize-py imports this, and keeps a snapshot of that."""

import logging
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world.exports import functions
from wit_world.exports.column_handler import Failure
from wit_world.exports.snapshot import Entry
from wit_world.imports import (
    attachment,
    batch,
    column_state,
    columns,
    log,
    metrics,
    output,
    setup,
    types,
    window_records,
)

from . import _project as project
from . import _roles as roles
from ._codec import decode
from ._functions import Function
from ._guest import Guest
from ._signature import Field
from ._stack import describe
from ._wire import Column, Commands, Page

P = ParamSpec("P")
R = TypeVar("R")

_KINDS = list(columns.ColumnKind)

# `main.py` may choose another level.
logging.root.setLevel(logging.INFO)
_main = project.prepare()

_guest: Guest
_functions: list[Function] = []
_counters: list[tuple[int, Callable[[], int]]] = []
_gauges: list[tuple[int, Callable[[], float | None]]] = []


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = ("DEBUG", "DEBUG", "INFO", "WARN", "ERROR")[min(record.levelno // 10, 4)]
        error = record.exc_info[1] if record.exc_info else None
        message = record.getMessage() + ("" if error is None else f": {describe(error)}")
        log.write(log.Level[level], message.encode(errors="backslashreplace").decode())


def _from_host(column: Any) -> Column:
    return Column(column.kind._value_, column.gaps, column.data, column.text, column.ends)


def _to_host(column: Column) -> Any:
    return columns.Column(_KINDS[column.kind], *column[1:])


def _all_to_host(commands: list[Commands]) -> list[Any]:
    return [
        columns.Commands(buffer, heads, list(map(_to_host, operands)), list(names))
        for buffer, heads, operands, names in commands
    ]


class _Host:
    """The imports, with the SDK's own types."""

    map_get = staticmethod(batch.map_get)

    def read_values(self, state: int, slot: int) -> Column:
        return _from_host(column_state.read_values(state, slot))

    def read_entries(self, state: int, event: int, key: bytes) -> tuple[Column, Column]:
        keys, values = column_state.read_entries(state, event, key)
        return _from_host(keys), _from_host(values)

    def read_page(self, state: int, event: int, start: bytes, limit: int) -> Page:
        page = column_state.read_page(state, event, start, limit)
        return Page(page.groups, _from_host(page.keys), _from_host(page.values), page.next)

    def apply(self, commands: list[Commands]) -> None:
        column_state.apply(_all_to_host(commands))


def _start() -> project.Main:
    """The project, which is imported now if it is in the attachment."""
    global _main
    if _main is None:
        _main = project.import_attached(attachment.read())
    # The handlers that `main.py` has set would print each line a second time.
    logging.basicConfig(handlers=[_Log()], force=True)
    return _main


def _call(body: Callable[P, R]) -> Callable[P, R]:
    """Makes an exception the call's error, and reports its metrics. The host drops those of a failed call."""

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return body(*args, **kwargs)
        except project.StartError as error:
            message = str(error)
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
        choices = _start().choices
        config = decode(setup.config().encode(), "the config")
        _guest = Guest(roles.choose(choices, config), config)
        _declare(_guest)


class ColumnHandler:
    def on_columns(self, *arguments: Any) -> tuple[int, list[Any]]:
        try:
            return self._handle(*arguments)
        except Err as error:
            message = error.value
        raise Err(Failure(_guest.dispatcher.culprit, message))

    @_call
    def _handle(
        self, events: bytes, keys: Any, fields: list[Any], records: bytes, now: int
    ) -> tuple[int, list[Any]]:
        handled, commands = _guest.dispatcher.on_columns(
            _Host(), events, _from_host(keys), list(map(_from_host, fields)), records, now
        )
        return handled, _all_to_host(commands)


def _fields_to_host(fields: list[Field]) -> list[Any]:
    return [
        functions.Field(it.name, functions.ValueType[it.value_type.upper()], it.nullable) for it in fields
    ]


class Functions:
    @_call
    def signatures(self) -> list[Any]:
        _functions[:] = _start().functions
        return [
            functions.Signature(
                it.name,
                functions.FunctionKind[it.kind.upper()],
                _fields_to_host(it.parameters),
                _fields_to_host(it.results),
            )
            for it in _functions
        ]

    @_call
    def call(self, function: int, rows: int, arguments: list[Any]) -> Any:
        counts, results, failures = _functions[function].call(rows, list(map(_from_host, arguments)))
        return functions.Returned(counts, list(map(_to_host, results)), failures)

    @_call
    def merge(self, function: int, accumulators: str, finish: bool) -> str:
        return _functions[function].merge(accumulators, finish)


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
