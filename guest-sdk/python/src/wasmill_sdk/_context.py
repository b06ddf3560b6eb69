"""The record or timer that is being handled, and what it emits."""

from typing import Any

from . import _columns as columns
from . import _wire as wire
from ._call import Call
from ._codec import encode_record
from ._shapes import Shape, emitter, shape_of
from ._time import Domain
from ._wire import EMIT, END_OF_TIME, NO_SLOT, NO_TIME, TIME

_TARGETS = {"event": 0, "processing": 1}
# Records of one shape in a row go to the host as columns. Such a run pays off from this length,
# and a call gives runs up once so many have been shorter.
_SHORTEST_RUN, _SPARE_RUNS = 16, 3
# Code that makes up its field names must not make code without end.
_MOST_SHAPES = 64


class Output:
    """A side output, from `Setup.output`."""

    def __init__(self, number: int) -> None:
        self._id = number


def output_id(output: Output) -> int:
    if isinstance(output, Output):
        return output._id
    raise TypeError(f"a side output must be what `setup.output` returned, not {output!r}")


def raw_bytes(record: bytes) -> bytes:
    """The length of another kind of buffer may not count bytes, and the bindings take none."""
    return record if type(record) is bytes else bytes(memoryview(record))


def no_key(user: str) -> RuntimeError:
    return RuntimeError(
        f"{user} needs a key: the operator has no `key` in the manifest, or this is a broadcast record"
    )


def _bounded(time: int) -> int:
    if not isinstance(time, int):
        raise TypeError(f"a time is an int of milliseconds, which {time!r} is not")
    return int(time) if NO_TIME <= time <= END_OF_TIME else NO_TIME if time < 0 else END_OF_TIME


def no_time() -> RuntimeError:
    return RuntimeError("the record has no time; give its source a `time` in the manifest")


class Context:
    """The record or timer that is being handled. State is reached through it, for its key.

    It moves on to the next record, so it is good only until the method that got it returns.
    """

    # Its subclasses can add none, since it changes its class.
    __slots__ = ("_batch", "_call", "_index", "_output", "_rows", "_shape", "_slot", "_spare_runs", "key")

    key: Any
    """The key field's value, a tuple if there are several fields, or `None` if there is no key."""
    _index: int
    _slot: int

    def __init__(self, call: Call) -> None:
        self._call = call
        # The present run: its shape, its output, and for each record in turn its event and its values.
        self._shape: Shape | None = None
        self._output: Output | None = None
        self._rows: list[Any] = []
        self._spare_runs = _SPARE_RUNS if len(call.slots) >= _SHORTEST_RUN else 0

    @property
    def key_json(self) -> str:
        """The key's canonical JSON text, such as `"N14228"` with the quotes. Empty if there is no key."""
        return self._call.key_text(self._slot).decode()

    @property
    def time(self) -> int:
        """The time of the record or timer. It is an error if the record has none."""
        time = self._call.times[self._index]
        if time == NO_TIME:
            raise no_time()
        return time

    @property
    def watermark(self) -> int | None:
        """The watermark that the record meets, if there is one yet. In an event-time timer, its time."""
        watermark = self._call.watermarks[self._index]
        return None if watermark == NO_TIME else watermark

    @property
    def now(self) -> int:
        """The host's wall clock."""
        return self._call.now

    def emit(self, record: Any, output: Output | None = None) -> None:
        """Emits a record as JSON. It carries the time of the current record or event-time timer.

        From a processing-time timer it has the earliest time that is not late.
        """
        self._send(EMIT, encode_record(record), 0 if output is None else output_id(output))
        if self._spare_runs > 0:
            self._start_run(shape_of(record, output is None), output)

    def emit_raw(self, record: bytes, output: Output | None = None) -> None:
        """Emits bytes as they are."""
        self._send(EMIT, raw_bytes(record), 0 if output is None else output_id(output))

    def emit_watermark(self, time: int) -> None:
        """Raises the main output's watermark, if the operator's `time` has `watermark = "guest"`."""
        self._send(wire.EMIT_WATERMARK, TIME.pack(_bounded(time)), 0)

    def set_timer(self, time: int, domain: Domain = "event") -> None:
        """Sets a timer for the current key. One that is already due fires before the next record."""
        self._call.set_timer(self._index, self._timer_target(domain), _bounded(time))

    def cancel_timer(self, time: int, domain: Domain = "event") -> None:
        """Removes a timer of the current key, if it is set."""
        self._call.cancel_timer(self._index, self._timer_target(domain), _bounded(time))

    def _timer_target(self, domain: Domain) -> int:
        if self._slot == NO_SLOT:
            raise no_key("a timer")
        if domain not in _TARGETS:
            raise ValueError(f'a timer\'s domain is "event" or "processing", not {domain!r}')
        return _TARGETS[domain]

    def _send(self, code: int, operand: bytes, target: int) -> None:
        if self._shape is not None:
            self._end_run()
        self._call.add(code, target, self._index, operand)

    def _start_run(self, shape: Shape | None, output: Output | None) -> None:
        """Expects more records like the last, by taking on a class whose `emit` is made for them."""
        self._spare_runs -= 1
        if shape is not None and shape not in _SHAPED and len(_SHAPED) < _MOST_SHAPES:
            members = {"__slots__": (), "emit": emitter(shape, Context.emit)}
            _SHAPED[shape] = shape, type("Context", (Context,), members)
        if shape is not None and shape in _SHAPED:
            self._output = output
            self._shape, self.__class__ = _SHAPED[shape]

    def _end_run(self) -> None:
        if self._shape is not None and self._rows:
            (names, kinds, _), rows = self._shape, self._rows
            width = len(names) + 1
            members = [columns.of_type(rows[place::width], kind) for place, kind in enumerate(kinds, 1)]
            order = wire.order(EMIT, 0 if self._output is None else self._output._id)
            self._call.add_table(columns.table(order, rows[::width], members, names))
            self._call.acted = max(self._call.acted, rows[-width])
            self._spare_runs += len(rows) >= width * _SHORTEST_RUN
            rows.clear()
        self._shape, self.__class__ = None, Context

    def _has_acted(self) -> bool:
        """Whether the current event has emitted, or changed a timer, a map or a list."""
        if self._shape is not None and self._rows and self._rows[-len(self._shape.names) - 1] == self._index:
            return True
        return self._call.acted == self._index

    def _end(self) -> None:
        """Makes any later use an error, at no cost to the methods. Its commands would be lost in silence."""
        self.__class__ = _Ended


_SHAPED: dict[Shape, tuple[Shape, type[Context]]] = {}
"""Each shape as the very object that its `emit` knows, and the class with that method."""


class _Ended(Context):
    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        # Debuggers and `isinstance` ask for these.
        if name.startswith("__"):
            return super().__getattribute__(name)
        raise RuntimeError("a `cx` is good only until the method that got it returns")
