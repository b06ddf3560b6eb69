//! The text between the values of a record. The records of a stream mostly share it, and comparing
//! it is quicker than parsing it again. That and the commonest values are read a block at a time.
//!
//! A block may reach past the record. What is found there does no harm, since a record follows a
//! template only if both end at the same byte.

use std::ops::Range;

use super::simd::{Block, LANES, Test};

#[inline(always)]
fn block(text: &[u8], at: u32) -> Option<&Block> {
    text.get(at as usize..at as usize + LANES)?.try_into().ok()
}

/// Text that was valid where it stood.
#[derive(Clone, Debug)]
pub(super) struct Literal {
    /// Its first bytes, and a bit for each SIMD lane that they do not fill.
    start: Block,
    unfilled: u32,
    text: Box<[u8]>,
}

impl Literal {
    fn new(text: &[u8]) -> Self {
        let start = std::array::from_fn(|lane| text.get(lane).copied().unwrap_or(0));
        Self { start, unfilled: u32::MAX.unbounded_shl(text.len() as u32), text: text.into() }
    }

    /// The offset after it, if `text` has it at `at`.
    #[inline(always)]
    pub fn skip(&self, text: &[u8], at: u32, equal: impl Fn(&Block, &Block) -> u32) -> Option<u32> {
        let starts_alike = equal(block(text, at)?, &self.start) | self.unfilled == u32::MAX;
        (starts_alike && (self.text.len() <= LANES || self.is_at(text, at)))
            .then(|| at + self.text.len() as u32)
    }

    #[cold]
    fn is_at(&self, text: &[u8], at: u32) -> bool {
        text[at as usize..].starts_with(&self.text)
    }
}

/// An object's members, each as the text that leads up to its value and what is wanted of that.
#[derive(Clone, Debug)]
pub(super) struct Template<T> {
    pub members: Vec<(Literal, T)>,
    pub ending: Literal,
}

impl<T> Template<T> {
    /// Takes it from a valid object, given where each of its values is.
    pub fn of(record: &[u8], values: Vec<(Range<usize>, T)>) -> Self {
        let mut at = 0;
        let member = |(value, wanted): (Range<usize>, T)| {
            (Literal::new(&record[std::mem::replace(&mut at, value.end)..value.start]), wanted)
        };
        let members = values.into_iter().map(member).collect();
        Self { members, ending: Literal::new(&record[at..]) }
    }
}

/// The end of the value at `at`, if that is ASCII text with no escapes or a natural number.
#[inline(always)]
pub(super) fn plain_value(
    text: &[u8],
    mut at: u32,
    text_stops: impl Test,
    non_digits: impl Test,
) -> Option<u32> {
    let mut bytes = block(text, at)?;
    match bytes[0] {
        b'1'..=b'9' => {
            // A block that is all digits leads back to its first.
            let length = non_digits(bytes).trailing_zeros();
            matches!(bytes[length as usize % LANES], b',' | b'}').then_some(at + length)
        }
        b'"' => {
            let mut stops = text_stops(bytes) & !1;
            while stops == 0 {
                at += LANES as u32;
                bytes = block(text, at)?;
                stops = text_stops(bytes);
            }
            (bytes[stops.trailing_zeros() as usize] == b'"').then_some(at + stops.trailing_zeros() + 1)
        }
        _ => None,
    }
}
