"""Timers and durations. A time is an `int` of milliseconds since 1970-01-01T00:00:00Z."""

import re
from datetime import timedelta
from typing import Literal, NamedTuple

Domain = Literal["event", "processing"]
"""The clock that a timer follows: the watermark, or the host's wall clock."""

Duration = str | timedelta | int
"""Text as in the manifest (`"250ms"`, `"10s"`, `"1h30m"`, `"7d"`), or a number of milliseconds."""

_UNITS = {"ms": 1, "s": 1_000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_LONGEST = 3_660_000 * _UNITS["d"]
# Unicode's white space, to which `\s` adds four control characters.
_SPACE = r"[^\S\x1c-\x1f]*"
_PART = re.compile(f"([0-9]+){_SPACE}({'|'.join(_UNITS)}){_SPACE}")
_DURATION = re.compile(f"(?:{_PART.pattern})+")


class Timer(NamedTuple):
    """A timer of one key. A key has at most one of each value."""

    time: int
    domain: Domain = "event"


def millis(duration: Duration) -> int:
    """A duration in milliseconds. It must not be negative, nor as text over 10,000 years."""
    count = duration // timedelta(milliseconds=1) if isinstance(duration, timedelta) else duration
    if type(count) is int and count >= 0:
        return count
    if isinstance(duration, str) and _DURATION.fullmatch(duration):
        total = sum(int(digits) * _UNITS[unit] for digits, unit in _PART.findall(duration))
        if total <= _LONGEST:
            return total
    raise ValueError(f"{duration!r} is not a duration such as 250ms, 10s, 30m, 1h or 7d")
