//! Drops a record if a record with the same key was kept less than `within` away in event time.
//!
//! Time is cut into slots of that length, so a slot holds at most one kept record of a key, and only
//! three slots can hold the one that makes a record a duplicate.

use std::ops::Range;

use anyhow::Result;
use serde_json::json;
use wasmill_core::batch::{Batch, Row};
use wasmill_core::json::NullKey;
use wasmill_core::manifest::{Positive, Setting, Table};
use wasmill_core::metrics::Tally;
use wasmill_core::operator::{Context, OperatorFactory, Reject, RowOperator};
use wasmill_core::plan::{Emits, Input, MAIN, Routing, Shape, TimeUse};
use wasmill_core::registry::{Define, Described, StoredCell};
use wasmill_core::state::{self, TableInfo};
use wasmill_core::time::{Millis, Timestamp, rfc3339};

use crate::factory;
use crate::key_state::KeyState;

/// A cell's `sub` is the number of its slot, and its value the kept record's time, both big-endian.
const TABLE: &str = "kept";

/// Drops repeats of a key.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten)]
    input: Input,
    /// The field paths that are equal in a record and its repeat.
    #[setting(required)]
    key: Vec<String>,
    /// How close in event time a repeat is.
    #[setting(required, via = Positive<Millis>)]
    within: Option<Millis>,
}

impl Define for Settings {
    type Factory = dyn OperatorFactory;

    fn define(self, _: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
        let Self { input, key, within } = self;
        let nulls = vec!["null"; key.len()].join(",");
        let unknown = if key.len() == 1 { nulls } else { format!("[{nulls}]") };
        shape.inputs.push(Input { routing: Routing::Keyed(key), null_key: NullKey::Grouped, ..input });
        shape.emits = Emits::AsInput;
        shape.has_late = true;
        shape.time = TimeUse::Needs;
        let kept = state::Table::point(TABLE);
        shape.schema.tables.push(TableInfo::new(TABLE, "times", Some(kept)));
        let within = within?;
        shape.schema.fix("within", within);
        shape.summary = format!("within {within}");
        Some(factory(move |instance| Dedupe {
            kept,
            unknown: unknown.clone().into(),
            within_ms: within.0,
            duplicates: Tally::new(&instance.metrics, "duplicates"),
        }))
    }

    fn describe_cell(cell: StoredCell<'_>) -> Option<Described> {
        Some(json!({ "time": time_in(cell.value).map(rfc3339) }).into())
    }
}

fn time_in(value: &[u8]) -> Option<Timestamp> {
    value.try_into().ok().map(Timestamp::from_be_bytes)
}

struct Dedupe {
    kept: state::Table,
    /// The key that is null throughout. It tells nothing, so no record with it is a repeat.
    unknown: Vec<u8>,
    within_ms: i64,
    duplicates: Tally,
}

impl Dedupe {
    /// The `sub` of the slot that has `time`, and those of the slots beside it.
    #[inline]
    fn slots(&self, time: Timestamp) -> [[u8; 8]; 3] {
        let slot = time.div_euclid(self.within_ms);
        [slot, slot.wrapping_sub(1), slot.wrapping_add(1)].map(i64::to_be_bytes)
    }
}

impl RowOperator for Dedupe {
    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject> {
        let time = wasmill_core::time::usable(row.header.time).map_err(Reject::Bad)?;
        if row.key.has_bytes(&self.unknown) {
            cx.out.emit(MAIN, row.value);
            return Ok(());
        }
        if time + self.within_ms <= cx.now.event {
            cx.out.late(row);
            return Ok(());
        }
        let slots = self.slots(time);
        let state = &mut KeyState::new(cx.state, row.key);
        for near in &slots {
            let kept = state.get(self.kept, near)?.and_then(time_in);
            if kept.is_some_and(|kept| (kept - time).abs() < self.within_ms) {
                self.duplicates.pending += 1;
                return Ok(());
            }
        }
        // By then every record that it could make a duplicate is late, so reads need not test for expiry.
        let expiry = time + 2 * self.within_ms;
        state.put_until(expiry, self.kept, &slots[0], &time.to_be_bytes())?;
        cx.out.emit(MAIN, row.value);
        Ok(())
    }

    fn expect_rows(&mut self, batch: &Batch, rows: Range<usize>, cx: &mut Context<'_>) -> Result<()> {
        batch.prefetch_records(rows.clone());
        let slots: Vec<_> =
            batch.headers()[rows.clone()].iter().map(|header| self.slots(header.time)).collect();
        let subs = slots.as_flattened().iter().enumerate();
        cx.state
            .prefetch(&mut subs.map(|(index, sub)| self.kept.cell(batch.key(rows.start + index / 3), sub)))
    }

    fn flush(&mut self, _cx: &mut Context<'_>) -> Result<()> {
        self.duplicates.publish();
        Ok(())
    }
}
