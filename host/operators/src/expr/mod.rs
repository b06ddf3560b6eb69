//! Expressions over a record's fields, from CEL or from SQL.
//!
//! The `cel` crate parses an expression. It is then compiled to [`Node`]s, which read the fields that
//! the scan has found and build no tree of the record. Numbers are exact, and null is as in SQL.
//! SQL's planner builds the same nodes as [`Term`]s, with kernels of its own.

mod ahead;
mod call;
mod columns;
mod compile;
mod field_writer;
mod formula;
mod fraction;
mod functions;
mod macros;
mod node;
mod number;
mod numeric;
mod syntax;
mod term;
#[cfg(test)]
mod tests;
pub mod time;
mod typed;
mod typed_time;
mod user_call;
mod value;

use std::ops::Range;
use std::sync::Arc;

pub use self::ahead::Ahead;
use self::compile::Compiler;
pub use self::field_writer::FieldWriter;
pub use self::formula::{Formula, Planned};
pub use self::fraction::Rounding;
pub use self::functions::{Prepared as Kernel, check_length};
use self::node::{Node, Scope};
pub use self::number::Number;
pub use self::term::Term;
pub use self::time::{is_year_last, text_order};
pub use self::typed::{Fit, Typed};
pub use self::typed_time::DigitPattern;
pub use self::value::{Fault, Member, Outcome, Value};
use wasmill_core::batch::{Batch, Row};
use wasmill_core::function::Function;
use wasmill_core::json::{Fixed, missing_field};
use wasmill_core::message::excerpt;
use wasmill_core::plan::Input;

/// A compiled expression.
#[derive(Clone)]
pub struct Expression {
    text: Arc<str>,
    root: Arc<Node>,
    calls_user: bool,
}

impl Expression {
    /// Compiles `text`, and asks `input` for the fields that it reads.
    pub fn compile(text: &str, input: &mut Input) -> Result<Self, String> {
        let mut compiler = Compiler::new(input);
        let root = Arc::new(compiler.node(&syntax::parse(text)?)?);
        Ok(Self { text: text.into(), root, calls_user: compiler.calls_user })
    }

    /// The call of a user's aggregate with these `arguments`, which is written as `text`. Its value is a list of the
    /// accumulator of one row, or null if the row is left out.
    pub fn of_aggregate(
        text: &str,
        function: Arc<dyn Function>,
        arguments: &[&str],
        input: &mut Input,
    ) -> Result<Self, String> {
        let mut compiler = Compiler::new(input);
        let args =
            arguments.iter().map(|text| compiler.node(&syntax::parse(text)?)).collect::<Result<_, _>>()?;
        let root = Arc::new(compiler.user_call(function, args)?);
        Ok(Self { text: text.into(), root, calls_user: compiler.calls_user })
    }

    /// Whether it calls a user's function, which may take long.
    pub fn calls_user(&self) -> bool {
        self.calls_user
    }

    /// The expression as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Adds the paths of the fields whose type is that of its value.
    pub fn note_sources(&self, paths: &mut Vec<String>) {
        numeric::note(&self.root, paths);
    }

    /// Whether it holds for `row`, which null does not, or why the record is bad.
    #[inline(always)]
    pub fn test(&self, row: Row<'_>, ahead: &Ahead) -> Result<bool, String> {
        self.root
            .test(&Scope::of(&row, ahead))
            .map(|truth| truth == Some(true))
            .map_err(|fault| self.explain(fault, row))
    }

    /// For each of `rows`, what [`Expression::test`] would give, where its columns show that at once.
    pub fn test_columns(&self, batch: &Batch, rows: Range<usize>) -> Vec<Option<bool>> {
        columns::test(&self.root, batch, rows)
    }

    /// Appends its value for `row` as JSON, or says why the record is bad.
    #[inline]
    pub fn write(&self, row: Row<'_>, ahead: &Ahead, out: &mut Vec<u8>) -> Result<(), String> {
        self.root.write(&Scope::of(&row, ahead), out).map_err(|fault| self.explain(fault, row))
    }

    /// Its value for `row`, if that is a short number which is quick to work out.
    #[inline]
    pub fn number(&self, row: Row<'_>) -> Option<Fixed> {
        typed::number(&self.root, &row)
    }

    /// Its value for `row` as JSON, made in `buffer`. It has none if it needs a field that is missing.
    pub fn value_if_any<'b>(
        &self,
        row: Row<'_>,
        ahead: &Ahead,
        buffer: &'b mut Vec<u8>,
    ) -> Result<Option<&'b [u8]>, String> {
        buffer.clear();
        match self.root.write(&Scope::of(&row, ahead), buffer) {
            Ok(()) => Ok(Some(buffer)),
            Err(Fault::Missing(_)) => Ok(None),
            Err(fault) => Err(self.explain(fault, row)),
        }
    }

    #[cold]
    fn explain(&self, fault: Fault, row: Row<'_>) -> String {
        let cause = match fault {
            Fault::Missing(field) => format!(
                "{} (test for it with `has({})`)",
                missing_field(&field.path, row.value),
                excerpt(field.spelling.as_bytes())
            ),
            Fault::Guest(cause) => cause,
            Fault::Other(cause) => excerpt(cause.as_bytes()),
            Fault::Mismatch | Fault::NumberWithText => "a value is of the wrong type".to_owned(),
        };
        format!("in `{}`: {cause}", excerpt(self.text.as_bytes()))
    }
}

impl std::fmt::Debug for Expression {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.text.fmt(f)
    }
}
