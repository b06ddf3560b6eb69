"""The `script` behaviour: each record says what to do with state and timers."""

import logging
from collections.abc import Callable
from itertools import islice
from typing import Any, TypedDict

from wasmill_sdk import Context, Operator, ReducingState, Setup, StateOptions, Timer, export


class Stats(TypedDict):
    count: int
    sum: int


def no_stats() -> Stats:
    return {"count": 0, "sum": 0}


def with_n(stats: Stats, n: int) -> Stats:
    return {"count": stats["count"] + 1, "sum": stats["sum"] + n}


def raising_by(amount: int) -> Callable[[int], int]:
    return lambda old: old + amount


@export("script")
class Script(Operator):
    fields = ("op", "n", "s")

    def __init__(self, setup: Setup) -> None:
        version = setup.config["version"]
        versioned: StateOptions = {
            "version": version,
            "migrations": {old: raising_by(1000 * (version - old)) for old in range(version)},
            "event_time_ttl": setup.config.get("ttl_ms"),
        }
        self.seq = setup.value("seq")
        self.last = setup.value("last", **versioned)
        self.lists = {
            "list": setup.list("list", **versioned),
            "split": setup.split_list("split"),
            "union": setup.union_list("union"),
        }
        self.by_n = setup.map("by_n", **versioned)
        self.by_s = setup.map("by_s")
        self.by_pair = setup.map("by_pair")
        self.most: ReducingState[int] = setup.reducing("most", max, processing_time_ttl="1h")
        self.stats = setup.aggregating("stats", no_stats, with_n)
        self.rules = setup.broadcast("rules")
        self.alarms = setup.output("alarms")
        self.handled = setup.counter("handled")
        self.last_n = setup.gauge("last_n")

    def next_seq(self, cx: Context) -> int:
        seq: int = self.seq.get(cx, 0) + 1
        self.seq.set(cx, seq)
        return seq

    def on_record(self, step: Any, cx: Context) -> None:
        self.handled.add()
        self.last_n.set(step["n"])
        self.next_seq(cx)
        self.act(step["op"], step["n"], step["s"], cx)

    def act(self, op: str, n: int, s: str, cx: Context) -> None:
        match op:
            case "add":
                self.last.set(cx, n)
                for elements in self.lists.values():
                    elements.append(cx, n)
                self.most.add(cx, n)
                self.stats.add(cx, n)
                self.by_n.set(cx, n, self.seq.get(cx))
                self.by_pair.set(cx, (s, n), n)
                self.by_s.set(cx, s, self.by_s.get(cx, s, 0) + n)
            case "fill":
                for i in range(n):
                    self.lists["list"].append(cx, i)
                    self.by_n.set(cx, i, i)
            case "remove":
                self.last.clear(cx)
                self.by_n.remove(cx, n)
                self.by_s.remove(cx, s)
            case "clear":
                states: list[Any] = [self.last, self.most, self.stats, self.by_n, self.by_s, self.by_pair]
                for state in [*states, *self.lists.values()]:
                    state.clear(cx)
            case "show":
                self.show(n, s, cx)
            case "set" | "set-clock":
                cx.set_timer(n, "event" if op == "set" else "processing")
            case "cancel" | "cancel-clock":
                cx.cancel_timer(n, "event" if op == "cancel" else "processing")
            case "log":
                logging.warning("note %d", n)
            case "fail" | "panic":
                for first in ("add", "show", "set"):
                    self.act(first, n, s, cx)
                raise (ValueError if op == "fail" else SystemExit)(f"refused {n}")
            case _:
                raise ValueError(f"there is no op {op!r}")

    def show(self, n: int, s: str, cx: Context) -> None:
        maps = {"by_n": self.by_n, "by_s": self.by_s, "by_pair": self.by_pair, "rules": self.rules}
        row = {
            "key": cx.key,
            "time": cx.time,
            "watermark": cx.watermark,
            "clock": cx.now > 1_600_000_000_000,
            "seq": self.seq.get(cx),
            "last": self.last.get(cx),
            "most": self.most.get(cx),
            "stats": self.stats.get(cx),
            **{name: state.get(cx) for name, state in self.lists.items()},
            **{name: list(state.items(cx)) for name, state in maps.items()},
            "from": list(islice(self.by_n.items(cx, n), 3)),
            "rule": self.rules.get(cx, s),
        }
        cx.emit(row)

    def on_timer(self, timer: Timer, cx: Context) -> None:
        is_event = timer.domain == "event"
        alarm = {"key": cx.key, "seq": self.next_seq(cx), "time": timer.time}
        cx.emit({**alarm, "watermark": cx.watermark if is_event else None}, self.alarms)
        if is_event and timer.time % 5 == 0:
            cx.set_timer(timer.time + 60_001)
        if is_event and timer.time % 11 == 0:
            raise ValueError(f"refused {timer.time}")

    def on_broadcast(self, rule: Any, cx: Context) -> None:
        if rule["n"] is None:
            self.rules.remove(cx, rule["s"])
        else:
            self.rules.set(cx, rule["s"], rule["n"])
