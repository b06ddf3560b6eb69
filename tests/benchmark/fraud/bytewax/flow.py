"""The fraud operator of `../README.md` as a Bytewax 0.21 dataflow: `python flow.py INPUT.jsonl OUTPUT.jsonl`.

Bytewax has timers only by the wall clock. So each payment is given the watermark that it meets, and a card's
hour is closed by its first payment whose watermark has reached the end, or by the end of the input. That
gives the same alerts and summaries, but a summary comes later, and an idle card's state is kept. Bad payments
are dropped and counted. It takes no checkpoints.
"""

import json
import sys
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bytewax.operators as op
from bytewax.connectors.files import FileSink, FileSource
from bytewax.dataflow import Dataflow
from bytewax.testing import run_main

HOUR = 3_600_000

Record = dict[str, Any]


@dataclass
class Card:
    name: str
    due: int
    merchants: dict[str, int] = field(default_factory=dict)
    recent: list[int] = field(default_factory=list)

    def summary(self) -> Record:
        return {"card": self.name, "merchants": len(self.merchants), "payments": sum(self.merchants.values())}


class Fraud(op.StatefulLogic[Record, Record, Card | None]):
    def __init__(self, card: Card | None) -> None:
        self.card = card

    def on_item(self, payment: Record) -> tuple[list[Record], bool]:
        card, output = self.card, []
        if card is None or payment["watermark"] >= card.due:
            if card is not None:
                output.append(card.summary())
            card = self.card = Card(payment["card"], payment["ts"] + HOUR)
        merchant, cents, recent = payment["merchant"], payment["cents"], card.recent
        payments = card.merchants.get(merchant, 0)
        if payments == 0 and len(recent) >= 3 and cents * len(recent) > 2 * sum(recent):
            alert = {name: payment[name] for name in ("card", "merchant", "country", "cents")}
            output.append({**alert, "usual": sum(recent) // len(recent)})
        card.merchants[merchant] = payments + 1
        if len(recent) == 8:
            del recent[:4]
        recent.append(cents)
        return output, op.StatefulLogic.RETAIN

    def on_eof(self) -> tuple[list[Record], bool]:
        return [self.card.summary()] if self.card else [], op.StatefulLogic.DISCARD

    def snapshot(self) -> Card | None:
        return deepcopy(self.card)


def main(source: Path, target: Path) -> None:
    bad, watermark = 0, 0

    def parse(lines: list[str]) -> list[tuple[str, Record]]:
        nonlocal bad, watermark
        good = []
        for payment in map(json.loads, lines):
            payment["watermark"], watermark = watermark, max(watermark, payment["ts"] - 1)
            if payment["cents"] >= 0:
                good.append((payment["card"], payment))
        bad += len(lines) - len(good)
        return good

    flow = Dataflow("fraud")
    payments = op.flat_map_batch("parse", op.input("payments", flow, FileSource(source)), parse)
    found = op.stateful("fraud", payments, Fraud)
    # The sink appends.
    target.write_text("")
    op.output(
        "out", op.map_value("format", found, json.JSONEncoder(separators=(",", ":")).encode), FileSink(target)
    )
    run_main(flow)
    print(f"{bad} bad payments", file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
