"""List state."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Generic

from . import _columns as columns
from . import _wire as wire
from ._codec import hold, release
from ._collection import PAGE, Collection, groups
from ._context import Context
from ._state import T
from ._wire import Commands

_NONE: list[Any] = []


class ListState(Collection, Generic[T]):
    """A list for each key, from `Setup.list`, or for each instance, from `split_list` and `union_list`."""

    def append(self, cx: Context, element: T) -> None:
        """Adds an element at the end, without reading the list."""
        held = element if type(element) is int else self._hold(element)
        self._appended[self._writer(cx)].append(held)
        self._log.extend((self._append, cx._index, held))

    def replace(self, cx: Context, elements: Iterable[T]) -> None:
        """Replaces all the elements. `elements` may read this same list."""
        all_held = [element if type(element) is int else self._hold(element) for element in elements]
        self.clear(cx)
        self._appended[self._place(cx)] = all_held
        for held in all_held:
            self._log += (self._append, cx._index, held)

    def clear(self, cx: Context) -> None:
        """Removes everything."""
        slot = self._writer(cx)
        self._cleared.add(slot)
        self._appended.pop(slot, None)
        # The operand is ignored. One like the last keeps its column typed.
        self._log += (wire.order(wire.CLEAR, self._id), cx._index, self._log[-1] if self._log else 0)

    def iter(self, cx: Context) -> Iterator[T]:
        """The elements in order, fetched a page at a time. Finish with it before you change the list."""
        slot = self._place(cx)
        stored = _NONE if slot in self._cleared else self._stored.get(slot)
        start: bytes | None = b""
        while stored is None and start is not None:
            page, start = self._fetch(cx, slot, start)
            yield from self._copies(page)
        yield from self._copies((stored or _NONE) + self._appended.get(slot, _NONE))

    def get(self, cx: Context) -> list[T]:
        """A copy of all the elements."""
        slot = cx._slot if self._is_keyed else 0
        stored = _NONE if slot in self._cleared else self._stored.get(slot)
        if stored is None:
            return list(self.iter(cx))
        all_held = stored + self._appended.get(slot, _NONE)
        return list(self._copies(all_held)) if self._has_json else all_held

    def _hold(self, element: T) -> Any:
        held = hold(element)
        self._has_json |= type(held) is bytes
        return held

    def _copies(self, all_held: list[Any]) -> Iterable[T]:
        return (release(held, self._label) for held in all_held) if self._has_json else all_held

    def _fetch(self, cx: Context, slot: int, start: bytes) -> tuple[list[Any], bytes | None]:
        """A page and the start of the next. It keeps each whole list that comes."""
        page = cx._call.host.read_page(self._id, cx._index, start, PAGE)
        self._has_json |= page.values.kind == wire.JSON
        slots, rows = groups(page, slot)
        lists = list(map(columns.held_values(page.values).__getitem__, rows))
        if not start and page.next is None:
            self._stored.update(zip(slots, lists, strict=True))
        return lists[0], page.next

    def _reset(self) -> None:
        super()._reset()
        self._append = wire.order(wire.LIST_APPEND, self._id)
        # By slot: the host's whole list, and what the call has added to it.
        self._stored: dict[int, list[Any]] = {}
        self._appended: defaultdict[int, list[Any]] = defaultdict(list)
        # Whether any element is held as JSON.
        self._has_json = False

    def _commands(self) -> Commands | None:
        log = self._log
        return columns.table(log[0::3], log[1::3], [columns.of_held(log[2::3])]) if log else None
