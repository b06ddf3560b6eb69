//! A request's body, made of a record by an expression.

use wasmill_core::batch::Row;
use wasmill_core::json::Json;
use wasmill_operators::expr::{Ahead, Expression};

/// The key `body`.
pub struct Body {
    pub expression: Expression,
    /// Whether text keeps its quotes, as any other value is written as JSON.
    pub is_json: bool,
}

impl Body {
    /// Appends the body for `row`, or says why the record is bad.
    pub fn write(&self, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let start = out.len();
        self.expression.write(row, &Ahead::default(), out)?;
        if !self.is_json
            && let Json::Text(text) = Json::parse(&out[start..])
        {
            let text = text.into_owned();
            out.truncate(start);
            out.extend_from_slice(text.as_bytes());
        }
        Ok(())
    }
}
