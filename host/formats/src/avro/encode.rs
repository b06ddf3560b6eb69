//! Writes JSON as an Avro datum, with no tree of it in between.

use apache_avro::Schema as Type;
use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, RecordField, RecordSchema, UuidSchema};
use jiff::civil::{DateTime, Time};
use serde::Deserialize;
use wasmill_core::json::members;
use wasmill_core::message::excerpt;

use super::Schema;
use super::decode::type_label;
use super::leniency::DEFAULT;
use crate::values::{self, EPOCH, put_signed, unit};
use crate::write::number::integer;
use crate::write::schema::{Misfit, try_elements, try_members};
use crate::write::slots::Slots;
use crate::write::times::{TimeParser, date};

type Outcome = Result<(), Misfit>;

struct Writer<'a> {
    schema: &'a Schema,
    times: &'a mut TimeParser,
    slots: Slots<'a>,
    /// How many fields' defaults the value is in. Those spell a logical type as its plain one, and a byte as a character.
    defaults: usize,
}

/// A default may have a record that lacks a field, whose default has that record again.
const MOST_DEFAULTS: usize = 16;

impl Schema {
    /// Appends the datum that a valid JSON value spells.
    pub fn encode(&self, value: &[u8], times: &mut TimeParser, out: &mut Vec<u8>) -> Outcome {
        Writer { schema: self, times, slots: Slots::default(), defaults: 0 }.value(self.root, value, out)
    }
}

fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_signed(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

/// What messages call a type.
fn name_of(kind: &Type) -> String {
    match kind {
        Type::Decimal(DecimalSchema { precision, scale, .. }) => format!("decimal({precision}, {scale})"),
        Type::Union(union) => Vec::from_iter(union.variants().iter().map(name_of)).join(" or "),
        Type::Array(_) => "an array".to_owned(),
        Type::Map(_) => "a map".to_owned(),
        _ if let Some(name) = kind.name() => name.fullname(None),
        _ => {
            let json = serde_json::to_value(kind).unwrap_or_default();
            json["logicalType"].as_str().or(json.as_str()).unwrap_or_default().to_owned()
        }
    }
}

#[cold]
fn misfit(kind: &Type, value: &[u8]) -> Misfit {
    Misfit::new(format!("is {} and cannot hold {}", name_of(kind), excerpt(value)))
}

/// How many units with these `digits` after the second there are in `nanos`, if that is whole.
fn count(nanos: i128, digits: u8) -> Option<i64> {
    (nanos % unit(digits) == 0).then(|| (nanos / unit(digits)).try_into().ok())?
}

fn time_of_day(value: &[u8]) -> Option<i128> {
    Some(values::text(value)?.parse::<Time>().ok()?.duration_since(Time::MIN).as_nanos())
}

/// The nanoseconds since 1970 on the clock that `value` shows, whatever its zone.
fn local_time(value: &[u8]) -> Option<i128> {
    let time: DateTime = values::text(value)?.trim_end_matches('Z').parse().ok()?;
    Some(time.duration_since(EPOCH).as_nanos())
}

fn put_decimal(decimal: &DecimalSchema, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let digits = values::unscaled(value, decimal.precision.get(), decimal.scale)?;
    let InnerDecimalSchema::Fixed(fixed) = &decimal.inner else {
        put_bytes(&digits, out);
        return Some(());
    };
    let sign = if digits[0] < 0x80 { 0 } else { 0xff };
    out.extend(std::iter::repeat_n(sign, fixed.size.checked_sub(digits.len())?).chain(digits));
    Some(())
}

fn put_duration(value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Duration {
        months: u32,
        days: u32,
        millis: u32,
    }
    let Duration { months, days, millis } = serde_json::from_slice(value).ok()?;
    out.extend([months, days, millis].into_iter().flat_map(u32::to_le_bytes));
    Some(())
}

impl<'a> Writer<'a> {
    fn value(&mut self, kind: &'a Type, value: &'a [u8], out: &mut Vec<u8>) -> Outcome {
        match (self.schema.resolve(kind), value[0]) {
            (Type::Union(union), _) => self.union(kind, union.variants(), value, out),
            (Type::Record(record), b'{') => self.record(record, value, None, out),
            (Type::Array(array), b'[') => {
                let mut length = 0;
                try_elements(value, |_| {
                    length += 1;
                    Ok(())
                })?;
                (length > 0).then(|| put_signed(length, out));
                try_elements(value, |element| self.value(&array.items, element, out)).map(|()| out.push(0))
            }
            (Type::Map(map), b'{') => {
                let mut length = 0;
                _ = members(value, |_, _| length += 1);
                (length > 0).then(|| put_signed(length, out));
                let put = |name: &str, member| {
                    put_bytes(name.as_bytes(), out);
                    self.value(&map.types, member, out)
                };
                try_members(value, put).map(|()| out.push(0))
            }
            (kind, _) => self.scalar(kind, value, out),
        }
    }

    fn record(
        &mut self,
        record: &'a RecordSchema,
        object: &'a [u8],
        label: Option<&str>,
        out: &mut Vec<u8>,
    ) -> Outcome {
        let names = record.fields.iter().map(|field| field.name.as_str());
        let start = self.slots.fill(object, names, |name| record.lookup.get(name).copied(), label)?;
        for (place, field) in record.fields.iter().enumerate() {
            let written = match self.slots.get(start + place) {
                Some(value) => self.value(&field.schema, value, out),
                None => self.missing(field, out),
            };
            written.map_err(|misfit| misfit.within(&field.name))?;
        }
        self.slots.release(start);
        Ok(())
    }

    /// Writes the default of `field`, or else null.
    fn missing(&mut self, field: &'a RecordField, out: &mut Vec<u8>) -> Outcome {
        let default = field.custom_attributes.get(DEFAULT).and_then(|it| it.as_str());
        let default = default.filter(|_| self.defaults < MOST_DEFAULTS);
        self.defaults += 1;
        let written = self.value(&field.schema, default.unwrap_or("null").as_bytes(), out);
        self.defaults -= 1;
        written.map_err(|_| Misfit::new("is missing, and has no default that fits".to_owned()))
    }

    /// Text goes to a `string` if there is one, an object to the record that it names or has the fields of, and any
    /// other value to the first branch that holds it.
    fn union(&mut self, union: &Type, branches: &'a [Type], value: &'a [u8], out: &mut Vec<u8>) -> Outcome {
        let branches = (0..).zip(branches.iter().map(|branch| self.schema.resolve(branch)));
        let find = |is_it: &dyn Fn(&Type) -> bool| branches.clone().find(|(_, branch)| is_it(branch));
        let is_record = |branch: &Type| matches!(branch, Type::Record(_));
        let has_one_record = || branches.clone().filter(|(_, branch)| is_record(branch)).count() == 1;
        let has_map = || find(&|branch| matches!(branch, Type::Map(_)));
        let chosen = match value[0] {
            b'n' => find(&|branch| matches!(branch, Type::Null)),
            b'"' => find(&|branch| matches!(branch, Type::String)),
            b'[' => find(&|branch| matches!(branch, Type::Array(_))),
            b'{' if has_one_record() && has_map().is_none() => find(&is_record),
            b'{' => find(&|branch| matches!(branch, Type::Record(it) if is_of(it, value))).or_else(has_map),
            _ => None,
        };
        if let Some((number, branch)) = chosen {
            put_signed(number, out);
            return match branch {
                Type::Record(record) if !has_one_record() => {
                    self.record(record, value, Some(&type_label(record)), out)
                }
                _ => self.value(branch, value, out),
            };
        }
        let is_text = |(_, branch): &(i64, &Type)| matches!(branch, Type::String);
        let others = branches.clone().filter(|it| !is_text(it) && !matches!(it.1, Type::Null));
        let (start, mut misfits) = (out.len(), Vec::new());
        for (number, branch) in Vec::from_iter(others.chain(branches.clone().filter(is_text))) {
            put_signed(number, out);
            let Err(misfit) = self.scalar(branch, value, out) else { return Ok(()) };
            misfits.push(misfit);
            out.truncate(start);
        }
        Err(misfits.pop().filter(|_| misfits.is_empty()).unwrap_or_else(|| misfit(union, value)))
    }

    fn bytes(&self, value: &[u8]) -> Option<Vec<u8>> {
        if self.defaults == 0 {
            return values::bytes(value);
        }
        values::text(value)?.chars().map(|byte| byte.try_into().ok()).collect()
    }

    fn scalar(&mut self, kind: &Type, value: &[u8], out: &mut Vec<u8>) -> Outcome {
        let is_default = self.defaults > 0;
        let mut instant = || self.times.instant(value).map_err(|cause| misfit(kind, value).because(&cause));
        let number = match kind {
            Type::Int => integer(value).filter(|&it| i32::try_from(it).is_ok()),
            Type::Long => integer(value),
            Type::Enum(known) => values::text(value)
                .and_then(|symbol| Some(known.symbols.iter().position(|it| *it == symbol)? as i64)),
            Type::Date if !is_default => date(value).map(i64::from),
            Type::TimeMillis if !is_default => time_of_day(value).and_then(|nanos| count(nanos, 3)),
            Type::TimeMicros if !is_default => time_of_day(value).and_then(|nanos| count(nanos, 6)),
            Type::TimestampMillis if !is_default => count(instant()?, 3),
            Type::TimestampMicros if !is_default => count(instant()?, 6),
            Type::TimestampNanos if !is_default => count(instant()?, 9),
            Type::LocalTimestampMillis if !is_default => local_time(value).and_then(|nanos| count(nanos, 3)),
            Type::LocalTimestampMicros if !is_default => local_time(value).and_then(|nanos| count(nanos, 6)),
            Type::LocalTimestampNanos if !is_default => local_time(value).and_then(|nanos| count(nanos, 9)),
            Type::Date | Type::TimeMillis | Type::TimeMicros => integer(value),
            Type::TimestampMillis | Type::TimestampMicros | Type::TimestampNanos => integer(value),
            Type::LocalTimestampMillis | Type::LocalTimestampMicros | Type::LocalTimestampNanos => {
                integer(value)
            }
            _ => return self.other_scalar(kind, value, out).ok_or_else(|| misfit(kind, value)),
        };
        number.map(|number| put_signed(number, out)).ok_or_else(|| misfit(kind, value))
    }

    /// Writes a value that is no varint, if it fits.
    fn other_scalar(&self, kind: &Type, value: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let is_default = self.defaults > 0;
        let put_fixed = |size: usize, out: &mut Vec<u8>| {
            self.bytes(value).filter(|bytes| bytes.len() == size).map(|bytes| out.extend(bytes))
        };
        match kind {
            Type::Null => (value == b"null").then_some(()),
            Type::Boolean => matches!(value, b"true" | b"false").then(|| out.push((value == b"true").into())),
            Type::Float => values::float(value).map(|it| out.extend(it.to_le_bytes())),
            Type::Double => values::double(value).map(|it| out.extend(it.to_le_bytes())),
            Type::String => (value != b"null").then(|| put_bytes(values::any_text(value).as_bytes(), out)),
            Type::Decimal(decimal) if !is_default => put_decimal(decimal, value, out),
            Type::Duration(_) if !is_default => put_duration(value, out),
            Type::Uuid(UuidSchema::Fixed(_)) if !is_default => {
                apache_avro::Uuid::parse_str(&values::text(value)?).ok().map(|it| out.extend(it.as_bytes()))
            }
            Type::Fixed(fixed)
            | Type::Duration(fixed)
            | Type::Uuid(UuidSchema::Fixed(fixed))
            | Type::Decimal(DecimalSchema { inner: InnerDecimalSchema::Fixed(fixed), .. }) => {
                put_fixed(fixed.size, out)
            }
            Type::Bytes | Type::Decimal(_) => self.bytes(value).map(|bytes| put_bytes(&bytes, out)),
            _ => None,
        }
    }
}

/// Whether `object` names `record` as its type, or else has only its fields and all that it needs.
fn is_of(record: &RecordSchema, object: &[u8]) -> bool {
    let label = type_label(record);
    let is_needed =
        |field: &RecordField| !field.is_nullable() && !field.custom_attributes.contains_key(DEFAULT);
    let mut lacking = record.fields.iter().filter(|field| is_needed(field)).count() as i64;
    let (mut named, mut has_others) = (None, false);
    _ = members(object, |name, value| match record.lookup.get(&*name) {
        Some(&place) => lacking -= i64::from(is_needed(&record.fields[place])),
        None if name == label => named = values::text(value),
        None => has_others = true,
    });
    named.map_or(lacking <= 0 && !has_others, |name| name == record.name.fullname(None))
}
