"""One `on-columns` call: its events, and the commands that it has given so far."""

from collections.abc import Sequence
from itertools import compress, count
from typing import Any

from . import _columns as columns
from . import _wire as wire
from ._codec import hashable
from ._wire import EVENT, HEADER, NO_SLOT, Column, Commands, Host


class Call:
    def __init__(self, host: Host, events: bytes, keys: Column, now: int) -> None:
        self.host, self.now = host, now
        longs, words = memoryview(events).cast("q"), memoryview(events).cast("I")
        self.times, self.watermarks = longs[0::4], longs[1::4]
        self.slots: list[int] = words[4::8].tolist()
        self.starts, self.lengths = words[5::8], words[6::8]
        self.kinds = events[wire.KIND_OFFSET :: EVENT.size]
        self.inputs = events[wire.INPUT_OFFSET :: EVENT.size]
        self.slot_count = len(keys.ends) // 4
        self.arguments: list[Any] = []
        """What the handler of each event gets. It is cut short if the call has to end early."""
        self.commands: list[Commands] = []
        self.buffer = bytearray()
        """What comes after all of `commands`."""
        self.acted = -1
        """The last event that wrote to the buffer, a timer, a map or a list."""
        self.cancelled: set[tuple[int, int, int]] = set()
        """Timer rule 2: each as its slot, command target and time."""
        self._keys = keys
        self._key_texts: list[bytes] | None = None
        # The order, the event and the time of each command in turn.
        self._timers: list[int] = []
        self._earliest_timer = wire.END_OF_TIME + 1

    def keys(self) -> Sequence[Any]:
        """The key of each event."""
        keys = columns.values(self._keys, "the key")
        if "[" in self._keys.text:
            keys = list(map(hashable, keys))
        if len(keys) == len(self.slots):
            return keys
        if keys and wire.BROADCAST not in self.kinds:
            return columns.picked(keys, self.slots)
        return [None if slot == NO_SLOT else keys[slot] for slot in self.slots]

    def key_text(self, slot: int) -> bytes:
        if self._key_texts is None:
            self._key_texts = columns.texts(self._keys)
        return b"" if slot == NO_SLOT else self._key_texts[slot]

    def add(self, code: int, target: int, event: int, operand: bytes) -> None:
        self.acted = event
        self.buffer += HEADER.pack(code, target, event, len(operand), 0) + operand

    def add_table(self, table: Commands) -> None:
        self.commands.append(Commands(bytes(self.buffer), *table[1:]))
        self.buffer.clear()

    def set_timer(self, event: int, target: int, time: int) -> None:
        """It also keeps timer rule 1."""
        self.acted = event
        self._timers += (wire.SET_TIMER | target << 16, event, time)
        if target:
            if time <= self.now:
                del self.arguments[event + 1 :]
        elif time < self._earliest_timer:
            self._earliest_timer, end = time, len(self.arguments)
            due = compress(count(event + 1), map(time.__le__, self.watermarks[event + 1 : end]))
            del self.arguments[next(due, end) :]

    def cancel_timer(self, event: int, target: int, time: int) -> None:
        self.acted = event
        self._timers += (wire.CANCEL_TIMER | target << 16, event, time)
        self.cancelled.add((self.slots[event], target, time))

    def finish(self) -> list[Commands]:
        """All its commands, with those of its timers."""
        if timers := self._timers:
            self.add_table(columns.table(timers[0::3], timers[1::3], [columns.of_type(timers[2::3], int)]))
        elif self.buffer:
            self.add_table(Commands())
        return self.commands
