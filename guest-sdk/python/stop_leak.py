"""Mends the leak in a component that componentize-py 0.25.1 has built: `stop_leak.py COMPONENT`.

Its runtime copies each `list<u8>` that goes to the host, as an argument or as a result, and never frees the
copy. The runtime has a function that frees bytes when the current call ends. This adds a wrapper that hands
each copy to it. With a runtime that frees the copy by itself, that would free it twice.
"""

import sys
from pathlib import Path

COPY, FREE = b"wit_dylib_pop_list", b"wit_dylib_dealloc_bytes"
CORE_MODULE = 1
IMPORTS, FUNCTIONS, EXPORTS, CODE = 2, 3, 7, 10
PREAMBLE_BYTES = 8
FUNCTION_KIND = 0

Section = tuple[int, bytes]


class Reader:
    """Reads the WebAssembly binary format."""

    def __init__(self, data: bytes, offset: int = 0) -> None:
        self.data, self.offset = data, offset

    def number(self) -> int:
        value, shift = 0, 0
        while True:
            byte = self.data[self.offset]
            value, shift, self.offset = value | (byte & 0x7F) << shift, shift + 7, self.offset + 1
            if byte < 0x80:
                return value

    def sized(self) -> bytes:
        length = self.number()
        self.offset += length
        return self.data[self.offset - length : self.offset]


def number(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + number(value >> 7)


def sized(data: bytes) -> bytes:
    return number(len(data)) + data


def sections(binary: bytes) -> list[Section]:
    reader, found = Reader(binary, PREAMBLE_BYTES), []
    while reader.offset < len(binary):
        found.append((reader.number(), reader.sized()))
    return found


def with_sections(binary: bytes, parts: list[Section]) -> bytes:
    return binary[:PREAMBLE_BYTES] + b"".join(number(kind) + sized(body) for kind, body in parts)


def appended(vector: bytes, item: bytes) -> bytes:
    reader = Reader(vector)
    return number(reader.number() + 1) + vector[reader.offset :] + item


def imported_functions(module: dict[int, bytes]) -> int:
    reader, count = Reader(module[IMPORTS]), 0
    for _ in range(reader.number()):
        reader.sized(), reader.sized()
        kind = reader.number()
        count += kind == FUNCTION_KIND
        # A function has a type, a table a type and limits, a memory limits, and a global or tag two bytes.
        for _ in range((1, 1, 0, 2, 2)[kind]):
            reader.number()
        if kind in (1, 2):
            for _ in range(1 + (reader.number() & 1)):
                reader.number()
    return count


def wrapper(copy: int, free: int) -> bytes:
    """The body of `(call, type, place) -> length`, which leaves the copy's address, or 0, at `place`."""
    address = b"\x20\x02\x28\x02\x00"  # i32.load(place)
    return b"".join([
        b"\x01\x01\x7f",  # one more local, the length
        b"\x20\x00\x20\x01\x20\x02\x10" + number(copy) + b"\x21\x03",  # length = copy(call, type, place)
        address + b"\x04\x40",  # if address
        b"\x20\x00" + address + b"\x20\x03\x41\x01\x41\x01",  # call, address, length, alignment 1, later
        b"\x10" + number(free) + b"\x0b",  # free(...), end if
        b"\x20\x03\x0b",  # return length
    ])  # fmt: skip


def mended_module(binary: bytes) -> bytes:
    """The module with the wrapper in place of its export, or as it is if it is not the runtime."""
    parts = sections(binary)
    module = dict(parts)
    reader = Reader(module.get(EXPORTS, b"\0"))
    exports = {reader.sized(): (reader.number(), reader.number()) for _ in range(reader.number())}
    if COPY not in exports:
        return binary
    reader, imported = Reader(module[FUNCTIONS]), imported_functions(module)
    types = [reader.number() for _ in range(reader.number())]
    copy, free = exports[COPY][1], exports[FREE][1]
    exports[COPY] = (FUNCTION_KIND, imported + len(types))
    entries = (sized(name) + number(kind) + number(index) for name, (kind, index) in exports.items())
    changed = {
        FUNCTIONS: appended(module[FUNCTIONS], number(types[copy - imported])),
        EXPORTS: number(len(exports)) + b"".join(entries),
        CODE: appended(module[CODE], sized(wrapper(copy, free))),
    }
    return with_sections(binary, [(kind, changed.get(kind, body)) for kind, body in parts])


def mended(component: bytes) -> bytes:
    old = sections(component)
    new = [(kind, mended_module(body) if kind == CORE_MODULE else body) for kind, body in old]
    if new == old:
        raise ValueError("the component does not hold the runtime of componentize-py")
    return with_sections(component, new)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_bytes(mended(path.read_bytes()))
