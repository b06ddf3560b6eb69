"""The behaviour suite's guest, as `tests/languages/README.md` specifies it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from functions import Spread, check, flip, half, label, repeat, wrap
from probe import Probe
from script import Script, Stats, no_stats, with_n
from wasmill_sdk import Aggregate, Batch, Context, Operator, Setup, Timer, Window, WindowFunction, export

__all__ = ["Probe", "Script", "Spread", "flip", "half", "label", "repeat", "wrap"]


@export("pair")
class Pair(Operator):
    fields = ("n", "weight")

    def __init__(self, setup: Setup) -> None:
        self.sums = setup.value("sums")

    def on_record(self, record: Any, cx: Context) -> None:
        self.add(0, record["n"], cx)

    def on_right(self, record: Any, cx: Context) -> None:
        self.add(1, record["weight"], cx)

    def add(self, side: int, amount: int, cx: Context) -> None:
        sums = self.sums.get(cx, [0, 0])
        sums[side] += amount
        self.sums.set(cx, sums)
        cx.set_timer(4_000_000_000_000)

    def on_timer(self, timer: Timer, cx: Context) -> None:
        cx.emit({"key": cx.key, "sums": self.sums.get(cx)})


@export("memory")
class Memory(Operator):
    fields = ()

    def __init__(self, setup: Setup) -> None:
        # The total is under `None`.
        self.counts: Counter[str | None] = Counter({None: 0})

    def on_record(self, record: Any, cx: Context) -> None:
        self.counts.update([cx.key_json, None])
        cx.emit({"key": cx.key, "count": self.counts[cx.key_json], "total": self.counts[None]})

    def save(self) -> Iterator[tuple[str | None, int]]:
        yield from self.counts.items()

    def restore(self, key: str | None, count: int) -> None:
        self.counts[key] += count


@export("reverse")
class Reverse(Operator):
    raw = True

    def __init__(self, setup: Setup) -> None:
        self.lag: int = setup.config["lag_ms"]

    def on_record(self, record: bytes, cx: Context) -> None:
        cx.emit_raw(record[::-1])
        cx.emit_watermark(cx.time - self.lag)


@export("echo")
class Echo(Operator):
    fields = ("v", "s")

    def __init__(self, setup: Setup) -> None:
        self.last, self.all, self.seen = setup.value("last"), setup.list("all"), setup.map("seen")

    def on_record(self, record: Any, cx: Context) -> None:
        if "v" not in record:
            raise ValueError("no v")
        v, s, earlier = record["v"], record["s"], self.all.get(cx)
        cx.emit({"v": v, "last": self.last.get(cx), "all": earlier, "seen": self.seen.get(cx, s)})
        self.last.set(cx, v)
        self.seen.set(cx, s, v)
        if len(earlier) == 3:
            self.all.clear(cx)
        self.all.append(cx, v)


@export("columns")
class Columns(Operator):
    fields = ("n", "s")

    def __init__(self, setup: Setup) -> None:
        self.total = setup.value("total")

    def on_batch(self, batch: Batch) -> None:
        totals, so_far = self.total.get_all(batch, 0), []
        for slot, n in zip(batch.slots, batch["n"], strict=True):
            check(n)
            totals[slot] += n
            so_far.append(totals[slot])
        self.total.set_all(batch, totals)
        batch.emit_columns({"key": batch.keys, "s": batch["s"], "total": so_far})


@export("aggregate")
class Totals(Aggregate[Stats]):
    def create(self) -> Stats:
        return no_stats()

    def add(self, stats: Stats, record: Any) -> Stats:
        return with_n(stats, record["n"])

    def merge(self, first: Stats, second: Stats) -> Stats:
        return {"count": first["count"] + second["count"], "sum": first["sum"] + second["sum"]}


@export("function")
class Listing(WindowFunction):
    def __init__(self, setup: Setup) -> None:
        self.sizes = setup.output("sizes")

    def on_window(self, window: Window) -> None:
        if window.bounds is None:
            raise ValueError("the window has no bounds")
        start, end = window.bounds
        ns = [record["n"] for record in window.records]
        window.emit({"key": window.key, "start": start, "end": end, "ns": ns})
        window.emit({"key": window.key, "start": start, "size": len(ns)}, self.sizes)
