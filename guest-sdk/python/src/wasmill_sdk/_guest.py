"""Users' code, behind the untyped calls that a host makes."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ._codec import decode, encode, encode_record
from ._dispatch import Dispatcher, check_finished, deferred
from ._roles import Aggregate, Code, Operator, Window, WindowFunction
from ._setup import Setup
from ._state import fold

R = TypeVar("R")
Entry = tuple[str | None, bytes]

_HANDLERS = ("on_record", "on_batch", "on_right", "on_timer", "on_broadcast", "on_window", "restore")
_DEFERRING = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)


class Guest:
    """Opened code of any role."""

    def __init__(self, code: type[Code], config: dict[str, Any]) -> None:
        self.setup = Setup(config)
        self.code = code(self.setup)
        self.setup._is_open = False
        for name in _HANDLERS:
            if any(defers(getattr(self.code, name, None)) for defers in _DEFERRING):
                raise deferred(f"`{name}`")
        if self.keeps_memory and type(self._as(Operator)).restore is Operator.restore:
            raise TypeError("the operator has `save` but no `restore`, so a job could not resume")
        fields = self.code.fields if isinstance(self.code, Operator) else None
        self.fields = None if fields is None else list(dict.fromkeys(fields))
        if isinstance(fields, str) or not all(isinstance(field, str) for field in self.fields or ()):
            raise TypeError(f'`fields` must be a tuple of names, such as ("user",), not {fields!r}')
        if isinstance(self.code, Operator):
            self.dispatcher = Dispatcher(self.code, self.setup, self.fields)

    @property
    def keeps_memory(self) -> bool:
        return isinstance(self.code, Operator) and type(self.code).save is not Operator.save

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
        check_finished(code.on_window(Window(key, bounds, next_page, emit, code.raw)))

    def _read(self, record: bytes) -> Any:
        return record if self.code.raw else decode(record, "the record")

    def _as(self, role: Callable[[Setup], R]) -> R:
        """The code, which must be of the class `role`."""
        if not isinstance(self.code, role):  # type: ignore[arg-type]
            raise TypeError(f"{type(self.code).__name__} is not a subclass of {role.__name__}")
        return self.code  # type: ignore[return-value]
