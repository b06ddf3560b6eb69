"""A run of records as columns, for `Operator.on_batch`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from operator import index, itemgetter
from typing import Any

from . import _columns as columns
from . import _wire as wire
from ._call import Call
from ._codec import encode_record
from ._context import Context, Output, no_key, no_time, output_id
from ._time import Domain
from ._wire import EMIT, NO_SLOT, NO_TIME, Column

Sent = tuple[int, int, int, bytes]
"""A command's code, target, event and operand."""


class Batch:
    """Records that follow each other. Where one batch ends and the next starts is up to the host.

    It is good only until the method that got it returns.
    """

    def __init__(
        self, call: Call, events: range, keys: Sequence[Any], fields: Mapping[str, list[Any]], rows: slice
    ) -> None:
        self._call, self._events = call, events
        self._keys = keys[events.start : events.stop]
        self._slots = call.slots[events.start : events.stop]
        self._fields, self._rows = fields, rows
        self._contexts: list[Context] = []
        # The latest columns to emit, with their target and names. Any other output makes rows of them.
        self._table: tuple[int, list[str], list[Column]] | None = None
        self._sent: list[Sent] = []

    def __len__(self) -> int:
        """The number of records."""
        return len(self._events)

    def __getitem__(self, name: str) -> list[Any]:
        """A new list of each record's value of one of `Operator.fields`. A missing one is `None`."""
        if name not in self._fields:
            raise KeyError(f"`{name}` is not among the operator's `fields`")
        return self._fields[name][self._rows]

    @property
    def keys(self) -> list[Any]:
        """Each record's key, as `Context.key` gives it."""
        return list(self._keys)

    @property
    def slots(self) -> list[int]:
        """For each record, the place of its key in the lists of `ValueState.get_all` and `set_all`."""
        distinct = self._last_events("`batch.slots`")
        # The host numbers keys in order of first use, as `distinct` has them.
        if self._events.start == 0:
            return self._slots.copy()
        places = {slot: place for place, slot in enumerate(distinct)}
        return [places[slot] for slot in self._slots]

    @property
    def times(self) -> list[int]:
        """Each record's time. It is an error if one has none."""
        times = self._call.times[self._events.start : self._events.stop].tolist()
        if NO_TIME in times:
            raise no_time()
        return times

    def at(self, row: int) -> Context:
        """The context of one record, to emit for it or to use any state for its key. It can set no timer."""
        cx = _RowContext(self)
        cx._index, cx._slot, cx.key = self._events[index(row)], self._slots[row], self._keys[row]
        self._contexts.append(cx)
        return cx

    def emit_columns(self, fields: Mapping[str, Iterable[Any]], output: Output | None = None) -> None:
        """Emits one record for each of the batch, from a column for each of its fields."""
        target, members = 0 if output is None else output_id(output), []
        if not fields:
            raise ValueError("`emit_columns` needs at least one column")
        for name, values in fields.items():
            if not isinstance(name, str) or isinstance(values, str | bytes):
                raise TypeError(f"`emit_columns` takes a list for each name, and not so for {name!r}")
            rows = values if type(values) is list else list(values)
            if len(rows) != len(self):
                raise ValueError(f"the batch has {len(self)} records, but `{name}` has {len(rows)} values")
            members.append(columns.of_values(rows))
        self._spread()
        self._table = target, list(fields), members

    def _last_events(self, user: str) -> dict[int, int]:
        """By slot, in order of first use, the last event that has it."""
        if self._slots[0] == NO_SLOT:
            raise no_key(user)
        return self._last_by_slot

    @cached_property
    def _last_by_slot(self) -> dict[int, int]:
        return dict(zip(self._slots, self._events, strict=True))

    def _spread(self) -> None:
        """Makes a command of each row of the table."""
        if self._table is not None:
            (target, names, members), self._table = self._table, None
            labels = [encode_record(name) + b":" for name in names]
            for event, *texts in zip(self._events, *map(columns.texts, members), strict=True):
                record = b"{%b}" % b",".join(map(bytes.__add__, labels, texts))
                self._sent.append((EMIT, target, event, record))

    def _finish(self) -> None:
        """Hands the output to the call, in the order of the records."""
        if self._table is not None and not self._sent and "".join(self._table[1]).isprintable():
            target, names, members = self._table
            self._call.add_table(columns.table(wire.order(EMIT, target), self._events, members, names))
            return
        self._spread()
        for sent in sorted(self._sent, key=itemgetter(2)):
            self._call.add(*sent)

    def _end(self) -> None:
        while self._contexts:
            self._contexts.pop()._end()
        self.__class__ = _Ended


class _RowContext(Context):
    __slots__ = ()
    _batch: Batch

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch._call)
        self._batch, self._spare_runs = batch, 0

    def _send(self, code: int, operand: bytes, target: int) -> None:
        self._batch._spread()
        self._batch._sent.append((code, target, self._index, operand))

    def _timer_target(self, domain: Domain) -> int:
        raise RuntimeError(
            "`on_batch` cannot use timers, or its results would depend on where batches end; use `on_record`"
        )


class _Ended(Batch):
    def __getattribute__(self, name: str) -> Any:
        # Debuggers and `isinstance` ask for these.
        if name.startswith("__"):
            return super().__getattribute__(name)
        raise RuntimeError("a `batch` is good only until the method that got it returns")
