"""Hands the events of a call to an operator's methods."""

import inspect
import re
from collections.abc import Callable, Iterable
from itertools import compress, count, repeat
from typing import Any

from . import _columns as columns
from . import _wire as wire
from ._batch import Batch
from ._call import Call
from ._codec import decode, encode_record
from ._context import Context
from ._roles import Operator
from ._setup import Setup
from ._shapes import record_maker
from ._stack import describe
from ._time import Timer
from ._wire import BROADCAST, RECORD, Column, Commands, Host

Handler = Callable[[Any, Context], object]

# Beside the kinds of events that the host has: a record of the `right` input that has a method of its own.
_RIGHT = 4
# Among the kinds of a call's events: the records of a batch, or any one other event.
_steps = re.compile(rb"\0+|.").finditer


def deferred(handler: str) -> TypeError:
    return TypeError(f"{handler} can neither be async nor yield; it must do its work before it returns")


def check_finished(result: object) -> None:
    """Catches a handler that is async or yields behind a decorator or a helper, and so has not run."""
    if inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise deferred("a handler")


def _overrides(operator: Operator, method: str) -> bool:
    return getattr(getattr(operator, method), "__func__", None) is not getattr(Operator, method)


def _parsing(handler: Handler) -> Handler:
    return lambda record, cx: handler(decode(record, "the record"), cx)


