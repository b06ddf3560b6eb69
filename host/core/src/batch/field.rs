//! A field of a record: where its JSON text lies, and its value if a scan has typed it.

use crate::json::{Fixed, plain_length};

/// What a scan found for one field. The default is a missing field.
///
/// The type only saves work: a reader that finds none gets the same answer from the text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Field {
    /// The offset of the first byte in the record.
    pub start: u32,
    /// The offset past the last byte.
    pub end: u32,
    /// The lowest bits are 0 for no type, one of the constants below, or one more than a number's scale. The others are
    /// its units, its milliseconds or its truth.
    typed: i64,
}

const TYPE_BITS: u32 = 5;
const PLAIN_TEXT: i64 = (1 << TYPE_BITS) - 1;
const TIME_TEXT: i64 = PLAIN_TEXT - 1;
const TRUTH: i64 = PLAIN_TEXT - 2;

impl Field {
    /// Stands for all the fields of a record that is not JSON.
    pub(crate) const INVALID: Self = Self::new(u32::MAX, u32::MAX);

    /// A field with no type.
    #[inline(always)]
    pub const fn new(start: u32, end: u32) -> Self {
        Self { start, end, typed: 0 }
    }

    /// A string with no escapes, so that the bytes between its quotes are its value.
    #[inline(always)]
    pub const fn plain_text(start: u32, end: u32) -> Self {
        Self { start, end, typed: PLAIN_TEXT }
    }

    /// The same for a string of which [`clock_millis`](crate::timestamp::clock_millis) gave `millis`.
    #[inline(always)]
    pub const fn time_text(start: u32, end: u32, millis: i64) -> Self {
        Self { start, end, typed: millis << TYPE_BITS | TIME_TEXT }
    }

    /// The field that is all of `true` or of `false`.
    #[inline(always)]
    pub const fn of_truth(holds: bool) -> Self {
        Self { start: 0, end: 5 - holds as u32, typed: (holds as i64) << TYPE_BITS | TRUTH }
    }

    /// A field of which [`Fixed::parse`] gave `number`.
    #[inline(always)]
    pub fn of_number(start: u32, end: u32, number: Option<Fixed>) -> Self {
        Self { start, end, typed: number.map_or(0, |it| it.units << TYPE_BITS | i64::from(it.scale + 1)) }
    }

    /// The same field of a record that has `offset` more bytes before it.
    #[inline(always)]
    pub fn moved_by(self, offset: u32) -> Self {
        Self { start: self.start + offset, end: self.end + offset, ..self }
    }

    /// The field that is all of `text`, which is one valid value.
    #[inline]
    pub fn of_json(text: &[u8]) -> Self {
        match text {
            [b'"', inner @ .., _] if plain_length(inner, b'"') == inner.len() => {
                Self::plain_text(0, text.len() as u32)
            }
            _ => Self::of_number(0, text.len() as u32, Fixed::parse(text)),
        }
    }

    /// The same field of a record in which it starts at `start`.
    #[inline(always)]
    pub fn moved_to(self, start: u32) -> Self {
        Self { start, end: start + (self.end - self.start), ..self }
    }

    /// Whether the record lacks it.
    #[inline(always)]
    pub fn is_missing(self) -> bool {
        self.start == self.end
    }

    /// Whether it was given a type.
    #[inline(always)]
    pub(super) fn is_typed(self) -> bool {
        self.typed != 0
    }

    /// Its JSON text, unless it is missing.
    #[inline(always)]
    pub fn of(self, record: &[u8]) -> Option<&[u8]> {
        (!self.is_missing()).then(|| &record[self.start as usize..self.end as usize])
    }

    /// Its value, if it was typed as a number.
    #[inline(always)]
    pub fn number(self) -> Option<Fixed> {
        let kind = self.typed & PLAIN_TEXT;
        (1..TRUTH).contains(&kind).then(|| Fixed { units: self.typed >> TYPE_BITS, scale: kind as u8 - 1 })
    }

    /// Its value, if it was typed as a number with no point.
    #[inline(always)]
    pub fn int(self) -> Option<i64> {
        (self.typed & PLAIN_TEXT == 1).then_some(self.typed >> TYPE_BITS)
    }

    /// Whether it was typed as a string with no escapes.
    #[inline(always)]
    pub fn is_plain_text(self) -> bool {
        self.typed & TIME_TEXT == TIME_TEXT
    }

    /// Its value, if it was typed as true or false.
    #[inline(always)]
    pub fn truth(self) -> Option<bool> {
        (self.typed & PLAIN_TEXT == TRUTH).then_some(self.typed != TRUTH)
    }

    /// Its time on a clock in UTC, if it was typed as [that](Field::time_text).
    #[inline(always)]
    pub fn millis(self) -> Option<i64> {
        (self.typed & PLAIN_TEXT == TIME_TEXT).then_some(self.typed >> TYPE_BITS)
    }
}
