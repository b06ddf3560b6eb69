"""Records, state and timers, through the native harness."""

from array import array
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import pytest
from wasmill_sdk import Context, Operator, Setup, Timer, millis
from wasmill_sdk.testing import Harness


class Visits(Operator):
    """Counts visits, and reports a key that has been idle for `config.idle`."""

    fields = ("page", "fail")

    def __init__(self, setup: Setup) -> None:
        self.idle = millis(setup.config.get("idle", "10ms"))
        self.count = setup.value("count")
        self.pages = setup.map("pages")
        self.trail = setup.list("trail")
        self.gone = setup.output("gone")
        self.seen = setup.counter("seen")

    def on_record(self, record: Any, cx: Context) -> None:
        self.seen.add()
        self.count.set(cx, self.count.get(cx, 0) + 1)
        self.pages.set(cx, record["page"], self.pages.get(cx, record["page"], 0) + 1)
        self.trail.append(cx, record["page"])
        cx.set_timer(cx.time + self.idle)
        cx.emit(record)
        if record.get("fail"):
            raise ValueError("refused")

    def on_timer(self, timer: Timer, cx: Context) -> None:
        cx.emit([cx.key, timer.time, self.count.get(cx)], self.gone)


def doing(action: Callable[[Any, Context], object], declare: Callable[[Setup], Any]) -> type[Operator]:
    """An operator that emits what `action` makes of the one thing that it declares."""

    class Doing(Operator):
        def __init__(self, setup: Setup) -> None:
            self.declared = declare(setup)

        def on_record(self, record: Any, cx: Context) -> None:
            cx.emit(action(self.declared, cx))

    return Doing


def test_state_is_kept_by_key_and_only_selected_fields_arrive() -> None:
    test = Harness(Visits)
    for key, page in [("ada", "/b"), (("x", 1), "/b"), ("ada", "/a"), ("ada", "/b")]:
        test.record({"page": page, "other": 1}, key=key, time=0)
    assert test.output()[0] == {"page": "/b"}
    assert (test.state("count", "ada"), test.state("count", ("x", 1))) == (3, 1)
    assert list(test.state("pages", "ada").items()) == [("/a", 1), ("/b", 2)]
    assert test.state("trail", "ada") == ["/b", "/a", "/b"]
    assert test.metrics == {"seen": 4}


def test_an_exception_undoes_its_record() -> None:
    test = Harness(Visits)
    test.record({"page": "/"}, key="ada", time=0)
    with pytest.raises(ValueError, match="refused"):
        test.record({"page": "/bad", "fail": True}, key="ada", time=5)
    assert test.output() == [{"page": "/"}]
    assert [test.state(name, "ada") for name in ("count", "pages", "trail")] == [1, {"/": 1}, ["/"]]
    assert (test.timers("ada"), test.metrics) == ([Timer(10)], {"seen": 1})


def test_timers_fire_in_order_and_the_rest_at_the_end() -> None:
    test = Harness(Visits, {"idle": 100})
    for key, time in [("late", 50), ("early", 0), ("last", 900)]:
        test.record({"page": "/"}, key=key, time=time)
    test.watermark(99)
    assert test.output("gone") == []
    test.watermark(150)
    assert test.output("gone") == [["early", 100, 1], ["late", 150, 1]]
    test.finish()
    assert test.output("gone") == [["last", 1000, 1]]


def test_a_value_expires_by_the_clock() -> None:
    most = doing(
        lambda state, cx: state.add(cx, cx.time),
        lambda setup: setup.reducing("most", max, processing_time_ttl=timedelta(minutes=1)),
    )
    test = Harness(most)
    for time in [7, 3]:
        test.record({}, key=1, time=time)
    assert test.state("most", 1) == 7
    test.advance_clock("1m")
    assert test.state("most", 1) is None


def test_durations_are_read_as_in_the_manifest() -> None:
    for text in ["1h30m", "30m1h", "1 h 30m\xa0", "01h1799s1000ms"]:
        assert millis(text) == 5_400_000
    assert millis("3660000d") == 3_660_000 * 86_400_000
    for text in ["", "5", "h", "-1s", "1.5h", "1w", "1h30", " 1h", "1m s", "1 1s", "1s\x1c", "3660000d1ms"]:
        with pytest.raises(ValueError, match="not a duration"):
            millis(text)


