"""Answers each record with what the function that it names gives. All but the SDK is imported late."""

import importlib
from typing import Any

from wasmill_sdk import Context, Operator, Setup, export


@export
class Ask(Operator):
    def __init__(self, setup: Setup) -> None:
        pass

    def on_record(self, record: Any, cx: Context) -> None:
        answer = getattr(importlib.import_module("answers"), record["ask"])
        cx.emit({record["ask"]: answer()})
