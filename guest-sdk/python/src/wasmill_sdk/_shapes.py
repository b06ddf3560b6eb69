"""Code that is made for records with certain fields, as `dataclasses` makes methods.

Straight-line code for known names is several times faster than a loop over any names.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_MOST_FIELDS = 64
_CHECKS = {
    str: "type({0}) is str or {0} is None",
    int: "type({0}) is int or {0} is None",
    bool: "type({0}) is bool or {0} is None",
    # The difference is NaN for what JSON cannot hold.
    float: "type({0}) is float and {0} - {0} == 0.0 or {0} is None",
    type(None): "{0} is None",
}
_EMIT = """
def emit(self, record, output=None):
    if output is {output} and self._shape is shape and type(record) is dict and len(record) == {count}:
        {names}, = record
        if {names_match}:
            {lookups}
            if {values_match}:
                rows = self._rows
                rows.append(self._index)
                {appends}
                return
    other(self, record, output)
"""


class Shape(NamedTuple):
    """The names and types of a dict whose values cannot change, so that keeping them is a snapshot."""

    names: tuple[str, ...]
    kinds: tuple[type, ...]
    is_main: bool
    """Whether it goes to the main output."""


def shape_of(record: Any, is_main: bool) -> Shape | None:
    if type(record) is not dict or not 0 < len(record) <= _MOST_FIELDS:
        return None
    kinds = tuple(map(type, record.values()))
    is_flat = _CHECKS.keys() >= set(kinds) and set(map(type, record)) == {str}
    return Shape(tuple(record), kinds, is_main) if is_flat and "".join(record).isprintable() else None


def emitter(shape: Shape, other: Callable[..., None]) -> Callable[..., None]:
    """A `Context.emit` that keeps the values of a record of this shape, and passes on any `other`."""
    places = range(len(shape.names))
    source = _EMIT.format(
        count=len(places),
        output="None" if shape.is_main else "self._output",
        names=", ".join(f"k{place}" for place in places),
        names_match=" and ".join(f"k{place} == {name!r}" for place, name in enumerate(shape.names)),
        lookups="; ".join(f"v{place} = record[k{place}]" for place in places),
        appends="; ".join(f"rows.append(v{place})" for place in places),
        values_match=" and ".join(f"({_CHECKS[it].format(f'v{at}')})" for at, it in enumerate(shape.kinds)),
    )
    scope: dict[str, Any] = {"shape": shape, "other": other}
    # Under this file's name its frames stay out of the stack that a user sees.
    exec(compile(source, __file__, "exec"), scope)
    return scope["emit"]  # type: ignore[no-any-return]


def record_maker(names: Sequence[str]) -> Callable[[list[list[Any]], int], list[dict[str, Any]]]:
    """A function from a list for each name, and their length, to a dict for each row."""
    members = ", ".join(f"{str.__repr__(name)}: v{place}" for place, name in enumerate(names))
    targets = ", ".join(f"v{place}" for place in range(len(names))) or "_"
    rows = ("range(count)", "columns[0]", "zip(*columns)")[min(len(names), 2)]
    source = f"lambda columns, count: [{{{members}}} for {targets} in {rows}]"
    return eval(compile(source, __file__, "eval"), {})  # type: ignore[no-any-return]
