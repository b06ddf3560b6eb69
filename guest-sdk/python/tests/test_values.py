"""Values that JSON has no type for."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

import pytest
from wasmill_sdk import Context, Operator, Setup
from wasmill_sdk.testing import Harness


def handling(value: object, *, stores: bool = False) -> Harness:
    class Handling(Operator):
        def __init__(self, setup: Setup) -> None:
            self.kept = setup.value("kept")

        def on_record(self, record: Any, cx: Context) -> None:
            if stores:
                self.kept.set(cx, {"inner": [value]})
            cx.emit({"text": "1.50", "value": value})

    test = Harness(Handling)
    test.record({}, key="k")
    return test


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (datetime(2024, 3, 1, 9, tzinfo=UTC), '"2024-03-01T09:00:00+00:00"'),
        (
            datetime(2024, 3, 1, 4, 0, 0, 5, timezone(-timedelta(hours=5))),
            '"2024-03-01T04:00:00.000005-05:00"',
        ),
        (datetime(2024, 3, 1, 9), '"2024-03-01T09:00:00"'),
        (time(9, 30), '"09:30:00"'),
        ([date(2024, 3, 1), Decimal("19.90")], '["2024-03-01",19.90]'),
        (Decimal("-1E-8"), "-0.00000001"),
        (Decimal("1.2E+3"), "1200"),
        (Decimal("1.5E+900"), "1.5E+900"),
        (Decimal("0.1234567890123456789012345678901234567890"), "0.1234567890123456789012345678901234567890"),
    ],
)
def test_times_are_emitted_as_text_and_decimals_as_numbers(value: object, written: str) -> None:
    assert handling(value).raw_output() == [f'{{"text":"1.50","value":{written}}}'.encode()]


def test_the_output_has_a_decimal_only_where_a_float_would_lose_digits() -> None:
    long = Decimal("12345678901234567890.12")
    assert handling([Decimal("19.90"), 0.1, long]).output()[0]["value"] == [19.9, 0.1, long]


@pytest.mark.parametrize("value", [Decimal("NaN"), Decimal("-Infinity"), [Decimal(1), float("nan")]])
def test_what_is_no_number_is_not_emitted(value: object) -> None:
    with pytest.raises(ValueError, match="JSON"):
        handling(value)


@pytest.mark.parametrize("value", [float("nan"), float("-inf"), Decimal("1.5"), datetime(2024, 3, 1)])
def test_what_would_come_back_as_something_else_is_not_stored(value: object) -> None:
    with pytest.raises((TypeError, ValueError), match="JSON"):
        handling(value, stores=True)
