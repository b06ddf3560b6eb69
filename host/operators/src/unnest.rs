//! Makes a record of each element of a list.

use std::sync::Arc;

use wasmill_core::batch::{Batch, Header, Row};
use wasmill_core::column::ColumnType;
use wasmill_core::json::elements;
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::manifest::{MaybeEmpty, Setting, Table};
use wasmill_core::message::excerpt;
use wasmill_core::operator::edit::Editor;
use wasmill_core::operator::{OperatorFactory, Output, Progress, Stateless};
use wasmill_core::plan::{Emits, Input, MAIN, Retractions, Sees, Shape};
use wasmill_core::registry::Define;
use wasmill_core::retraction::is_tombstone;

use crate::expr::{Ahead, Expression, Formula};

/// The most that one record may become, since its results leave together.
const MOST_BYTES: usize = 4 * MAX_RECORD_BYTES;

/// Emits a record once for each element of a list, or each row of a table function.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten)]
    input: Input,
    /// A CEL expression that gives a list. Null stands for an empty one.
    #[setting(required)]
    of: Option<Formula>,
    /// The field that gets the element.
    #[setting(required)]
    into: Option<String>,
    /// Field paths to remove, such as the list itself.
    drop: MaybeEmpty<String>,
}

struct Unnest {
    list: Expression,
    editor: Editor,
}

impl Define for Settings {
    type Factory = dyn OperatorFactory;
    const HAS_EXPRESSIONS: bool = true;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
        let Self { mut input, of, into, drop: MaybeEmpty(drop) } = self;
        let list = of.and_then(|it| table.report("of", it.compile(&mut input)));
        let mut editor = Editor::default();
        for path in &drop {
            editor.list(path);
            input.field(path);
        }
        if let Some(name) = &into {
            editor.set(&[name], 0);
            shape.results.set(name, ColumnType::Any);
        }
        editor.watch(&mut input);
        shape.inputs.push(input);
        shape.emits = Emits::Json;
        shape.sees = Sees::FieldsAndPassesOn;
        shape.retractions = Retractions::Passes;
        let list = into.and(list)?;
        shape.summary = excerpt(list.text().as_bytes());
        Some(Box::new(Arc::new(Unnest { list, editor }) as Arc<dyn Stateless>))
    }
}

impl Unnest {
    /// Emits the results of a `row` whose expression gave `list`. After an error some may have been emitted.
    fn emit(&self, row: Row<'_>, list: &[u8], out: &mut Output) -> Result<(), String> {
        match list {
            b"null" => return Ok(()),
            [b'[', ..] => {}
            other => {
                return Err(format!("`{}` is {}, which is not a list", self.list.text(), excerpt(other)));
            }
        }
        let most = out.batch.byte_len() + MOST_BYTES;
        let mut outcome = Ok(());
        let scanned = elements(list, |element| {
            if outcome.is_ok() {
                outcome = self.editor.emit(row, out, &mut |_, bytes| {
                    bytes.extend_from_slice(element);
                    Ok(())
                });
            }
            if out.batch.byte_len() > most {
                outcome = Err(format!(
                    "its results are over {} MiB; `drop` the list, or other large fields",
                    MOST_BYTES >> 20
                ));
            }
        });
        outcome.and(scanned.map_err(|error| error.to_string()))
    }
}

impl Stateless for Unnest {
    fn apply(&self, batch: &Batch, from: usize, out: &mut Output) -> Progress {
        let mut ahead = Ahead::default();
        let end = ahead.fill([(&self.list, None)].into_iter(), batch, from..batch.len());
        let mut list = Vec::new();
        for index in from..end {
            if index > from && ahead.calls_for_pause(out) {
                return Progress::Paused(index);
            }
            let row = batch.row(index);
            let before = out.batch.len();
            out.cause = Header { port: MAIN, ..*row.header };
            list.clear();
            let emitted = if is_tombstone(row) {
                self.emit(row, b"[null]", out)
            } else {
                self.list.write(row, &ahead, &mut list).and_then(|()| self.emit(row, list.trim_ascii(), out))
            };
            if let Err(cause) = emitted {
                out.batch.truncate(before);
                out.bad(row.value, cause);
            }
        }
        if end < batch.len() { Progress::Paused(end) } else { Progress::Done }
    }
}
