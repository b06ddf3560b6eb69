"""The host's side of the batch interface, in memory, for calls of one event."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from .. import _wire as wire
from .._state import Declaration
from .._time import Domain

# The earliest time that a record can have: the start of the year 1.
_EARLIEST_TIME = -62_135_596_800_000


class Cell(NamedTuple):
    """A value, a list element or a map value."""

    value: bytes
    version: int
    expiry: tuple[int, Domain] | None


Cells = dict[bytes, Cell]
"""By map key or list position. A single value's is empty."""
Store = dict[tuple[str, bytes], Cells]
"""By state name and key."""


@dataclass(frozen=True)
class Event:
    """A record or a timer. Its key is JSON text, and empty if it has none."""

    kind: int
    key: bytes
    time: int
    watermark: int
    now: int
    value: bytes = b""
    is_right: bool = False

    @property
    def event_time(self) -> int:
        """From when its writes expire in event time. A processing-time timer's own time is of no use."""
        if self.kind == wire.PROCESSING_TIMER:
            return max(self.watermark + 1, _EARLIEST_TIME)
        return max(self.time, self.watermark)


def pack(items: Iterable[bytes | None]) -> bytes:
    return b"".join(wire.LENGTH.pack(wire.ABSENT if it is None else len(it)) + (it or b"") for it in items)


class Transaction:
    """One call. What it changes stays here until the harness takes it."""

    def __init__(self, store: Store, states: list[Declaration], event: Event) -> None:
        self._store, self._states, self._event = store, states, event
        self.changed: Store = {}
        self.effects: list[tuple[int, int, bytes]] = []
        """The commands that are not about state: code, target and argument."""

    def live(self, state: int) -> list[tuple[bytes, bytes]]:
        """The state's cells that have not expired, in order. An older value is migrated at each read."""
        declared = self._states[state]
        clocks = {"event": self._event.watermark, "processing": self._event.now}
        return [
            (key, value if version == declared.version else declared.migrate(version, value))
            for key, (value, version, expiry) in sorted(self._cells(state).items())
            if not expiry or clocks[expiry[1]] < expiry[0]
        ]

    def read_values(self, state: int, slot: int) -> bytes:
        return pack([self.map_get(state, 0, b"")])

    def map_get(self, state: int, event: int, key: bytes) -> bytes | None:
        return dict(self.live(state)).get(key)

    def map_page(self, state: int, event: int, start: bytes, limit: int) -> bytes:
        entries = [entry for entry in self.live(state) if entry[0] >= start]
        return pack(item for entry in entries[:limit] for item in entry)

    def list_page(self, state: int, event: int, cursor: int, limit: int) -> tuple[bytes, int | None]:
        cells, end = self.live(state), cursor + limit
        return pack(value for _, value in cells[cursor:end]), end if end < len(cells) else None

    def apply(self, commands: bytes) -> None:
        end = 0
        while end < len(commands):
            code, target, _, a_length, b_length = wire.HEADER.unpack_from(commands, end)
            start = end + wire.HEADER.size
            middle, end = start + a_length, start + a_length + b_length
            self._command(code, target, commands[start:middle], commands[middle:end])

    def _command(self, code: int, target: int, a: bytes, b: bytes) -> None:
        match code:
            case wire.SET_VALUE:
                self._put(target, b"", a)
            case wire.LIST_APPEND:
                self._put(target, len(self._cells(target)).to_bytes(8, "big"), a)
            case wire.MAP_SET:
                self._put(target, a, b)
            case wire.MAP_REMOVE:
                self._cells(target).pop(a, None)
            case wire.CLEAR:
                self._cells(target).clear()
            case _:
                self.effects.append((code, target, a))

    def _put(self, state: int, key: bytes, value: bytes) -> None:
        declared, event, expiry = self._states[state], self._event, None
        if declared.ttl:
            ttl, domain = declared.ttl
            start = event.event_time if domain == "event" else event.now
            if start == wire.NO_TIME:
                raise RuntimeError(f"{declared.label} expires in event time, so records need a time")
            expiry = (min(start + ttl, wire.END_OF_TIME), domain)
        self._cells(state)[key] = Cell(value, declared.version, expiry)

    def _cells(self, state: int) -> Cells:
        declared = self._states[state]
        place = (declared.name, self._event.key if declared.is_keyed else b"")
        if place not in self.changed:
            self.changed[place] = dict(self._store.get(place, {}))
        return self.changed[place]
