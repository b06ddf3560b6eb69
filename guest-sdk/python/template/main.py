"""Counts the visits of each user."""

from typing import TypedDict

from wasmill_sdk import Context, Operator, Setup, ValueState, export


class View(TypedDict):
    page: str


@export
class Visits(Operator):
    """The manifest keys this operator by `user`, so each user has a state of their own."""

    # The fields of a record that it reads. It gets no others.
    fields = ("page",)

    def __init__(self, setup: Setup) -> None:
        self.visits: ValueState[int] = setup.value("visits")

    def on_record(self, view: View, cx: Context) -> None:
        visits = self.visits.get(cx, 0) + 1
        self.visits.set(cx, visits)
        cx.emit({"user": cx.key, "page": view["page"], "visits": visits})
