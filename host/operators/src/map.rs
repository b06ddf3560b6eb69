//! Sets fields to the values of expressions, and keeps or drops the others.

use std::sync::Arc;

use wasmill_core::batch::{Batch, Header};
use wasmill_core::column::ColumnType;
use wasmill_core::manifest::{Json, MaybeEmpty, Named, Setting, Table, ValueOr, schema};
use wasmill_core::operator::edit::Editor;
use wasmill_core::operator::{OperatorFactory, Output, Progress, Stateless};
use wasmill_core::plan::{Emits, Input, MAIN, Results, Retractions, Sees, Shape, Use};
use wasmill_core::registry::Define;
use wasmill_core::retraction::is_tombstone;

use crate::expr::{Ahead, Expression, FieldWriter, Formula};
use crate::select::Select;

#[derive(Default)]
struct Map {
    editor: Editor,
    values: Vec<Expression>,
}

/// Sets, keeps and drops fields.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten)]
    input: Input,
    /// A CEL expression for each field to set.
    fields: Fields,
    /// The only field paths to keep, beside those in `fields`.
    keep: MaybeEmpty<String>,
    /// Field paths to remove.
    drop: MaybeEmpty<String>,
    /// A CEL expression for each field of a record that has no others, in place of the keys above.
    select: Option<Named<Formula>>,
    /// With `select`, a CEL expression. Only the records that it holds for give a result.
    #[setting(name = "where", when = table.has("select"))]
    condition: Option<Formula>,
}

/// What to set inside a field.
struct Members(Fields);

type Fields = Named<ValueOr<Formula, Members>>;

impl Setting for Members {
    fn schema() -> Json {
        schema::any_table(Json::schema())
    }

    fn read(table: &Table<'_>, key: &str) -> Option<Self> {
        Named::read(table, key).map(Self)
    }
}

impl Define for Settings {
    type Factory = dyn OperatorFactory;
    const HAS_EXPRESSIONS: bool = true;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
        let Self { mut input, fields, keep: MaybeEmpty(keep), drop: MaybeEmpty(drop), select, condition } =
            self;
        shape.emits = Emits::Json;
        shape.sees =
            if select.is_some() || table.has("keep") { Sees::Fields } else { Sees::FieldsAndPassesOn };
        shape.retractions = Retractions::Passes;
        if let Some(select) = select {
            let select = define_select(select, condition, table, &mut input, &mut shape.results);
            shape.inputs.push(input);
            return select.map(|select| Box::new(Arc::new(select) as Arc<dyn Stateless>) as _);
        }
        let mut map = Map::default();
        let mut is_valid = map.compile(&fields, &table.at("fields"), &[], &mut input);
        map.editor.keeps_listed = table.has("keep");
        if table.has("keep") && table.has("drop") {
            table.problem("drop", "cannot be given with `keep`, which drops all that it does not list");
            is_valid = false;
        } else if fields.0.len() + keep.len() + drop.len() == 0 {
            table
                .problem("fields", "a map needs something to do; name a field in `fields`, `keep` or `drop`");
            is_valid = false;
        }
        for path in keep.iter().chain(&drop) {
            map.editor.list(path);
            // A misspelt path is then warned of.
            input.field(path);
        }
        fields.0.iter().for_each(|(name, _)| shape.results.set(name, ColumnType::Any));
        map.editor.watch(&mut input);
        shape.inputs.push(input);
        is_valid.then(|| Box::new(Arc::new(map) as Arc<dyn Stateless>) as _)
    }
}

fn define_select(
    Named(fields): Named<Formula>,
    condition: Option<Formula>,
    table: &Table<'_>,
    input: &mut Input,
    results: &mut Results,
) -> Option<Select> {
    for other in ["fields", "keep", "drop"].into_iter().filter(|key| table.has(key)) {
        table.problem(other, "cannot be given with `select`, which names all that a result has");
    }
    results.are_new = true;
    let condition = table.report("where", condition.map(|it| it.compile(input)).transpose());
    let compile = |(name, formula): (String, Option<Formula>)| {
        results.set(&name, ColumnType::Any);
        let value = table.at("select").report(&name, formula?.compile(input))?;
        note_copies(&value, &name, input);
        Some((name, value))
    };
    let fields: Vec<_> = fields.into_iter().map(compile).collect();
    Some(Select::new(fields.into_iter().collect::<Option<_>>()?, condition?))
}

/// Tells `input` which of its fields the one at `path` has the type of.
fn note_copies(value: &Expression, path: &str, input: &mut Input) {
    let mut originals = Vec::new();
    value.note_sources(&mut originals);
    input.uses.extend(originals.into_iter().map(|original| (original, Use::Copies(path.to_owned()))));
}

impl Map {
    /// Adds the fields to set inside the member that `outer` leads to. Returns whether all are valid.
    fn compile(&mut self, fields: &Fields, table: &Table<'_>, outer: &[&str], input: &mut Input) -> bool {
        let mut is_valid = true;
        for (name, field) in &fields.0 {
            let names = [outer, &[name]].concat();
            match field {
                Some(ValueOr::Table(Members(inner))) => {
                    is_valid &= self.compile(inner, &table.at(name), &names, input)
                }
                Some(ValueOr::Value(formula))
                    if let Some(value) = table.report(name, formula.compile(input)) =>
                {
                    note_copies(&value, &names.join("."), input);
                    self.editor.set(&names, self.values.len());
                    self.values.push(value);
                }
                _ => is_valid = false,
            }
        }
        is_valid
    }
}

impl Stateless for Map {
    fn apply(&self, batch: &Batch, from: usize, out: &mut Output) -> Progress {
        let mut ahead = Ahead::default();
        let end = ahead.fill(self.values.iter().map(|value| (value, None)), batch, from..batch.len());
        for index in from..end {
            if index > from && ahead.calls_for_pause(out) {
                return Progress::Paused(index);
            }
            let row = batch.row(index);
            out.cause = Header { port: MAIN, ..*row.header };
            let emitted = self.editor.emit(row, out, &mut |number, out| {
                let start = out.len();
                match self.values[number].write(row, &ahead, out) {
                    Err(_) if is_tombstone(row) => {
                        FieldWriter::null(start, out);
                        Ok(())
                    }
                    written => written,
                }
            });
            if let Err(cause) = emitted {
                out.bad(row.value, cause);
            }
        }
        if end < batch.len() { Progress::Paused(end) } else { Progress::Done }
    }
}
