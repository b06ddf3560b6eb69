"""Holds the native harness to the cases that the host passes: `tests/sdk/semantics.toml`."""

import json
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from interpreter import Collect, Interpreter, Remembering, Show
from wasmill_sdk.testing import Harness, aggregate, fire_window

CASES = tomllib.loads((Path(__file__).parents[3] / "tests/sdk/semantics.toml").read_text("utf-8"))

Table = dict[str, Any]


def assert_outcome(actions: list[Callable[[], object]], parts: list[str] | None) -> None:
    """Takes every action. With `parts` exactly one must fail, with a message that has them all."""
    errors = []
    for action in actions:
        try:
            action()
        except Exception as error:
            errors.append(str(error))
    assert len(errors) == (parts is not None), errors
    assert all(part in errors[0] for part in parts or []), errors


def operator_of(config: Table) -> type[Interpreter]:
    return Remembering if config.get("memory") else Interpreter


def key_of(record: Any) -> Any:
    if not isinstance(record, dict):
        return None
    return (record["k"], record["k2"]) if "k2" in record else record.get("k")


def send(test: Harness, record: Any, source: str | None) -> None:
    # Text stands for its own bytes.
    value = record.encode() if isinstance(record, str) else record
    time = record.get("t") if isinstance(record, dict) else None
    if source == "broadcast":
        test.broadcast(value, time=time)
    else:
        test.record(value, key=key_of(record), time=time, right=source == "right")


def actions_of(test: Harness, step: Table) -> list[Callable[[], object]]:
    match step:
        case {"records": records}:
            return [partial(send, test, record, step.get("input")) for record in records]
        case {"watermark": "end"}:
            return [test.finish]
        case {"watermark": time}:
            return [partial(test.watermark, time)]
        case {"clock": by}:
            return [partial(test.advance_clock, by)]
        case _:
            return [partial(test.upgrade, operator_of(step["upgrade"]), step["upgrade"])]


def as_name(key: Any) -> str:
    return key if isinstance(key, str) else json.dumps(key, separators=(",", ":"))


def stored(test: Harness, case: Table, name: str) -> Any:
    """A state in the form that `wasmill test` compares."""

    def held(key: Any) -> Any:
        value = test.state(name, key)
        return {as_name(key): entry for key, entry in value.items()} if isinstance(value, dict) else value

    kind = {it["name"]: it["kind"] for it in case["config"]["declare"]}.get(name)
    if kind in ("split-list", "union-list", "broadcast"):
        return held(None)
    keys = [key_of(record) for step in case["steps"] for record in step.get("records", [])]
    return {as_name(key): held(key) for key in keys if held(key) not in (None, [], {})}


@pytest.mark.parametrize("case", CASES["operator"], ids=lambda case: case["name"])
def test_an_operator_behaves_as_in_the_host(case: Table) -> None:
    config = case.get("config", {})
    start = partial(Harness, operator_of(config), config)
    if "refused" in case:
        assert_outcome([start], case["refused"])
        return
    test = start()
    for step in case["steps"]:
        assert_outcome(actions_of(test, step), step.get("error"))
        assert test.output() == step.get("output", []), step
        for name, rows in step.get("outputs", {}).items():
            assert test.output(name) == rows, step
        for name, value in step.get("state", {}).items():
            assert stored(test, case, name) == value, step
        for name, figure in step.get("metrics", {}).items():
            assert test.metrics[name] == figure, step
        if "emitted_watermark" in step:
            assert test.emitted_watermark == step["emitted_watermark"], step


@pytest.mark.parametrize("case", CASES["window"], ids=lambda case: case["name"])
def test_code_in_a_window_behaves_as_in_the_host(case: Table) -> None:
    config = case["config"]
    output: list[Any] = []

    def fire() -> None:
        if config["role"] == "aggregate":
            output.append(aggregate(Collect, case["records"], config=config))
        else:
            output.extend(fire_window(Show, case["records"], key="a", bounds=(0, 1000), config=config).output)

    assert_outcome([fire], case.get("error"))
    assert output == case.get("output", [])
