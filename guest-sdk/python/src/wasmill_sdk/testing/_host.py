"""What the host does on the way into a guest: it checks the declarations, and encodes the input."""

import json
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from functools import reduce
from operator import getitem
from typing import Any

from .._codec import decode, encode_record
from .._guest import Guest
from .._roles import Code, Operator

Config = Mapping[str, Any] | None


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
    for name in setup._outputs:
        if name in ("", "errors", "late") or "." in name:
            raise ValueError(f"the output name `{name}` is empty, is reserved or has a dot")
    if both := setup._counters.keys() & setup._gauges.keys():
        raise ValueError(f"`{min(both)}` is declared as both a counter and a gauge")
    return guest


def to_bytes(record: Any) -> bytes:
    return record if isinstance(record, bytes) else encode_record(record)


def read_output(record: bytes, what: str) -> Any:
    """As `json.loads`, but a number whose digits a `float` would lose is a `Decimal`."""
    # For the error, which names `what`.
    decode(record, what)
    return json.loads(record, parse_float=_exact_number)


def _exact_number(text: str) -> float | Decimal:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


def selected(record: bytes, fields: list[str]) -> bytes:
    whole = decode(record, "the record")
    found = {}
    for name in fields:
        for path in (name.split("."), [name]):
            with suppress(KeyError, TypeError):
                found[name] = reduce(getitem, path, whole)
    return encode_record(found)


def key_text(key: Any) -> bytes:
    """A key in its canonical form, in which `1.0` is `1`."""
    if isinstance(key, tuple | list):
        return b"[" + b",".join(map(key_text, key)) + b"]"
    if isinstance(key, float):
        return format(Decimal(repr(key + 0.0)).normalize(), "f").encode()
    return b"" if key is None else encode_record(key)
