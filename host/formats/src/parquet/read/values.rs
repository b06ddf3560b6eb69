//! Writes any one value of a decoded column as JSON.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, BinaryViewArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;
use wasmill_core::batch::Field;
use wasmill_core::json::{label, write_string};
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::stored_type::StoredType;

use super::scalars::{self, Calendar, Written, append_first, untyped};

/// Text of up to this length is copied in one piece.
const SHORT: usize = 32;
/// How many strings of a column are remembered, where at least as many rows are written.
const REMEMBERED: usize = 256;
const TOO_LONG: &str = "is over the size limit of a record";

/// What comes before a member's value.
pub struct Label {
    /// At least [`SHORT`] bytes.
    padded: Vec<u8>,
    len: usize,
}

impl Label {
    /// That of the member with this `number` in its object.
    pub fn new(name: &str, number: usize) -> Self {
        let mut padded = [if number == 0 { &b"{"[..] } else { b"," }, &label(name)].concat();
        let len = padded.len();
        padded.resize(len.max(SHORT), 0);
        Self { padded, len }
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>) {
        match <&[u8; SHORT]>::try_from(&self.padded[..]) {
            Ok(short) => append_first(short, self.len, out),
            Err(_) => out.extend_from_slice(&self.padded),
        }
    }
}

#[derive(Clone, Copy)]
enum Integers<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

impl Integers<'_> {
    #[inline(always)]
    fn get(self, row: usize) -> i64 {
        match self {
            Self::Narrow(values) => values[row].into(),
            Self::Wide(values) => values[row],
        }
    }
}

/// A string that needs no escapes, as JSON, under its view. Strings from a dictionary have few views between them.
#[derive(Clone, Copy)]
struct Remembered {
    view: u128,
    text: [u8; SHORT],
    len: u8,
}

