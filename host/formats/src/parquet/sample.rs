//! Infers a schema from a sink's first records, with room for those that may follow.

use std::ops::RangeInclusive;

use wasmill_core::column::{ColumnType, MAX_PRECISION};
use wasmill_core::message::excerpt;

use crate::write::number::{DOUBLE_DIGITS, Number, double, integer, nearest_double};
use crate::write::schema::{DataType, Fields, Misfit, Schema, entry, try_elements, try_members};
use crate::write::times::{nanos, timestamp};

/// The scale of a decimal whose later values are not known. It leaves room for any 64-bit integer.
const USUAL_SCALE: i64 = 18;
/// How many plain values a struct has. An object with more has data for names, and is written as JSON.
const STRUCT_LEAVES: RangeInclusive<usize> = 1..=256;
/// What is nested deeper is written as JSON, since readers limit the depth of a schema.
const MAX_DEPTH: usize = 16;

/// What the values of a column, or of a part of one, have been.
#[derive(Clone, Debug)]
pub enum Seen {
    /// Only nulls. If numbers come, they start from this.
    Nothing(Numbers),
    /// The manifest gives the type, and each value must fit it.
    Declared(DataType),
    Booleans,
    Numbers(Numbers),
    /// RFC 3339 text, and whether microseconds and nanoseconds hold all of it.
    Times([bool; 2]),
    Lists(Box<Seen>),
    Objects(Fields<Seen>),
    /// Text, or a mixture of plain values.
    Text,
    /// A mixture with lists or objects in it.
    Json,
}

impl Default for Seen {
    fn default() -> Self {
        Self::Nothing(Numbers::default())
    }
}

/// The digits after the second of the units in [`Seen::Times`].
const TIME_DIGITS: [u8; 2] = [6, 9];

/// What a column's numbers need.
#[derive(Clone, Copy, Debug, Default)]
pub struct Numbers {
    whole_digits: i64,
    scale: i64,
    /// The most digits that were written after a point, zeros at the end included.
    written_scale: i64,
    rules_out_integer: bool,
    rules_out_double: bool,
    /// Whether one looks like the outcome of arithmetic on doubles, whose next may have any scale.
    suggests_double: bool,
    /// Whether the manifest says that they are decimals.
    are_declared: bool,
    /// Whether an operator works them out, so that they may grow longer than any type.
    are_computed: bool,
    /// Whether one is too large or too small for a double.
    exceeds_double: bool,
}

impl Numbers {
    fn with(self, value: &[u8], number: Number) -> Self {
        let has_exponent = value.iter().any(|byte| b"eE".contains(byte));
        let point = value.iter().position(|&byte| byte == b'.').filter(|_| !has_exponent);
        Self {
            whole_digits: self.whole_digits.max(number.whole_digits()),
            scale: self.scale.max(number.scale()),
            written_scale: self.written_scale.max(point.map_or(0, |at| (value.len() - at - 1) as i64)),
            rules_out_integer: self.rules_out_integer || point.is_some() || integer(value).is_none(),
            rules_out_double: self.rules_out_double || double(value).is_none(),
            exceeds_double: self.exceeds_double || (number.digits > 0 && nearest_double(value).is_none()),
            suggests_double: self.suggests_double
                || has_exponent
                || (number.digits >= DOUBLE_DIGITS && number.scale() > USUAL_SCALE / 2),
            ..self
        }
    }

    /// A type that holds them all, if there is one. Unless they are `all`, a later one may have a fraction.
    fn data_type(self, are_all: bool) -> Option<DataType> {
        let most_scale = i64::from(MAX_PRECISION) - self.whole_digits;
        if !self.rules_out_double && (self.suggests_double || self.scale > most_scale) {
            return Some(DataType::Double);
        }
        // Exact sums and products of doubles have more places than their terms.
        let may_grow = self.are_computed && self.suggests_double;
        let scale = match self.scale {
            scale if scale > most_scale => {
                return (self.are_computed && !self.exceeds_double).then_some(DataType::Double);
            }
            _ if are_all && !self.rules_out_integer => return Some(DataType::Integer),
            scale if are_all => scale.max(self.written_scale).min(most_scale),
            scale if (scale..=most_scale).contains(&USUAL_SCALE) && !may_grow => USUAL_SCALE,
            scale => scale.midpoint(most_scale),
        };
        Some(DataType::Decimal(MAX_PRECISION, scale as u8))
    }
}

