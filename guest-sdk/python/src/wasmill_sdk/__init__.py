"""Write wasmill operators in Python.

An operator is a class, the state that it declares, a method for a record and one for a timer. Code in
a window is an `Aggregate` or a `WindowFunction`. `wasmill_sdk.testing` runs all three natively.
"""

from ._context import Context, Output
from ._roles import Aggregate, Operator, Window, WindowFunction, export
from ._setup import Counter, Gauge, Setup, StateOptions
from ._state import AggregatingState, ListState, MapState, ReducingState, ValueState
from ._time import Domain, Duration, Timer, millis

__all__ = [
    "Aggregate",
    "AggregatingState",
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
    "export",
    "millis",
]
