"""The buffers and imports of the column interface, as `wit/operator.wit` lays them out."""

from collections.abc import Sequence
from struct import Struct
from typing import NamedTuple, Protocol

EVENT = Struct("<qqIIIHH")
HEADER = Struct("<HHIII")
HEAD = Struct("<HHI")
TIME = Struct("<q")
KIND_OFFSET, INPUT_OFFSET = 28, 30

NO_SLOT = 0xFFFFFFFF
NO_TIME = -(1 << 63)
END_OF_TIME = (1 << 63) - 1

RECORD, EVENT_TIMER, PROCESSING_TIMER, BROADCAST = range(4)
EMIT, SET_VALUE, CLEAR, MAP_SET, MAP_REMOVE, LIST_APPEND, SET_TIMER, CANCEL_TIMER, EMIT_WATERMARK = range(9)
FAIL = 10
INTEGER, FLOAT, TEXT, JSON, BINARY = range(5)
NULL, MISSING = 1, 2


class Column(NamedTuple):
    kind: int
    gaps: bytes = b""
    data: bytes = b""
    text: str = ""
    ends: bytes = b""


class Commands(NamedTuple):
    buffer: bytes = b""
    heads: bytes = b""
    columns: Sequence[Column] = ()
    names: Sequence[str] = ()


class Page(NamedTuple):
    groups: bytes
    keys: Column
    values: Column
    next: bytes | None


class Host(Protocol):
    """The interface `column-state`, and `batch.map-get`."""

    def read_values(self, state: int, slot: int) -> Column: ...
    def read_entries(self, state: int, event: int, key: bytes) -> tuple[Column, Column]: ...
    def read_page(self, state: int, event: int, start: bytes, limit: int) -> Page: ...
    def map_get(self, state: int, event: int, key: bytes) -> bytes | None: ...
    def apply(self, commands: list[Commands]) -> None: ...


def order(code: int, target: int) -> int:
    """A command's code and target as one u32, which is the first half of its head."""
    return code | target << 16
