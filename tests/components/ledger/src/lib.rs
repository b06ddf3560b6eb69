//! The simulator's guest. Its `mode` chooses which of a guest's ways to remember things it uses.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wasmill_sdk::{
    Context, ListState, MapState, Operator, Raw, Result, Saved, Setup, Snapshot, Timer, ValueState,
};

const BUCKET_MS: i64 = 50;

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
struct Row {
    id: i64,
    k: i64,
    g: i64,
    v: i64,
}

#[derive(Deserialize)]
#[serde(tag = "mode", rename_all = "lowercase")]
enum Config {
    Running,
    Buckets,
    Memory,
    Delay,
    Scale,
}

enum Ledger {
    /// A value and a list, with timers that set timers. It refuses some records after it has written.
    Running(ValueState<Row>, ListState<i64>),
    /// Sums in a map, which event-time timers emit. The order of records does not matter to it.
    Buckets(MapState<i64, Row>),
    /// A running figure for each key, in its own memory.
    Memory(RefCell<BTreeMap<String, i64>>),
    /// Holds records until a processing-time timer.
    Delay(ListState<Row>),
    /// Multiplies by the sum of all that was broadcast.
    Scale(MapState<i64, i64>),
}

/// A figure that any lost, doubled or reordered value changes.
fn mix(before: i64, value: i64) -> i64 {
    (31 * before + value + 1) % 1_000_003
}

impl Operator for Ledger {
    type Input<'a> = Row;

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(match setup.config()? {
            Config::Running => Self::Running(setup.value("last"), setup.list("recent")),
            Config::Buckets => Self::Buckets(setup.map("buckets")),
            Config::Memory => Self::Memory(RefCell::default()),
            Config::Delay => Self::Delay(setup.list("held")),
            Config::Scale => Self::Scale(setup.broadcast("factors")),
        })
    }

    fn on_record(&self, row: Row, cx: &Context) -> Result {
        match self {
            Self::Running(last, recent) => {
                let mixed = Row { v: mix(last.get(cx)?.unwrap_or_default().v, row.v), ..row };
                last.set(cx, mixed);
                recent.push(cx, &row.v)?;
                cx.set_timer(Timer::Event(cx.time()? + 40));
                if row.v % 13 == 0 { Err("unlucky".into()) } else { cx.emit(&mixed) }
            }
            Self::Buckets(buckets) => {
                let last = cx.time()? / BUCKET_MS * BUCKET_MS + BUCKET_MS - 1;
                cx.set_timer(Timer::Event(last));
                let add = |sum: &mut Row| {
                    *sum = Row {
                        id: sum.id.max(row.id),
                        k: sum.k.max(row.k),
                        g: sum.g.max(row.g),
                        v: sum.v + row.v,
                    };
                };
                buckets.update(cx, &last, add).map(drop)
            }
            Self::Memory(figures) => {
                let mut figures = figures.borrow_mut();
                let figure = figures.entry(cx.key().as_json().to_owned()).or_default();
                *figure = mix(*figure, row.v);
                cx.emit(&Row { v: *figure, ..row })
            }
            Self::Delay(held) => {
                cx.set_timer(Timer::Processing(cx.now() + 3));
                held.push(cx, &row)
            }
            Self::Scale(factors) => {
                let factor: i64 = factors.iter(cx).map(|entry| Ok(entry?.1)).sum::<Result<_>>()?;
                cx.emit(&Row { v: row.v * factor, ..row })
            }
        }
    }

    fn on_timer(&self, timer: Timer, cx: &Context) -> Result {
        match self {
            Self::Running(last, recent) => {
                let values = recent.to_vec(cx)?;
                recent.clear(cx);
                if values.len() > 1 {
                    cx.set_timer(Timer::Event(timer.time() + 30));
                }
                cx.emit(&Row { v: values.into_iter().fold(0, mix), ..last.get(cx)?.unwrap_or_default() })
            }
            Self::Buckets(buckets) => {
                cx.emit(&buckets.get(cx, &timer.time())?.ok_or("a timer has no bucket")?)?;
                buckets.remove(cx, &timer.time())
            }
            Self::Delay(held) => {
                held.to_vec(cx)?.iter().try_for_each(|row| cx.emit(row))?;
                held.clear(cx);
                Ok(())
            }
            Self::Memory(_) | Self::Scale(_) => Err("it sets no timers".into()),
        }
    }

    fn on_broadcast(&self, record: Raw<'_>, cx: &Context) -> Result {
        let (Self::Scale(factors), row) = (self, record.parse::<Row>()?) else {
            return Err("it takes no broadcast".into());
        };
        factors.update(cx, &row.k, |factor| *factor += row.v).map(drop)
    }

    fn save(&self, snapshot: &mut Snapshot) -> Result {
        let Self::Memory(figures) = self else { return Forgetful.save(snapshot) };
        figures.borrow().iter().try_for_each(|(key, figure)| snapshot.keyed(key, figure))
    }

    fn restore(&mut self, entry: Saved<'_>) -> Result {
        let (Self::Memory(figures), Some(key)) = (self, entry.key()) else {
            return Err("it saved no such entry".into());
        };
        figures.get_mut().insert(key.as_json().to_owned(), entry.value()?);
        Ok(())
    }
}

/// Has the default `save`, which tells the host that no memory is kept.
struct Forgetful;

impl Operator for Forgetful {
    type Input<'a> = Row;

    fn open(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn on_record(&self, _: Row, _: &Context) -> Result {
        Ok(())
    }
}

wasmill_sdk::export!(Ledger);
