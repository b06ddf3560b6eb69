"""Calls of many events, which the harness never makes, give what single ones give."""

from collections.abc import Callable
from datetime import date
from decimal import Decimal
from random import Random
from typing import Any

import pytest
from wasmill_sdk import Batch, Context, Operator, Setup
from wasmill_sdk import _wire as wire
from wasmill_sdk._codec import encode_record
from wasmill_sdk.testing import Harness
from wasmill_sdk.testing._host import open_guest
from wasmill_sdk.testing._store import Event, Transaction, column, each_command

TEXTS = ["", "é", "a\0b", '"\\\n', "\ud83d"]
VALUES: list[Any] = [0, -1, 2**70, True, None, *TEXTS, 0.0, 1.5, 1e-7, 1e22, [1], {"a": {}}]


def call(operator: type[Operator], ns: list[Any]) -> tuple[int, list[tuple[int, int, int, bytes]], Any]:
    """Hands one key's records, whose field is `n`, to a single call. Each has its index as watermark."""
    guest = open_guest(operator, {})
    host = Transaction({}, guest.setup._states, Event(wire.RECORD, b"1", 0, 0, 0))
    events = b"".join(wire.EVENT.pack(row, row, 0, row, 0, wire.RECORD, 0) for row in range(len(ns)))
    fields = [column(map(encode_record, ns))]
    handled, commands = guest.dispatcher.on_columns(host, events, column([b"1"]), fields, b"", 0)
    return handled, [command[:4] for part in commands for command in each_command(part)], guest.setup


def doing(action: Callable[[Any, Any, Context], object]) -> type[Operator]:
    class Doing(Operator):
        fields = ("n",)

        def __init__(self, setup: Setup) -> None:
            self.value, self.list, self.map = setup.value("value"), setup.list("list"), setup.map("map")
            self.side, self.seen = setup.output("side"), setup.counter("seen")

        def on_record(self, record: Any, cx: Context) -> None:
            action(self, record["n"], cx)

    return Doing


