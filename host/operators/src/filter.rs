//! Keeps the records for which an expression holds.

use std::ops::Range;
use std::sync::Arc;

use wasmill_core::batch::{BadRecord, Batch, Projection, Row, RowKind};
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::operator::{OperatorFactory, Output, Progress, Stateless};
use wasmill_core::plan::{Emits, Input, MAIN, Retractions, Sees, Shape};
use wasmill_core::registry::Define;
use wasmill_core::retraction::is_tombstone;

use crate::expr::{Ahead, Expression, Formula};

/// Passes the records for which an expression holds.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten)]
    input: Input,
    /// A CEL expression that gives true or false.
    #[setting(required, name = "where")]
    condition: Option<Formula>,
}

impl Define for Settings {
    type Factory = dyn OperatorFactory;
    const HAS_EXPRESSIONS: bool = true;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
        let Self { mut input, condition } = self;
        let condition = condition.and_then(|it| table.report("where", it.compile(&mut input)));
        shape.inputs.push(input);
        shape.emits = Emits::AsInput;
        shape.sees = Sees::FieldsAndPassesOn;
        shape.retractions = Retractions::Passes;
        shape.keeps_envelopes = true;
        let condition = condition?;
        shape.summary = wasmill_core::message::excerpt(condition.text().as_bytes());
        Some(Box::new(Arc::new(Filter(condition)) as Arc<dyn Stateless>))
    }
}

struct Filter(Expression);

#[inline(never)]
fn passes(condition: &Expression, row: Row<'_>, ahead: &Ahead, out: &mut Output) -> bool {
    // The row that a tombstone deletes may have passed.
    is_tombstone(row)
        || condition.test(row, ahead).unwrap_or_else(|cause| {
            out.batch.bad.push(BadRecord::of(row, cause));
            false
        })
}

/// Those of `rows` for which `condition` holds, and the row before which it has stopped, if its turn is over.
pub(crate) fn passing(
    condition: &Expression,
    batch: &Batch,
    rows: Range<usize>,
    ahead: &Ahead,
    out: &mut Output,
) -> (Vec<u32>, usize) {
    let Range { start, mut end } = rows;
    let mut passed = vec![0; end - start];
    let mut count = 0;
    let headers = (start..).zip(&batch.headers()[start..end]);
    for ((index, header), known) in headers.zip(condition.test_columns(batch, start..end)) {
        // Only a retraction that fails can be a tombstone that passes.
        let known = known.filter(|&holds| holds | (header.kind != RowKind::Retract));
        if known.is_none() && index > start && ahead.is_overdue() {
            end = index;
            break;
        }
        // Which rows pass cannot be foreseen, so each is noted with no branch.
        passed[count] = index as u32;
        count += usize::from(known.unwrap_or_else(|| passes(condition, batch.row(index), ahead, out)));
    }
    passed.truncate(count);
    (passed, end)
}

impl Stateless for Filter {
    fn apply(&self, batch: &Batch, from: usize, out: &mut Output) -> Progress {
        let mut ahead = Ahead::default();
        let end = ahead.fill([(&self.0, None)].into_iter(), batch, from..batch.len());
        let (passed, end) = passing(&self.0, batch, from..end, &ahead, out);
        out.batch.extend(batch, &passed, Projection { fields: Some(&[]), port: Some(MAIN), keys: None });
        if end < batch.len() { Progress::Paused(end) } else { Progress::Done }
    }
}