def test_what_an_operator_keeps_in_an_attribute_is_lost() -> None:
    test = Harness(doing(lambda seen, cx: (seen.append(1), len(seen))[1], lambda setup: []))
    for _ in range(2):
        test.record({})
    assert test.output() == [1, 1]


def test_a_read_gives_a_copy_as_json_has_it() -> None:
    def change_what_was_read(state: Any, cx: Context) -> Any:
        state.set(cx, {"1": (2, 3)})
        state.get(cx)["1"].append(4)
        return state.get(cx) == {"1": [2, 3]}

    test = Harness(doing(change_what_was_read, lambda setup: setup.value("value")))
    test.record({}, key="k")
    assert test.output() == [True]


def test_maps_and_lists_are_read_across_pages() -> None:
    def fill(states: Any, cx: Context) -> Any:
        by_number, numbers = states
        for number in reversed(range(-300, 300)):
            by_number.set(cx, number, None)
        numbers.replace(cx, (number for number, _ in by_number.items(cx, -290)))
        return numbers.get(cx)

    test = Harness(doing(fill, lambda setup: (setup.map("map"), setup.list("list"))))
    test.record({}, key="k")
    assert test.output() == [list(range(-290, 300))]


def test_a_whole_float_is_the_map_key_of_the_integer() -> None:
    def fill(state: Any, cx: Context) -> Any:
        for key in [2.0, 2, -0.0, 1.5, 2.0**62, -(2.0**63), 2.0**63]:
            state.set(cx, key, None)
        return [repr(key) for key, _ in state.items(cx)]

    test = Harness(doing(fill, lambda setup: setup.map("map")))
    test.record({}, key="k")
    assert test.output() == [[repr(key) for key in [-(2**63), 0, 2, 2**62, 1.5, 2.0**63]]]


def test_an_upgrade_migrates_values() -> None:
    test = Harness(doing(lambda state, cx: state.set(cx, 5), lambda setup: setup.value("total")))
    test.record({}, key="k")
    migrations = {0: lambda old: {"cents": old * 100}}
    test.upgrade(doing(lambda *_: None, lambda setup: setup.value("total", version=1, migrations=migrations)))
    assert test.state("total", "k") == {"cents": 500}


@pytest.mark.parametrize(
    ("action", "declare", "message"),
    [
        (lambda state, cx: state.get(cx), lambda setup: setup.value("v"), "the state `v` needs a key"),
        (lambda setup, _: setup.value("late"), lambda setup: setup, "must be declared in `__init__`"),
        (lambda *_: {1}, lambda _: None, "a set cannot be written as JSON"),
        (
            lambda _, cx: cx.emit(1, "side"),
            lambda setup: setup.output("side"),
            "what `setup.output` returned",
        ),
        (print, lambda setup: setup.value(1), "takes a name"),
        (print, lambda setup: setup.value("v", ttl=1), "unknown option ttl"),
        (print, lambda setup: setup.value("v", event_time_ttl="soon"), "not a duration"),
        (print, lambda setup: setup.value("v", version=3, migrations={0: str}), "with no gap"),
    ],
)
def test_a_mistake_is_explained(action: Any, declare: Any, message: str) -> None:
    with pytest.raises(Exception, match=message):
        Harness(doing(action, declare)).record({})


@pytest.mark.parametrize(
    ("action", "declare", "message"),
    [
        (lambda state, cx: state.set(cx, {200: 1}), lambda setup: setup.value("v"), "the key 200"),
        (lambda state, cx: state.append(cx, [{"a": {None: 1}}]), lambda setup: setup.list("l"), "key None"),
        (lambda state, cx: state.set(cx, 1, ({-1e-9: 1},)), lambda setup: setup.map("m"), "key -1e-09"),
        (lambda state, cx: state.set(cx, "\ud83d", 1), lambda setup: setup.map("m"), "half of a surrogate"),
        (
            lambda state, cx: [state.add(cx, [n]) for n in (1, 2)],
            lambda setup: setup.reducing("r", list.extend),
            "`reduce` must return",
        ),
    ],
)
def test_what_would_not_come_back_is_not_stored(action: Any, declare: Any, message: str) -> None:
    with pytest.raises(Exception, match=message):
        Harness(doing(action, declare)).record({}, key="k")


