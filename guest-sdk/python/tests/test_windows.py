"""Code in a window, run natively."""

from typing import Any

import pytest
from wasmill_sdk import Aggregate, Setup, Window, WindowFunction
from wasmill_sdk.testing import Fired, aggregate, fire_window

RECORDS = [{"n": n} for n in [5, 1, 3]]


class Median(WindowFunction):
    def __init__(self, setup: Setup) -> None:
        self.sizes = setup.output("sizes")

    def on_window(self, window: Window) -> None:
        numbers = sorted(record["n"] for record in window.records)
        window.emit([window.key, window.bounds, numbers[len(numbers) // 2]])
        window.emit(len(numbers), self.sizes)


class Least(Aggregate[int | None]):
    def create(self) -> int | None:
        return None

    def add(self, least: int | None, record: Any) -> int | None:
        return self.merge(least, record.get("n"))

    def merge(self, first: int | None, second: int | None) -> int | None:
        return min((n for n in (first, second) if n is not None), default=None)


def test_an_accumulator_may_stay_none_and_a_result_must_be_a_dict() -> None:
    with pytest.raises(TypeError, match="must be a dict, not 1"):
        aggregate(Least, [{}, *RECORDS])


def test_code_in_a_window_has_no_state() -> None:
    class Stateful(Least):
        def __init__(self, setup: Setup) -> None:
            setup.value("v")

    with pytest.raises(ValueError, match="cannot declare the state `v`"):
        aggregate(Stateful, RECORDS)


def test_a_function_gets_the_key_the_bounds_and_the_records() -> None:
    assert fire_window(Median, RECORDS, key="k", bounds=(0, 10)) == Fired([["k", [0, 10], 3]], {"sizes": [3]})
