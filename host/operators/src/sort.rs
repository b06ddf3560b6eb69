//! Holds each record until the watermark reaches it, which restores event-time order.

use std::ops::ControlFlow;

use anyhow::Result;
use wasmill_core::batch::Row;
use wasmill_core::json::NullKey;
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::operator::{Context, OperatorFactory, Reject, RowOperator};
use wasmill_core::plan::{Input, MAIN, Routing, Shape, TimeUse};
use wasmill_core::registry::{Define, Described, StoredCell};
use wasmill_core::state::{self, Timer};
use wasmill_core::time::TimeDomain;

use crate::buffer::{self, Buffer};
use crate::factory;

const TABLE: &str = "waiting";

/// Restores event-time order.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten)]
    input: Input,
    /// A field path, or a list of them. Each key has its own state.
    key: Vec<String>,
}

impl Define for Settings {
    type Factory = dyn OperatorFactory;

    fn define(self, _: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
        shape.inputs.push(Input {
            routing: Routing::Keyed(self.key),
            null_key: NullKey::Grouped,
            ..self.input
        });
        shape.has_late = true;
        shape.time = TimeUse::Needs;
        shape.schema.tables.push(buffer::declare(TABLE));
        Some(factory(|_| Sort(state::Table::ordered(TABLE))))
    }

    fn describe_cell(cell: StoredCell<'_>) -> Option<Described> {
        Some(buffer::describe(cell.sub, cell.value).into())
    }
}

struct Sort(state::Table);

impl RowOperator for Sort {
    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject> {
        let time = row.header.time;
        if time <= cx.now.event {
            cx.out.late(row);
            return Ok(());
        }
        Buffer(self.0, row.key).add(&mut **cx.state, time, row.value)?;
        Ok(cx.state.set_timer(TimeDomain::Event, Timer::new(time, row.key, &[]))?)
    }

    fn on_timer(&mut self, domain: TimeDomain, timer: &Timer, cx: &mut Context<'_>) -> Result<()> {
        let flow = Buffer(self.0, timer.key()).drain(&mut **cx.state, timer.time..=timer.time, |record| {
            cx.out.emit(MAIN, record);
            if cx.out.is_full() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if flow.is_break() { cx.state.set_timer(domain, timer.clone()) } else { Ok(()) }
    }
}
