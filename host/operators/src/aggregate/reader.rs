//! Reads the aggregates' arguments from a row, and checks them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wasmill_core::batch::{Batch, Row, RowKind};
use wasmill_core::json::{Fixed, Json, is_key, parse_int, write_canonical};
use wasmill_core::message::excerpt;
use wasmill_core::time::{NO_TIME, Timestamp};

use super::accumulator::{Accumulator, Accumulators};
use super::decimal::DecimalSum;
use super::distinct::Member;
use super::layout::{Layout, Slot};
use super::ranking::Rank;
use super::spec::Function;
use super::sum::Sum;
use crate::expr::{Ahead, Number};

/// What one row gives to one accumulator. A range is a part of the reader's `bytes`.
pub(super) enum Value {
    /// The argument is null or missing, or the row fails the condition.
    Nothing,
    Present,
    Fixed(Fixed),
    Float(f64),
    Number(Number),
    /// A term of a sum that is not `Fixed`.
    Term(Sum),
    Boolean(bool),
    Decimal(DecimalSum),
    Bytes(Range<usize>),
    /// A distinct value, and a bit for each condition that the row meets.
    Member(Member, u64),
}

/// The values of the row that it read last.
pub struct ArgumentReader {
    layout: Arc<Layout>,
    /// The slot and the field of each sum, if all others count rows and none has a condition. Only those values then
    /// differ from row to row.
    summed: Option<Vec<(usize, usize)>>,
    /// Whether the last row was read to its end.
    has_values: bool,
    met: Vec<bool>,
    /// Holds an expression's value.
    buffer: Vec<u8>,
    ahead: Ahead,
    pub(super) values: Vec<Value>,
    /// By slot of a `min_by` or `max_by`, the JSON text that goes with its value.
    pub(super) picked: Vec<Vec<u8>>,
    pub(super) bytes: Vec<u8>,
    time: Timestamp,
}

impl ArgumentReader {
    pub(super) fn new(layout: Arc<Layout>) -> Self {
        let (met, buffer, ahead, values, bytes) = Default::default();
        let picked = vec![Vec::new(); layout.slots.len()];
        let sums = layout.slots.iter().enumerate().filter(|(_, slot)| slot.argument.is_some());
        let field = |slot: &Slot| slot.argument.as_ref().filter(|_| slot.function == Function::Sum)?.field;
        let summed: Option<_> = sums.map(|(number, slot)| Some((number, field(slot)?))).collect();
        let summed = summed.filter(|_| layout.conditions.is_empty());
        Self { layout, summed, has_values: false, met, buffer, ahead, values, picked, bytes, time: NO_TIME }
    }

    /// Calls users' functions for the `rows` that are to be read next. [`ArgumentReader::forget`] must follow before a row
    /// of another batch is read.
    pub fn expect(&mut self, batch: &Batch, rows: Range<usize>) {
        self.ahead.fill(self.layout.calling.iter().map(|(it, guard)| (it, guard.as_ref())), batch, rows);
    }

    /// Drops what those calls returned.
    pub fn forget(&mut self) {
        self.ahead.clear();
    }

    /// Reads a row of the input that the aggregates were defined on, or says why it is a bad record.
    /// After an error its values must not be added.
    #[inline(always)]
    pub fn read(&mut self, row: Row<'_>) -> Result<(), String> {
        if let Some(summed) = &self.summed
            && self.has_values
            && summed.iter().all(|&(slot, field)| {
                match (&mut self.values[slot], row.fields[field].number()) {
                    (Value::Fixed(value), Some(number)) => {
                        *value = number;
                        true
                    }
                    _ => false,
                }
            })
        {
            return Ok(());
        }
        self.has_values = false;
        self.read_in_general(row)?;
        self.has_values = true;
        Ok(())
    }

    /// Whether there is an [`ArgumentReader::add_columns`] for its aggregates.
    pub fn has_columns(&self) -> bool {
        self.summed.is_some() && !self.layout.takes_retractions
    }

