"""Users' code, behind the untyped calls that a host makes."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from . import _wire as wire
from ._codec import decode, encode
from ._context import Context
from ._roles import Aggregate, Code, Operator, Window, WindowFunction
from ._setup import Setup
from ._state import returned
from ._time import Timer
from ._wire import BROADCAST, EVENT, RECORD, Host

R = TypeVar("R")
Entry = tuple[str | None, bytes]

_HANDLERS = ("on_record", "on_right", "on_timer", "on_broadcast", "on_window")
_DEFERRING = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)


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
                raise TypeError(f"`{name}` can neither be async nor yield; it hands records to `emit`")
        fields = self.code.fields if isinstance(self.code, Operator) else None
        if isinstance(fields, str) or not all(isinstance(field, str) for field in fields or ()):
            raise TypeError(f'`fields` must be a tuple of names, such as ("user",), not {fields!r}')
        self.fields = None if fields is None else list(dict.fromkeys(fields))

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
            for state in self.setup._values:
                state._forget()

    def _handle(self, cx: Context, events: bytes, values: bytes) -> int:
        operator = self._as(Operator)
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
                (on_right if is_right else on_record)(record, cx)
            elif kind == BROADCAST:
                operator.on_broadcast(read(values[start : start + length]), cx)
            elif (slot, kind - wire.EVENT_TIMER, time) not in cx._cancelled:
                operator.on_timer(Timer(time, "event" if kind == wire.EVENT_TIMER else "processing"), cx)
            index += 1
        return index

    def save(self) -> list[Entry]:
        entries = []
        for key, value in self._as(Operator).save():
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
            folded = returned(code.add(folded, self._read(record)), "add")
        return encode(folded)

    def merge(self, *parts: bytes) -> bytes:
        first, second = (decode(part, "the accumulator") for part in parts)
        return encode(returned(self._as(Aggregate).merge(first, second), "merge"))

    def result(self, accumulator: bytes) -> bytes:
        return encode(self._as(Aggregate).result(decode(accumulator, "the accumulator")))

    def on_window(
        self,
        key: str,
        bounds: tuple[int, int] | None,
        next_page: Callable[[], list[bytes]],
        emit: Callable[[int, bytes], None],
    ) -> None:
        self._as(WindowFunction).on_window(Window(key, bounds, next_page, emit, self.code.raw))

    def _read(self, record: bytes) -> Any:
        return record if self.code.raw else decode(record, "the record")

    def _as(self, role: Callable[[Setup], R]) -> R:
        """The code, which must be of the class `role`."""
        if not isinstance(self.code, role):  # type: ignore[arg-type]
            raise TypeError(f"{type(self.code).__name__} is not a subclass of {role.__name__}")
        return self.code  # type: ignore[return-value]
