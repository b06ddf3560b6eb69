"""The native harness fires timers as the host does."""

from typing import Any

import pytest
from wasmill_sdk import Context, Operator, Setup, Timer
from wasmill_sdk.testing import Harness


class Alarms(Operator):
    """A record lists the timers to set. Each reports what it sees, and with `config.again` sets itself."""

    def __init__(self, setup: Setup) -> None:
        self.again = setup.config.get("again")
        self.mark = setup.value("mark", event_time_ttl=100)

    def on_record(self, timers: Any, cx: Context) -> None:
        self.mark.set(cx, "record")
        for time, domain in timers:
            cx.set_timer(time, domain)

    def on_timer(self, timer: Timer, cx: Context) -> None:
        cx.emit([timer.domain, cx.watermark, self.mark.get(cx)])
        self.mark.set(cx, timer.domain)
        if self.again:
            cx.set_timer(*timer)


def test_at_the_end_the_clocks_timers_come_first_and_set_no_others() -> None:
    test = Harness(Alarms, {"again": True})
    test.watermark(5)
    test.record([(10, "event"), (9000, "processing")], key="k", time=6)
    test.finish()
    assert test.output() == [["processing", 5, "record"], ["event", 10, "processing"]]
    assert test.timers("k") == []


def test_a_timer_that_sets_itself_is_stopped() -> None:
    test = Harness(Alarms, {"again": True})
    test.record([(10, "event")], key="k", time=0)
    with pytest.raises(RuntimeError, match="already due"):
        test.watermark(10)
    assert (len(test.output()), test.timers("k")) == (1001, [])
