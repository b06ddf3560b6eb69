"""The record or timer that is being handled, and what its `on-batch` call has done so far."""

from typing import Any

from . import _wire as wire
from ._codec import decode_key, encode_record
from ._time import Domain
from ._wire import EMIT, HEADER, NO_SLOT, NO_TIME, TIME, Host

_header = HEADER.pack
_TARGETS = {"event": 0, "processing": 1}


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


def _packed_time(time: int) -> bytes:
    if not isinstance(time, int):
        raise TypeError(f"a time is an int of milliseconds, which {time!r} is not")
    return TIME.pack(max(NO_TIME, min(time, wire.END_OF_TIME)))


class Context:
    """The record or timer that is being handled. State is reached through it, for its key.

    It moves on to the next record, so it is good only until the method that got it returns.
    """

    _index: int
    _slot: int
    _kind: int
    _time: int
    _watermark: int

    def __init__(self, host: Host, keys: bytes, now: int) -> None:
        self._host = host
        self._now = now
        self._packed_keys = keys
        self._key_texts: list[bytes] | None = None
        self._commands = bytearray()
        # The states and slots whose maps or lists have writes that the host has not seen.
        self._unseen: set[tuple[int, int]] = set()
        # Timer rule 1: the call ends before an event that meets this watermark.
        self._stop_at = wire.END_OF_TIME + 1
        # Timer rule 2: each as its slot, command target and time.
        self._cancelled: set[tuple[int, int, int]] = set()

    @property
    def key(self) -> Any:
        """The key field's value, a tuple if there are several fields, or `None` if there is no key."""
        return decode_key(self._key_text())

    @property
    def key_json(self) -> str:
        """The key's canonical JSON text, such as `"N14228"` with the quotes. Empty if there is no key."""
        return self._key_text().decode()

    @property
    def time(self) -> int:
        """The time of the record or timer. It is an error if the record has none."""
        if self._time == NO_TIME:
            raise RuntimeError("the record has no time; give its source a `time` in the manifest")
        return self._time

    @property
    def watermark(self) -> int | None:
        """The watermark that the record meets, if there is one yet. In an event-time timer, its time."""
        return None if self._watermark == NO_TIME else self._watermark

    @property
    def now(self) -> int:
        """The host's wall clock."""
        return self._now

    def emit(self, record: Any, output: Output | None = None) -> None:
        """Emits a record as JSON. It carries the time of the current record or event-time timer.

        From a processing-time timer it has the earliest time that is not late.
        """
        data, target = encode_record(record), 0 if output is None else output_id(output)
        self._commands += _header(EMIT, target, self._index, len(data), 0) + data

    def emit_raw(self, record: bytes, output: Output | None = None) -> None:
        """Emits bytes as they are."""
        self._command(EMIT, 0 if output is None else output_id(output), raw_bytes(record))

    def emit_watermark(self, time: int) -> None:
        """Raises the main output's watermark, if the operator's `time` has `watermark = "guest"`."""
        self._command(wire.EMIT_WATERMARK, 0, _packed_time(time))

    def set_timer(self, time: int, domain: Domain = "event") -> None:
        """Sets a timer for the current key. One that is already due fires before the next record."""
        self._timer_command(wire.SET_TIMER, time, domain)
        if domain == "event":
            self._stop_at = min(self._stop_at, time, wire.END_OF_TIME)
        elif time <= self._now:
            self._stop_at = NO_TIME

    def cancel_timer(self, time: int, domain: Domain = "event") -> None:
        """Removes a timer of the current key, if it is set."""
        self._timer_command(wire.CANCEL_TIMER, time, domain)
        self._cancelled.add((self._slot, _TARGETS[domain], min(time, wire.END_OF_TIME)))

    def _timer_command(self, code: int, time: int, domain: Domain) -> None:
        if self._slot == NO_SLOT:
            raise no_key("a timer")
        if domain not in _TARGETS:
            raise ValueError(f'a timer\'s domain is "event" or "processing", not {domain!r}')
        self._command(code, _TARGETS[domain], _packed_time(time))

    def _command(self, code: int, target: int, a: bytes = b"", b: bytes = b"") -> None:
        self._commands += _header(code, target, self._index, len(a), len(b)) + a + b

    def _apply(self) -> None:
        self._host.apply(bytes(self._commands))
        self._commands.clear()
        self._unseen.clear()

    def _end(self) -> None:
        """Makes any later use an error, at no cost to the methods. Its commands would be lost in silence."""
        self.__class__ = _Ended

    def _key_text(self) -> bytes:
        if self._key_texts is None:
            self._key_texts = wire.unpack(self._packed_keys)
        return b"" if self._slot == NO_SLOT else self._key_texts[self._slot]


class _Ended(Context):
    def __getattribute__(self, name: str) -> Any:
        # Debuggers and `isinstance` ask for these.
        if name.startswith("__"):
            return super().__getattribute__(name)
        raise RuntimeError("a `cx` is good only until the method that got it returns")