def test_any_buffer_is_emitted_whole() -> None:
    numbers: Any = array("q", [1, 2])
    test = Harness(doing(lambda _, cx: cx.emit_raw(numbers), lambda _: None))
    test.record({})
    assert test.raw_output() == [numbers.tobytes(), b"null"]


def test_keys_and_fields_are_those_that_the_host_gives() -> None:
    test = Harness(doing(lambda _, cx: cx.key_json, lambda _: None))
    for key in [1.0, -0.0, 1e-7, ("a", 100.0)]:
        test.record({}, key=key)
    assert test.output() == ["1", "0", "0.0000001", '["a",100]']
    with pytest.raises(KeyError, match="page"):
        Harness(Visits).record(["page"], key="ada")


def test_a_field_with_dots_is_a_path_or_a_name() -> None:
    class Nested(Operator):
        fields = ("a.b",)

        def on_record(self, record: Any, cx: Context) -> None:
            cx.emit(record)

    test = Harness(Nested)
    for record in [{"a": {"b": 1, "c": 2}}, {"a.b": None}, {"a": ["b"]}]:
        test.record(record)
    assert test.output() == [{"a.b": 1}, {"a.b": None}, {}]


def test_a_context_that_was_kept_cannot_be_used() -> None:
    kept: dict[str, Context] = {}
    test = Harness(doing(lambda _, cx: kept.setdefault("first", cx).key, lambda _: None))
    test.record({})
    with pytest.raises(RuntimeError, match="good only until"):
        test.record({})


def test_an_upgrade_needs_a_migration_even_if_nothing_is_stored() -> None:
    test = Harness(doing(print, lambda setup: setup.value("total")))
    with pytest.raises(ValueError, match="no migration from version 0"):
        test.upgrade(doing(print, lambda setup: setup.value("total", version=1)))


def test_memory_that_could_not_be_restored_is_refused() -> None:
    class Saving(Visits):
        def save(self) -> Any:
            return []

    with pytest.raises(TypeError, match="no `restore`"):
        Harness(Saving)


def test_a_migration_that_changes_its_value_must_return_it() -> None:
    def upgraded(migrate: Callable[[Any], Any]) -> Any:
        test = Harness(doing(lambda state, cx: state.set(cx, {"a": 1}), lambda setup: setup.value("v")))
        test.record({}, key="k")
        test.upgrade(doing(print, lambda setup: setup.value("v", version=1, migrations={0: migrate})))
        return test.state("v", "k")

    assert upgraded(lambda old: old.get("b")) is None
    with pytest.raises(TypeError, match="must return the new value"):
        upgraded(lambda old: old.update(b=2))


def test_a_dict_is_not_taken_for_the_entries_to_save() -> None:
    class Saving(Visits):
        def save(self) -> Any:
            return {"42": 7}

        def restore(self, key: str | None, value: Any) -> None:
            pass

    with pytest.raises(TypeError, match="pairs of a key and a value"):
        Harness(Saving).record({"page": "/"}, key=42, time=0)


def test_fields_that_can_be_read_only_once_are_all_selected() -> None:
    class Once(Visits):
        fields: Any = map(str.strip, ["page ", " fail"])

    test = Harness(Once)
    test.record({"page": "/", "other": 1}, key="ada", time=0)
    assert test.output() == [{"page": "/"}]


def test_a_handler_that_has_not_run_when_it_returns_is_an_error() -> None:
    class Lazy(Operator):
        def on_record(self, record: Any, cx: Any) -> Any:
            return (cx.emit(word) for word in record)

    with pytest.raises(TypeError, match="neither be async nor yield"):
        Harness(Lazy).record(["lost"])


def test_a_handler_that_yields_is_refused() -> None:
    class Yielding(Operator):
        def on_record(self, record: Any, cx: Context) -> Any:
            yield record

    with pytest.raises(TypeError, match="neither be async nor yield"):
        Harness(Yielding)
