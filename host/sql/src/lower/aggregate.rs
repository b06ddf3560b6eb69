//! `GROUP BY`, with windows or without.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use sqlparser::tokenizer::Span;
use wasmill_core::time::Millis;

use super::Lowering;
use super::record::Record;
use super::stream::{Stream, Time};
use crate::error::{At, Error, Result};
use crate::graph::{Keys, Node, Setting, table};
use crate::plan::{Aggregate, Call, ColumnSet, Columns, Function, Op, Rel};
use crate::scalar::{ColumnId, Expr, Type};
use crate::user_function::UserFunction;

/// The settings of some aggregates, and their results as expressions over fields.
#[derive(Default)]
pub struct Calls {
    pub aggregate: Keys,
    pub lag: Keys,
    /// By field that they read, its type and what it is worked out from. A call keeps its state while those stay.
    pub arguments: BTreeMap<String, String>,
    pub results: Vec<(ColumnId, Expr)>,
    /// The components' aggregates among them.
    pub functions: Vec<Arc<UserFunction>>,
}

impl Calls {
    pub fn new(calls: &[(ColumnId, Call)], record: &mut Record<'_>, columns: &Columns) -> Self {
        let mut field = |id| record.field(columns.name(id), &columns.expr(id));
        let fields = Vec::from_iter(calls.iter().map(|(_, call)| call.reads().map(&mut field).collect_vec()));
        let mut made = Self::default();
        made.arguments.extend(fields.iter().flatten().map(|it| (it.clone(), record.meaning_of(it))));
        for ((id, call), mut arguments) in calls.iter().zip(fields) {
            let filter = call.filter.and_then(|_| arguments.pop());
            let name = record.claim(columns.name(*id));
            let mut result = Expr::field(&name, columns.ty(*id).clone());
            match &call.function {
                Function::Sum | Function::Min | Function::Max => result = exact(result),
                Function::User(function, _) => {
                    result = function.stored(result);
                    arguments = arguments.iter().map(|field| in_cel(field)).collect();
                    made.functions.push(function.clone());
                }
                _ => {}
            }
            made.results.push((*id, result));
            let argument = arguments.join(", ");
            if let Function::Lag(rows) = call.function {
                made.lag.insert(name, table([("field", argument.into()), ("by", rows.into())]));
            } else {
                made.aggregate.insert(name, setting(call, &argument, filter, columns.ty(*id)));
            }
        }
        made
    }
}

/// A field as CEL names it, also if its name is a keyword there.
fn in_cel(field: &str) -> String {
    format!("this[\"{field}\"]")
}

fn setting(call: &Call, argument: &str, filter: Option<String>, ty: &Type) -> Setting {
    let counts_distinct = call.function == Function::Count && call.is_distinct;
    let name = if counts_distinct { "count_distinct" } else { call.function.name() };
    let mut keys: Vec<(_, Setting)> = vec![("of", format!("{name}({argument})").into())];
    keys.extend(filter.map(|field| ("where", in_cel(&field).into())));
    keys.extend((call.is_distinct && !counts_distinct).then(|| ("distinct", true.into())));
    match call.function {
        Function::Min | Function::Max if sorts_by_bytes(ty) || ty.is_float() => {
            keys.push(("collate", "binary".into()))
        }
        Function::First | Function::Last | Function::List => keys.push(("order", "arrival".into())),
        _ => {}
    }
    if keys.len() == 1 { keys.remove(0).1 } else { table(keys) }
}

/// Whether values of this type are in the order of their stored text.
pub fn sorts_by_bytes(ty: &Type) -> bool {
    ty.is_text() || matches!(ty, Type::Boolean | Type::Date | Type::Time(_))
}

/// The stored form of a number that an operator has written in its own way.
fn exact(field: Expr) -> Expr {
    if field.ty.is_numeric() { field.clone().coerce(&field.ty) } else { field }
}

