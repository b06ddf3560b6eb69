"""Map state."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import repeat
from typing import Any, Generic, TypeVar, overload

from . import _columns as columns
from . import _wire as wire
from ._codec import UNSET, decode, decode_map_key, encode_map_key, held_key_bytes, hold, hold_map_key
from ._collection import PAGE, Collection, groups
from ._context import Context
from ._state import D, T
from ._wire import Commands

K = TypeVar("K")
Entries = list[tuple[Any, Any]]

# Many loops want only a few entries. The host reads ahead the maps that fit into such a page.
_FIRST_PAGE = 64
# After this many reads in a row that brought nothing ahead, a call takes the cheaper import for one entry.
_MOST_LONE_READS = 4
_UNREAD: Any = object()


class MapState(Collection, Generic[K, T]):
    """An ordered map for each key, from `Setup.map`, or one for all instances, from `Setup.broadcast`.

    Map keys that are integers sort by value and text by its UTF-8 bytes. Any other sorts by its JSON.
    A float with a whole value within 64 bits is that integer's key, and comes back as an `int`.
    """

    _lone_reads: int

    @overload
    def get(self, cx: Context, key: K) -> T | None: ...
    @overload
    def get(self, cx: Context, key: K, default: T) -> T: ...
    @overload
    def get(self, cx: Context, key: K, default: D) -> T | D: ...
    def get(self, cx: Context, key: K, default: Any = None) -> Any:
        """A copy of the value under `key`, or `default`."""
        slot = cx._slot if self._is_keyed else 0
        name = key if type(key) is str else hold_map_key(key)
        own = self._written.get(slot)
        if own is not None and name in own:
            held = own[name]
        elif slot in self._cleared:
            return default
        elif (held := self._stored.get((slot, name), _UNREAD)) is _UNREAD:
            held = self._fetch(cx, name)
        if held is UNSET:
            return default
        return decode(held, self._label) if type(held) is bytes else held

    def contains(self, cx: Context, key: K) -> bool:
        """Whether there is a value under `key`."""
        return self.get(cx, key, UNSET) is not UNSET

    def set(self, cx: Context, key: K, value: T) -> None:
        """Sets the value under `key`."""
        name: Any = key
        if type(name) is not str or not name.isascii():
            name = hold_map_key(key)
        held = value if type(value) is int else hold(value)
        self._written[self._writer(cx)][name] = held
        self._log.extend((self._set, cx._index, name, held))

    def remove(self, cx: Context, key: K) -> None:
        """Removes the entry under `key`, if there is one."""
        name = hold_map_key(key)
        self._written[self._writer(cx)][name] = UNSET
        self._log += (wire.order(wire.MAP_REMOVE, self._id), cx._index, name, self._ignored()[1])

    def clear(self, cx: Context) -> None:
        """Removes everything."""
        slot = self._writer(cx)
        self._cleared.add(slot)
        self._written.pop(slot, None)
        self._log += (wire.order(wire.CLEAR, self._id), cx._index, *self._ignored())

    def items(self, cx: Context, start: K | None = None) -> Iterator[tuple[K, T]]:
        """The entries in order from the first key that is not below `start`, fetched a page at a time.

        Entries that it has given may be changed or removed meanwhile.
        """
        first: bytes | None = b"" if start is None else encode_map_key(start)
        limit = _FIRST_PAGE
        while first is not None:
            entries, first = self._page(cx, first, limit)
            for name, held in entries:
                key = decode_map_key(name) if type(name) is bytes else name
                yield key, decode(held, self._label) if type(held) is bytes else held
            limit = PAGE

    def _ignored(self) -> list[Any]:
        """Operands for a command that takes none. Those like the last keep their columns typed."""
        return self._log[-2:] or ["", 0]

    def _fetch(self, cx: Context, name: Any) -> Any:
        """The host's value under a key. It keeps those that come for later events too."""
        slot, call, key = self._place(cx), cx._call, held_key_bytes(name)
        if self._lone_reads >= _MOST_LONE_READS:
            data = call.host.map_get(self._id, cx._index, key)
            held = self._stored[slot, name] = UNSET if data is None else data
            return held
        keys, values = call.host.read_entries(self._id, cx._index, key)
        all_held = columns.held_values(values)
        self._lone_reads = self._lone_reads + 1 if len(all_held) == 1 else 0
        slots = call.slots[cx._index : cx._index + len(all_held)] if self._is_keyed else repeat(0)
        self._stored.update(zip(zip(slots, columns.held_keys(keys), strict=False), all_held, strict=True))
        return all_held[0]

    def _page(self, cx: Context, first: bytes, limit: int) -> tuple[Entries, bytes | None]:
        """The entries from a key on, and the key of the next page."""
        slot = self._place(cx)
        if not first and slot not in self._cleared and slot not in self._wholes:
            page = self._read_page(cx, first, limit)
            if slot not in self._written:
                return page
        whole = [] if slot in self._cleared else self._wholes.get(slot)
        own = self._written.get(slot, {})
        # Sorting many writes again at each read would cost more than handing them over.
        if whole is not None and len(own) <= _FIRST_PAGE:
            return _overlaid(whole, own, first), None
        if own and (commands := self._commands()):
            cx._call.host.apply([commands])
            self._reset()
        return self._read_page(cx, first, limit)

    def _read_page(self, cx: Context, first: bytes, limit: int) -> tuple[Entries, bytes | None]:
        """As the host has it. It keeps each whole map that comes."""
        page = cx._call.host.read_page(self._id, cx._index, first, limit)
        slots, rows = groups(page, self._place(cx))
        entries = list(zip(columns.held_keys(page.keys), columns.held_values(page.values), strict=True))
        maps = list(map(entries.__getitem__, rows))
        if not first and page.next is None:
            self._wholes.update(zip(slots, maps, strict=True))
        return maps[0], page.next

    def _reset(self) -> None:
        super()._reset()
        self._set = wire.order(wire.MAP_SET, self._id)
        # What the host has: single entries by slot and key, and whole maps by slot.
        self._stored: dict[tuple[int, Any], Any] = {}
        self._wholes: dict[int, Entries] = {}
        # By slot and key: what the call has set, or `UNSET` for what it has removed.
        self._written: defaultdict[int, dict[Any, Any]] = defaultdict(dict)
        self._lone_reads = 0

    def _commands(self) -> Commands | None:
        if not (log := self._log):
            return None
        return columns.table(log[0::4], log[1::4], [columns.of_keys(log[2::4]), columns.of_held(log[3::4])])


def _overlaid(whole: Entries, own: dict[Any, Any], first: bytes) -> Entries:
    """A map's entries from a key on, after these writes."""
    if own:
        merged = dict(whole) | own
        # Text sorts by its code points as by its UTF-8 bytes.
        is_plain = set(map(type, merged)) in ({str}, {int})
        names = sorted(merged, key=None if is_plain else held_key_bytes)
        whole = [(name, held) for name in names if (held := merged[name]) is not UNSET]
    return [entry for entry in whole if held_key_bytes(entry[0]) >= first] if first else whole
