"""Functions for expressions: their types, and their calls by column."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

import pytest
from wasmill_sdk import _columns as columns
from wasmill_sdk import aggregate_function, scalar_function, table_function
from wasmill_sdk._functions import marked


@scalar_function
def ratio(a: float, b: int | None) -> float:
    return float("inf") if b is None else a / b


class Word(NamedTuple):
    word: str
    tags: list[str] | None


@table_function
def words(text: str, case: Literal["upper", "lower"]) -> Iterator[Word]:
    for word in text.split():
        assert word != "bad"
        yield Word(getattr(word, case)(), None)


@aggregate_function
@dataclass
class RunningTotal:
    total: int = 0

    def add(self, n: int) -> None:
        self.total += n

    def merge(self, later: Self) -> None:
        self.total += later.total

    def result(self) -> int:
        return self.total


def call(function: object, *arguments: list[Any]) -> tuple[list[int], list[list[Any]], list[int]]:
    counts, results, failures = marked([function])[0].call(
        len(arguments[0]), list(map(columns.of_values, arguments))
    )
    return columns.numbers(counts), [columns.values(it, "") for it in results], [row for row, _ in failures]


def test_they_stay_ordinary_functions() -> None:
    assert (ratio(1, 2), list(words("a", "upper")), RunningTotal(3).result()) == (0.5, [("A", None)], 3)


def test_types_come_from_annotations() -> None:
    found: list[Any] = [
        (it.name, it.kind, it.parameters, it.results) for it in marked([ratio, 1, words, RunningTotal, ratio])
    ]
    assert found == [
        ("ratio", "scalar", [("a", "float", False), ("b", "integer", True)], [("result", "float", False)]),
        (
            "words",
            "table",
            [("text", "text", False), ("case", "text", False)],
            [("word", "text", False), ("tags", "any", True)],
        ),
        ("running_total", "aggregate", [("n", "integer", False)], [("result", "integer", False)]),
    ]


def test_a_row_that_raises_or_has_no_json_fails_alone() -> None:
    assert call(ratio, [1.0] * 4, [2, None, 0, 4]) == ([], [[0.5, None, None, 0.25]], [1, 2])


def test_a_table_function_gives_no_rows_for_one_that_fails() -> None:
    assert call(words, ["a b", "c bad", ""], ["upper"] * 3) == ([2, 0, 0], [["A", "B"], [None, None]], [1])
    assert call(words, [""], ["upper"]) == ([0], [[], []], [])


def test_an_aggregate_is_stored_as_its_attributes() -> None:
    assert call(RunningTotal, [1, 2])[1] == [[{"total": 1}, {"total": 2}]]
    merge, parts = marked([RunningTotal])[0].merge, '[{"total":1},{"total":2}]'
    assert [merge(parts, False), merge(parts, True), merge("[]", True)] == ['{"total":3}', "3", "0"]


def untyped(n) -> int:  # type: ignore[no-untyped-def]  # noqa: ANN001
    return 0


def by_keyword(*, n: int) -> int:
    return n


def of_time(at: datetime) -> Iterator[int]:
    yield at.year


def no_rows(n: int) -> Iterator[int]:
    yield n


@pytest.mark.parametrize(
    ("mark", "function", "message"),
    [
        (scalar_function, untyped, "`n` of `untyped` needs a type"),
        (scalar_function, by_keyword, "by position"),
        (table_function, of_time, "cannot be a datetime"),
        (table_function, no_rows, "is a NamedTuple"),
        (aggregate_function, type("Empty", (), {}), "needs the method `add`"),
        (aggregate_function, type("Shared", (RunningTotal,), {"seen": []}), "would share `Shared.seen`"),
    ],
)
def test_a_signature_that_the_host_could_not_use_is_explained(mark: Any, function: Any, message: str) -> None:
    with pytest.raises(TypeError, match=message):
        marked([mark(function)])