enum Kind<'a> {
    Booleans(&'a BooleanBuffer),
    /// With their scale.
    Decimals(Integers<'a>, u8),
    /// With the mask of their bits.
    Unsigned(Integers<'a>, u64),
    Floats(&'a [f32]),
    Doubles(&'a [f64]),
    Dates(Integers<'a>, Calendar),
    /// With their digits after the second.
    Times(Integers<'a>, u8),
    /// The same, and whether they are in UTC.
    Timestamps(Integers<'a>, u8, bool, Calendar),
    Texts(&'a BinaryViewArray, Vec<Remembered>),
    /// Any other type that is stored as bytes.
    Binary(&'a dyn Array, &'a StoredType, Calendar),
    /// With the offsets of each row's elements.
    Lists(&'a [i32], Box<Values<'a>>),
    Maps(&'a [i32], Box<[Values<'a>; 2]>),
    Structs(Vec<(Label, Values<'a>)>),
}

/// An array, and what its values mean.
pub struct Values<'a> {
    nulls: Option<&'a NullBuffer>,
    kind: Kind<'a>,
}

impl<'a> Values<'a> {
    /// `array` must have the plain form of `kind`. About so many `rows` of it will be written.
    pub fn new(kind: &'a StoredType, array: &'a ArrayRef, rows: usize) -> Self {
        let integers = match array.data_type() {
            DataType::Int32 => Some(Integers::Narrow(array.as_primitive::<Int32Type>().values())),
            DataType::Int64 => Some(Integers::Wide(array.as_primitive::<Int64Type>().values())),
            _ => None,
        };
        let calendar = Calendar::default();
        let kind = match (kind, integers) {
            (&StoredType::Decimal(_, scale), Some(values)) => Kind::Decimals(values, scale),
            (StoredType::Unsigned(bits), Some(values)) => Kind::Unsigned(values, u64::MAX >> (64 - bits)),
            (StoredType::Date, Some(values)) => Kind::Dates(values, calendar),
            (&StoredType::Time(digits), Some(values)) => Kind::Times(values, digits),
            (&StoredType::Timestamp(digits), Some(values)) => {
                Kind::Timestamps(values, digits, false, calendar)
            }
            (&StoredType::Instant(digits), Some(values)) => Kind::Timestamps(values, digits, true, calendar),
            (_, Some(values)) => Kind::Decimals(values, 0),
            (StoredType::List(element), _) => {
                let lists = array.as_list::<i32>();
                Kind::Lists(lists.value_offsets(), Box::new(Self::new(element, lists.values(), rows)))
            }
            (StoredType::Map(entry), _) => {
                let maps = array.as_map();
                let parts =
                    [Self::new(&entry[0], maps.keys(), rows), Self::new(&entry[1], maps.values(), rows)];
                Kind::Maps(maps.value_offsets(), Box::new(parts))
            }
            (StoredType::Struct(members), _) => {
                let members = members.iter().zip(array.as_struct().columns()).enumerate();
                Kind::Structs(Vec::from_iter(members.map(|(number, ((name, kind), array))| {
                    (Label::new(name, number), Self::new(kind, array, rows))
                })))
            }
            _ => match array.data_type() {
                DataType::Boolean => Kind::Booleans(array.as_boolean().values()),
                DataType::Float32 => Kind::Floats(array.as_primitive::<Float32Type>().values()),
                DataType::Float64 => Kind::Doubles(array.as_primitive::<Float64Type>().values()),
                DataType::BinaryView if *kind == StoredType::Text => {
                    let none = Remembered { view: u128::MAX, text: [0; SHORT], len: 0 };
                    Kind::Texts(
                        array.as_binary_view(),
                        vec![none; if rows < REMEMBERED { 1 } else { REMEMBERED }],
                    )
                }
                _ => Kind::Binary(array, kind, calendar),
            },
        };
        Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0), kind }
    }

    /// Appends the value of `row`.
    #[inline(always)]
    pub fn write(&mut self, row: usize, out: &mut Vec<u8>) -> Written {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            out.extend_from_slice(b"null");
            return Ok(Field::new(0, 4));
        }
        match &mut self.kind {
            Kind::Decimals(values, scale) => Ok(scalars::decimal(values.get(row), *scale, out)),
            Kind::Timestamps(values, digits, is_utc, calendar) => {
                calendar.timestamp(scalars::seconds(values.get(row), *digits), *is_utc, out)
            }
            Kind::Texts(texts, remembered) => {
                let view = texts.views()[row];
                let hash = (view as u64 ^ (view >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
                let slot = hash as usize & (remembered.len() - 1);
                let known = &mut remembered[slot];
                if known.view != view {
                    return write_new_text(texts.value(row), (view, known), out);
                }
                append_first(&known.text, known.len.into(), out);
                Ok(Field::plain_text(0, known.len.into()))
            }
            other => other.write_rare(row, out),
        }
    }
}

fn write_new_text(text: &[u8], (view, slot): (u128, &mut Remembered), out: &mut Vec<u8>) -> Written {
    let start = out.len();
    let field = scalars::text(text, out)?;
    let len = out.len() - start;
    if field.is_plain_text() && len <= SHORT {
        slot.text[..len].copy_from_slice(&out[start..]);
        (slot.view, slot.len) = (view, len as u8);
    }
    Ok(field)
}

impl Kind<'_> {
    /// Appends a value of a kind that [`Values::write`] has no code for.
    fn write_rare(&mut self, row: usize, out: &mut Vec<u8>) -> Written {
        let start = out.len();
        match self {
            Self::Booleans(values) => {
                out.extend_from_slice(if values.value(row) { b"true" } else { b"false" })
            }
            Self::Unsigned(values, mask) => return Ok(scalars::number(values.get(row) as u64 & *mask, out)),
            Self::Floats(values) => return Ok(scalars::number(values[row], out)),
            Self::Doubles(values) => return Ok(scalars::number(values[row], out)),
            Self::Dates(values, calendar) => return calendar.date(values.get(row), out),
            Self::Times(values, digits) => {
                return scalars::time(scalars::seconds(values.get(row), *digits), out);
            }
            Self::Binary(array, kind, calendar) => {
                let views = array.as_binary_view_opt();
                let bytes =
                    views.map_or_else(|| array.as_fixed_size_binary().value(row), |views| views.value(row));
                return scalars::binary(bytes, kind, calendar, out);
            }
            Self::Lists(offsets, elements) => {
                write_each(offsets, row, *b"[]", out, |element, out| elements.write(element, out).map(drop))?;
            }
            Self::Maps(offsets, parts) => write_each(offsets, row, *b"{}", out, |entry, out| {
                let key = out.len();
                parts[0].write(entry, out)?;
                if out[key] != b'"' {
                    write_string(&String::from_utf8_lossy(&out.split_off(key)), out);
                }
                out.push(b':');
                parts[1].write(entry, out).map(drop)
            })?,
            Self::Structs(members) => {
                for (label, values) in members {
                    label.write(out);
                    values.write(row, out)?;
                }
                out.push(b'}');
            }
            Self::Decimals(..) | Self::Timestamps(..) | Self::Texts(..) => unreachable!("they are not rare"),
        }
        if out.len() - start > MAX_RECORD_BYTES { Err(TOO_LONG) } else { Ok(untyped(start, out)) }
    }
}

/// Appends the elements of `row` between these `brackets`.
fn write_each(
    offsets: &[i32],
    row: usize,
    brackets: [u8; 2],
    out: &mut Vec<u8>,
    mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<(), &'static str>,
) -> Result<(), &'static str> {
    let start = out.len();
    out.push(brackets[0]);
    for element in offsets[row]..offsets[row + 1] {
        out.extend((element > offsets[row]).then_some(b','));
        write(element as usize, out)?;
        if out.len() - start > MAX_RECORD_BYTES {
            return Err(TOO_LONG);
        }
    }
    out.push(brackets[1]);
    Ok(())
}
