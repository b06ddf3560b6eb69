//! Follows each aircraft through its departures, and reports it when it has been parked for a while.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{
    Context, Key, ListState, MapState, Millis, Operator, Output, Result, Setup, Timer, Timestamp, ValueState,
    json,
};

const RECENT_DELAYS: usize = 3;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    parked_after: Millis,
}

#[derive(Deserialize)]
struct Departure {
    dest: String,
    dep_delay: i64,
}

#[derive(Serialize)]
struct Leg<'a> {
    tailnum: Key<'a>,
    legs: u64,
    dest: &'a str,
    visits: u64,
    recent_delays: &'a [i64],
}

struct Aircraft {
    config: Config,
    legs: ValueState<u64>,
    visits: MapState<String, u64>,
    recent_delays: ListState<i64>,
    /// The highest scheduled time so far. Departures arrive out of order.
    latest: ValueState<Timestamp>,
    parked: Output,
}

impl Aircraft {
    fn parking_timer(&self, scheduled: Timestamp) -> Timer {
        Timer::Event(scheduled.saturating_add(self.config.parked_after.0))
    }
}

impl Operator for Aircraft {
    type Input<'a> = Departure;

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self {
            config: setup.config()?,
            legs: setup.value("legs"),
            visits: setup.map("visits"),
            recent_delays: setup.list("recent_delays"),
            latest: setup.value("latest"),
            parked: setup.output("parked"),
        })
    }

    fn on_record(&self, Departure { dest, dep_delay }: Departure, cx: &Context) -> Result {
        let legs = self.legs.get(cx)?.unwrap_or(0) + 1;
        self.legs.set(cx, legs);
        let visits = self.visits.update(cx, &dest, |visits| *visits += 1)?;

        let mut delays = self.recent_delays.to_vec(cx)?;
        delays.push(dep_delay);
        let recent_delays = &delays[delays.len().saturating_sub(RECENT_DELAYS)..];
        self.recent_delays.replace(cx, recent_delays)?;

        let scheduled = cx.time()?;
        let latest = self.latest.get(cx)?;
        if Some(scheduled) > latest {
            if let Some(latest) = latest {
                cx.cancel_timer(self.parking_timer(latest));
            }
            cx.set_timer(self.parking_timer(scheduled));
            self.latest.set(cx, scheduled);
        }

        cx.emit(&Leg { tailnum: cx.key(), legs, dest: &dest, visits, recent_delays })
    }

    fn on_timer(&self, _: Timer, cx: &Context) -> Result {
        cx.emit_to(self.parked, &json!({"tailnum": cx.key(), "legs": self.legs.get(cx)?}))
    }
}

wasmill_sdk::export!(Aircraft);
