"""Code in a window, run natively."""

from typing import Any

from wasmill_sdk import Aggregate, Setup, Window, WindowFunction
from wasmill_sdk.testing import Fired, aggregate, fire_window

RECORDS = [{"n": n} for n in [5, 1, 3]]


class Listing(Aggregate[list[int]]):
    def create(self) -> list[int]:
        return []

    def add(self, numbers: list[int], record: Any) -> list[int]:
        return [*numbers, record["n"]]

    def merge(self, first: list[int], second: list[int]) -> list[int]:
        return first + second

    def result(self, numbers: list[int]) -> Any:
        return {"numbers": numbers}


class Median(WindowFunction):
    def __init__(self, setup: Setup) -> None:
        self.sizes = setup.output("sizes")

    def on_window(self, window: Window) -> None:
        numbers = sorted(record["n"] for record in window.records)
        window.emit([window.key, window.bounds, numbers[len(numbers) // 2]])
        window.emit(len(numbers), self.sizes)


def test_an_aggregate_gets_its_records_in_order() -> None:
    assert aggregate(Listing, RECORDS) == {"numbers": [5, 1, 3]}


def test_a_function_gets_the_key_the_bounds_and_the_records() -> None:
    assert fire_window(Median, RECORDS, key="k", bounds=(0, 10)) == Fired([["k", [0, 10], 3]], {"sizes": [3]})
