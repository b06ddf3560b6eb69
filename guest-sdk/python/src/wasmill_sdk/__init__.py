"""Write wasmill operators in Python.

An operator is a class, the state that it declares, a method for a record and one for a timer. Code in
a window is an `Aggregate` or a `WindowFunction`. `wasmill_sdk.testing` runs all three natively.
Functions for expressions are ordinary ones, with a decorator.
"""

from ._batch import Batch
from ._context import Context, Output
from ._functions import aggregate_function, scalar_function, table_function
from ._list import ListState
from ._map import MapState
from ._roles import Aggregate, Operator, Window, WindowFunction, export
from ._setup import Counter, Gauge, Setup, StateOptions
from ._state import AggregatingState, ReducingState, ValueState
from ._time import Domain, Duration, Timer, millis

__all__ = [
    "Aggregate",
    "AggregatingState",
    "Batch",
    "Context",
    "Counter",
    "Domain",
    "Duration",
    "Gauge",
    "ListState",
    "MapState",
    "Operator",
    "Output",
    "ReducingState",
    "Setup",
    "StateOptions",
    "Timer",
    "ValueState",
    "Window",
    "WindowFunction",
    "aggregate_function",
    "export",
    "millis",
    "scalar_function",
    "table_function",
]
