"""What maps and lists share: a log of the call's writes, and pages of many slots."""

from itertools import accumulate
from typing import Any

from . import _columns as columns
from . import _wire as wire
from ._context import Context, no_key
from ._state import Declaration
from ._wire import NO_SLOT, Page

PAGE = 256
"""How many entries or elements are asked for at once."""
_ALL = slice(None)


class Collection:
    """A map or list. A read sees what the host has, with the call's own writes laid over it."""

    def __init__(self, declaration: Declaration) -> None:
        self._id, self._label, self._is_keyed = declaration.id, declaration.label, declaration.is_keyed
        self._is_broadcast = declaration.kind == "broadcast"
        self._reset()

    def _reset(self) -> None:
        # The order, the event and the operands of each command in turn.
        self._log: list[Any] = []
        # The slots for which what the host has no longer counts.
        self._cleared: set[int] = set()

    def _place(self, cx: Context) -> int:
        """The slot of an event. A state that is not keyed has only slot 0."""
        if not self._is_keyed:
            return 0
        if cx._slot == NO_SLOT:
            raise no_key(self._label)
        return cx._slot

    def _writer(self, cx: Context) -> int:
        """The same for an event that is about to write."""
        call, slot = cx._call, cx._slot
        if slot == NO_SLOT or not self._is_keyed:
            if self._is_broadcast and call.kinds[cx._index] != wire.BROADCAST:
                raise RuntimeError(f"{self._label} is broadcast state, which only `on_broadcast` may write")
            slot = self._place(cx)
        call.acted = cx._index
        return slot


def groups(page: Page, slot: int) -> tuple[list[int], list[slice]]:
    """The slots of a page that was asked for `slot`, and the rows of each."""
    numbers = columns.numbers(page.groups)
    if len(numbers) == 2:
        return [slot], [_ALL]
    ends = list(accumulate(numbers[1::2]))
    return [slot, *numbers[2::2]], list(map(slice, [0, *ends], ends))
