//! The behaviour suite's guest, as `tests/languages/README.md` specifies it.

mod script;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wasmill_sdk::{
    Aggregate, Context, Ignored, Operator, Output, Raw, Result, Saved, Setup, Side, Snapshot, Timer,
    ValueState, Window, WindowFunction, json,
};

wasmill_sdk::export!(
    "script" => script::Script,
    "pair" => Pair,
    "memory" => Memory,
    "reverse" => Reverse,
    "aggregate" => Totals,
    "function" => Listing,
);

#[derive(Deserialize)]
struct Number {
    n: i64,
}

#[derive(Deserialize)]
struct Weight {
    weight: i64,
}

#[derive(Clone, Default, Deserialize, Serialize)]
struct Stats {
    count: u64,
    sum: i64,
}

impl Stats {
    fn add(&mut self, n: i64) {
        self.count += 1;
        self.sum += n;
    }
}

struct Pair(ValueState<[i64; 2]>);

impl Operator for Pair {
    type Input<'a> = Side<Number, Weight>;

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self(setup.value("sums")))
    }

    fn on_record(&self, record: Self::Input<'_>, cx: &Context) -> Result {
        cx.set_timer(Timer::Event(4_000_000_000_000));
        self.0.update(cx, |[left, right]| match record {
            Side::Left(Number { n }) => *left += n,
            Side::Right(Weight { weight }) => *right += weight,
        })
    }

    fn on_timer(&self, _: Timer, cx: &Context) -> Result {
        cx.emit(&json!({"key": cx.key(), "sums": self.0.get(cx)?}))
    }
}

#[derive(Default)]
struct Memory {
    counts: RefCell<BTreeMap<String, u64>>,
    total: Cell<u64>,
}

impl Operator for Memory {
    type Input<'a> = Ignored;

    fn open(_: &mut Setup) -> Result<Self> {
        Ok(Self::default())
    }

    fn on_record(&self, _: Ignored, cx: &Context) -> Result {
        let mut counts = self.counts.borrow_mut();
        let count = counts.entry(cx.key().to_string()).or_default();
        *count += 1;
        self.total.update(|total| total + 1);
        cx.emit(&json!({"key": cx.key(), "count": count, "total": self.total}))
    }

    fn save(&self, snapshot: &mut Snapshot) -> Result {
        self.counts.borrow().iter().try_for_each(|(key, count)| snapshot.keyed(key, count))?;
        snapshot.unkeyed(&self.total)
    }

    fn restore(&mut self, entry: Saved<'_>) -> Result {
        match entry.key() {
            Some(key) => drop(self.counts.get_mut().insert(key.to_string(), entry.value()?)),
            None => *self.total.get_mut() += entry.value::<u64>()?,
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Reverse {
    lag_ms: i64,
}

impl Operator for Reverse {
    type Input<'a> = Raw<'a>;

    fn open(setup: &mut Setup) -> Result<Self> {
        setup.config()
    }

    fn on_record(&self, Raw(bytes): Raw<'_>, cx: &Context) -> Result {
        cx.emit_raw(Output::MAIN, &bytes.iter().rev().copied().collect::<Vec<_>>());
        cx.emit_watermark(cx.time()? - self.lag_ms);
        Ok(())
    }
}

struct Totals;

impl Aggregate for Totals {
    type Input<'a> = Number;
    type Accumulator = Stats;

    fn open(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn add(&self, stats: &mut Stats, Number { n }: Number) -> Result {
        stats.add(n);
        Ok(())
    }

    fn merge(&self, stats: &mut Stats, later: Stats) -> Result {
        *stats = Stats { count: stats.count + later.count, sum: stats.sum + later.sum };
        Ok(())
    }

    fn result(&self, stats: Stats) -> Result<impl Serialize> {
        Ok(stats)
    }
}

struct Listing {
    sizes: Output,
}

impl WindowFunction for Listing {
    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self { sizes: setup.output("sizes") })
    }

    fn on_window(&self, window: &Window) -> Result {
        let (start, end) = window.bounds().ok_or("the window has no bounds")?;
        let ns = window.records().map(|record| record.map(|Number { n }| n)).collect::<Result<Vec<_>>>()?;
        window.emit(&json!({"key": window.key(), "start": start, "end": end, "ns": ns}))?;
        window.emit_to(self.sizes, &json!({"key": window.key(), "start": start, "size": ns.len()}))
    }
}
