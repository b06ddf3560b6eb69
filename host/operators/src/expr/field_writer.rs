//! Writes an expression's value as a field of a new record. Most are copies, which need no evaluation.

use wasmill_core::batch::{Field, Row};
use wasmill_core::json::append_start;

use super::node::Node;
use super::typed::{self, Fit, Typed};
use super::typed_time::Respelling;
use super::{Ahead, Expression};

/// An expression, and what is known of how it is written.
pub struct FieldWriter {
    expression: Expression,
    way: Way,
}

/// What is tried before the expression is evaluated.
#[derive(Clone, Copy)]
enum Way {
    /// The text of this field is that of the value, if it meets the test.
    Copy(usize, Test),
    Time(Respelling),
    Text,
    Truth,
    Nothing,
}

#[derive(Clone, Copy)]
enum Test {
    IsPresent,
    IsPlainText,
    /// It is a number that the type writes with the same digits.
    Fits(Fit),
}

impl FieldWriter {
    /// For `expression`.
    pub fn new(expression: Expression) -> Self {
        use Typed::{Case, Compare, CompareTimes, IsNull, Lower, Part, SplitIndex, TimePattern, Upper};
        let root = &*expression.root;
        let way = match root {
            Node::Field(field) => Way::Copy(field.index, Test::IsPresent),
            _ if let Some((field, Some(fit))) = typed::number_field(root) => {
                Way::Copy(field, Test::Fits(fit))
            }
            _ if let Some(field) = typed::text_field(root) => Way::Copy(field, Test::IsPlainText),
            _ if let Some(respelling) = Respelling::of(root) => Way::Time(respelling),
            Node::IsText(..) | Node::Not(_) | Node::Logic(..) => Way::Truth,
            Node::Coalesce(_) => Way::Text,
            Node::Call(call) => match call.typed {
                Some(Upper | Lower | Case(_) | Part(..) | SplitIndex | TimePattern(_)) => Way::Text,
                Some(Compare(_) | CompareTimes(_) | IsNull(_)) => Way::Truth,
                _ => Way::Nothing,
            },
            _ => Way::Nothing,
        };
        Self { expression, way }
    }

    /// The expression.
    pub fn expression(&self) -> &Expression {
        &self.expression
    }

    /// Appends the value for `row`, or says why the record is bad. The field that it returns has the value's length and
    /// type, but not its place. `padded` starts with the row's record.
    #[inline(always)]
    pub fn write(
        &self,
        row: &Row<'_>,
        padded: &[u8],
        ahead: &Ahead,
        out: &mut Vec<u8>,
    ) -> Result<Field, String> {
        if let Way::Copy(number, test) = self.way {
            let field = row.fields[number];
            let is_copy = match test {
                Test::IsPresent => !field.is_missing(),
                Test::IsPlainText => field.is_plain_text(),
                Test::Fits(fit) => field.number().is_some_and(|number| fit.apply(number) == Some(number)),
            };
            if is_copy {
                append_start(&padded[field.start as usize..], (field.end - field.start) as usize, out);
                return Ok(field);
            }
        }
        self.work_out(row, ahead, out)
    }

    #[inline(never)]
    fn work_out(&self, row: &Row<'_>, ahead: &Ahead, out: &mut Vec<u8>) -> Result<Field, String> {
        let start = out.len();
        match self.way {
            Way::Time(respelling) if let Some(field) = respelling.write(row, out) => return Ok(field),
            Way::Truth if let Some(holds) = typed::truth(&self.expression.root, row) => {
                // Which it is cannot be foreseen, so it is written with no branch.
                out.extend_from_slice(&[*b"false", *b"true "][usize::from(holds)]);
                out.truncate(start + 5 - usize::from(holds));
                return Ok(Field::of_truth(holds));
            }
            Way::Text => {
                out.push(b'"');
                if typed::write_text(&self.expression.root, row, out).is_some() {
                    out.push(b'"');
                    return Ok(Field::plain_text(0, (out.len() - start) as u32));
                }
                out.truncate(start);
            }
            _ => {}
        }
        self.expression.write(*row, ahead, out).map(|()| Field::of_json(&out[start..]))
    }

    /// Replaces what `out` has from `start` on with null.
    pub fn null(start: usize, out: &mut Vec<u8>) -> Field {
        out.truncate(start);
        out.extend_from_slice(b"null");
        Field::of_json(b"null")
    }
}
