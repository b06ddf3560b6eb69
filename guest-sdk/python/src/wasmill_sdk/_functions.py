"""Functions for expressions and aggregates: the decorators that mark them, and their calls by column."""

import inspect
import re
from array import array
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

from . import _columns as columns
from . import _signature as signature
from ._codec import decode, encode, encode_record
from ._signature import Field
from ._stack import describe
from ._wire import Column

_MARK = "_wasmill_function"


class Accumulator(Protocol):
    @property
    def add(self) -> Callable[..., None]: ...
    def merge(self, later: Self, /) -> None: ...
    def result(self) -> Any: ...


F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type[Accumulator])


def scalar_function(function: F, /) -> F:
    """Marks a function of `main.py` that gives one value for each row. Its annotations are its types."""
    setattr(function, _MARK, Scalar)
    return function


def table_function(function: F, /) -> F:
    """Marks a function of `main.py` that yields any number of rows, each a `NamedTuple`."""
    setattr(function, _MARK, Table)
    return function


def aggregate_function(accumulator: C, /) -> C:
    """Marks a class of `main.py` as an aggregate, whose name is that of the class in snake case.

    A new instance stands for no rows. `add` takes a row's arguments, `merge` takes in an instance of later
    rows, and `result` gives the value. Its attributes are stored as JSON.
    """
    setattr(accumulator, _MARK, Aggregate)
    return accumulator


class Returned(NamedTuple):
    counts: bytes
    columns: list[Column]
    failures: list[tuple[int, str]]


class Function:
    """A marked function, behind the host's calls."""

    kind: ClassVar[str]
    name: str
    parameters: list[Field]
    results: list[Field]

    def call(self, rows: int, arguments: list[Column]) -> Returned:
        raise NotImplementedError

    def merge(self, accumulators: str, finish: bool) -> str:
        raise TypeError(f"`{self.name}` is not an aggregate")


def _each(
    function: Callable[..., Any], rows: int, arguments: list[Column], failed: Any
) -> tuple[list[Any], dict[int, str]]:
    """What `function` gives for each row, or `failed`, and why it has failed on which."""
    lists = [columns.values(column, "an argument") for column in arguments]
    results, failures = [], {}
    for row in zip(*lists, strict=True) if lists else repeat((), rows):
        try:
            results.append(function(*row))
        except BaseException as error:
            failures[len(results)] = describe(error)
            results.append(failed)
    return results, failures


def _held(value: Any) -> Any:
    """A result as `of_held` takes it. Encoding it at once takes a snapshot, and fails only its own row."""
    kind = type(value)
    is_plain = kind in (str, int, bool) or value is None or (kind is float and value - value == 0.0)
    return value if is_plain else encode_record(value)


class Scalar(Function):
    kind = "scalar"

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name, self._function = function.__name__, function
        self.parameters, self.results = signature.parameters(function), [signature.result(function)]

    def call(self, rows: int, arguments: list[Column]) -> Returned:
        function = self._function
        if self.results[0].value_type == "any":
            results, failures = _each(lambda *row: _held(function(*row)), rows, arguments, None)
            return Returned(b"", [columns.of_held(results)], list(failures.items()))
        results, failures = _each(function, rows, arguments, None)
        try:
            return Returned(b"", [columns.of_values(results)], list(failures.items()))
        except (TypeError, ValueError):
            pass
        for row, result in enumerate(results):
            try:
                results[row] = _held(result)
            except (TypeError, ValueError) as error:
                results[row], failures[row] = None, describe(error)
        return Returned(b"", [columns.of_held(results)], sorted(failures.items()))


class Table(Function):
    kind = "table"

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name, self._function = function.__name__, function
        self.parameters, self.results = signature.parameters(function), signature.table_results(function)

    def call(self, rows: int, arguments: list[Column]) -> Returned:
        tables, failures = _each(self._cells, rows, arguments, [])
        cells, width = [cell for table in tables for cell in table], len(self.results)
        counts = array("I", [len(table) // width for table in tables]).tobytes()
        made = [columns.of_held(cells[place::width]) for place in range(width)]
        return Returned(counts, made, list(failures.items()))

    def _cells(self, *arguments: Any) -> list[Any]:
        """The values of the rows that it makes of one, row after row."""
        cells: list[Any] = []
        for row in self._function(*arguments):
            if not isinstance(row, tuple) or len(row) != len(self.results):
                raise TypeError(f"`{self.name}` must give tuples of {len(self.results)} values, not {row!r}")
            cells += map(_held, row)
        return cells


class Aggregate(Function):
    kind = "aggregate"

    def __init__(self, accumulator: Any) -> None:
        name = accumulator.__name__
        for method in ("add", "merge", "result"):
            if not inspect.isfunction(getattr(accumulator, method, None)):
                raise TypeError(f"the aggregate `{name}` needs the method `{method}`")
        if any(vars(base).get("__slots__") for base in accumulator.__mro__):
            raise TypeError(f"the aggregate `{name}` is stored as its `vars`, so it cannot have slots")
        for attribute, value in vars(accumulator).items():
            if type(value) in (list, dict, set) and not value and not attribute.startswith("__"):
                raise TypeError(f"all instances would share `{name}.{attribute}`; set it in `__init__`")
        self.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
        self.parameters = signature.parameters(accumulator.add, skipped=1)
        self.results, self._new = [signature.result(accumulator.result)], accumulator

    def call(self, rows: int, arguments: list[Column]) -> Returned:
        accumulators, failures = _each(self._of_row, rows, arguments, None)
        return Returned(b"", [columns.of_held(accumulators)], list(failures.items()))

    def merge(self, accumulators: str, finish: bool) -> str:
        parts = map(self._restored, decode(accumulators.encode(), "an accumulator"))
        merged = next(parts, None)
        if merged is None:
            merged = self._new()
        for part in parts:
            _check_in_place(merged.merge(part), merged, "merge")
        return (encode_record(merged.result()) if finish else encode(vars(merged))).decode()

    def _of_row(self, *arguments: Any) -> bytes:
        accumulator = self._new()
        _check_in_place(accumulator.add(*arguments), accumulator, "add")
        return encode(vars(accumulator))

    def _restored(self, attributes: dict[str, Any]) -> Any:
        accumulator = self._new()
        vars(accumulator).update(attributes)
        return accumulator


def _check_in_place(returned: object, accumulator: object, method: str) -> None:
    if returned is not None and returned is not accumulator:
        raise TypeError(f"an aggregate's `{method}` must change `self`, and return nothing")


def marked(members: Iterable[object]) -> list[Function]:
    """The marked functions among a module's members, in order."""
    found = {id(it): it for it in members if callable(it) and _MARK in getattr(it, "__dict__", ())}
    return [getattr(member, _MARK)(member) for member in found.values()]
