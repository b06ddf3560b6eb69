//! The text between the values of a record. The records of a stream mostly share it, and comparing
//! it is quicker than parsing it again. That and the commonest values are read 16 bytes at a time.

use std::ops::Range;

use wide::i8x16;

const LANES: usize = 16;

#[inline(always)]
fn load(bytes: &[u8; LANES]) -> i8x16 {
    i8x16::from(bytes.map(u8::cast_signed))
}

#[inline(always)]
fn all(byte: u8) -> i8x16 {
    i8x16::splat(byte.cast_signed())
}

/// Text that was valid where it stood.
#[derive(Clone, Debug)]
pub(super) struct Literal {
    text: Box<[u8]>,
    /// Its first bytes, and a bit for each lane that they do not fill.
    start: i8x16,
    unfilled: u32,
}

impl Literal {
    fn new(text: &[u8]) -> Self {
        let start = load(&std::array::from_fn(|lane| text.get(lane).copied().unwrap_or(0)));
        Self { text: text.into(), start, unfilled: u32::MAX << text.len().min(LANES) }
    }

    /// The offset after it, if `record` has it at `at`.
    #[inline(always)]
    pub fn skip(&self, record: &[u8], at: usize) -> Option<usize> {
        let rest = record.get(at..)?;
        let is_there = match (rest.first_chunk(), &*self.text) {
            (Some(found), text) if text.len() <= LANES => {
                load(found).simd_eq(self.start).to_bitmask() | self.unfilled == u32::MAX
            }
            (_, [only]) => rest.first() == Some(only),
            (_, text) => rest.starts_with(text),
        };
        is_there.then_some(at + self.text.len())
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

/// The first byte from `at` on for which `stops` sets a bit, unless the record is too short to load.
#[inline(always)]
fn find(record: &[u8], mut at: usize, stops: impl Fn(i8x16) -> u32) -> Option<usize> {
    let last = record.len().checked_sub(LANES)?;
    while at < record.len() {
        // Near the end the lanes start early, and those before `at` are shifted out.
        let start = at.min(last);
        let found = stops(load(record[start..].first_chunk()?)) >> (at - start);
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize);
        }
        at += LANES;
    }
    None
}

/// The end of the value at `at`, if that is ASCII text with no escapes or a natural number.
#[inline(always)]
pub(super) fn plain_value(record: &[u8], at: usize) -> Option<usize> {
    match *record.get(at)? {
        b'"' => {
            // Bytes that are not ASCII count as negative.
            let stops = |bytes: i8x16| {
                bytes.simd_eq(all(b'"')) | bytes.simd_eq(all(b'\\')) | bytes.simd_lt(all(b' '))
            };
            let end = find(record, at + 1, |bytes| stops(bytes).to_bitmask())?;
            (*record.get(end)? == b'"').then_some(end + 1)
        }
        b'1'..=b'9' => {
            let end =
                find(record, at, |bytes| (bytes.simd_lt(all(b'0')) | bytes.simd_gt(all(b'9'))).to_bitmask())?;
            matches!(record.get(end)?, b',' | b'}').then_some(end)
        }
        _ => None,
    }
}