class Dispatcher:
    """An opened operator, behind `on-columns`."""

    def __init__(self, operator: Operator, setup: Setup, fields: list[str] | None) -> None:
        self.culprit: int | None = None
        """After a call has raised an exception, the event at fault if that is known."""
        self._operator, self._setup, self._fields = operator, setup, fields
        self._takes_batches = _overrides(operator, "on_batch")
        self._has_right = _overrides(operator, "on_right")
        if self._takes_batches == _overrides(operator, "on_record"):
            raise TypeError(f"{type(operator).__name__} must have either `on_record` or `on_batch`")
        if self._takes_batches and (fields is None or operator.raw):
            raise TypeError("an operator with `on_batch` must have `fields`, and cannot be `raw`")
        self._make_records = record_maker(fields or ())
        self._by_kind = self._handlers()
        # Counting would make a new int for each event.
        self._indexes: list[int] = []

    def on_columns(
        self, host: Host, events: bytes, keys: Column, fields: list[Column], records: bytes, now: int
    ) -> tuple[int, list[Commands]]:
        self.culprit = None
        call, setup = Call(host, events, keys, now), self._setup
        cx = Context(call)
        for state in setup._values:
            state._reset(call.slot_count)
        try:
            (self._by_batch if self._takes_batches else self._by_event)(cx, fields, records)
            cx._end_run()
            for state in setup._values:
                state._write(call)
            for collection in setup._collections:
                if commands := collection._commands():
                    call.add_table(commands)
            return len(call.arguments), call.finish()
        finally:
            setup._cx = None
            cx._end()
            for state in setup._values:
                state._reset(0)
            for collection in setup._collections:
                collection._reset()

    def _by_event(self, cx: Context, fields: list[Column], records: bytes) -> None:
        call = cx._call
        kinds, by_kind = self._kinds(call), self._by_kind
        is_plain = kinds.count(RECORD) == len(kinds)
        handlers: Iterable[Handler] = repeat(by_kind[RECORD]) if is_plain else columns.picked(by_kind, kinds)
        call.arguments = self._arguments(call, fields, records)
        if len(self._indexes) < len(kinds):
            self._indexes = list(range(len(kinds)))
        events = zip(call.arguments, handlers, self._indexes, call.slots, call.keys(), strict=False)
        self._setup._cx = cx
        causes: dict[int, str] = {}
        while True:
            try:
                for argument, handler, cx._index, cx._slot, cx.key in events:
                    if (result := handler(argument, cx)) is not None:
                        check_finished(result)
                break
            except BaseException as error:
                if len(kinds) == 1 or not self._take_back(cx):
                    self.culprit = cx._index
                    raise
                causes[cx._index] = describe(error)
        if causes:
            messages = columns.of_type(list(causes.values()), str)
            call.add_table(columns.table(wire.order(wire.FAIL, 0), list(causes), [messages]))

    def _take_back(self, cx: Context) -> bool:
        """Undoes the metrics of an event that has failed, unless it has had other effects too."""
        setup = self._setup
        if cx._has_acted() or any(state._was_written(cx) for state in setup._values):
            return False
        for metric in (*setup._counters.values(), *setup._gauges.values()):
            metric._undo(cx._index)
        return True

    def _by_batch(self, cx: Context, fields: list[Column], records: bytes) -> None:
        call, operator = cx._call, self._operator
        kinds, keys, handlers = self._kinds(call), call.keys(), self._by_kind
        is_plain = kinds.count(RECORD) == len(kinds)
        call.arguments = [None] * len(kinds) if is_plain else self._arguments(call, fields, records)
        values = (columns.values(column, "the record") for column in fields)
        by_name = dict(zip(self._fields or (), values, strict=True))
        for step in _steps(kinds):
            event, end = step.start(), min(step.end(), len(call.arguments))
            if event >= end:
                break
            if kinds[event] != RECORD:
                cx._index, cx._slot, cx.key = event, call.slots[event], keys[event]
                check_finished(handlers[kinds[event]](call.arguments[event], cx))
                cx._end_run()
                continue
            row = call.starts[event]
            batch = Batch(call, range(event, end), keys, by_name, slice(row, row + end - event))
            try:
                check_finished(operator.on_batch(batch))  # type: ignore[func-returns-value]
                batch._finish()
            finally:
                batch._end()

    def _kinds(self, call: Call) -> bytes:
        if not self._has_right or 1 not in call.inputs:
            return call.kinds
        return bytes(_RIGHT if right else kind for kind, right in zip(call.kinds, call.inputs, strict=True))

    def _handlers(self) -> list[Handler]:
        """By kind of event."""
        operator = self._operator
        left: Handler = operator.on_record
        right: Handler = operator.on_right
        broadcast: Handler = operator.on_broadcast
        if not operator.raw:
            broadcast = _parsing(broadcast)
            if self._fields is None:
                left, right = _parsing(left), _parsing(right)
        return [left, self._on_timer, self._on_timer, broadcast, right]

    def _on_timer(self, _: object, cx: Context) -> object:
        call = cx._call
        time, target = call.times[cx._index], call.kinds[cx._index] - wire.EVENT_TIMER
        if (cx._slot, target, time) in call.cancelled:
            return None
        on_timer: Handler = self._operator.on_timer
        return on_timer(Timer(time, "processing" if target else "event"), cx)

    def _arguments(self, call: Call, fields: list[Column], records: bytes) -> list[Any]:
        """For each event its record: made from the selected fields, or else as bytes."""
        if self._fields is None:
            places = zip(call.starts.tolist(), call.lengths.tolist(), strict=True)
            return [records[start : start + length] for start, length in places]
        rows = self._selected(self._fields, fields, call.kinds.count(RECORD))
        if len(rows) < len(call.kinds):
            for event in compress(count(), call.kinds):
                start, length = call.starts[event], call.lengths[event]
                rows.insert(event, records[start : start + length] if call.kinds[event] == BROADCAST else b"")
        return rows

    def _selected(self, names: list[str], fields: list[Column], rows: int) -> list[Any]:
        if self._operator.raw:
            labels = [encode_record(name) + b":" for name in names]
            members = zip(*map(columns.texts, fields), strict=True) if fields else repeat((), rows)
            return [
                b"{%b}" % b",".join([label + text for label, text in zip(labels, texts, strict=True) if text])
                for texts in members
            ]
        made = self._make_records([columns.values(column, "the record") for column in fields], rows)
        for name, column in zip(names, fields, strict=True):
            for row in columns.rows_with(wire.MISSING, column):
                del made[row][name]
        return made
