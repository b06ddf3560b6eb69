"""Timers and durations. A time is an `int` of milliseconds since 1970-01-01T00:00:00Z."""

import re
from datetime import timedelta
from typing import Literal, NamedTuple

Domain = Literal["event", "processing"]
"""The clock that a timer follows: the watermark, or the host's wall clock."""

Duration = str | timedelta | int
"""Text as in the manifest (`"250ms"`, `"10s"`, `"30m"`, `"1h"`, `"7d"`), or a number of milliseconds."""

_UNITS = {"ms": 1, "s": 1_000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_DURATION = re.compile(f"([0-9]+)({'|'.join(_UNITS)})")


class Timer(NamedTuple):
    """A timer of one key. A key has at most one of each value."""

    time: int
    domain: Domain = "event"


def millis(duration: Duration) -> int:
    """A duration in milliseconds. It must not be negative."""
    count = duration // timedelta(milliseconds=1) if isinstance(duration, timedelta) else duration
    if type(count) is int and count >= 0:
        return count
    if isinstance(duration, str) and (found := _DURATION.fullmatch(duration)):
        return int(found[1]) * _UNITS[found[2]]
    raise ValueError(f"{duration!r} is not a duration such as 250ms, 10s, 30m, 1h or 7d")
