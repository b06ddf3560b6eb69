"""What an operator declares when it is opened."""

import builtins
from collections.abc import Callable, Mapping
from typing import Any, TypedDict, Unpack

from ._context import Context, Output
from ._list import ListState
from ._map import MapState
from ._state import AggregatingState, Declaration, In, Kind, ReducingState, T, ValueState
from ._time import Domain, Duration, millis


class StateOptions(TypedDict, total=False):
    """The keyword arguments of the methods that declare state."""

    event_time_ttl: Duration | None
    """Each value, element or entry expires when the watermark is this far past its last write."""
    processing_time_ttl: Duration | None
    """Each value, element or entry expires this long after its last write, by the wall clock."""
    version: int
    """The version in which values are written. It is 0 otherwise."""
    migrations: Mapping[int, Callable[[Any], Any]]
    """For earlier versions, with no gap: what makes a value of that version one of the current."""


class _Metric:
    def __init__(self, setup: "Setup", initial: Any) -> None:
        self._setup, self._initial = setup, initial
        self._unreported = initial
        # The last event that changed it, and what it was before that.
        self._event, self._before = -1, initial

    def _change(self, value: Any) -> None:
        cx = self._setup._cx
        if cx is not None and cx._index != self._event:
            self._event, self._before = cx._index, self._unreported
        self._unreported = value

    def _undo(self, event: int) -> None:
        if event == self._event:
            self._unreported = self._before

    def _take(self) -> Any:
        value, self._unreported, self._event = self._unreported, self._initial, -1
        return value


class Counter(_Metric):
    """A figure that only grows, from `Setup.counter`. A record that fails does not count."""

    def add(self, amount: int = 1) -> None:
        """Adds to it."""
        if type(amount) is not int or amount < 0:
            raise ValueError(f"a counter grows by an int that is not negative, not by {amount!r}")
        self._change(self._unreported + amount)


class Gauge(_Metric):
    """A figure that is set, from `Setup.gauge`."""

    def set(self, value: float) -> None:
        """Sets it."""
        self._change(float(value))


class Setup:
    """Gives an operator its config, and takes its declarations during `__init__`.

    A state's name finds it again in a checkpoint. An output or metric that is declared again is the same one.
    """

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
        """The node's `config` table from the manifest."""
        self._states: builtins.list[Declaration] = []
        self._values: builtins.list[ValueState[Any]] = []
        self._collections: builtins.list[ListState[Any] | MapState[Any, Any]] = []
        self._outputs: builtins.list[str] = []
        self._counters: dict[str, Counter] = {}
        self._gauges: dict[str, Gauge] = {}
        self._is_open = True
        # The context of the call that is under way, if a failed event's metrics can be taken back in it.
        self._cx: Context | None = None

    def value(self, name: str, **options: Unpack[StateOptions]) -> ValueState[Any]:
        """Declares one value for each key."""
        return self._value(name, "value", options)

    def list(self, name: str, **options: Unpack[StateOptions]) -> ListState[Any]:
        """Declares a list for each key."""
        return self._list(name, "list", options)

    def map(self, name: str, **options: Unpack[StateOptions]) -> MapState[Any, Any]:
        """Declares an ordered map for each key."""
        return self._map(name, "map", options)

    def reducing(
        self, name: str, reduce: Callable[[T, T], T], **options: Unpack[StateOptions]
    ) -> ReducingState[T]:
        """Declares one value for each key, into which `reduce` folds further values."""
        return ReducingState(self._value(name, "reducing", options), reduce)

    def aggregating(
        self, name: str, create: Callable[[], T], add: Callable[[T, In], T], **options: Unpack[StateOptions]
    ) -> AggregatingState[T, In]:
        """Declares one accumulator for each key. `create` makes it, and `add` returns it with an input."""
        return AggregatingState(self._value(name, "aggregating", options), create, add)

    def split_list(self, name: str, **options: Unpack[StateOptions]) -> ListState[Any]:
        """Declares a list for each parallel instance. A rescale splits the elements evenly."""
        return self._list(name, "split_list", options)

    def union_list(self, name: str, **options: Unpack[StateOptions]) -> ListState[Any]:
        """Declares a list for each parallel instance. A restore gives every instance the elements of all."""
        return self._list(name, "union_list", options)

    def broadcast(self, name: str, **options: Unpack[StateOptions]) -> MapState[Any, Any]:
        """Declares a map that every instance holds a copy of. Only `on_broadcast` may write to it."""
        return self._map(name, "broadcast", options)

    def output(self, name: str) -> Output:
        """Declares a side output, which the manifest reads as `OPERATOR.name`."""
        self._check_open(name)
        if name not in self._outputs:
            self._outputs.append(name)
        return Output(self._outputs.index(name) + 1)

    def counter(self, name: str) -> Counter:
        """Declares a figure that only grows."""
        self._check_open(name)
        return self._counters.setdefault(name, Counter(self, 0))

    def gauge(self, name: str) -> Gauge:
        """Declares a figure that is set."""
        self._check_open(name)
        return self._gauges.setdefault(name, Gauge(self, None))

    def _check_open(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError("a declaration takes a name as its first argument")
        if not self._is_open:
            raise RuntimeError(f"`{name}` must be declared in `__init__`")

    def _value(self, name: str, kind: Kind, options: StateOptions) -> ValueState[Any]:
        self._values.append(ValueState(self._declare(name, kind, options)))
        return self._values[-1]

    def _list(self, name: str, kind: Kind, options: StateOptions) -> ListState[Any]:
        state: ListState[Any] = ListState(self._declare(name, kind, options))
        self._collections.append(state)
        return state

    def _map(self, name: str, kind: Kind, options: StateOptions) -> MapState[Any, Any]:
        state: MapState[Any, Any] = MapState(self._declare(name, kind, options))
        self._collections.append(state)
        return state

    def _declare(self, name: str, kind: Kind, options: StateOptions) -> Declaration:
        self._check_open(name)
        label, known = f"the state `{name}`", StateOptions.__annotations__
        if unknown := options.keys() - known:
            raise TypeError(f"{label} has the unknown option {min(unknown)}; there are {', '.join(known)}")
        if any(state.name == name for state in self._states):
            raise ValueError(f"{label} is declared twice")
        given: dict[Domain, Duration | None] = {
            "event": options.get("event_time_ttl"),
            "processing": options.get("processing_time_ttl"),
        }
        ttls = [(millis(ttl), domain) for domain, ttl in given.items() if ttl is not None]
        if len(ttls) > 1:
            raise ValueError(f"{label} can expire in event time or in processing time, but not in both")
        version, migrations = options.get("version", 0), options.get("migrations", {})
        if type(version) is not int or not 0 <= version <= 0xFFFF:
            raise ValueError(f"the version of {label} must be an int from 0 to 65535")
        if len(migrations) > version or set(migrations) != set(range(version - len(migrations), version)):
            raise ValueError(
                f"{label} is at version {version}, so its migrations must be from the versions just "
                f"below that, with no gap, and not from {sorted(migrations)}"
            )
        ttl = ttls[0] if ttls else None
        self._states.append(Declaration(len(self._states), name, kind, ttl, version, migrations))
        return self._states[-1]
