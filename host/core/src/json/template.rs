//! The text between the values of a record. The records of a stream mostly share it, and comparing it is quicker
//! than parsing it again. That and the commonest values are read a block at a time.
//!
//! Records are read side by side, a member at a time. Within one record each step must wait for the one before, and
//! across records none has to.
//!
//! A block may reach past the record. What is found there does no harm, since a record follows a template only if
//! both end at the same byte.

use super::grammar::{Scanned, object, typed_value, value};
use super::number::{Fixed, digits_at};
use super::simd::{Block, LANES, Lanes};
use crate::batch::{Field, PADDING};

const _: () = assert!(PADDING == 2 * LANES);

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

    /// Sets the fields of each record that is valid and differs from the template only in its values, and leaves its
    /// cursor at its end. The fields that the template lacks are left alone.
    #[inline(always)]
    pub fn follow(
        &self,
        cursors: &mut [Cursor<'_>],
        are_utf8: bool,
        fields: &mut [Field],
        lanes: &impl Lanes,
    ) {
        let checked = if are_utf8 { u32::MAX } else { 0 };
        for step in &self.steps {
            match step.then {
                Then::Text => step.take(
                    cursors,
                    lanes,
                    #[inline(always)]
                    |_, at, _| Some(at),
                ),
                Then::Skip => step.take(
                    cursors,
                    lanes,
                    #[inline(always)]
                    |cursor, at, block| {
                        let end = text_end(cursor, at, block, checked, lanes)
                            .or_else(|| Some(at + number_at(block, lanes)?.1));
                        end.or_else(|| Some(step.any_value(cursor, at)?.end as usize))
                    },
                ),
                Then::Value(column) => step.take(
                    cursors,
                    lanes,
                    #[inline(always)]
                    |cursor, at, block| {
                        let field = fields.get_mut(cursor.first_field + column as usize)?;
                        if let Some(end) = text_end(cursor, at, block, checked, lanes) {
                            *field = Field::plain_text(at as u32, end as u32);
                            Some(end)
                        } else if let Some((whole, len)) = number_at(block, lanes) {
                            *field = Field::of_number(
                                at as u32,
                                (at + len) as u32,
                                Some(number(block, whole, len)),
                            );
                            Some(at + len)
                        } else {
                            *field = step.any_value(cursor, at)?;
                            Some(field.end as usize)
                        }
                    },
                ),
                Then::Start(column) | Then::End(column) => step.take(
                    cursors,
                    lanes,
                    #[inline(always)]
                    |cursor, at, _| {
                        let field = fields.get_mut(cursor.first_field + column as usize)?;
                        *field = Field::new(
                            if let Then::End(_) = step.then { field.start } else { at as u32 },
                            at as u32,
                        );
                        Some(at)
                    },
                ),
            }
        }
        for &(copy, original) in &self.copies {
            cursors.iter().for_each(|it| fields[it.first_field + copy] = fields[it.first_field + original]);
        }
    }
}

/// A record that is being held against a template.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor<'a> {
    /// The record, and at least [`PADDING`] bytes after it.
    pub text: &'a [u8],
    pub length: u32,
    /// How far it has followed the template. It is past the text once it has not.
    pub at: u32,
    /// Where its fields start among those of all records.
    pub first_field: usize,
}

impl<'a> Cursor<'a> {
    pub fn record(&self) -> &'a [u8] {
        &self.text[..self.length as usize]
    }
}

impl Step {
    /// Moves each cursor past the step's text, and then to where `then` says, given that place and its block.
    #[inline(always)]
    fn take<'a>(
        &self,
        cursors: &mut [Cursor<'a>],
        lanes: &impl Lanes,
        mut then: impl FnMut(&Cursor<'a>, usize, &'a Block) -> Option<usize>,
    ) {
        let Self { text, unfilled, len, .. } = *self;
        let len = usize::from(len) % LANES;
        for cursor in cursors {
            let at = cursor.at as usize;
            let window = cursor.text.get(at..at + PADDING).and_then(|window| window.first_chunk::<PADDING>());
            cursor.at = if let Some(window) = window
                && let (Some(lead), Some(block)) = (window.first_chunk(), window[len..].first_chunk())
                && lanes.equal(lead, &text) | unfilled == u32::MAX
                && let Some(end) = then(cursor, at + len, block)
            {
                end as u32
            } else {
                u32::MAX
            };
        }
    }

    #[inline(never)]
    fn any_value(&self, cursor: &Cursor<'_>, start: usize) -> Option<Field> {
        let record = cursor.record();
        let is_refused = *record.get(start)? == b'{' && !self.may_be_object;
        (!is_refused).then(|| typed_value(record, start, self.depth.into()).ok())?
    }
}

/// The end of the value at `at`, which `block` starts with, if that is text with no escapes. It must be ASCII unless
/// all bits of `checked` are set.
#[inline(always)]
fn text_end<'a>(
    cursor: &Cursor<'a>,
    mut at: usize,
    mut block: &'a Block,
    checked: u32,
    lanes: &impl Lanes,
) -> Option<usize> {
    if block[0] != b'"' {
        return None;
    }
    let mut stops = lanes.text_stops(block) & !(lanes.non_ascii(block) & checked | 1);
    while stops == 0 {
        at += LANES;
        block = cursor.text.get(at..)?.first_chunk()?;
        stops = lanes.text_stops(block) & !(lanes.non_ascii(block) & checked);
    }
    let stop = stops.trailing_zeros() as usize;
    (block[stop] == b'"').then_some(at + stop + 1)
}

/// How many digits come before the point, and the whole length, if `block` starts with a short number with no
/// sign and no exponent.
#[inline(always)]
pub(super) fn number_at(block: &Block, lanes: &impl Lanes) -> Option<(usize, usize)> {
    let non_digits = lanes.non_digits(block);
    let whole = non_digits.trailing_zeros() as usize;
    if !(1..=16).contains(&whole) || (block[0] == b'0' && whole > 1) {
        return None;
    }
    if block[whole] | 0x20 != b'e' && block[whole] != b'.' {
        return Some((whole, whole));
    }
    let len = (non_digits & (non_digits - 1)).trailing_zeros() as usize;
    let is_short = whole <= 8 && (2..=9).contains(&(len - whole));
    (block[whole] == b'.' && is_short && block[len % LANES] | 0x20 != b'e').then_some((whole, len))
}

/// The value of what [`number_at`] has found.
#[inline(always)]
pub(super) fn number(block: &Block, whole: usize, len: usize) -> Fixed {
    let units = digits_at(block, 0, whole);
    match (len - whole).checked_sub(1) {
        None => Fixed { units, scale: 0 },
        Some(scale) => {
            let fraction = Fixed { units: digits_at(block, whole + 1, scale), scale: scale as u8 % 16 };
            Fixed { units: units * fraction.divisor() + fraction.units, ..fraction }
        }
    }
}
