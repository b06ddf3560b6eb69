"""Not part of the suite: what `tests/languages/interpreted.rs` asks of an interpreted language."""

import logging
import random
from typing import Any, NoReturn

from wasmill_sdk import Context, Operator, Setup, export

logging.basicConfig(level=logging.WARNING)


def refuse(value: Any) -> NoReturn:
    raise LookupError(f"no use for {value}") from ValueError("the root of it")


def descend(depth: int) -> int:
    return descend(depth + 1) + 1


@export("probe")
class Probe(Operator):
    fields = ("op", "value")

    def __init__(self, setup: Setup) -> None:
        self.value = setup.value("value")
        self.by_value = setup.map("by_value")
        self.outputs = [setup.output(name) for name in ("first", "first", "second")]
        self.kept: Context | None = None

    def on_record(self, request: Any, cx: Context) -> Any:
        value = request.get("value")
        match request["op"]:
            case "keep":
                self.value.set(cx, value)
                self.by_value.set(cx, value, value)
                cx.emit(
                    {"key": cx.key, "value": self.value.get(cx), "entries": list(self.by_value.items(cx))}
                )
            case "text":
                data = value.encode()
                cx.emit({"bytes": len(data), "cut": data[:-1].decode(errors="replace")})
            case "package":
                import statistics

                import idna

                cx.emit({"domain": idna.encode(value).decode(), "median": statistics.median([3, 1, 2])})
            case "swell":
                self.by_value.set(cx, 0, "x" * value)
                self.by_value.get(cx, 0)
                self.value.set(cx, "x" * value)
            case "nan":
                self.value.set(cx, [float("nan")])
            case "set":
                self.value.set(cx, {"seen": {1}})
            case "lossy":
                self.value.set(cx, {value: 1})
            case "surrogate":
                self.by_value.set(cx, "\ud83d", 1)
            case "defer":
                return (number for number in range(3))
            case "kept":
                self.kept = self.kept or cx
                self.kept.emit("kept")
            case "outputs":
                for number, output in enumerate(self.outputs):
                    cx.emit(number, output)
            case "log":
                logging.info("too slight")
                logging.warning("grave enough")
                print("printed")
            case "random":
                cx.emit({"random": random.random()})
            case "recurse":
                descend(0)
            case _:
                refuse(value)
        return None
