//! CEL expressions over a record's fields.
//!
//! The `cel` crate parses an expression. Its common forms are then compiled to [`Node`]s, which read
//! the fields that the scan has found and build no tree of the record. The crate's interpreter takes
//! the rest. Both call the same [`functions`], so numbers follow one set of rules.

mod functions;
mod interpret;
mod node;
mod number;
mod syntax;
#[cfg(test)]
mod tests;
mod value;

use std::sync::Arc;

use self::node::Node;
use self::value::Fault;
use crate::batch::Row;
use crate::json::missing_field;
use crate::log::excerpt;
use crate::manifest::Table;
use crate::plan::Input;

/// A compiled expression.
#[derive(Clone)]
pub struct Expression {
    text: Arc<str>,
    root: Arc<Node>,
}

impl Expression {
    /// Compiles `text`, and asks `input` for the fields that it reads.
    pub fn compile(text: &str, input: &mut Input) -> Result<Self, String> {
        let parsed = syntax::parse(text, input)?;
        Ok(Self { text: text.into(), root: Arc::new(Node::compile(&parsed.tree, &parsed.leaves)?) })
    }

    /// Compiles the text under `key`, which may be left out, and reports what is wrong with it.
    pub fn read(table: &Table<'_>, key: &str, input: &mut Input) -> Option<Self> {
        let text: String = table.optional(key)?;
        Self::compile(&text, input).map_err(|problem| table.problem(key, problem)).ok()
    }

    /// The expression as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it holds for `row`, or why the record is bad.
    #[inline(always)]
    pub fn test(&self, row: Row<'_>) -> Result<bool, String> {
        self.root.test(&row).map_err(|fault| self.explain(fault, row))
    }

    /// Appends its value for `row` as JSON, or says why the record is bad.
    #[inline]
    pub fn write(&self, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        self.root.write(&row, out).map_err(|fault| self.explain(fault, row))
    }

    #[cold]
    fn explain(&self, fault: Fault, row: Row<'_>) -> String {
        let cause = match fault {
            Fault::Missing(field) => format!(
                "{} (test for it with `has({})`)",
                missing_field(&field.path, row.value),
                excerpt(field.spelling.as_bytes())
            ),
            Fault::Other(cause) => excerpt(cause.as_bytes()),
        };
        format!("in `{}`: {cause}", excerpt(self.text.as_bytes()))
    }
}

impl std::fmt::Debug for Expression {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.text.fmt(f)
    }
}
