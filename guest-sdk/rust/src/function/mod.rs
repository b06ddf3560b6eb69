//! Plain functions, as the attributes of `wasmill-sdk-macros` export them.

#![cfg_attr(not(target_family = "wasm"), allow(dead_code, reason = "a native build only checks the types"))]

mod arguments;
mod results;

use arguments::Arguments;
pub use arguments::Given;
pub use results::Json;
use results::{Builder, Outcome, Record};

use crate::column::Column;
use crate::error::{Result, describe};
use crate::finite;
use crate::parse::parse;
use crate::state::Stored;

/// `functions.value-type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Boolean,
    Integer,
    Float,
    Text,
    Any,
}

/// The type of a parameter or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub(crate) kind: ValueKind,
    pub(crate) is_nullable: bool,
}

/// What a function gives.
pub enum Kind {
    /// One value for each row.
    Scalar,
    /// Any number of rows for each row.
    Table,
    /// One value for many rows. It holds `functions.merge`.
    Aggregate(fn(&str, bool) -> Result<String>),
}

/// A function of the user's.
pub struct Function {
    /// Its name in the manifest.
    pub name: &'static str,
    /// What it gives.
    pub kind: Kind,
    /// Its file and line, by which functions are listed.
    pub place: (&'static str, u32),
    /// The names of its parameters.
    pub parameters: &'static [&'static str],
    /// The names of its results.
    pub results: &'static [&'static str],
    /// The types of both.
    pub types: fn() -> [Vec<Type>; 2],
    /// Calls it for each row.
    pub run: fn(&Given) -> Returned,
}

/// `functions.returned`.
pub struct Returned {
    pub(crate) counts: Vec<u8>,
    pub(crate) columns: Vec<Column>,
    pub(crate) failures: Vec<(u32, String)>,
}

impl Function {
    pub(crate) fn call(&self, rows: usize, columns: Vec<Column>) -> Returned {
        let [types, _] = (self.types)();
        (self.run)(&Given::new(self.parameters, &types, rows, columns))
    }

    pub(crate) fn merge(&self, accumulators: &str, finish: bool) -> Result<String> {
        let Kind::Aggregate(merge) = self.kind else { return Err("it is not an aggregate".into()) };
        merge(accumulators, finish)
    }
}

/// The types of the parameters and of the `N` results of a function that gives rows. It is not called.
pub fn types<'a, const N: usize, A: Arguments<'a>, I: IntoIterator<Item: Record<N>>>(
    _: impl Fn(A) -> Result<I>,
) -> [Vec<Type>; 2] {
    [A::types(), I::Item::TYPES.into()]
}

/// Calls `write` for each row. One that fails gets a stand-in.
#[inline(always)]
fn one_for_each(rows: usize, of: Type, write: impl Fn(usize, &mut Builder) -> Result) -> Returned {
    let mut column = Builder::new(of, rows);
    let mut failures = Vec::new();
    for row in 0..rows {
        if let Err(error) = write(row, &mut column) {
            failures.push((row as u32, describe(error)));
            column.push_stand_in();
        }
    }
    Returned { counts: Vec::new(), columns: vec![column.finish()], failures }
}

/// Runs a scalar function.
#[inline]
pub fn scalar<'a, A: Arguments<'a>, R: Outcome>(
    given: &'a Given,
    function: impl Fn(A) -> Result<R>,
) -> Returned {
    one_for_each(given.rows, R::TYPE, |row, column| function(A::read(given, row)?)?.push_to(column))
}

/// Runs a table function of `N` columns.
#[inline]
pub fn table<'a, const N: usize, A: Arguments<'a>, I: IntoIterator<Item: Record<N>>>(
    given: &'a Given,
    function: impl Fn(A) -> Result<I>,
) -> Returned {
    let mut columns = I::Item::TYPES.map(|of| Builder::new(of, given.rows));
    let mut counts = Vec::with_capacity(4 * given.rows);
    let mut failures = Vec::new();
    for row in 0..given.rows {
        let before = columns[0].rows();
        let made = A::read(given, row).and_then(&function);
        if let Err(error) =
            made.and_then(|made| made.into_iter().try_for_each(|it| it.push_all(&mut columns)))
        {
            failures.push((row as u32, describe(error)));
            columns.iter_mut().for_each(|column| column.truncate(before));
        }
        counts.extend_from_slice(&((columns[0].rows() - before) as u32).to_le_bytes());
    }
    Returned { counts, columns: columns.map(Builder::finish).into(), failures }
}

/// Makes an accumulator of each row alone.
#[inline]
pub fn aggregate<'a, A: Arguments<'a>, S: Stored>(
    given: &'a Given,
    start: impl Fn(A) -> Result<S>,
) -> Returned {
    scalar(given, |arguments| start(arguments).map(Json))
}

/// Merges a JSON array of accumulators, and gives the JSON of that or with `finish` of its result.
pub fn merge<S: Stored + Default, R: Outcome>(
    accumulators: &str,
    finish: bool,
    merge: impl Fn(&mut S, S) -> Result,
    result: impl Fn(S) -> Result<R>,
) -> Result<String> {
    let mut parts = parse::<Vec<S>>(accumulators.as_bytes(), || "the accumulators".to_owned())?.into_iter();
    let mut whole = parts.next().unwrap_or_default();
    parts.try_for_each(|later| merge(&mut whole, later))?;
    let json = if finish { finite::to_vec(&result(whole)?) } else { finite::to_vec(&whole) };
    Ok(String::from_utf8(json?)?)
}

#[cfg(test)]
mod tests;
