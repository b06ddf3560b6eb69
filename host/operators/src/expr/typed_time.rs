//! The [typed forms](super::typed) of timestamps, for fields like `2024-03-01 09:00:00.25`, which may have a `T` and a `Z`.

use std::ops::Range;

use wasmill_core::batch::{Field, Row};
use wasmill_core::timestamp::clock_millis;

use super::node::Node;
use super::typed::Typed;
use super::value::Value;

/// The value of a `node` that is a timestamp, if that is a constant or a field of the usual form.
#[inline]
pub fn millis(node: &Node, row: &Row<'_>) -> Option<i64> {
    match node.constant() {
        Some(&Value::Timestamp(nanos)) => super::time::whole_millis(nanos),
        _ => usual_time(time_field(node)?, row).map(|(_, millis)| millis),
    }
}

/// The field that the timestamp `node` is read from.
#[inline(always)]
fn time_field(node: &Node) -> Option<usize> {
    match node {
        Node::Call(call)
            if let (Some(Typed::SameTime), [Node::Field(field), ..]) = (&call.typed, &*call.args) =>
        {
            Some(field.index)
        }
        Node::Field(field) => Some(field.index),
        _ => None,
    }
}

/// The text of a field and its time, if that is of the usual form.
#[inline(always)]
fn usual_time<'a>(number: usize, row: &Row<'a>) -> Option<(&'a [u8], i64)> {
    let field = row.fields[number];
    let [_, text @ .., _] = field.of(row.value).filter(|_| field.is_plain_text())? else { return None };
    Some((text, field.millis().or_else(|| clock_millis(text))?))
}

/// Where the places start in the usual form of a time.
const FRACTION: usize = 20;

#[inline(always)]
fn places(millis: i64) -> [u8; 3] {
    let fraction = millis.rem_euclid(1000) as u16;
    [100, 10, 1].map(|unit| b'0' + (fraction / unit % 10) as u8)
}

/// How an expression spells a field of the usual form of time in another way.
#[derive(Clone, Copy)]
pub struct Respelling {
    field: usize,
    separator: u8,
    has_zone: bool,
    is_trimmed: bool,
}

impl Respelling {
    /// That of `node`, if it does no more.
    pub fn of(node: &Node) -> Option<Self> {
        let Node::Call(call) = node else { return None };
        let (time, separator, has_zone, is_trimmed) = match call.typed? {
            Typed::SameTime => (node, b'T', true, false),
            Typed::TimeText(separator, has_zone) => (&call.args[0], separator, has_zone, true),
            _ => return None,
        };
        Some(Self { field: time_field(time)?, separator, has_zone, is_trimmed })
    }

    /// Appends the value, and returns it as a field.
    #[inline(always)]
    pub fn write(self, row: &Row<'_>, out: &mut Vec<u8>) -> Option<Field> {
        let (text, millis) = usual_time(self.field, row)?;
        let fraction = millis.rem_euclid(1000) as u16;
        let zeros = usize::from(fraction.is_multiple_of(10)) + usize::from(fraction.is_multiple_of(100));
        let end = if fraction == 0 { 20 } else { 24 - if self.is_trimmed { zeros } else { 0 } };
        let len = end + usize::from(self.has_zone) + 1;
        let start = out.len();
        out.extend_from_slice(b"\"0000-00-00T00:00:00.000Z\"");
        let written = &mut out[start..];
        written[1..FRACTION].copy_from_slice(&text[..FRACTION - 1]);
        written[FRACTION + 1..][..3].copy_from_slice(&places(millis));
        (written[11], written[end]) = (self.separator, b'Z');
        written[len - 1] = b'"';
        out.truncate(start + len);
        Some(Field::time_text(0, len as u32, millis))
    }
}

/// A pattern of plain ASCII, and of digits that stand in the usual form of a time.
#[derive(Clone, Copy, Default)]
pub struct DigitPattern {
    /// Each is a character, or [`DigitPattern::DIGIT`] more than an offset in that form.
    bytes: [u8; 30],
    len: u8,
}

impl DigitPattern {
    const DIGIT: u8 = 128;

    /// The same with a character at its end, if there is room and it needs no escape.
    pub fn with_character(self, character: char) -> Option<Self> {
        self.with(
            u8::try_from(character)
                .ok()
                .filter(|byte| (b' '..=b'~').contains(byte) && !br#""\"#.contains(byte))?,
        )
    }

    /// The same with the digits that have these offsets in `2024-03-01 09:00:00.250`.
    pub fn with_digits(self, mut offsets: Range<u8>) -> Option<Self> {
        offsets.try_fold(self, |pattern, offset| pattern.with(Self::DIGIT + offset))
    }

    fn with(mut self, byte: u8) -> Option<Self> {
        *self.bytes.get_mut(usize::from(self.len))? = byte;
        Some(Self { len: self.len + 1, ..self })
    }

    /// Appends the timestamp `node`, if that is a field of the usual form.
    #[inline]
    pub(super) fn write(&self, node: &Node, row: &Row<'_>, out: &mut Vec<u8>) -> Option<()> {
        let (text, millis) = usual_time(time_field(node)?, row)?;
        let byte = |&byte: &u8| match byte.checked_sub(Self::DIGIT).map(usize::from) {
            None => byte,
            Some(offset @ ..FRACTION) => text[offset],
            Some(offset) => places(millis)[offset - FRACTION],
        };
        out.extend(self.bytes[..usize::from(self.len)].iter().map(byte));
        Some(())
    }
}
