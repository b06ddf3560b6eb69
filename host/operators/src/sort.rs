//! Holds each record until the watermark reaches it, which restores event-time order.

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
use crate::key_state::KeyState;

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
        Buffer(self.0).add(&mut KeyState::new(cx.state, row.key), time, row.value)?;
        Ok(cx.state.set_timer(TimeDomain::Event, Timer::new(time, row.key, &[]))?)
    }

    fn on_timer(&mut self, _: TimeDomain, timer: &Timer, cx: &mut Context<'_>) -> Result<()> {
        Buffer(self.0).drain(timer, timer.time..=timer.time, cx, |record, out| out.emit(MAIN, record))
    }
}