@pytest.mark.parametrize("seed", range(30))
def test_output_is_the_same_in_runs_of_any_shape(seed: int) -> None:
    random, reused = Random(seed), dict[str, Any]()
    records = []
    for _ in range(8):
        names, few = random.sample("abc", 2), random.sample([*VALUES, date.min, Decimal("1.10")], 2)
        side, weights = random.random() < 0.3, [1, random.choice([0, 0.02, 1])]
        records += [
            (dict(zip(names, random.choices(few, weights, k=2), strict=True)), side) for _ in range(40)
        ]
    emits = []

    def emit(self: Any, n: int, cx: Context) -> None:
        emits.append(cx.emit)
        reused.clear()
        reused.update(records[n][0])
        # A method that was bound for an earlier shape must still be right.
        (emits[n // 2] if n % 50 == 49 else cx.emit)(reused, self.side if records[n][1] else None)

    expected = [(wire.EMIT, side, n, encode_record(record)) for n, (record, side) in enumerate(records)]
    assert call(doing(emit), list(range(len(records))))[1] == expected


def test_a_record_that_fails_before_any_effect_fails_alone_and_is_not_counted() -> None:
    def divide(self: Any, n: int, cx: Context) -> None:
        self.seen.add()
        cx.emit({"n": float("nan") if n == 30 else 1 / n})

    handled, commands, setup = call(doing(divide), [*range(1, 40), 0])
    failed = [(event, cause[:11]) for code, _, event, cause in commands if code == wire.FAIL]
    assert failed == [(29, b'"ValueError'), (39, b'"ZeroDivisi')]
    assert (handled, len(commands), setup._counters["seen"]._take()) == (40, 40, 38)


@pytest.mark.parametrize(
    "effect",
    [
        lambda self, cx: cx.emit({"a": 1}),
        lambda self, cx: cx.emit([]),
        lambda self, cx: cx.set_timer(1000),
        lambda self, cx: self.value.set(cx, 1),
        lambda self, cx: self.list.append(cx, 1),
        lambda self, cx: self.map.remove(cx, 1),
    ],
)
def test_a_record_that_fails_after_an_effect_fails_the_call(effect: Any) -> None:
    with pytest.raises(ZeroDivisionError):
        call(doing(lambda self, n, cx: (effect(self, cx), 1 / n)), [1] * 20 + [0])


def test_a_call_ends_before_the_event_that_meets_a_new_timer() -> None:
    assert call(doing(lambda _, n, cx: cx.set_timer(n)), [9, 5, *[99] * 20])[0] == 5
    assert call(doing(lambda _, n, cx: cx.set_timer(n, "processing")), [9, 0, 9])[0] == 2


@pytest.mark.parametrize("seed", range(10))
def test_reads_see_the_writes_of_their_call(seed: int) -> None:
    def act(self: Any, step: list[Any], cx: Context) -> None:
        op, key, value = step
        if op == 0:
            self.map.clear(cx), self.list.clear(cx), self.value.clear(cx)
        elif op < 10:
            self.map.remove(cx, key)
        else:
            self.map.set(cx, key, value), self.list.append(cx, value), self.value.set(cx, value)
        maps = [list(self.map.items(cx)), list(self.map.items(cx, key)), self.map.get(cx, 7)]
        cx.emit([self.value.get(cx), self.list.get(cx), maps])

    random = Random(seed)
    keys = [*range(-60, 60), "a", "é", 7.0, 1.5, None, [1, "a"], 2**70][: random.choice([100, 200])]
    steps = [[random.randrange(200), random.choice(keys), random.choice(VALUES)] for _ in range(300)]
    alone = Harness(doing(act))
    for step in steps:
        alone.record({"n": step}, key=1)
    assert [a for code, _, _, a in call(doing(act), steps)[1] if code == wire.EMIT] == alone.raw_output()


def by_batch(action: Callable[[Any, Batch], object]) -> type[Operator]:
    class ByBatch(Operator):
        fields = ("n",)

        def __init__(self, setup: Setup) -> None:
            self.value, self.side = setup.value("value"), setup.output("side")

        def on_batch(self, batch: Batch) -> None:
            action(self, batch)

    return ByBatch


def test_the_output_of_a_batch_is_in_the_order_of_its_records() -> None:
    def emit(self: Any, batch: Batch) -> None:
        batch.at(1).emit("first")
        batch.emit_columns({"n": batch["n"], "time": batch.times})
        batch.emit_columns({"key": batch.keys}, self.side)
        batch.at(0).emit("last")

    assert [command[1:] for command in call(by_batch(emit), [[1, 2], None])[1]] == [
        (0, 0, b'{"n":[1,2],"time":0}'),
        (1, 0, b'{"key":1}'),
        (0, 0, b'"last"'),
        (0, 1, b'"first"'),
        (0, 1, b'{"n":null,"time":1}'),
        (1, 1, b'{"key":1}'),
    ]


def test_a_batch_reads_and_writes_a_value_for_its_keys() -> None:
    def collect(self: Any, batch: Batch) -> None:
        lists = self.value.get_all(batch, [])
        for slot, n in zip(batch.slots, batch["n"], strict=True):
            lists[slot].append(n)
        self.value.set_all(batch, lists)

    assert call(by_batch(collect), [1, 2, 3])[1] == [(wire.SET_VALUE, 0, 2, b"[1,2,3]")]
    test = Harness(by_batch(collect))
    for record in [{"n": 1}, {}]:
        test.record(record, key="k")
    assert test.state("value", "k") == [1, None]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda _, batch: batch.at(0).set_timer(1), "`on_batch` cannot use timers"),
        (lambda _, batch: batch["other"], "not among the operator's `fields`"),
        (lambda _, batch: batch.emit_columns({"n": [1, 2]}), "`n` has 2 values"),
        (lambda _, batch: batch.emit_columns({"n": [float("nan")]}), "JSON"),
        (lambda self, batch: self.value.set_all(batch, []), "got 0 values"),
    ],
)
def test_a_mistake_with_a_batch_is_explained(action: Any, message: str) -> None:
    with pytest.raises(Exception, match=message):
        Harness(by_batch(action)).record({}, key="k")


def test_an_operator_has_one_of_the_two_methods() -> None:
    with pytest.raises(TypeError, match="either `on_record` or `on_batch`"):
        Harness(Operator)


def test_a_raw_operator_gets_its_fields_as_json() -> None:
    class Raw(Operator):
        fields, raw = ("n", "gone"), True

        def on_record(self, record: bytes, cx: Context) -> None:
            cx.emit_raw(record)

    test = Harness(Raw)
    test.record({"n": "é", "other": 1})
    assert test.raw_output() == ['{"n":"é"}'.encode()]
