//! Stand-ins for guests, and for the parts of a task that the operators' harness leaves out.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use crate::batch::{Batch, RowKind};
use crate::key::Key;
use crate::manifest::Table;
use crate::operator::{
    Combiner, Context, Fold, Instance, Operator, OperatorFactory, Pages, Progress, Reject, WindowFunction,
    WindowGuest, WindowGuestFactory, WindowRole,
};
use crate::plan::{MAIN, Shape, TimeUse};
use crate::state::State;
use crate::time::{END_OF_TIME, NO_TIME, Timestamp, rfc3339};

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
            (row["window_start"], row["window_end"]) = (rfc3339(start).into(), rfc3339(end).into());
        }
        cx.out.emit(MAIN, row.to_string().as_bytes());
        Ok(())
    }
}

/// Defines a window with its combiner in front. If it follows the wall clock, that reads each row's time.
///
/// With `idle_sender = true` the combiner is told of no watermark.
pub fn define(table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
    let is_sender_idle = table.optional("idle_sender").unwrap_or(false);
    let factory = crate::window::define(table, shape, |table, _| {
        let roles = [("fold", WindowRole::Fold), ("function", WindowRole::Function)];
        Some(Arc::new(Ids(table.choice("component", &roles)?)))
    })?;
    Some(Box::new(Rigged { factory, is_sender_idle, sets_clock: shape.time == TimeUse::Drops }))
}

struct Rigged {
    factory: Box<dyn OperatorFactory>,
    is_sender_idle: bool,
    sets_clock: bool,
}

impl OperatorFactory for Rigged {
    fn open(&self, instance: Instance) -> Result<Box<dyn Operator>> {
        let combiner = self.factory.combiner(&instance.metrics);
        let operator = self.factory.open(instance)?;
        Ok(if self.sets_clock {
            Box::new(Clocked(operator))
        } else {
            Box::new(Combining { combiner, is_sender_idle: self.is_sender_idle, operator, combined: None })
        })
    }
}

/// The harness may end on a watermark that is merely far ahead.
fn or_end_of_time(watermark: Timestamp) -> Timestamp {
    if watermark >= 1 << 50 { END_OF_TIME } else { watermark }
}

struct Combining {
    combiner: Option<Box<dyn Combiner>>,
    is_sender_idle: bool,
    operator: Box<dyn Operator>,
    /// What the operator has paused in.
    combined: Option<Batch>,
}

impl Operator for Combining {
    fn process(&mut self, batch: &Batch, from: usize, cx: &mut Context<'_>) -> Result<Progress> {
        let combined = self.combined.get_or_insert_with(|| {
            let Some(combiner) = &mut self.combiner else { return batch.clone() };
            let (mut sent, mut combined) = (batch.clone(), Batch::default());
            sent.headers_mut().filter(|_| self.is_sender_idle).for_each(|header| header.watermark = NO_TIME);
            combiner.combine(&sent, &mut combined);
            let mut floor = batch.row(0).header.watermark;
            for header in combined.headers_mut() {
                assert!(self.is_sender_idle || header.watermark >= floor, "a watermark fell");
                assert!(header.kind != RowKind::Partial || header.watermark <= floor);
                floor = floor.max(header.watermark);
                header.watermark = floor;
            }
            combined
        });
        combined.watermark = or_end_of_time(batch.watermark);
        let progress = self.operator.process(combined, from, cx)?;
        self.combined.take_if(|_| progress == Progress::Done);
        Ok(progress)
    }

    fn settle(&mut self, state: &mut dyn State) -> Result<()> {
        self.operator.settle(state)
    }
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
