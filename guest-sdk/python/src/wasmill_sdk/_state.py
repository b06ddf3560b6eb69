"""What all states share, and those with one value for each key. Values are JSON's, as in every SDK.

Every read gives a new copy, as JSON gives it back. Handing out an object that a call holds would let a
change to it, or a tuple, last until the end of the batch, and results would depend on the batch size.
"""

from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, repeat
from operator import is_not
from typing import Any, Generic, Literal, TypeVar, overload

from . import _columns as columns
from . import _wire as wire
from ._batch import Batch
from ._call import Call
from ._codec import UNSET, decode, encode, hold, release
from ._context import Context, no_key
from ._time import Domain
from ._wire import NO_SLOT

T = TypeVar("T")
D = TypeVar("D")
In = TypeVar("In")

Kind = Literal["value", "list", "map", "reducing", "aggregating", "split_list", "union_list", "broadcast"]

# Stands for a value that the host has not been asked for.
_UNREAD: Any = object()
# For fewer values than this a column costs more than it saves.
_FEWEST_BY_COLUMN = 8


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
        self._reset(0)

    @overload
    def get(self, cx: Context) -> T | None: ...
    @overload
    def get(self, cx: Context, default: T) -> T: ...
    @overload
    def get(self, cx: Context, default: D) -> T | D: ...
    def get(self, cx: Context, default: Any = None) -> Any:
        """A copy of the value, or `default` if none is set or it has expired."""
        try:
            held = self._held[cx._slot]
        except IndexError:
            raise no_key(self._label) from None
        if type(held) is int:
            return held
        if held is _UNREAD:
            held = self._fetch(cx._call.host, cx._slot)
        if held is UNSET:
            return default
        return decode(held, self._label) if type(held) is bytes else held

    def set(self, cx: Context, value: T) -> None:
        """Sets the value."""
        slot = cx._slot
        try:
            self._held[slot] = value if type(value) is int else self._hold(value)
        except IndexError:
            raise no_key(self._label) from None
        self._writers[slot] = cx._index

    def clear(self, cx: Context) -> None:
        """Removes the value."""
        if cx._slot == NO_SLOT:
            raise no_key(self._label)
        self._held[cx._slot], self._writes_ints = UNSET, False
        self._writers[cx._slot] = cx._index

    @overload
    def get_all(self, batch: Batch) -> list[T | None]: ...
    @overload
    def get_all(self, batch: Batch, default: T) -> list[T]: ...
    def get_all(self, batch: Batch, default: Any = None) -> list[Any]:
        """A copy of each key's value or of `default`, in the order that `Batch.slots` counts the keys."""
        slots, held = batch._last_events(self._label), self._held
        for slot in slots:
            if held[slot] is _UNREAD:
                self._fetch(batch._call.host, slot)
        found = list(columns.picked(held, slots))
        if {bytes, object}.isdisjoint(map(type, found)):
            return found
        absent = hold(default)
        return [release(absent if it is UNSET else it, self._label) for it in found]

    def set_all(self, batch: Batch, values: Iterable[T]) -> None:
        """Sets each key's value, in the order of `get_all`, as a write of the key's last record."""
        events, held, writers = batch._last_events(self._label), self._held, self._writers
        given = [value if type(value) is int else self._hold(value) for value in values]
        if len(given) != len(events):
            raise ValueError(f"the batch has {len(events)} keys, but {self._label} got {len(given)} values")
        for slot, event, value in zip(events, events.values(), given, strict=True):
            held[slot], writers[slot] = value, event

    def _hold(self, value: T) -> Any:
        self._writes_ints = False
        return hold(value)

    def _fetch(self, host: wire.Host, slot: int) -> Any:
        found = columns.held_values(host.read_values(self._id, slot))
        place = slice(slot, slot + len(found))
        own = self._held[place]
        if own.count(_UNREAD) < len(own):
            found = [new if old is _UNREAD else old for old, new in zip(own, found, strict=True)]
        self._held[place] = found
        return found[0]

    def _was_written(self, cx: Context) -> bool:
        """Whether the current event has written it."""
        return cx._slot != NO_SLOT and self._writers[cx._slot] == cx._index

    def _reset(self, slot_count: int) -> None:
        # By slot, for one call. `NO_SLOT` is out of range, which saves a check at each use.
        self._held: list[Any] = [_UNREAD] * slot_count
        # By slot: the event that last wrote it, if any. An expiry is counted from its time.
        self._writers: list[Any] = [None] * slot_count
        # Whether all its writes have been of an int, which saves looking at them again.
        self._writes_ints = True

    def _written(self) -> tuple[list[Any], Sequence[int]]:
        """The values that the call has changed, and the events that did so last."""
        writers = self._writers
        try:
            # This is also the quickest way to learn that no slot is left out.
            return self._held, array("I", writers)
        except TypeError:
            if writers.count(None) == len(writers):
                return [], ()
        is_written = list(map(is_not, writers, repeat(None)))
        return list(compress(self._held, is_written)), list(compress(writers, is_written))

    def _write(self, call: Call) -> None:
        """Gives a command for each value that the call has changed."""
        values, events = self._written()
        if len(events) < _FEWEST_BY_COLUMN:
            for value, event in zip(values, events, strict=True):
                data = b"" if value is UNSET else value if type(value) is bytes else encode(value)
                call.add(wire.SET_VALUE if data else wire.CLEAR, self._id, event, data)
            return
        order, clear = wire.order(wire.SET_VALUE, self._id), wire.order(wire.CLEAR, self._id)
        if self._writes_ints:
            call.add_table(columns.table(order, events, [columns.of_type(values, int)]))
        else:
            orders = [clear if value is UNSET else order for value in values]
            operands = columns.of_held([0 if value is UNSET else value for value in values])
            call.add_table(columns.table(orders, events, [operands]))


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
        earlier = self._value.get(cx, UNSET)
        self._value.set(cx, value if earlier is UNSET else fold(self._reduce, earlier, value, "reduce"))


class AggregatingState(_Folding[T], Generic[T, In]):
    """An accumulator `T` of inputs `In` for each key, from `Setup.aggregating`."""

    def __init__(self, value: ValueState[T], create: Callable[[], T], add: Callable[[T, In], T]) -> None:
        super().__init__(value)
        self._create, self._add = create, add

    def add(self, cx: Context, value: In) -> None:
        """Folds an input in."""
        earlier = self._value.get(cx, UNSET)
        self._value.set(cx, fold(self._add, self._create() if earlier is UNSET else earlier, value, "add"))


def fold(function: Callable[[T, In], T], accumulator: T, value: In, name: str) -> T:
    """Calls a function, and catches one that changes its accumulator in place but does not return it."""
    folded = function(accumulator, value)
    if folded is None and accumulator is not None:
        raise TypeError(f"`{name}` must return the accumulator")
    return folded
