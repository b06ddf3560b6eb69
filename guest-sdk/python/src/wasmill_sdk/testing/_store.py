"""The host's side of the column interface, in memory, for calls of one event."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, repeat
from struct import pack
from typing import NamedTuple

from .. import _columns as columns
from .. import _wire as wire
from .._codec import decode, decode_map_key, encode, encode_map_key
from .._state import Declaration
from .._time import Domain
from .._wire import Column, Commands, Page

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


def column(texts: Iterable[bytes | None]) -> Column:
    """A column of JSON texts, in which `None` is missing."""
    given = list(texts)
    rows = [text or b"null" for text in given]
    gaps = bytes(wire.MISSING if text is None else 0 for text in given)
    ends = [end - 1 for end in accumulate(len(row) + 1 for row in rows)]
    return Column(wire.JSON, gaps, text=b",".join(rows).decode(), ends=pack(f"<{len(ends)}I", *ends))


def _key_json(key: bytes) -> bytes:
    return key[1:] if key.startswith(b"j") else encode(decode_map_key(key))


def _operands(operand: Column) -> list[bytes]:
    """Each row's JSON, or its bytes in a binary column."""
    if operand.kind != wire.BINARY:
        return columns.texts(operand)
    ends = columns.numbers(operand.ends)
    return [operand.data[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def each_command(commands: Commands) -> Iterator[tuple[int, int, int, bytes, bytes]]:
    """The code, target, event and operands of each command, as a command buffer would have them."""
    buffer, heads, operands, names = commands
    end = 0
    while end < len(buffer):
        code, target, event, a_length, b_length = wire.HEADER.unpack_from(buffer, end)
        start = end + wire.HEADER.size
        middle, end = start + a_length, start + a_length + b_length
        yield code, target, event, buffer[start:middle], buffer[middle:end]
    rows = zip(wire.HEAD.iter_unpack(heads), *map(_operands, operands), repeat(b""))
    for (code, target, event), *values in rows:
        a, b = values[:2]
        if names:
            a = b"{%b}" % b",".join(encode(name) + b":" + it for name, it in zip(names, values, strict=False))
        elif code in (wire.MAP_SET, wire.MAP_REMOVE) and operands[0].kind != wire.BINARY:
            a = encode_map_key(decode(a, "a map key"))
        elif code in (wire.SET_TIMER, wire.CANCEL_TIMER):
            a = wire.TIME.pack(int(a))
        yield code, target, event, a, b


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

    def read_values(self, state: int, slot: int) -> Column:
        return column([self.map_get(state, 0, b"")])

    def read_entries(self, state: int, event: int, key: bytes) -> tuple[Column, Column]:
        return column([_key_json(key)]), column([self.map_get(state, event, key)])

    def read_page(self, state: int, event: int, start: bytes, limit: int) -> Page:
        cells = [cell for cell in self.live(state) if cell[0] >= start]
        page, is_list = cells[:limit], self._states[state].kind.endswith("list")
        keys = column(() if is_list else (_key_json(key) for key, _ in page))
        following = page[-1][0] + b"\0" if len(cells) > limit else None
        return Page(pack("<II", 0, len(page)), keys, column(value for _, value in page), following)

    def map_get(self, state: int, event: int, key: bytes) -> bytes | None:
        return dict(self.live(state)).get(key)

    def apply(self, commands: list[Commands]) -> None:
        for part in commands:
            for code, target, _, a, b in each_command(part):
                self._command(code, target, a, b)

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
