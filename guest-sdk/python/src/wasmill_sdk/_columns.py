"""Turns columns into lists and back, with as little work in Python for each row as can be."""

from array import array
from collections.abc import Collection, Sequence
from itertools import accumulate
from operator import itemgetter
from struct import error as struct_error
from struct import pack
from typing import Any

from ._codec import (
    UNSET,
    decode,
    decode_all,
    encode,
    encode_record,
    held_key_bytes,
    hold_map_key,
    split_all,
)
from ._wire import BINARY, FLOAT, INTEGER, JSON, MISSING, NULL, TEXT, Column, Commands

# Between these sizes the host writes a float just as Python does.
_PLAIN_FLOATS = (1e-4, 1e15)


def numbers(data: bytes) -> list[int]:
    """The u32 values of a buffer."""
    return memoryview(data).cast("I").tolist()


def picked(items: Sequence[Any], places: Collection[int]) -> Sequence[Any]:
    """The items at these places."""
    return itemgetter(*places)(items) if len(places) > 1 else [items[place] for place in places]


def rows_with(gap: int, column: Column) -> list[int]:
    """The rows that are `NULL`, or those that are `MISSING`."""
    rows, row = [], -1
    while (row := column.gaps.find(gap, row + 1)) >= 0:
        rows.append(row)
    return rows


def values(column: Column, what: str, missing: Any = None) -> list[Any]:
    """A column's values, as `json.loads` would give them. `what` names one in an error."""
    kind = column.kind
    found: list[Any]
    if kind == TEXT:
        found = column.text.split("\0") if column.text or column.ends else []
    elif kind == JSON:
        found = decode_all(column.text, what)
    else:
        found = memoryview(column.data).cast("q" if kind == INTEGER else "d").tolist()
    return _with_gaps(found, column, None, missing)


def texts(column: Column) -> list[bytes]:
    """The JSON of each row. That of a missing one is empty."""
    if column.kind in (JSON, FLOAT) and column.ends:
        data, ends = column.text.encode(), numbers(column.ends)
        found = [data[before + 1 : end] for before, end in zip([-1, *ends], ends, strict=False)]
    elif column.kind == JSON:
        found = split_all(column.text)
    else:
        found = list(map(encode, values(column, "a value")))
    return _with_gaps(found, column, b"null", b"")


def held_values(column: Column) -> list[Any]:
    """Stored values in the form that `hold` gives, and `UNSET` for those that are absent."""
    if column.kind == JSON:
        return _with_gaps(texts(column), column, None, UNSET)
    return values(column, "a value", UNSET)


def held_keys(column: Column) -> list[Any]:
    """Map keys in the form that `hold_map_key` gives, and `UNSET` for those that are missing."""
    if column.kind != JSON:
        return values(column, "a map key", UNSET)
    return [_held_key(text) if text else UNSET for text in texts(column)]


def _held_key(text: bytes) -> Any:
    # Any other key keeps its bytes, since another language may write the same value in another way.
    is_plain = text.startswith(b'"') or text.removeprefix(b"-").isdigit()
    return hold_map_key(decode(text, "a map key")) if is_plain else b"j" + text


def _with_gaps(found: list[Any], column: Column, null: Any, missing: Any) -> list[Any]:
    if not column.gaps:
        return found
    fillers = {NULL: null, MISSING: missing}
    return [fillers[gap] if gap else value for value, gap in zip(found, column.gaps, strict=True)]


def of_type(rows: Sequence[Any], kind: type) -> Column:
    """A column of values to emit, each of which is `None` or of just this type."""
    return _typed(rows, kind) or _json(encode_record(rows)[1:-1])


def of_values(rows: Sequence[Any]) -> Column:
    """A column of any values that can be emitted."""
    kinds = set(map(type, rows))
    return of_type(rows, kinds.pop() if len(kinds) == 1 else object)


def of_held(rows: Sequence[Any]) -> Column:
    """A column of held values, in which `bytes` are JSON."""
    kinds = set(map(type, rows))
    if bytes in kinds:
        return _json(b",".join([it if type(it) is bytes else encode(it) for it in rows]))
    return of_type(rows, kinds.pop() if len(kinds) == 1 else object)


def of_keys(rows: Sequence[Any]) -> Column:
    """A column of held map keys."""
    if typed := _typed(rows, type(rows[0])):
        return typed
    keys = list(map(held_key_bytes, rows))
    return Column(BINARY, data=b"".join(keys), ends=array("I", accumulate(map(len, keys))).tobytes())


def _json(data: bytes) -> Column:
    return Column(JSON, text=data.decode())


def _typed(rows: Sequence[Any], kind: type) -> Column | None:
    """The column of that type, unless a value does not fit into one."""
    try:
        if kind is int:
            return Column(INTEGER, data=pack(f"<{len(rows)}q", *rows))
        if kind is str:
            text = "\0".join(rows)
            if not text.isascii():
                # This refuses half of a surrogate pair.
                text.encode()
            # A lone empty row would look like none.
            return Column(TEXT, text=text) if text and text.count("\0") == len(rows) - 1 else None
        if kind is float:
            sizes = list(filter(None, map(abs, rows))) or [1.0]
            least, most = _PLAIN_FLOATS
            # NaN can hide from `min` and `max`, but not from a sum.
            if least <= min(sizes) and max(sizes) < most and sum(sizes) > 0:
                return Column(FLOAT, data=pack(f"<{len(rows)}d", *rows))
    except (TypeError, UnicodeEncodeError, struct_error):
        pass
    return None


def table(
    orders: int | Sequence[int], events: Sequence[int], columns: Sequence[Column], names: Sequence[str] = ()
) -> Commands:
    """Commands by column, with one `order` for all of them or one for each."""
    heads = array("I", (orders if isinstance(orders, int) else 0, 0)) * len(events)
    if not isinstance(orders, int):
        heads[0::2] = array("I", orders)
    heads[1::2] = array("I", events)
    return Commands(b"", heads.tobytes(), columns, names)