/// The value of a column that is read from a key.
pub fn from_key(field: &str, ty: &Type) -> Expr {
    match ty {
        _ if ty.is_composite() => Expr::field(field, Type::STRING).unpack(ty),
        _ if ty.is_integer() => Expr::field(field, ty.clone()),
        _ => exact(Expr::field(field, ty.clone())),
    }
}

impl Lowering<'_> {
    pub(super) fn aggregate(
        &mut self,
        rel: &Rel,
        aggregate: &Aggregate,
        needed: &ColumnSet,
    ) -> Result<Stream> {
        let (span, columns) = (rel.span, self.columns);
        let mut aggregate = aggregate.clone();
        aggregate.calls.retain(|(id, _)| needed.contains(id));
        let input = self.lower(&rel.inputs[0], &Op::Aggregate(aggregate.clone()).reads())?;
        let Aggregate { keys, calls, window } = aggregate;
        let attached = input.traits.window_in(&keys).filter(|_| window.is_none() && !input.traits.updates);
        let input_updates = input.traits.updates;
        let mut record = Record::new(input, columns);
        let key_fields =
            keys.iter().map(|&id| record.key(&columns.expr(id))).collect::<Result<Vec<_>, _>>().at(span)?;
        let mut values = Vec::from_iter(
            keys.iter().zip(&key_fields).map(|(&id, field)| (id, from_key(field, columns.ty(id)))),
        );
        let layout = Setting::Fixed(record.layout());
        let calls = Calls::new(&calls, &mut record, columns);
        values.extend(calls.results);
        let time = window.as_ref().map(|window| record.stamp(window.of)).transpose().at(span)?;
        if time == Some(Time::Processing) && input_updates {
            return Err(Error::unsupported(span, "a window in processing time over rows that update"));
        }
        attached.iter().try_for_each(|&bounds| record.stamp_window(bounds)).at(span)?;
        let input = record.write(self, span);
        let kind = if window.is_some() || attached.is_some() { "window" } else { "group" };
        let mut node = input.reader(kind, span);
        if !key_fields.is_empty() {
            node.set("key", Vec::from_iter(key_fields.into_iter().unique()));
        }
        let has_calls = !calls.aggregate.is_empty();
        if has_calls || kind == "window" {
            node.set("aggregate", Setting::Table(calls.aggregate));
        }
        node.set("columns", layout);
        node.set("arguments", Setting::Meanings(calls.arguments));
        node.load(&calls.functions);
        let mut traits = input.traits.timeless(false);
        let mut key = ColumnSet::from_iter(keys);
        let name = if let Some((window, time)) = window.zip(time) {
            values.extend(self.assign(&window, time, &mut node, &mut traits).at(span)?);
            traits.updates = self.emit_early_and_late(&mut node, time, span)?;
            key.extend([window.start, window.end]);
            self.add(node)
        } else if let Some(bounds) = attached {
            traits.belong_to(bounds);
            self.add(node.with("window", super::window::of_one_time()))
        } else {
            traits.updates = has_calls || input.traits.updates;
            self.add_updating(node)
        };
        traits.key = Some(key);
        Ok(Stream { inputs: vec![name], values: values.into_iter().collect(), fields: None, traits })
    }

    /// Applies the `EMIT` clause or its settings to a window, and returns whether its results then update.
    fn emit_early_and_late(&self, node: &mut Node, time: Time, span: Span) -> Result<bool> {
        let emit = &self.options.emit;
        match emit.early {
            Some(Millis(0)) => node.set("early.every", 1),
            Some(every) => node.set("early", table([("every", every.into()), ("time", "processing".into())])),
            None => {}
        }
        let is_late = emit.late.is_some() && time != Time::Processing;
        if is_late {
            let why = "late results need `table.exec.emit.allow-lateness` or `table.exec.state.ttl`, for how long a window waits";
            node.set(
                "allowed_lateness",
                self.options.allowed_lateness.or(self.options.ttl).ok_or_else(|| why.to_owned()).at(span)?,
            );
        }
        let updates = is_late || emit.early.is_some();
        if updates {
            node.set("changelog", true);
        }
        Ok(updates)
    }
}
