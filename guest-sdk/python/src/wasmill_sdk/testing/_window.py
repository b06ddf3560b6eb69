"""Runs the code of one window."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from .._roles import Aggregate, WindowFunction
from ._host import Config, key_text, open_guest, read_output, to_bytes


def aggregate(code: type[Aggregate[Any]], records: Iterable[Any], *, config: Config = None) -> Any:
    """The result of an aggregate over one window's records.

    Each half is added up by itself and the two are merged, as they would be in a sliding or session window.
    The accumulator is stored after each record.
    """
    guest, encoded = open_guest(code, config), [to_bytes(record) for record in records]

    def added(part: list[bytes]) -> bytes:
        return reduce(lambda accumulator, record: guest.add(accumulator, [record]), part, guest.create())

    middle = len(encoded) // 2
    whole = guest.merge(added(encoded[:middle]), added(encoded[middle:])) if middle else added(encoded)
    result = read_output(guest.result(whole), "the result")
    if not isinstance(result, dict):
        raise TypeError(f"the aggregate's result must be a dict, not {result!r}")
    return result


@dataclass
class Fired:
    """What a window function emitted: to the main output, and to each side output that got anything."""

    output: list[Any] = field(default_factory=list)
    side_outputs: dict[str, list[Any]] = field(default_factory=dict)


def fire_window(
    code: type[WindowFunction],
    records: Iterable[Any],
    *,
    key: Any = None,
    bounds: tuple[int, int] | None = None,
    config: Config = None,
) -> Fired:
    """Runs a window function on one window's records."""
    guest, fired = open_guest(code, config), Fired()
    pages = ([to_bytes(record)] for record in records)

    def emit(output: int, record: bytes) -> None:
        rows = fired.side_outputs.setdefault(guest.setup._outputs[output - 1], []) if output else fired.output
        rows.append(read_output(record, "the output"))

    guest.on_window(key_text(key).decode(), bounds, lambda: next(pages, []), emit)
    return fired
