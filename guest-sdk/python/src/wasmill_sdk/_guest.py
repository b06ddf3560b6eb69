"""Users' code, behind the untyped calls that a host makes."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from . import _wire as wire
from ._codec import decode, encode, encode_record
from ._context import Context
from ._roles import Aggregate, Code, Operator, Window, WindowFunction
from ._setup import Setup
from ._state import fold
from ._time import Timer
from ._wire import BROADCAST, EVENT, RECORD, Host

R = TypeVar("R")
Entry = tuple[str | None, bytes]

_HANDLERS = ("on_record", "on_right", "on_timer", "on_broadcast", "on_window", "restore")
_DEFERRING = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)


def _deferred(handler: str) -> TypeError:
    return TypeError(f"{handler} can neither be async nor yield; it must do its work before it returns")


def _check_finished(result: object) -> None:
    """Catches a handler that is async or yields behind a decorator or a helper, and so has not run."""
    if inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise _deferred("a handler")


def _selected_records(events: bytes, values: bytes) -> Iterator[Any] | None:
    """The records of a batch from a single parse, or `None` if that is not safe.

    The host wrote each as an object of the selected fields, so `}{` stands between each two. If it
    occurs no more often than that, it occurs nowhere else.
    """
    kinds = events[wire.KIND_OFFSET :: EVENT.size]
    if BROADCAST in kinds or values.count(b"}{") != kinds.count(RECORD) - 1:
        return None
    records: list[Any] = decode(b"[" + values.replace(b"}{", b"},{") + b"]", "the record")
    return iter(records)


class Guest:
    """Opened code of any role."""

    def __init__(self, code: type[Code], config: dict[str, Any]) -> None:
        self.setup = Setup(config)
        self.code = code(self.setup)
        self.setup._is_open = False
        for name in _HANDLERS:
            if any(defers(getattr(self.code, name, None)) for defers in _DEFERRING):
                raise _deferred(f"`{name}`")
        if self.keeps_memory and type(self._as(Operator)).restore is Operator.restore:
            raise TypeError("the operator has `save` but no `restore`, so a job could not resume")
        fields = self.code.fields if isinstance(self.code, Operator) else None
        self.fields = None if fields is None else list(dict.fromkeys(fields))
        if isinstance(fields, str) or not all(isinstance(field, str) for field in self.fields or ()):
            raise TypeError(f'`fields` must be a tuple of names, such as ("user",), not {fields!r}')

    @property
    def keeps_memory(self) -> bool:
        return isinstance(self.code, Operator) and type(self.code).save is not Operator.save

    def on_batch(self, host: Host, events: bytes, keys: bytes, values: bytes, now: int) -> tuple[int, bytes]:
        cx = Context(host, keys, now)
        try:
            handled = self._handle(cx, events, values)
            for state in self.setup._values:
                state._write(cx._commands)
            return handled, bytes(cx._commands)
        finally:
            cx._end()
            for state in self.setup._values:
                state._forget()

    def _handle(self, cx: Context, events: bytes, values: bytes) -> int:
        # Its handlers may return what their types rule out.
        operator: Any = self._as(Operator)
        on_record, on_right, read = operator.on_record, operator.on_right, self._read
        parsed = None if self.fields is None or operator.raw else _selected_records(events, values)
        index = 0
        for time, watermark, slot, start, length, kind, is_right in EVENT.iter_unpack(events):
            if watermark >= cx._stop_at:
                break
            cx._index, cx._slot, cx._kind = index, slot, kind
            cx._time, cx._watermark = time, watermark
            if kind == RECORD:
                record = next(parsed) if parsed else read(values[start : start + length])
                result = (on_right if is_right else on_record)(record, cx)
            elif kind == BROADCAST:
                result = operator.on_broadcast(read(values[start : start + length]), cx)
            elif (slot, kind - wire.EVENT_TIMER, time) in cx._cancelled:
                result = None
            else:
                timer = Timer(time, "event" if kind == wire.EVENT_TIMER else "processing")
                result = operator.on_timer(timer, cx)
            if result is not None:
                _check_finished(result)
            index += 1
        return index

    def save(self) -> list[Entry]:
        entries = []
        for entry in self._as(Operator).save():
            # A key of two characters would pass for a pair.
            if isinstance(entry, str):
                raise TypeError("`save` must give pairs of a key and a value, such as a dict's `items()`")
            key, value = entry
            if key is not None:
                if not isinstance(key, str):
                    raise TypeError(f"save what `cx.key_json` gives as an entry's key, not {key!r}")
                decode(key.encode(), f"the saved key {key!r}, which should be from `cx.key_json`,")
            entries.append((key, encode(value)))
        return entries

    def restore(self, entries: Iterable[Entry]) -> None:
        for key, value in entries:
            self._as(Operator).restore(key, decode(value, "the saved entry"))

    def create(self) -> bytes:
        return encode(self._as(Aggregate).create())

    def add(self, accumulator: bytes, records: list[bytes]) -> bytes:
        code: Aggregate[Any] = self._as(Aggregate)
        folded = decode(accumulator, "the accumulator")
        for record in records:
            folded = fold(code.add, folded, self._read(record), "add")
        return encode(folded)

    def merge(self, *parts: bytes) -> bytes:
        first, second = (decode(part, "the accumulator") for part in parts)
        return encode(fold(self._as(Aggregate).merge, first, second, "merge"))

    def result(self, accumulator: bytes) -> bytes:
        return encode_record(self._as(Aggregate).result(decode(accumulator, "the accumulator")))

    def on_window(
        self,
        key: str,
        bounds: tuple[int, int] | None,
        next_page: Callable[[], list[bytes]],
        emit: Callable[[int, bytes], None],
    ) -> None:
        code: Any = self._as(WindowFunction)
        _check_finished(code.on_window(Window(key, bounds, next_page, emit, code.raw)))

    def _read(self, record: bytes) -> Any:
        return record if self.code.raw else decode(record, "the record")

    def _as(self, role: Callable[[Setup], R]) -> R:
        """The code, which must be of the class `role`."""
        if not isinstance(self.code, role):  # type: ignore[arg-type]
            raise TypeError(f"{type(self.code).__name__} is not a subclass of {role.__name__}")
        return self.code  # type: ignore[return-value]
