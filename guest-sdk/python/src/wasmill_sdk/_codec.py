"""The encodings that all SDKs share: compact JSON for values, and tagged map keys."""

import json
import re
from collections.abc import Callable, Iterable
from datetime import date, time
from decimal import Decimal
from typing import Any, NoReturn

UNSET: Any = object()
"""Stands for a value that is absent, as opposed to `None`."""

_SIGN = 1 << 63
# What JSON makes of a dict's key that is a number, a bool or `None`.
_may_be_lossy = re.compile(rb'"(?:[-0-9][-+.0-9e]*|true|false|null)":').search
# A decimal whose first digit is further than this from its point is written with an exponent.
_MOST_ZEROS = 100

_Encoder = Callable[[Any, int], Iterable[str]]


class _Digits(str):
    """A JSON number."""


class _HasDecimalError(Exception):
    """The fast encoder has met a `Decimal`."""


def _refuse_value(value: object) -> NoReturn:
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON; use a dict, list, str or number")


def _refuse_stored(value: object) -> NoReturn:
    if isinstance(value, (date, time, Decimal)):
        kind = type(value).__name__
        raise TypeError(f"a {kind} cannot be stored as JSON, since it would not come back as one; use `str`")
    _refuse_value(value)


def _time_text(value: object) -> str:
    if isinstance(value, Decimal):
        raise _HasDecimalError
    return value.isoformat() if isinstance(value, (date, time)) else _refuse_value(value)


def _digits_or_time_text(value: object) -> str:
    if not isinstance(value, Decimal):
        return _time_text(value)
    if not value.is_finite():
        _refuse_constant(str(value))
    return _Digits(format(value, "f" if abs(value.adjusted()) <= _MOST_ZEROS else "E"))


def _quote_unless_digits(text: str) -> str:
    return text if type(text) is _Digits else json.encoder.encode_basestring(text)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _encoder(convert: Callable[[object], str], quote: Callable[[str], str]) -> _Encoder:
    """`json.dumps` makes a new one of these for each value, which costs more than a small value does."""
    make: Callable[..., _Encoder] = json.encoder.c_make_encoder  # type: ignore[attr-defined]
    return make(None, convert, quote, None, ":", ",", False, False, False)


_stored_chunks = _encoder(_refuse_stored, json.encoder.encode_basestring)
_record_chunks = _encoder(_time_text, json.encoder.encode_basestring)
# It calls Python for every string, so only a record with a `Decimal` takes it.
_decimal_chunks = _encoder(_digits_or_time_text, _quote_unless_digits)
_decoder = json.JSONDecoder(parse_constant=_refuse_constant)
_scan: Callable[[str, int], tuple[Any, int]] = _decoder.scan_once  # type: ignore[attr-defined]


def encode_record(value: Any) -> bytes:
    """Compact JSON, with times as ISO 8601 text and a `Decimal` as a number with all its digits.

    NaN and the infinities are refused, and a lone surrogate stays an escape.
    """
    try:
        return "".join(_record_chunks(value, 0)).encode("utf-8", "backslashreplace")
    except _HasDecimalError:
        pass
    return "".join(_decimal_chunks(value, 0)).encode("utf-8", "backslashreplace")


def encode(value: Any) -> bytes:
    """A value that will be read back. A dict whose keys would no longer find their entries is refused."""
    data = "".join(_stored_chunks(value, 0)).encode("utf-8", "backslashreplace")
    if data[0] in b"[{" and _may_be_lossy(data):
        _check_keys(value)
    return data


def _check_keys(value: Any) -> None:
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"a dict with the key {key!r} cannot be stored as JSON, whose keys are text")
    for inner in value.values() if isinstance(value, dict) else value:
        if isinstance(inner, (dict, list, tuple)):
            _check_keys(inner)


def decode(data: bytes, what: str) -> Any:
    """Parses JSON. `what` names it in an error."""
    try:
        text = data.decode()
        try:
            value, end = _scan(text, 0)
        except StopIteration:
            end = -1
        # The full decoder allows white space around the value, and explains a failure.
        return value if end == len(text) else _decoder.decode(text)
    except ValueError as error:
        raise ValueError(f"{what} is not JSON: {error}") from None


def decode_all(texts: str, what: str) -> list[Any]:
    """Parses sound JSON values that have commas between them."""
    try:
        values: list[Any] = _scan(f"[{texts}]", 0)[0]
    except ValueError as error:
        raise ValueError(f"{what} is not JSON: {error}") from None
    return values


def split_all(texts: str) -> list[bytes]:
    """The JSON of each of such values, if there is no white space between them."""
    parts, start = [], 0
    while start < len(texts):
        end = _scan(texts, start)[1]
        parts.append(texts[start:end].encode())
        start = end + 1
    return parts


def hold(value: Any) -> Any:
    """What a call keeps of a stored value: itself if JSON gives just that back, or its JSON in `bytes`."""
    kind = type(value)
    if kind is str:
        # Surrogates are not printable, and JSON would join a pair of them.
        is_plain = value.isascii() or value.isprintable()
    elif kind is float:
        is_plain = value - value == 0.0
    else:
        is_plain = kind is int or kind is bool or value is None
    return value if is_plain else encode(value)


def release(held: Any, what: str) -> Any:
    """A new copy of a held value."""
    return decode(held, what) if type(held) is bytes else held


def hashable(value: Any) -> Any:
    """A key with tuples for its arrays."""
    return tuple(map(hashable, value)) if type(value) is list else value


def decode_key(text: bytes) -> Any:
    """A record's key: `None` if there is none, and a tuple if it has several fields."""
    if text.startswith(b'"') and b"\\" not in text:
        return text[1:-1].decode()
    return hashable(decode(text, "the key")) if text else None


def encode_map_key(key: Any) -> bytes:
    """A tag byte, and a body that sorts as the key does."""
    if isinstance(key, str):
        try:
            return b"s" + key.encode()
        except UnicodeEncodeError:
            raise ValueError(f"the map key {key!r} has half of a surrogate pair") from None
    if isinstance(key, float) and key.is_integer() and -_SIGN <= key < _SIGN:
        key = int(key)
    if isinstance(key, int) and not isinstance(key, bool) and -_SIGN <= key < _SIGN:
        return b"i" + (key + _SIGN).to_bytes(8, "big")
    return b"j" + encode(key)


def hold_map_key(key: Any) -> Any:
    """One form for all that are the same key: a `str`, an `int`, or for any other its encoding."""
    if type(key) is int and -_SIGN <= key < _SIGN:
        return key
    data = encode_map_key(key)
    return data if data.startswith(b"j") else decode_map_key(data)


def held_key_bytes(held: Any) -> bytes:
    """The encoding of a held map key."""
    return held if type(held) is bytes else encode_map_key(held)


def decode_map_key(data: bytes) -> Any:
    tag, body = data[:1], data[1:]
    if tag == b"s":
        return body.decode()
    if tag == b"i" and len(body) == 8:
        return int.from_bytes(body, "big") - _SIGN
    if tag == b"j":
        return hashable(decode(body, "a map key"))
    raise ValueError("a map key is not in the SDKs' encoding")
