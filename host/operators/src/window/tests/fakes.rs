//! Stand-ins for guests, and for the parts of a task that the operators' harness leaves out.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use wasmill_core::batch::{Batch, RowKind};
use wasmill_core::key::Key;
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::operator::LoadWindowGuest;
use wasmill_core::operator::{
    Context, Fold, Instance, Operator, OperatorFactory, Pages, Progress, Reject, WindowFunction, WindowGuest,
    WindowGuestFactory, WindowRole,
};
use wasmill_core::plan::{MAIN, Shape, TimeUse};
use wasmill_core::state::State;
use wasmill_core::time::{END_OF_TIME, NO_TIME, Timestamp, rfc3339};

use crate::harness::Harness;

/// Both guests give the `id` of each record. The aggregate refuses a record whose `v` is true or false.
struct Ids(WindowRole);

fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap()
}

impl WindowGuestFactory for Ids {
    fn role(&self) -> WindowRole {
        self.0
    }

    fn open(&self, _: &Instance) -> Result<WindowGuest> {
        Ok(match self.0 {
            WindowRole::Fold => WindowGuest::Fold(Box::new(Self(self.0))),
            WindowRole::Function => WindowGuest::Function(Box::new(Self(self.0))),
        })
    }
}

impl Fold for Ids {
    fn add(&mut self, accumulator: Option<&[u8]>, records: &[&[u8]]) -> Result<Vec<u8>, Reject> {
        let mut ids = accumulator.unwrap_or_default().to_vec();
        for record in records.iter().map(|record| parse(record)) {
            if record["v"].is_boolean() {
                return Err(Reject::Bad("no truth values".into()));
            }
            ids.extend((record["id"].as_u64().unwrap() as u16).to_le_bytes());
        }
        Ok(ids)
    }

    fn merge(&mut self, first: &[u8], second: &[u8]) -> Result<Vec<u8>, Reject> {
        Ok([first, second].concat())
    }

    fn result(&mut self, accumulator: &[u8]) -> Result<Vec<u8>, Reject> {
        let mut ids: Vec<_> = accumulator.as_chunks().0.iter().map(|&id| u16::from_le_bytes(id)).collect();
        ids.sort();
        Ok(serde_json::to_vec_pretty(&json!({ "ids": ids })).unwrap())
    }
}

impl WindowFunction for Ids {
    fn fire(
        &mut self,
        key: Key<'_>,
        bounds: Option<(Timestamp, Timestamp)>,
        records: &dyn Fn() -> Pages,
        cx: &mut Context<'_>,
    ) -> Result<(), Reject> {
        let mut next_page = records();
        let pages = std::iter::repeat_with(|| next_page(&mut **cx.state).unwrap());
        let records = pages.take_while(|page| !page.is_empty()).flatten();
        let ids: Vec<_> = records.map(|record| parse(&record)["id"].clone()).collect();
        let mut row = json!({ "k": parse(key.bytes), "ids": ids });
        if let Some((start, end)) = bounds {
            row["window_start"] = rfc3339(start).into();
            row["window_end"] = rfc3339(end).into();
        }
        cx.out.emit(MAIN, row.to_string().as_bytes());
        Ok(())
    }
}

/// Defines a window with its combiner in front. If it follows the wall clock, that reads each row's time.
pub fn harness(table: &str) -> Result<Harness, String> {
    let mut harness = Harness::define::<WithFakes>(table)?;
    harness.combine = Some(|harness, batch| combine(harness, batch, false));
    Ok(harness)
}

/// The same, but the combiner is told of no watermark.
pub fn with_idle_sender(table: &str) -> Harness {
    let mut harness = harness(table).unwrap();
    harness.combine = Some(|harness, batch| combine(harness, batch, true));
    harness
}

#[derive(Setting)]
struct FakeGuest {
    /// `fold` or `function`.
    component: String,
}

impl LoadWindowGuest for FakeGuest {
    fn load(self, _: &Table<'_>, _: &mut Shape) -> Option<Arc<dyn WindowGuestFactory>> {
        Some(Arc::new(Ids(if self.component == "fold" { WindowRole::Fold } else { WindowRole::Function })))
    }
}

#[derive(Setting)]
struct WithFakes(#[setting(flatten)] crate::window::Window<FakeGuest>);

impl wasmill_core::registry::Define for WithFakes {
    type Factory = dyn OperatorFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
        let factory = self.0.define(table, shape)?;
        Some(if shape.time == TimeUse::Drops { Box::new(Clocking(factory)) } else { factory })
    }
}

struct Clocking(Box<dyn OperatorFactory>);

impl OperatorFactory for Clocking {
    fn open(&self, instance: Instance) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Clocked(self.0.open(instance)?)))
    }
}

/// The harness may end on a watermark that is merely far ahead.
fn or_end_of_time(watermark: Timestamp) -> Timestamp {
    if watermark >= 1 << 50 { END_OF_TIME } else { watermark }
}

fn combine(harness: &Harness, batch: &Batch, is_sender_idle: bool) -> Batch {
    let mut combined = batch.clone();
    if let Some(mut combiner) = harness.factory.combiner(&NodeMetrics::default()) {
        let mut sent = std::mem::take(&mut combined);
        sent.headers_mut().filter(|_| is_sender_idle).for_each(|header| header.watermark = NO_TIME);
        combiner.combine(&sent, &mut combined);
        let mut floor = batch.row(0).header.watermark;
        for header in combined.headers_mut() {
            assert!(is_sender_idle || header.watermark >= floor, "a watermark fell");
            assert!(header.kind != RowKind::Partial || header.watermark <= floor);
            floor = floor.max(header.watermark);
            header.watermark = floor;
        }
    }
    combined.watermark = or_end_of_time(batch.watermark);
    combined
}

struct Clocked(Box<dyn Operator>);

impl Operator for Clocked {
    fn settle(&mut self, state: &mut dyn State) -> Result<()> {
        self.0.settle(state)
    }

    fn process(&mut self, batch: &Batch, from: usize, cx: &mut Context<'_>) -> Result<Progress> {
        for index in from..=batch.len() {
            let mut single = Batch::default();
            if index < batch.len() {
                single.push_row(batch.row(index));
                cx.now.processing = batch.row(index).header.time;
            } else {
                single.watermark = or_end_of_time(batch.watermark);
            }
            if let Progress::Paused(done) = self.0.process(&single, 0, cx)? {
                return Ok(Progress::Paused(index + done));
            }
        }
        Ok(Progress::Done)
    }
}
