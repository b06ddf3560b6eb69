"""The fraud operator of `../README.md`, and the template's operator by the batch."""

from typing import TypedDict

from wasmill_sdk import Batch, Context, ListState, MapState, Operator, Setup, Timer, ValueState, export

HOUR = 3_600_000


class Payment(TypedDict):
    merchant: str
    country: str
    cents: int


@export("fraud")
class Fraud(Operator):
    fields = ("merchant", "country", "cents")

    def __init__(self, setup: Setup) -> None:
        self.merchants: MapState[str, int] = setup.map("merchants")
        self.recent: ListState[int] = setup.list("recent")
        self.due: ValueState[int] = setup.value("due")

    def on_record(self, payment: Payment, cx: Context) -> None:
        merchant, cents = payment["merchant"], payment["cents"]
        if cents < 0:
            raise ValueError("the amount is negative")
        payments, recent = self.merchants.get(cx, merchant, 0), self.recent.get(cx)
        if payments == 0 and len(recent) >= 3 and cents * len(recent) > 2 * sum(recent):
            cx.emit({"card": cx.key, **payment, "usual": sum(recent) // len(recent)})
        self.merchants.set(cx, merchant, payments + 1)
        if len(recent) == 8:
            self.recent.replace(cx, recent[-4:])
        self.recent.append(cx, cents)
        if self.due.get(cx) is None:
            due = cx.time + HOUR
            self.due.set(cx, due)
            cx.set_timer(due)

    def on_timer(self, timer: Timer, cx: Context) -> None:
        counts = [payments for _, payments in self.merchants.items(cx)]
        cx.emit({"card": cx.key, "merchants": len(counts), "payments": sum(counts)})
        self.merchants.clear(cx)
        self.recent.clear(cx)
        self.due.clear(cx)


@export("visits")
class Visits(Operator):
    fields = ("page",)

    def __init__(self, setup: Setup) -> None:
        self.visits: ValueState[int] = setup.value("visits")

    def on_batch(self, views: Batch) -> None:
        counts, visits = self.visits.get_all(views, 0), []
        for slot in views.slots:
            counts[slot] += 1
            visits.append(counts[slot])
        self.visits.set_all(views, counts)
        views.emit_columns({"user": views.keys, "page": views["page"], "visits": visits})
