//! The text between the values of a record. The records of a stream mostly share it, and comparing it is quicker
//! than parsing it again. That and the commonest values are read a block at a time.
//!
//! A block may reach past the record. What is found there does no harm, since a record follows a template only if
//! both end at the same byte.

use std::ops::Range;

use super::grammar::{Scanned, object, unusual_string, value};
use super::number::{Fixed, leading_digits};
use super::simd::{Block, LANES, Lanes};
use crate::batch::Field;

/// So many bytes must follow a record.
pub(super) const PADDING: usize = 2 * LANES;
const POWERS_OF_TEN: [i64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

/// Less than a block of the text between two values, and what comes after it.
#[derive(Clone, Debug)]
struct Step {
    text: Block,
    /// A bit for each lane that the text does not fill.
    unfilled: u32,
    len: u8,
    then: Then,
    /// For a value: how deep it lies, and whether it may be an object, which it may not if fields inside it are wanted.
    depth: u8,
    may_be_object: bool,
}

#[derive(Clone, Copy, Debug)]
enum Then {
    /// More text, or the end.
    Text,
    /// A value that is not wanted.
    Skip,
    /// The value of this column.
    Value(u32),
    /// An object that is wanted as a whole, in this column.
    Start(u32),
    /// The end of that object.
    End(u32),
}

/// An object whose values, at any depth, are left open.
#[derive(Clone, Debug, Default)]
pub(super) struct Template {
    steps: Vec<Step>,
    /// Columns that have the same value as an earlier one.
    copies: Vec<(usize, usize)>,
}

/// Makes a template of a valid object, given the fields that were found in it.
struct Builder<'a> {
    template: Template,
    record: &'a [u8],
    found: &'a [Field],
    /// How many of `found` are wanted. The others are the members that have wanted fields inside.
    columns: usize,
    /// How much of the record the steps cover.
    done: usize,
}

impl Builder<'_> {
    fn step(&mut self, until: usize, then: Then, depth: usize, may_be_object: bool) {
        loop {
            let piece = &self.record[self.done..until.min(self.done + LANES - 1)];
            self.done += piece.len();
            self.template.steps.push(Step {
                text: std::array::from_fn(|lane| piece.get(lane).copied().unwrap_or(0)),
                unfilled: u32::MAX << piece.len(),
                len: piece.len() as u8,
                then: if self.done == until { then } else { Then::Text },
                depth: depth as u8,
                may_be_object,
            });
            if self.done == until {
                return;
            }
        }
    }

    /// The first column whose value starts at `start`, and whether a wanted field could lie inside that.
    fn column_at(&mut self, start: usize) -> (Option<u32>, bool) {
        let is_here = |field: &Field| !field.is_missing() && field.start as usize == start;
        let mut columns = (0..self.columns).filter(|&column| is_here(&self.found[column]));
        let first = columns.next();
        self.template.copies.extend(columns.zip(std::iter::repeat(first).flatten()));
        (first.map(|first| first as u32), self.found[self.columns..].iter().any(is_here))
    }

    fn members(&mut self, at: usize, depth: usize) -> Scanned {
        let record = self.record;
        object(record, at, depth, |_, _, start| {
            let end = value(record, start, depth)?;
            let (column, is_parent) = self.column_at(start);
            if record[start] == b'{' {
                column.into_iter().for_each(|column| self.step(start, Then::Start(column), depth, true));
                self.members(start, depth + 1)?;
                column.into_iter().for_each(|column| self.step(end, Then::End(column), depth, true));
            } else {
                self.step(start, column.map_or(Then::Skip, Then::Value), depth, !is_parent);
                self.done = end;
            }
            Ok(end)
        })
    }
}

impl Template {
    /// Takes it from the valid object at `start`, in which no name comes twice and a scan has `found` these fields.
    pub fn of(record: &[u8], start: usize, found: &[Field], columns: usize) -> Option<Self> {
        let mut builder = Builder { template: Self::default(), record, found, columns, done: 0 };
        builder.members(start, 1).ok()?;
        builder.step(record.len(), Then::Text, 0, false);
        Some(builder.template)
    }