impl Seen {
    /// A column of this type in `columns`.
    pub fn declared(kind: ColumnType) -> Self {
        let decimals = Numbers {
            rules_out_integer: true,
            rules_out_double: true,
            are_declared: true,
            ..Numbers::default()
        };
        match kind {
            ColumnType::Decimal(None) => Self::Numbers(decimals),
            ColumnType::Time => Self::Times([true; 2]),
            kind => DataType::declared(kind).map_or_else(Self::default, Self::Declared),
        }
    }

    /// A field that an operator computes, with this type as far as the plan knows.
    pub fn computed(kind: ColumnType) -> Self {
        let numbers = Numbers { are_computed: true, ..Numbers::default() };
        match kind {
            ColumnType::Any => Self::Nothing(numbers),
            ColumnType::Number => Self::Numbers(Numbers { suggests_double: true, ..numbers }),
            ColumnType::Decimal(_) => Self::Numbers(numbers),
            kind => Self::declared(kind),
        }
    }

    /// Whether its type will round some of its values.
    pub fn is_rounded(&self) -> bool {
        matches!(self, Self::Numbers(numbers) if numbers.rules_out_double && numbers.data_type(false) == Some(DataType::Double))
    }

    /// Makes room for a JSON value that lies inside `depth` lists and objects, or says why there is none.
    pub fn add(&mut self, value: &[u8], depth: usize) -> Result<(), Misfit> {
        let first = value[0];
        if let Self::Nothing(numbers) = *self {
            *self = match first {
                b'n' => return Ok(()),
                b't' | b'f' => Self::Booleans,
                b'"' => Self::Times([true; 2]),
                b'[' | b'{' if depth >= MAX_DEPTH => Self::Json,
                b'[' => Self::Lists(Box::default()),
                b'{' => Self::Objects(Fields::default()),
                _ => Self::Numbers(numbers),
            };
        }
        match (&mut *self, first) {
            (_, b'n') | (Self::Booleans, b't' | b'f') => {}
            (Self::Declared(kind), _) => kind.check(value)?,
            (Self::Numbers(numbers), _) if numbers.are_declared || matches!(first, b'-' | b'0'..=b'9') => {
                let wider = Number::parse(value).map(|number| numbers.with(value, number));
                match wider.filter(|wider| wider.data_type(false).is_some()) {
                    Some(wider) => *numbers = wider,
                    // Only text keeps all of an id of 128 bits.
                    None if !numbers.are_declared && value.iter().all(u8::is_ascii_digit) => {
                        *self = Self::Text
                    }
                    None => {
                        return Err(Misfit::new(format!(
                            "has no type of number that keeps all of {}",
                            excerpt(value)
                        )));
                    }
                }
            }
            (Self::Times(fit), b'"') if nanos(value).is_some() => {
                let wider = [0, 1].map(|unit| fit[unit] && timestamp(value, TIME_DIGITS[unit]).is_some());
                if wider == [false; 2] {
                    let problem =
                        "has times in nanoseconds and outside the years 1678 to 2261, which no type holds";
                    return Err(Misfit::new(problem.to_owned()));
                }
                *fit = wider;
            }
            (Self::Lists(element), b'[') => try_elements(value, |value| element.add(value, depth + 1))?,
            (Self::Objects(fields), b'{') => {
                try_members(value, |name, value| entry(fields, name, Self::default).add(value, depth + 1))?;
            }
            (Self::Lists(_) | Self::Objects(_) | Self::Json, _) | (_, b'[' | b'{') => *self = Self::Json,
            _ => *self = Self::Text,
        }
        Ok(())
    }

    fn data_type(&self, is_whole: bool) -> DataType {
        match self {
            Self::Nothing(_) => DataType::Unknown,
            Self::Declared(kind) => kind.clone(),
            Self::Booleans => DataType::Boolean,
            Self::Numbers(numbers) => numbers.data_type(is_whole).unwrap_or(DataType::Text),
            Self::Times([fits_micros, _]) => DataType::Timestamp(TIME_DIGITS[usize::from(!fits_micros)]),
            Self::Lists(element) => DataType::List(Box::new(element.data_type(is_whole))),
            Self::Objects(fields) => Some(DataType::Struct(schema(fields, is_whole)))
                .filter(|kind| STRUCT_LEAVES.contains(&kind.leaves().len()))
                .unwrap_or(DataType::Json),
            Self::Text => DataType::Text,
            Self::Json => DataType::Json,
        }
    }
}

/// The types that hold all that was seen. If that `is_whole`, no room is left for more.
pub fn schema(sample: &Fields<Seen>, is_whole: bool) -> Schema {
    Schema(sample.iter().map(|(name, seen)| (name.clone(), seen.data_type(is_whole))).collect())
}
