"""The types of a function for expressions, as its annotations give them."""

import inspect
import typing
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

ValueType = Literal["boolean", "integer", "float", "text", "any"]

_TYPES: dict[Any, ValueType] = {bool: "boolean", int: "integer", float: "float", str: "text"}
# What a parameter can be, since it gets what `json.loads` would give.
_JSON_TYPES = (*_TYPES, Any, object, list, dict, Sequence, Mapping, Iterable)
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Field(NamedTuple):
    """A parameter, or a column of the results."""

    name: str
    value_type: ValueType
    nullable: bool


def parameters(function: Callable[..., Any], skipped: int = 0) -> list[Field]:
    """The parameters after the first few."""
    hints, fields = get_type_hints(function), []
    for name, parameter in list(inspect.signature(function).parameters.items())[skipped:]:
        label = f"the parameter `{name}` of `{function.__qualname__}`"
        if parameter.kind not in _POSITIONAL:
            raise TypeError(f"{label} must take one argument, by position")
        if name not in hints:
            raise TypeError(f"{label} needs a type; `Any` takes any JSON value")
        for kind in _alternatives(hints[name]):
            if kind not in (*_JSON_TYPES, NoneType) and not typing.is_typeddict(kind):
                raise TypeError(f"{label} gets JSON, so it cannot be a {getattr(kind, '__name__', kind)}")
        fields.append(_field(name, hints[name]))
    return fields


def result(function: Callable[..., Any]) -> Field:
    return _field("result", _returned(function))


def table_results(function: Callable[..., Any]) -> list[Field]:
    hint = _returned(function)
    row = next(iter(get_args(hint)), None)
    if get_origin(hint) not in (Iterator, Iterable, Generator, list, Sequence) or not hasattr(row, "_fields"):
        raise TypeError(f"`{function.__qualname__}` must return `Iterator[Row]`, where `Row` is a NamedTuple")
    return [_field(name, hint) for name, hint in get_type_hints(row).items()]


def _returned(function: Callable[..., Any]) -> Any:
    hints = get_type_hints(function)
    if "return" not in hints:
        raise TypeError(f"`{function.__qualname__}` needs a return type; `Any` allows any JSON value")
    return hints["return"]


def _field(name: str, hint: Any) -> Field:
    kinds = _alternatives(hint)
    value_types = {_TYPES.get(kind, "any") for kind in kinds - {NoneType}}
    return Field(name, value_types.pop() if len(value_types) == 1 else "any", NoneType in kinds)


def _alternatives(hint: Any) -> set[Any]:
    """The classes that a type allows."""
    # A `NewType`, or an alias from the statement `type`.
    if inner := getattr(hint, "__supertype__", None) or getattr(hint, "__value__", None):
        return _alternatives(inner)
    origin: Any = get_origin(hint)
    if origin in (Union, UnionType):
        return {kind for part in get_args(hint) for kind in _alternatives(part)}
    if origin is Annotated:
        return _alternatives(get_args(hint)[0])
    return set(map(type, get_args(hint))) if origin is Literal else {origin or hint}
