//! The behaviour suite's guest, as `tests/languages/README.md` specifies it.

mod functions;
mod script;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use wasmill_sdk::{
    Aggregate, Batch, BatchOperator, Context, Ignored, ListState, MapState, Operator, Output, Raw, Result,
    Saved, Setup, Side, Snapshot, Timer, Value, ValueState, Window, WindowFunction, json,
};

wasmill_sdk::export!(
    "script" => script::Script,
    "pair" => Pair,
    "memory" => Memory,
    "reverse" => Reverse,
    "echo" => Echo,
    "columns" => Columns,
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

/// Any JSON value, with all the digits of its numbers.
type Exact = Box<RawValue>;

#[derive(Deserialize)]
struct Message {
    #[serde(default, deserialize_with = "present")]
    v: Option<Exact>,
    s: String,
}

/// Tells a null from a field that is missing.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Exact>, D::Error> {
    Exact::deserialize(deserializer).map(Some)
}

#[derive(Serialize)]
struct Reply<'a> {
    v: &'a Exact,
    last: Option<Exact>,
    all: &'a [Exact],
    seen: Option<Exact>,
}

struct Echo {
    last: ValueState<Exact>,
    all: ListState<Exact>,
    seen: MapState<String, Exact>,
}

impl Operator for Echo {
    type Input<'a> = Message;

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self { last: setup.value("last"), all: setup.list("all"), seen: setup.map("seen") })
    }

    fn on_record(&self, Message { v, s }: Message, cx: &Context) -> Result {
        let v = v.ok_or("no v")?;
        let all = self.all.to_vec(cx)?;
        cx.emit(&Reply { v: &v, last: self.last.get(cx)?, all: &all, seen: self.seen.get(cx, &s)? })?;
        self.seen.insert(cx, &s, &v)?;
        if all.len() == 3 {
            self.all.clear(cx);
        }
        self.all.push(cx, &v)?;
        self.last.set(cx, v);
        Ok(())
    }
}

struct Columns(ValueState<i64>);

impl BatchOperator for Columns {
    const FIELDS: &[&str] = &["s", "n"];

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self(setup.value("total")))
    }

    fn on_batch(&self, batch: &Batch) -> Result {
        let ns: Vec<i64> = batch.column("n")?;
        ns.iter().try_for_each(|&n| functions::check(n))?;
        let totals = self.0.update_each(batch, |row, total| {
            *total += ns[row];
            *total
        })?;
        batch.emit(&[("key", &batch.keys()), ("s", &batch.column::<Value>("s")?), ("total", &totals)])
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
