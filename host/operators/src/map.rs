//! Sets fields to the values of expressions, and keeps or drops the others.

use wasmill_core::batch::Row;
use wasmill_core::column::ColumnType;
use wasmill_core::manifest::{Table, Value};
use wasmill_core::operator::edit::Editor;
use wasmill_core::operator::{Context, OperatorFactory, Reject, RowOperator};
use wasmill_core::plan::{Input, Retractions, Shape, Use};
use wasmill_core::retraction::is_tombstone;

use crate::expr::Expression;
use crate::factory;

#[derive(Clone, Default)]
struct Map {
    editor: Editor,
    values: Vec<Expression>,
    /// The numbers of the fields that the editor may change.
    touched: Vec<usize>,
}

/// Reads an operator of type `map`.
pub fn define(table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
    let mut map = Map::default();
    let mut input = Input::read(table, "input");
    let fields = table.table("fields");
    let mut is_valid = fields.as_ref().is_none_or(|fields| map.read_fields(fields, &[], &mut input));
    map.editor.keeps_listed = table.has("keep");
    let keep = paths(table, "keep");
    let drop = paths(table, "drop");
    if table.has("keep") && table.has("drop") {
        table.problem("drop", "cannot be given with `keep`, which drops all that it does not list");
        is_valid = false;
    } else if fields.as_ref().is_none_or(|fields| fields.keys().next().is_none())
        && keep.len() + drop.len() == 0
    {
        table.problem("fields", "a map needs something to do; name a field in `fields`, `keep` or `drop`");
        is_valid = false;
    }
    for path in keep.iter().chain(&drop) {
        map.editor.list(path);
        // A misspelt path is then warned of.
        input.field(path);
    }
    fields.iter().flat_map(Table::keys).for_each(|name| shape.results.set(name, ColumnType::Any));
    map.touched = map.editor.names().map(|name| input.probe(name)).collect();
    shape.inputs.push(input);
    shape.retractions = Retractions::Passes;
    is_valid.then(|| factory(move |_| map.clone()))
}

/// The paths under `key`, of which there may be none.
fn paths(table: &Table<'_>, key: &str) -> Vec<String> {
    match table.item(key).map(|item| &item.value) {
        Some(Value::List(items)) if items.is_empty() => Vec::new(),
        _ => table.optional(key).unwrap_or_default(),
    }
}

impl Map {
    /// Reads the fields to set inside the member that `outer` leads to. Returns whether all are valid.
    fn read_fields(&mut self, fields: &Table<'_>, outer: &[&str], input: &mut Input) -> bool {
        let mut is_valid = true;
        for name in fields.keys() {
            let names = [outer, &[name]].concat();
            if fields.item(name).is_some_and(|item| matches!(item.value, Value::Table(_))) {
                is_valid &= fields.table(name).is_some_and(|inner| self.read_fields(&inner, &names, input));
            } else if let Some(value) = Expression::read(fields, name, input) {
                let mut originals = Vec::new();
                value.note_sources(&mut originals);
                input.uses.extend(originals.into_iter().map(|path| (path, Use::Copies(names.join(".")))));
                self.editor.set(&names, self.values.len());
                self.values.push(value);
            } else {
                is_valid = false;
            }
        }
        is_valid
    }
}

impl RowOperator for Map {
    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject> {
        let is_untouched = self.touched.iter().all(|&field| row.field(field).is_none());
        self.editor.emit(row, is_untouched, cx.out, &mut |number, out| {
            let start = out.len();
            match self.values[number].write(row, out) {
                Err(_) if is_tombstone(row) => {
                    out.truncate(start);
                    out.extend_from_slice(b"null");
                    Ok(())
                }
                written => written,
            }
        })
    }
}