    /// Sets the fields of the record in the first `length` bytes of `text`, if that is valid and differs from the
    /// template only in its values. Those that the template lacks are left alone.
    #[inline(always)]
    pub fn follow(&self, text: &[u8], length: usize, fields: &mut [Field], lanes: &impl Lanes) -> Option<()> {
        let mut at = 0;
        for step in &self.steps {
            let window: &[u8; PADDING] = text.get(at..at + PADDING)?.try_into().ok()?;
            if lanes.equal(window.first_chunk()?, &step.text) | step.unfilled != u32::MAX {
                return None;
            }
            let skipped = usize::from(step.len) % LANES;
            let block = window[skipped..].first_chunk()?;
            at += skipped;
            match step.then {
                Then::Skip => at = step.read::<false>(text, length, at, block, lanes)?.end as usize,
                Then::Value(column) => {
                    let field = step.read::<true>(text, length, at, block, lanes)?;
                    *fields.get_mut(column as usize)? = field;
                    at = field.end as usize;
                }
                Then::Text => {}
                Then::Start(column) => *fields.get_mut(column as usize)? = Field::new(at as u32, 0),
                Then::End(column) => fields.get_mut(column as usize)?.end = at as u32,
            }
        }
        for &(copy, original) in &self.copies {
            fields[copy] = fields[original];
        }
        (at == length).then_some(())
    }
}

impl Step {
    /// The value at `start`, which `block` begins with.
    #[inline(always)]
    fn read<const TYPED: bool>(
        &self,
        text: &[u8],
        length: usize,
        start: usize,
        block: &Block,
        lanes: &impl Lanes,
    ) -> Option<Field> {
        let field = |end: usize, number| Field::of_number(start as u32, end as u32, number);
        if block[0] == b'"' {
            let mut at = start;
            let mut block = block;
            let mut stops = lanes.text_stops(block) & !1;
            while stops == 0 {
                at += LANES;
                block = text.get(at..)?.first_chunk()?;
                stops = lanes.text_stops(block);
            }
            let stop = stops.trailing_zeros() as usize;
            if block[stop] == b'"' {
                return Some(Field::plain_text(start as u32, (at + stop + 1) as u32));
            }
            return other_text(text.get(..length)?, start..at + stop);
        }
        let non_digits = lanes.non_digits(block);
        let whole = non_digits.trailing_zeros() as usize;
        if (1..=16).contains(&whole) && (block[0] != b'0' || whole == 1) {
            // What follows a value is compared with the template, so an exponent cannot pass for its end.
            if block[whole] == b',' || block[whole] == b'}' {
                return Some(field(
                    start + whole,
                    TYPED.then(|| Fixed { units: leading_digits(block, whole), scale: 0 }),
                ));
            }
            let end = (non_digits & (non_digits - 1)).trailing_zeros() as usize;
            let scale = end - whole - 1;
            if block[whole] == b'.'
                && whole <= 8
                && (1..=8).contains(&scale)
                && matches!(block[end], b',' | b'}')
            {
                let fraction = || Some(leading_digits(text.get(start + whole + 1..)?.first_chunk()?, scale));
                let units = || Some(leading_digits(block, whole) * POWERS_OF_TEN[scale] + fraction()?);
                return Some(field(
                    start + end,
                    TYPED.then(units).flatten().map(|units| Fixed { units, scale: scale as u8 }),
                ));
            }
        }
        self.other_value(text.get(..length)?, start)
    }

    #[inline(never)]
    fn other_value(&self, record: &[u8], start: usize) -> Option<Field> {
        record.get(start).filter(|&&first| first != b'{' || self.may_be_object)?;
        let end = value(record, start, self.depth.into()).ok()?;
        Some(Field::of_number(start as u32, end as u32, Fixed::parse(&record[start..end])))
    }
}

/// The string that starts with the plain ASCII text in `plain`.
#[inline(never)]
fn other_text(record: &[u8], plain: Range<usize>) -> Option<Field> {
    let (end, has_escapes) = unusual_string(record, plain.end).ok()?;
    Some(if has_escapes { Field::new } else { Field::plain_text }(plain.start as u32, end as u32))
}
