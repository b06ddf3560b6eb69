"""What the host does on the way into a guest: it checks the declarations, and encodes the input."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from typing import Any

from .._codec import decode, encode_record
from .._guest import Guest
from .._roles import Code, Operator

Config = Mapping[str, Any] | None

# The most states, outputs, metrics or fields.
_MOST_DECLARED = 1000
_MOST_NAME_BYTES = 200
_RESERVED = [("state", "@memory"), ("output", "errors"), ("output", "late")]
_has_control = re.compile(r"[\x00-\x1f\x7f-\x9f]").search


def open_guest(code: type[Code], config: Config) -> Guest:
    guest = Guest(code, decode(encode_record(dict(config or {})), "the config"))
    setup = guest.setup
    for state in setup._states:
        if not isinstance(guest.code, Operator):
            raise ValueError(f"code in a window cannot declare {state.label}")
        if state.ttl and not state.is_keyed:
            raise ValueError(f"{state.label} is not keyed, so it cannot expire")
        if state.ttl and state.ttl[0] == 0:
            raise ValueError(f"the time to live of {state.label} must be greater than zero")
    _check_names("state", [state.name for state in setup._states])
    _check_names("output", setup._outputs)
    _check_names("metric", setup._counters | setup._gauges)
    _check_names("field", guest.fields or [])
    if both := setup._counters.keys() & setup._gauges.keys():
        raise ValueError(f"`{min(both)}` is declared as both a counter and a gauge")
    return guest


def _check_names(what: str, names: Collection[str]) -> None:
    if len(names) > _MOST_DECLARED:
        raise ValueError(f"it declares more than {_MOST_DECLARED} {what}s")
    for name in names:
        label = f"the {what} name `{name}`"
        if not 1 <= len(name.encode()) <= _MOST_NAME_BYTES or _has_control(name):
            raise ValueError(f"{label} must be 1 to {_MOST_NAME_BYTES} bytes with no control characters")
        if (what, name) in _RESERVED:
            raise ValueError(f"{label} is reserved")
        if what == "output" and "." in name:
            raise ValueError(f"{label} must have no dot")


def to_bytes(record: Any) -> bytes:
    return record if isinstance(record, bytes) else encode_record(record)


def read_output(record: bytes, what: str) -> Any:
    """As `json.loads`, but a number whose digits a `float` would lose is a `Decimal`."""
    # For the error, which names `what`.
    decode(record, what)
    return json.loads(record, parse_float=_exact_number)


def _exact_number(text: str) -> float | Decimal:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


def selected(record: bytes, fields: list[str]) -> list[bytes | None]:
    """The JSON of each field. With none the record is not read, and of several matches the last counts."""
    whole = decode(record, "the record") if fields else {}
    found = {path: value for path in fields for value in _matches(whole, path)}
    return [encode_record(found[path]) if path in found else None for path in fields]


def _matches(value: Any, path: str) -> Iterator[Any]:
    """What `path` leads to. A member's name may have dots itself."""
    for name, inner in value.items() if isinstance(value, dict) else ():
        if name == path:
            yield inner
        elif path.startswith(f"{name}."):
            yield from _matches(inner, path[len(name) + 1 :])


def key_text(key: Any) -> bytes:
    """A key in its canonical form, in which `1.0` is `1`."""
    if isinstance(key, tuple | list):
        return b"[" + b",".join(map(key_text, key)) + b"]"
    if isinstance(key, float):
        return format(Decimal(repr(key + 0.0)).normalize(), "f").encode()
    return b"" if key is None else encode_record(key)
