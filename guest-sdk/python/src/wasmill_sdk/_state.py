"""Typed state. Values are stored as JSON, as in the SDKs of the other languages.

Every read gives a new copy, as JSON gives it back. Handing out an object that a call holds would let a
change to it, or a tuple, last until the end of the batch, and results would depend on the batch size.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar, overload

from . import _wire as wire
from ._codec import decode, decode_map_key, encode, encode_map_key
from ._context import Context, no_key
from ._time import Domain
from ._wire import HEADER, NO_SLOT, unpack

T = TypeVar("T")
K = TypeVar("K")
D = TypeVar("D")
In = TypeVar("In")

Kind = Literal["value", "list", "map", "reducing", "aggregating", "split_list", "union_list", "broadcast"]

# How many entries or elements are asked for at once.
_PAGE = 256
# Tells a state that is not set from one that holds `None`.
_UNSET: Any = object()


@dataclass(frozen=True)
class Declaration:
    """What the host is told about a state."""

    id: int
    name: str
    kind: Kind
    ttl: tuple[int, Domain] | None
    version: int
    migrations: Mapping[int, Callable[[Any], Any]]

    @property
    def is_keyed(self) -> bool:
        return self.kind not in ("split_list", "union_list", "broadcast")

    @property
    def label(self) -> str:
        return f"the state `{self.name}`"

    def migrate(self, version: int, value: bytes) -> bytes:
        if version not in self.migrations:
            raise ValueError(f"{self.label} has no migration from version {version}")
        what = f"version {version} of {self.label}"
        old = decode(value, what)
        new = self.migrations[version](old)
        # `None` is a value like any other, unless the function has put its work into its argument.
        if new is None and old != decode(value, what):
            raise TypeError(f"the migration from {what} must return the new value")
        return encode(new)


class ValueState(Generic[T]):
    """One value for each key, from `Setup.value`."""

    def __init__(self, declaration: Declaration) -> None:
        self._id, self._label = declaration.id, declaration.label
        # By slot, for one call: JSON, which is empty if there is no value. An int needs no encoding yet.
        self._held: dict[int, bytes | int] = {}
        # By slot: the event that last wrote it, from whose time an expiry is counted.
        self._writers: dict[int, int] = {}

    @overload
    def get(self, cx: Context) -> T | None: ...
    @overload
    def get(self, cx: Context, default: T) -> T: ...
    @overload
    def get(self, cx: Context, default: D) -> T | D: ...
    def get(self, cx: Context, default: Any = None) -> Any:
        """A copy of the value, or `default` if none is set or it has expired."""
        held = self._held.get(cx._slot)
        if held is None:
            held = self._fetch(cx)
        if isinstance(held, int):
            return held
        if held.isdigit():
            return int(held)
        return decode(held, self._label) if held else default

    def set(self, cx: Context, value: T) -> None:
        """Sets the value."""
        slot = cx._slot
        if slot == NO_SLOT:
            raise no_key(self._label)
        given: object = value
        self._held[slot] = given if type(given) is int else encode(given)
        self._writers[slot] = cx._index

    def clear(self, cx: Context) -> None:
        """Removes the value."""
        if cx._slot == NO_SLOT:
            raise no_key(self._label)
        self._held[cx._slot] = b""
        self._writers[cx._slot] = cx._index

    def _fetch(self, cx: Context) -> bytes | int:
        if cx._slot == NO_SLOT:
            raise no_key(self._label)
        keep = self._held.setdefault
        for slot, value in enumerate(unpack(cx._host.read_values(self._id, cx._slot)), cx._slot):
            keep(slot, value)
        return self._held[cx._slot]

    def _write(self, commands: bytearray) -> None:
        """Adds a command for each value that the call has changed."""
        state, held, header = self._id, self._held, HEADER.pack
        for slot, event in self._writers.items():
            value = held[slot]
            data = b"%d" % value if isinstance(value, int) else value
            commands += header(wire.SET_VALUE if data else wire.CLEAR, state, event, len(data), 0) + data

    def _forget(self) -> None:
        self._held.clear()
        self._writers.clear()


class _Folding(Generic[T]):
    def __init__(self, value: ValueState[T]) -> None:
        self._value = value

    def get(self, cx: Context) -> T | None:
        """What has been folded so far, if anything was added."""
        return self._value.get(cx)

    def clear(self, cx: Context) -> None:
        """Forgets what was added."""
        self._value.clear(cx)


class ReducingState(_Folding[T]):
    """The reduction of the values added for each key, from `Setup.reducing`."""

    def __init__(self, value: ValueState[T], reduce: Callable[[T, T], T]) -> None:
        super().__init__(value)
        self._reduce = reduce

    def add(self, cx: Context, value: T) -> None:
        """Folds a value in. The first is kept as it is."""
        earlier = self._value.get(cx, _UNSET)
        self._value.set(cx, value if earlier is _UNSET else fold(self._reduce, earlier, value, "reduce"))


class AggregatingState(_Folding[T], Generic[T, In]):
    """An accumulator `T` of inputs `In` for each key, from `Setup.aggregating`."""

    def __init__(self, value: ValueState[T], create: Callable[[], T], add: Callable[[T, In], T]) -> None:
        super().__init__(value)
        self._create, self._add = create, add

    def add(self, cx: Context, value: In) -> None:
        """Folds an input in."""
        earlier = self._value.get(cx, _UNSET)
        self._value.set(cx, fold(self._add, self._create() if earlier is _UNSET else earlier, value, "add"))


def fold(function: Callable[[T, In], T], accumulator: T, value: In, name: str) -> T:
    """Calls a function, and catches one that changes its accumulator in place but does not return it."""
    folded = function(accumulator, value)
    if folded is None and accumulator is not None:
        raise TypeError(f"`{name}` must return the accumulator")
    return folded


class _Collection:
    """A map or list. Its writes wait in the command buffer until something reads it."""

    def __init__(self, declaration: Declaration) -> None:
        self._id, self._label, self._is_keyed = declaration.id, declaration.label, declaration.is_keyed
        self._is_broadcast = declaration.kind == "broadcast"

    def clear(self, cx: Context) -> None:
        """Removes everything."""
        self._write(cx, wire.CLEAR)

    def _place(self, cx: Context) -> tuple[int, int]:
        if not self._is_keyed:
            return self._id, 0
        if cx._slot == NO_SLOT:
            raise no_key(self._label)
        return self._id, cx._slot

    def _reader(self, cx: Context) -> wire.Host:
        if self._place(cx) in cx._unseen:
            cx._apply()
        return cx._host

    def _write(self, cx: Context, code: int, a: bytes = b"", b: bytes = b"") -> None:
        if self._is_broadcast and cx._kind != wire.BROADCAST:
            raise RuntimeError(f"{self._label} is broadcast state, which only `on_broadcast` may write")
        cx._unseen.add(self._place(cx))
        cx._command(code, self._id, a, b)


class ListState(_Collection, Generic[T]):
    """A list for each key, from `Setup.list`, or for each instance, from `split_list` and `union_list`."""

    def append(self, cx: Context, element: T) -> None:
        """Adds an element at the end, without reading the list."""
        self._write(cx, wire.LIST_APPEND, encode(element))

    def replace(self, cx: Context, elements: Iterable[T]) -> None:
        """Replaces all the elements. `elements` may read this same list."""
        encoded = [encode(element) for element in elements]
        self.clear(cx)
        for element in encoded:
            self._write(cx, wire.LIST_APPEND, element)

    def iter(self, cx: Context) -> Iterator[T]:
        """The elements in order, fetched a page at a time. Finish with it before you change the list."""
        cursor: int | None = 0
        while cursor is not None:
            page, cursor = self._reader(cx).list_page(self._id, cx._index, cursor, _PAGE)
            for element in unpack(page):
                yield decode(element, self._label)

    def get(self, cx: Context) -> list[T]:
        """A copy of all the elements."""
        return list(self.iter(cx))


class MapState(_Collection, Generic[K, T]):
    """An ordered map for each key, from `Setup.map`, or one for all instances, from `Setup.broadcast`.

    Map keys that are integers sort by value and text by its UTF-8 bytes. Any other sorts by its JSON.
    A float with a whole value within 64 bits is that integer's key, and comes back as an `int`.
    """

    @overload
    def get(self, cx: Context, key: K) -> T | None: ...
    @overload
    def get(self, cx: Context, key: K, default: T) -> T: ...
    @overload
    def get(self, cx: Context, key: K, default: D) -> T | D: ...
    def get(self, cx: Context, key: K, default: Any = None) -> Any:
        """A copy of the value under `key`, or `default`."""
        value = self._reader(cx).map_get(self._id, cx._index, encode_map_key(key))
        return default if value is None else decode(value, self._label)

    def contains(self, cx: Context, key: K) -> bool:
        """Whether there is a value under `key`."""
        return self._reader(cx).map_get(self._id, cx._index, encode_map_key(key)) is not None

    def set(self, cx: Context, key: K, value: T) -> None:
        """Sets the value under `key`."""
        self._write(cx, wire.MAP_SET, encode_map_key(key), encode(value))

    def remove(self, cx: Context, key: K) -> None:
        """Removes the entry under `key`, if there is one."""
        self._write(cx, wire.MAP_REMOVE, encode_map_key(key))

    def items(self, cx: Context, start: K | None = None) -> Iterator[tuple[K, T]]:
        """The entries in order from the first key that is not below `start`, fetched a page at a time.

        Entries that it has given may be changed or removed meanwhile.
        """
        # Pages grow from a small one, since many loops want only the first few entries.
        first, limit = b"" if start is None else encode_map_key(start), _PAGE // 16
        while page := unpack(self._reader(cx).map_page(self._id, cx._index, first, limit)):
            for key, value in zip(page[::2], page[1::2], strict=True):
                yield decode_map_key(key), decode(value, self._label)
            first, limit = page[-2] + b"\0", min(_PAGE, limit * 4)
