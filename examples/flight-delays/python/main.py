"""The twin of `src/lib.rs`. It declares the same state, so either can resume from the other's checkpoint."""

from typing import TypedDict

from wasmill_sdk import Context, ListState, MapState, Operator, Setup, Timer, ValueState, export, millis

RECENT_DELAYS = 3


class Departure(TypedDict):
    dest: str
    dep_delay: int


@export
class Aircraft(Operator):
    fields = ("dest", "dep_delay")

    def __init__(self, setup: Setup) -> None:
        self.parked_after = millis(setup.config["parked_after"])
        self.legs: ValueState[int] = setup.value("legs")
        self.visits: MapState[str, int] = setup.map("visits")
        self.recent_delays: ListState[int] = setup.list("recent_delays")
        # The highest scheduled time so far. Departures arrive out of order.
        self.latest: ValueState[int] = setup.value("latest")
        self.parked = setup.output("parked")

    def on_record(self, departure: Departure, cx: Context) -> None:
        legs = self.legs.get(cx, 0) + 1
        self.legs.set(cx, legs)

        dest = departure["dest"]
        visits = self.visits.get(cx, dest, 0) + 1
        self.visits.set(cx, dest, visits)

        delays = [*self.recent_delays.iter(cx), departure["dep_delay"]][-RECENT_DELAYS:]
        self.recent_delays.replace(cx, delays)

        latest = self.latest.get(cx)
        if latest is None or cx.time > latest:
            if latest is not None:
                cx.cancel_timer(latest + self.parked_after)
            cx.set_timer(cx.time + self.parked_after)
            self.latest.set(cx, cx.time)

        cx.emit({"tailnum": cx.key, "legs": legs, "dest": dest, "visits": visits, "recent_delays": delays})

    def on_timer(self, timer: Timer, cx: Context) -> None:
        cx.emit({"tailnum": cx.key, "legs": self.legs.get(cx)}, self.parked)
