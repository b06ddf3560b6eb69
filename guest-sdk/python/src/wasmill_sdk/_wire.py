"""The buffers and imports of the batch interface, as `wit/operator.wit` lays them out."""

from struct import Struct
from typing import Protocol

EVENT = Struct("<qqIIIHH")
HEADER = Struct("<HHIII")
TIME = Struct("<q")
LENGTH = Struct("<I")
KIND_OFFSET = 28

ABSENT = NO_SLOT = 0xFFFFFFFF
NO_TIME = -(1 << 63)
END_OF_TIME = (1 << 63) - 1

RECORD, EVENT_TIMER, PROCESSING_TIMER, BROADCAST = range(4)
EMIT, SET_VALUE, CLEAR, MAP_SET, MAP_REMOVE, LIST_APPEND, SET_TIMER, CANCEL_TIMER, EMIT_WATERMARK = range(9)


class Host(Protocol):
    """The interface `batch`."""

    def read_values(self, state: int, slot: int) -> bytes: ...
    def map_get(self, state: int, event: int, key: bytes) -> bytes | None: ...
    def map_page(self, state: int, event: int, start: bytes, limit: int) -> bytes: ...
    def list_page(self, state: int, event: int, cursor: int, limit: int) -> tuple[bytes, int | None]: ...
    def apply(self, commands: bytes) -> None: ...


def unpack(packed: bytes) -> list[bytes]:
    """The items of a packed list. An absent one is empty, which no JSON text is."""
    items, offset, end, length_at = [], 0, len(packed), LENGTH.unpack_from
    while offset < end:
        (length,) = length_at(packed, offset)
        start = offset + 4
        offset = start if length == ABSENT else start + length
        items.append(packed[start:offset])
    return items
