"""The suite's functions."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from wasmill_sdk import aggregate_function, scalar_function, table_function


def check(n: int) -> None:
    if n % 13 == 0:
        raise ValueError(f"refused {n}")


@scalar_function
def label(s: str, n: int) -> str:
    check(n)
    if n == 77:
        raise SystemExit(f"refused {n}")
    return f"{s}:{2 * n}"


@scalar_function
def half(x: float | None) -> float:
    return -1.5 if x is None else x / 2


@scalar_function
def flip(b: bool) -> bool | None:
    return None if b else True


@scalar_function
def wrap(v: Any) -> Any:
    return [v]


class Repeated(NamedTuple):
    s: str
    i: int


@table_function
def repeat(s: str, n: int) -> Iterator[Repeated]:
    for i in range(n):
        yield Repeated(s, i)
        if n == 13:
            check(n)


@aggregate_function
class Spread:
    def __init__(self) -> None:
        # The lowest and the highest, once there are any.
        self.ends: list[int] = []

    def add(self, n: int) -> None:
        check(n)
        self.widen([n])

    def merge(self, later: Self) -> None:
        self.widen(later.ends)

    def result(self) -> int | None:
        return self.ends[1] - self.ends[0] if self.ends else None

    def widen(self, ns: list[int]) -> None:
        if ns:
            self.ends = [min(self.ends + ns), max(self.ends + ns)]
