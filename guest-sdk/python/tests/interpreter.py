"""Plays the cases of `tests/sdk/semantics.toml`. `tests/sdk/README.md` gives its config and its calls."""

import json
from collections.abc import Iterable
from functools import partial
from operator import add
from typing import Any

from wasmill_sdk import (
    Aggregate,
    AggregatingState,
    Context,
    Counter,
    Gauge,
    ListState,
    MapState,
    Operator,
    Output,
    ReducingState,
    Setup,
    StateOptions,
    Timer,
    ValueState,
    Window,
    WindowFunction,
)


def names(pattern: str) -> list[str]:
    """The names that `pattern` stands for: `n*3` is `n0`, `n1` and `n2`."""
    stem, _, count = pattern.partition("*")
    return [f"{stem}{number}" for number in range(int(count))] if count else [pattern]


def migrate(version: int, old: str) -> str:
    if old == "stuck":
        raise ValueError("the value is stuck")
    return f"{old} from {version}"


def make(declaration: dict[str, Any], name: str, setup: Setup) -> Any:
    options = StateOptions(
        event_time_ttl=declaration.get("event_ttl"),
        processing_time_ttl=declaration.get("processing_ttl"),
        version=declaration.get("version", 0),
        migrations={version: partial(migrate, version) for version in declaration.get("migrates", [])},
    )
    match declaration["kind"]:
        case "output" | "counter" | "gauge" as kind:
            return getattr(setup, kind)(name)
        case "reducing":
            return setup.reducing(name, add, **options)
        case "aggregating":
            return setup.aggregating(name, str, lambda text, n: f"{text}<{n}>", **options)
        case kind:
            return getattr(setup, kind.replace("-", "_"))(name, **options)


def declare(setup: Setup) -> dict[str, Any]:
    """Makes the declarations, and returns them by name."""
    return {
        name: make(it, name, setup) for it in setup.config.get("declare", []) for name in names(it["name"])
    }


def argument(word: str) -> Any:
    try:
        return json.loads(word)
    except ValueError:
        return word


def or_none(value: Any) -> Any:
    """TOML has no null."""
    return "none" if value is None else value


def read(declared: Any, cx: Context) -> Any:
    return list(declared.items(cx)) if isinstance(declared, MapState) else or_none(declared.get(cx))


def call_on(declared: Any, verb: str, arguments: list[Any], cx: Context) -> None:
    match declared, verb, arguments:
        case _, "get", []:
            cx.emit(read(declared, cx))
        case _, "ends", []:
            items = read(declared, cx)
            cx.emit([len(items), items[0], items[-1]])
        case _, "clear", []:
            declared.clear(cx)
        case ValueState(), "set", [value]:
            declared.set(cx, value)
        case ListState(), "add", [element]:
            declared.append(cx, element)
        case ListState(), "fill", [count]:
            for n in range(count):
                declared.append(cx, n)
        case MapState(), "get", [key]:
            cx.emit(or_none(declared.get(cx, key)))
        case MapState(), "from", [key]:
            cx.emit(list(declared.items(cx, key)))
        case MapState(), "set", [key, value]:
            declared.set(cx, key, value)
        case MapState(), "fill", [count]:
            for n in range(count):
                declared.set(cx, n, n)
        case MapState(), "remove", [key]:
            declared.remove(cx, key)
        case ReducingState() | AggregatingState(), "add", [n]:
            declared.add(cx, n)
        case Output(), "emit", [value]:
            cx.emit(value, declared)
        case Counter(), "add", [n]:
            declared.add(n)
        case Gauge(), "set", [value]:
            declared.set(value)
        case _:
            raise LookupError(f"it has no call `{verb}` with {arguments}")


class Interpreter(Operator):
    """The operator of a case."""

    def __init__(self, setup: Setup) -> None:
        self.config = setup.config
        self.declared = declare(setup)
        self.memory: list[Any] = []
        if "fields" in self.config:
            self.fields = [name for pattern in self.config["fields"] for name in names(pattern)]

    def on_record(self, record: Any, cx: Context) -> None:
        self.handle("left", record, cx)

    def on_right(self, record: Any, cx: Context) -> None:
        self.handle("right", record, cx)

    def on_broadcast(self, record: Any, cx: Context) -> None:
        self.handle("broadcast", record, cx)

    def on_timer(self, timer: Timer, cx: Context) -> None:
        name = f"{timer.domain} {timer.time}"
        key = cx.key_json.strip('"')
        self.run(self.config.get("timers", {}).get(name, "show timer"), "timer", f"{key} {name}", cx)

    def handle(self, source: str, record: Any, cx: Context) -> None:
        self.run(self.config.get("each") or record.get("do", ""), source, record, cx)

    def run(self, script: str, source: str, event: Any, cx: Context) -> None:
        for verb, *words in filter(None, map(str.split, script.split(";"))):
            match verb, [argument(word) for word in words]:
                case "emit", [value]:
                    cx.emit(value)
                case "show", [what]:
                    cx.emit(self.shown(what, source, event, cx))
                case "timer", [clock, time]:
                    cx.set_timer(time, clock)
                case "cancel", [clock, time]:
                    cx.cancel_timer(time, clock)
                case "watermark", [time]:
                    cx.emit_watermark(time)
                case "remember", [value]:
                    self.memory.append(value)
                case "fail", []:
                    raise RuntimeError("the script fails")
                case _, arguments:
                    call_on(self.declared[arguments[0]], verb, arguments[1:], cx)

    def shown(self, what: str, source: str, event: Any, cx: Context) -> Any:
        if what == "time":
            return cx.time
        return {
            "record": event,
            "timer": event,
            "input": source,
            "key": f"key {cx.key_json}".rstrip(),
            "watermark": or_none(cx.watermark),
            "now": cx.now,
            "memory": self.memory,
        }[what]


class Remembering(Interpreter):
    """The operator of a case whose config has `memory = true`."""

    def save(self) -> Iterable[tuple[str | None, Any]]:
        return [(None, value) for value in self.memory]

    def restore(self, key: str | None, value: Any) -> None:
        self.memory.append(value)


def number_of(record: dict[str, Any]) -> Any:
    if "n" not in record:
        raise LookupError("the record has no `n`")
    return record["n"]


class Collect(Aggregate[list[Any]]):
    """Collects each record's `n`. Its result is `{"all": […]}`, unless the config has a `result`."""

    def __init__(self, setup: Setup) -> None:
        self.config = setup.config
        declare(setup)

    def create(self) -> list[Any]:
        return []

    def add(self, numbers: list[Any], record: Any) -> list[Any]:
        return [*numbers, number_of(record)]

    def merge(self, first: list[Any], second: list[Any]) -> list[Any]:
        if not (first and second):
            raise ValueError("an empty part is merged")
        return first + second

    def result(self, numbers: list[Any]) -> Any:
        return self.config.get("result", {"all": numbers})


class Show(WindowFunction):
    """Emits its window's key and bounds, and then each record's `n`."""

    def __init__(self, setup: Setup) -> None:
        declare(setup)

    def on_window(self, window: Window) -> None:
        window.emit([window.key, window.bounds])
        for record in window.records:
            window.emit(number_of(record))
