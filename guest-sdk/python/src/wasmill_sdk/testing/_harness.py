"""Drives one operator as the host would."""

from collections import defaultdict
from typing import Any

from .. import _wire as wire
from .._codec import decode, decode_map_key
from .._roles import Operator
from .._state import Declaration
from .._time import Duration, Timer, millis
from ._host import Config, key_text, open_guest, read_output, selected, to_bytes
from ._store import Event, Store, Transaction, column

# How often in a row a key's timers may fire without moving on in time.
_MOST_REPEATS = 1000


class Harness:
    """One instance of an operator, with its state, a watermark and a clock that starts at 0.

    An exception of the operator's reaches the test, and as in a job its record or timer is undone. After
    each record and timer the operator is made anew, which shows up what it wrongly keeps in attributes.
    """

    def __init__(self, operator: type[Operator], config: Config = None) -> None:
        self._operator, self._config = operator, config
        self._guest = open_guest(operator, config)
        self._store: Store = {}
        # The version at which each state was first declared. Values of it may remain for good.
        self._first_versions = {state.name: state.version for state in self._guest.setup._states}
        self._timers: set[tuple[Timer, bytes]] = set()
        self._outputs: dict[str | None, list[bytes]] = defaultdict(list)
        self._watermark, self._now = wire.NO_TIME, 0
        self.metrics: dict[str, float] = {}
        """Each counter's total and each gauge's value, once there is one."""
        self.emitted_watermark: int | None = None
        """The highest watermark that the operator has emitted."""

    def record(self, record: Any, *, key: Any = None, time: int | None = None, right: bool = False) -> None:
        """Sends a JSON value or `bytes`, to the `right` input if so told. Several key fields are a tuple."""
        value, at = to_bytes(record), wire.NO_TIME if time is None else time
        self._call(Event(wire.RECORD, key_text(key), at, self._watermark, self._now, value, right))
        self._fire(self._watermark)

    def broadcast(self, record: Any, *, time: int | None = None) -> None:
        """Sends a record of the `broadcast` input."""
        at = wire.NO_TIME if time is None else time
        self._call(Event(wire.BROADCAST, b"", at, self._watermark, self._now, to_bytes(record)))

    def watermark(self, time: int) -> None:
        """Raises the watermark, and fires the timers that it passes."""
        self._fire(max(self._watermark, time))

    def advance_clock(self, by: Duration) -> None:
        """Moves the wall clock on, and fires the timers that it passes."""
        self._now += millis(by)
        self._fire(self._watermark)

    def finish(self) -> None:
        """Ends the input: every timer fires, and those that they set are dropped."""
        self.watermark(wire.END_OF_TIME)

    def upgrade(self, operator: type[Operator], config: Config = None) -> None:
        """Hands the state and timers to another operator.

        It raises an exception if a job would refuse that, or if a value cannot be migrated.
        """
        guest = open_guest(operator, config)
        declared = guest.setup._states
        states = {(state.name, state.kind): state for state in declared}
        for old in self._guest.setup._states:
            new = states.get((old.name, old.kind))
            first = self._first_versions[old.name]
            if new is None:
                raise ValueError(f"{old.label} is gone or of another kind")
            if new.version < old.version:
                raise ValueError(
                    f"{old.label} is at version {new.version}, older than the stored {old.version}"
                )
            if min(new.migrations, default=new.version) > first:
                raise ValueError(f"{old.label} has no migration from version {first}")
            for name, key in self._store:
                if name == new.name:
                    # Reading tries each migration. As in a job, the value is stored as it was.
                    self._reader(declared, key).live(new.id)
        if self._guest.keeps_memory and not guest.keeps_memory:
            raise ValueError("the state `@memory` is gone, since the operator has no `save`")
        guest.restore(self._guest.save())
        self._first_versions = {state.name: state.version for state in declared} | self._first_versions
        self._operator, self._config, self._guest = operator, config, guest

    def output(self, name: str | None = None) -> list[Any]:
        """Takes the JSON records emitted so far to the main output, or to a side output."""
        return [read_output(record, "the output") for record in self.raw_output(name)]

    def raw_output(self, name: str | None = None) -> list[bytes]:
        """As `output`, as bytes."""
        if name not in [None, *self._guest.setup._outputs]:
            raise LookupError(f"the operator declares no output `{name}`")
        return self._outputs.pop(name, [])

    def state(self, name: str, key: Any = None) -> Any:
        """What a state holds for a key: a value or `None`, a list, or for a map a dict in its order."""
        states = self._guest.setup._states
        state = next((state for state in states if state.name == name), None)
        if state is None:
            raise LookupError(f"the operator declares no state `{name}`")
        live = self._reader(states, key_text(key)).live(state.id)
        cells = {place: decode(value, state.label) for place, value in live}
        if state.kind in ("map", "broadcast"):
            return {decode_map_key(place): value for place, value in cells.items()}
        return list(cells.values()) if state.kind.endswith("list") else cells.get(b"")

    def timers(self, key: Any) -> list[Timer]:
        """The timers that a key has set, in order of time."""
        return sorted(timer for timer, owner in self._timers if owner == key_text(key))

    def _reader(self, states: list[Declaration], key: bytes) -> Transaction:
        """A call that sees a key's state as it is now."""
        return Transaction(
            self._store, states, Event(wire.RECORD, key, wire.NO_TIME, self._watermark, self._now)
        )

    def _next_due(self, until: int) -> tuple[Timer, bytes] | None:
        """Those of processing time come first."""
        clocks = {"event": until, "processing": until if until == wire.END_OF_TIME else self._now}
        due = [(timer, key) for timer, key in self._timers if timer.time <= clocks[timer.domain]]
        return min(due, key=lambda entry: (entry[0].domain == "event", entry), default=None)

    def _fire(self, until: int) -> None:
        """Fires what is due as the watermark rises. The first bad timer is reported after the others."""
        errors: list[Exception] = []
        # The latest time of each clock, for the key whose timers are firing.
        latest: dict[tuple[str, bytes], int] = {}
        repeats = 0
        while due := self._next_due(until):
            self._timers.remove(due)
            (time, domain), key = due
            if time > latest.get((domain, key), wire.NO_TIME):
                latest = {place: seen for place, seen in latest.items() if place[1] == key}
                latest[domain, key], repeats = time, 0
            elif (repeats := repeats + 1) > _MOST_REPEATS:
                errors.append(RuntimeError("the key's timers keep setting a timer that is already due"))
                continue
            if domain == "event":
                event = Event(wire.EVENT_TIMER, key, time, max(self._watermark, time), self._now)
                self._watermark = max(self._watermark, time - 1)
            else:
                event = Event(wire.PROCESSING_TIMER, key, time, self._watermark, self._now)
            try:
                self._call(event, is_ending=until == wire.END_OF_TIME)
            except Exception as error:
                errors.append(error)
        self._watermark = until
        if errors:
            raise errors[0]

    def _call(self, event: Event, is_ending: bool = False) -> None:
        guest, slot = self._guest, 0 if event.key else wire.NO_SLOT
        call = Transaction(self._store, guest.setup._states, event)
        watermark = event.time if event.kind == wire.EVENT_TIMER else event.watermark
        row = wire.EVENT.pack(event.time, watermark, slot, 0, len(event.value), event.kind, event.is_right)
        keys, names = column([event.key] if event.key else []), guest.fields or []
        texts = (
            [[text] for text in selected(event.value, names)]
            if event.kind == wire.RECORD
            else [[]] * len(names)
        )
        fields = list(map(column, texts))
        try:
            call.apply(guest.dispatcher.on_columns(call, row, keys, fields, event.value, event.now)[1])
        finally:
            self._guest = open_guest(self._operator, self._config)
            self._guest.restore(guest.save())
        self._store.update(call.changed)
        for code, target, argument in call.effects:
            if not (is_ending and code == wire.SET_TIMER):
                self._take_effect(event.key, code, target, argument)
        for name, counter in guest.setup._counters.items():
            self.metrics[name] = self.metrics.get(name, 0) + counter._take()
        for name, gauge in guest.setup._gauges.items():
            if (value := gauge._take()) is not None:
                self.metrics[name] = value

    def _take_effect(self, key: bytes, code: int, target: int, argument: bytes) -> None:
        if code == wire.EMIT:
            self._outputs[[None, *self._guest.setup._outputs][target]].append(argument)
            return
        (time,) = wire.TIME.unpack(argument)
        if code == wire.EMIT_WATERMARK:
            earlier = self.emitted_watermark
            self.emitted_watermark = time if earlier is None else max(earlier, time)
        else:
            change = self._timers.add if code == wire.SET_TIMER else self._timers.discard
            change((Timer(time, "processing" if target else "event"), key))