    /// How many of `rows`, from the first on, are records that have a typed number for each sum.
    #[inline]
    pub fn typed_rows(&self, batch: &Batch, rows: Range<usize>) -> usize {
        let records =
            batch.headers()[rows.clone()].iter().take_while(|it| it.kind != RowKind::Partial).count();
        self.summed.iter().flatten().fold(records, |count, &(_, field)| {
            let column = batch.column(field);
            rows.clone().take(count).take_while(|&row| column.get(row).number().is_some()).count()
        })
    }

    /// Adds [typed](ArgumentReader::typed_rows) rows from number `first` on, an aggregate at a time. `places` says for
    /// each row which of `owners` has its accumulators.
    #[inline]
    pub fn add_columns<T>(
        &self,
        (batch, first): (&Batch, usize),
        places: &[u32],
        owners: &mut [T],
        accumulators_of: impl Fn(&mut T) -> &mut Accumulators,
    ) {
        for slot in 0..self.layout.slots.len() {
            let field = self.summed.iter().flatten().find(|&&(summed, _)| summed == slot);
            let column = field.map(|&(_, field)| batch.column(field));
            for (row, &place) in (first..).zip(places) {
                match (&mut accumulators_of(&mut owners[place as usize]).0[slot], column) {
                    (Accumulator::Count(count), _) => *count += 1,
                    (Accumulator::Sum(sum), Some(column)) if let Some(number) = column.get(row).number() => {
                        sum.add_fixed(number);
                    }
                    (Accumulator::Partial(_), _) => {}
                    _ => unreachable!("the rows are typed"),
                }
            }
        }
    }

    #[inline(never)]
    fn read_in_general(&mut self, row: Row<'_>) -> Result<(), String> {
        self.time = row.header.time;
        self.met.clear();
        self.values.clear();
        self.bytes.clear();
        for condition in &self.layout.conditions {
            self.met.push(condition.test(row, &self.ahead)?);
        }
        for slot in &self.layout.slots {
            let meets = |condition: &Option<usize>| u64::from(condition.is_none_or(|index| self.met[index]));
            let mask = slot.conditions.iter().rev().fold(0, |mask, condition| mask << 1 | meets(condition));
            // The commonest are written where they stay, since moving a value that was just made stalls the processor.
            let value = self.values.push_mut(Value::Nothing);
            match &slot.argument {
                _ if mask == 0 => continue,
                None => *value = Value::Present,
                Some(argument) if argument.number(row).is_some_and(|it| set_number(value, slot, it)) => {}
                Some(argument) => {
                    let Some(text) = argument.read(row, &self.ahead, &mut self.buffer)? else { continue };
                    *value = value_of(slot, text, mask, &mut self.bytes).map_err(|wanted| {
                        format!("{} needs {wanted}, but `{}` is {}", slot.call, argument.text, excerpt(text))
                    })?;
                }
            }
            if let Some(picked) = &slot.picked {
                let text = picked.read(row, &self.ahead, &mut self.buffer)?.unwrap_or(b"null");
                text.clone_into(&mut self.picked[self.values.len() - 1]);
            }
        }
        Ok(())
    }

    /// The distinct value that the row has for the only aggregate, if it has one.
    pub fn member(&self) -> Option<Member> {
        if let [Value::Member(member, _)] = self.values[..] { Some(member) } else { None }
    }

    /// Whether the row gives anything to a slot.
    #[inline]
    pub(super) fn has_value(&self, slot: usize) -> bool {
        !matches!(self.values[slot], Value::Nothing)
    }

    /// The time by which a slot orders the row. Rows of one time are in order of arrival.
    #[inline]
    pub(super) fn time_for(&self, slot: usize) -> Timestamp {
        let Slot { modifiers, function, .. } = &self.layout.slots[slot];
        if modifiers.by_arrival || *function == Function::SumDistinct { 0 } else { self.time }
    }

