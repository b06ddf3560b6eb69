//! Takes the aggregates' values out of a row, and checks them.

use std::ops::Range;
use std::sync::Arc;

use super::decimal::DecimalSum;
use super::distinct::Member;
use super::layout::Layout;
use super::spec::Function;
use super::sum::Number;
use crate::batch::Row;
use crate::json::{Json, write_canonical};
use crate::log::excerpt;
use crate::time::{NO_TIME, Timestamp};

/// What one row gives to one accumulator.
pub(super) enum Value {
    /// The field is null or missing, or the row fails the condition.
    Nothing,
    Present,
    Number(Number),
    Decimal(DecimalSum),
    /// A part of the reader's `bytes`.
    Bytes(Range<usize>),
    /// A distinct value, and a bit for each condition that the row meets.
    Member(Member, u64),
}

/// The values of the row that it read last.
pub struct Reader {
    layout: Arc<Layout>,
    met: Vec<bool>,
    pub(super) values: Vec<Value>,
    pub(super) bytes: Vec<u8>,
    pub(super) time: Timestamp,
}

impl Reader {
    pub(super) fn new(layout: Arc<Layout>) -> Self {
        let (met, values, bytes) = Default::default();
        Self { layout, met, values, bytes, time: NO_TIME }
    }

    /// Reads a row of the input that the aggregates were defined on, or says why it is a bad record.
    /// After an error its values must not be added.
    #[inline]
    pub fn read(&mut self, row: Row<'_>) -> Result<(), String> {
        self.time = row.header.time;
        self.met.clear();
        self.values.clear();
        self.bytes.clear();
        for condition in &self.layout.conditions {
            self.met.push(condition.test(row)?);
        }
        for slot in &self.layout.slots {
            let meets = |condition: &Option<usize>| u64::from(condition.is_none_or(|index| self.met[index]));
            let mask = slot.conditions.iter().rev().fold(0, |mask, condition| mask << 1 | meets(condition));
            self.values.push(match &slot.field {
                _ if mask == 0 => Value::Nothing,
                None => Value::Present,
                Some(field) => match row.field(field.index) {
                    None | Some([b'n', ..]) => Value::Nothing,
                    Some(text) => value_of(slot.function, text, mask, &mut self.bytes).map_err(|wanted| {
                        format!("{} needs {wanted}, but `{}` is {}", slot.call, field.path, excerpt(text))
                    })?,
                },
            });
        }
        Ok(())
    }
}

/// The value of a field that is not null, or what it should have been.
#[inline]
fn value_of(function: Function, text: &[u8], mask: u64, bytes: &mut Vec<u8>) -> Result<Value, &'static str> {
    let start = bytes.len();
    Ok(match function {
        Function::Count => Value::Present,
        Function::Sum | Function::Avg | Function::ApproxPercentile(_) => Value::Number(Number::parse(text)?),
        Function::SumDecimal => Value::Decimal(DecimalSum::parse(text)?),
        Function::Min | Function::Max | Function::Top(_) => match text {
            [b'0'..=b'9' | b'-', ..] => Value::Number(Number::parse(text)?),
            _ => {
                let Json::Text(unescaped) = Json::parse(text) else { return Err("a number or text") };
                bytes.extend_from_slice(unescaped.as_bytes());
                Value::Bytes(start..bytes.len())
            }
        },
        Function::First | Function::Last => {
            bytes.extend_from_slice(text);
            Value::Bytes(start..bytes.len())
        }
        Function::CountDistinct | Function::ApproxDistinct => {
            if matches!(text, [b'{' | b'[', ..]) {
                return Err("a number, text, true or false");
            }
            write_canonical(text, bytes);
            Value::Member(Member::of(&bytes[start..]), mask)
        }
    })
}