    /// What a value of a function that ranks stands for.
    #[inline]
    pub(super) fn rank<'a>(&'a self, value: &'a Value) -> Rank<'a> {
        match value {
            Value::Number(number) => Rank::Number(number),
            Value::Boolean(value) => Rank::Boolean(*value),
            Value::Bytes(text) => Rank::Text(&self.bytes[text.clone()]),
            _ => unreachable!("the reader is of other aggregates"),
        }
    }
}

/// Makes `value` what [`value_of`] gives for the text of `number`, and returns true, unless that text is needed.
#[inline(always)]
fn set_number(value: &mut Value, slot: &Slot, number: Fixed) -> bool {
    match slot.function {
        Function::Count => *value = Value::Present,
        Function::Sum | Function::Avg => *value = Value::Fixed(number),
        Function::SumDecimal if slot.takes_retractions => *value = Value::Fixed(number),
        Function::SumDecimal => *value = Value::Decimal(number.into()),
        Function::Min | Function::Max | Function::Top(_) if slot.has_had_numbers.load(Relaxed) => {
            *value = Value::Number(number.into());
        }
        _ => return false,
    }
    true
}

/// The value of an argument that is not null, or what it should have been.
#[inline]
fn value_of(slot: &Slot, text: &[u8], mask: u64, bytes: &mut Vec<u8>) -> Result<Value, &'static str> {
    let start = bytes.len();
    Ok(match slot.function {
        Function::Count => Value::Present,
        Function::Sum | Function::Avg => match parse_int(text) {
            Some(units) => Value::Fixed(Fixed { units, scale: 0 }),
            None => Value::Term(Sum::of_json(text)?),
        },
        Function::SumDistinct => {
            Sum::of_json(text)?;
            write_canonical(text, bytes);
            Value::Bytes(start..bytes.len())
        }
        Function::ApproxPercentile(_) => match Json::parse(text) {
            Json::Int(int) => Value::Float(int as f64),
            Json::Float(float) if float.is_finite() => Value::Float(float),
            Json::Float(_) => return Err("a number that does not overflow a 64-bit float"),
            _ => return Err("a number"),
        },
        Function::SumDecimal if slot.takes_retractions => {
            Value::Term(DecimalSum::parse(text)?.number().into())
        }
        Function::SumDecimal => Value::Decimal(DecimalSum::parse(text)?),
        Function::Min | Function::Max | Function::Top(_) => {
            match (text, slot.has_had_numbers.load(Relaxed)) {
                ([b'0'..=b'9' | b'-', ..], has_had_numbers) => {
                    if !has_had_numbers {
                        slot.has_had_numbers.store(true, Relaxed);
                    }
                    Value::Number(Number::of_json(text)?)
                }
                _ if slot.modifiers.is_binary => match (text, Json::parse(text)) {
                    (b"true" | b"false", _) => Value::Boolean(text == b"true"),
                    (_, Json::Text(unescaped)) => {
                        bytes.extend_from_slice(unescaped.as_bytes());
                        Value::Bytes(start..bytes.len())
                    }
                    _ => return Err("a number, text, true or false"),
                },
                (_, true) => return Err("a number, as in other records"),
                (_, false) => {
                    let Json::Text(unescaped) = Json::parse(text) else { return Err("a number or text") };
                    if crate::expr::is_year_last(unescaped.as_bytes()) {
                        return Err("a time with the year first, as `timestamp(x)` makes of one");
                    }
                    bytes.extend_from_slice(unescaped.as_bytes());
                    Value::Bytes(start..bytes.len())
                }
            }
        }
        Function::First | Function::Last | Function::List => {
            bytes.extend_from_slice(text);
            Value::Bytes(start..bytes.len())
        }
        Function::User => {
            bytes.extend_from_slice(&text[1..text.len() - 1]);
            Value::Bytes(start..bytes.len())
        }
        Function::CountDistinct | Function::ApproxDistinct => {
            if matches!(text, [b'{' | b'[', ..]) {
                return Err("a number, text, true or false");
            }
            if is_key(text) {
                return Ok(Value::Member(Member::of(text), mask));
            }
            write_canonical(text, bytes);
            Value::Member(Member::of(&bytes[start..]), mask)
        }
    })
}
