//! Writes JSON as a message, in the bytes that generated code would give it.

use std::sync::LazyLock;

use prost::encoding::{WireType, encode_key, encode_varint};
use regex::Regex;
use wasmill_core::json::{members, write_string};
use wasmill_core::message::excerpt;

use super::types::{Count, Field, Form, Kind, Message, Types};
use super::wire::with_length;
use crate::values::{self, NANOS_A_SECOND, put_signed};
use crate::write::number::{Number, decimal};
use crate::write::schema::{Misfit, try_elements, try_members};
use crate::write::slots::Slots;
use crate::write::times::TimeParser;

type Outcome = Result<(), Misfit>;

struct Writer<'a> {
    types: &'a Types,
    times: &'a mut TimeParser,
    slots: Slots<'a>,
}

/// Appends the root message that a valid JSON value spells.
pub fn encode(types: &Types, value: &[u8], times: &mut TimeParser, out: &mut Vec<u8>) -> Outcome {
    Writer { types, times, slots: Slots::default() }.message(types.root, value, out)
}

/// A whole number, which Protobuf's JSON may also have in quotes.
fn integer<T: TryFrom<i128>>(value: &[u8]) -> Option<T> {
    let digits = if let [b'"', digits @ .., b'"'] = value { digits } else { value };
    decimal(digits, 20, 0)?.try_into().ok()
}

/// The nanoseconds of a duration such as `"-1.5s"`.
fn duration(value: &[u8]) -> Option<i128> {
    static FORM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(-?[0-9]{1,12}(?:\.[0-9]{1,9})?)s$").expect("the pattern is valid"));
    decimal(FORM.captures(&values::text(value)?)?[1].as_bytes(), 21, 9)
}

/// Appends a field of varints, unless it is zero.
fn put_varint_field(number: u32, value: i64, out: &mut Vec<u8>) {
    if value != 0 {
        encode_key(number, WireType::Varint, out);
        encode_varint(value as u64, out);
    }
}

fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    encode_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

impl<'a> Writer<'a> {
    #[cold]
    fn misfit(&self, kind: Kind, value: &[u8]) -> Misfit {
        Misfit::new(format!("is {} and cannot hold {}", self.types.name_of(kind), excerpt(value)))
    }

    fn message(&mut self, number: usize, value: &'a [u8], out: &mut Vec<u8>) -> Outcome {
        let message = &self.types.messages[number];
        let is_object = value.starts_with(b"{");
        let misfit = |writer: &Self| writer.misfit(Kind::Message(number), value);
        match message.form {
            Form::Value => {
                let place = match value[0] {
                    b'n' => 0,
                    b'"' => 2,
                    b't' | b'f' => 3,
                    b'{' => 4,
                    b'[' => 5,
                    _ => 1,
                };
                self.field(&message.fields[place], value, out)?;
            }
            Form::Wrapper if !is_object || message.fields[0].count != Count::Implicit => {
                self.field(&message.fields[0], value, out)?;
            }
            Form::Any if is_object => self.any(value, out)?,
            // A well-known type may also be spelt as its fields.
            _ if is_object => self.members(message, value, None, out)?,
            Form::Timestamp => {
                let nanos = self.times.instant(value).map_err(|cause| misfit(self).because(&cause))?;
                put_varint_field(1, nanos.div_euclid(NANOS_A_SECOND) as i64, out);
                put_varint_field(2, nanos.rem_euclid(NANOS_A_SECOND) as i64, out);
            }
            Form::Duration => {
                let nanos = duration(value).ok_or_else(|| misfit(self))?;
                put_varint_field(1, (nanos / NANOS_A_SECOND) as i64, out);
                put_varint_field(2, (nanos % NANOS_A_SECOND) as i64, out);
            }
            Form::Decimal => {
                // Zeros at its end are kept.
                let written = value.iter().skip_while(|&&byte| byte != b'.').skip(1);
                let written = written.take_while(|byte| byte.is_ascii_digit()).count();
                let scale = Number::parse(value).map_or(0, Number::scale).max(written as i64);
                let digits =
                    values::unscaled(value, usize::MAX, scale as usize).ok_or_else(|| misfit(self))?;
                encode_key(1, WireType::LengthDelimited, out);
                put_bytes(&digits, out);
                put_varint_field(3, scale, out);
            }
            Form::Fields | Form::Wrapper | Form::Any => return Err(misfit(self)),
        }
        Ok(())
    }

    /// Writes the members of `object`, but for the one that is `skipped`, in the order of their numbers.
    fn members(
        &mut self,
        message: &'a Message,
        object: &'a [u8],
        skipped: Option<&str>,
        out: &mut Vec<u8>,
    ) -> Outcome {
        let names = message.fields.iter().map(|field| field.name.as_str());
        let start = self.slots.fill(object, names, |name| message.places.get(name).copied(), skipped)?;
        for (place, field) in message.fields.iter().enumerate() {
            let takes_null = matches!(field.kind, Kind::Message(it) if self.types.messages[it].form == Form::Value)
                && field.count == Count::Optional
                && field.oneof.is_none();
            let written = match self.slots.get(start + place).filter(|value| takes_null || *value != b"null")
            {
                Some(_) if let Some(rival) = self.rival(message, start, place) => {
                    Err(Misfit::new(format!("is in one `oneof` with `{}`, and both are set", rival.name)))
                }
                Some(value) => self.field(field, value, out),
                None if field.count == Count::Required => Err(Misfit::new("is required, and missing".into())),
                None => Ok(()),
            };
            written.map_err(|misfit| misfit.within(&field.name))?;
        }
        self.slots.release(start);
        Ok(())
    }

    /// An earlier field that is set, and is in one `oneof` with the field at `place`.
    fn rival(&self, message: &'a Message, start: usize, place: usize) -> Option<&'a Field> {
        let oneof = message.fields[place].oneof?;
        let is_set = |at: usize| self.slots.get(start + at).is_some_and(|value| value != b"null");
        (0..place).filter(|&at| is_set(at)).map(|at| &message.fields[at]).find(|it| it.oneof == Some(oneof))
    }

    fn any(&mut self, object: &'a [u8], out: &mut Vec<u8>) -> Outcome {
        let (mut url, mut value) = (None, &b"null"[..]);
        _ = members(object, |name, member| match &*name {
            "@type" => url = values::text(member),
            "value" => value = member,
            _ => {}
        });
        let url = url.ok_or_else(|| Misfit::new("is an `Any`, and needs `@type`".to_owned()))?;
        encode_key(1, WireType::LengthDelimited, out);
        put_bytes(url.as_bytes(), out);
        encode_key(2, WireType::LengthDelimited, out);
        match self.types.named_by(&url).map(|number| (number, &self.types.messages[number])) {
            Some((_, message)) if message.form == Form::Fields => {
                with_length(out, |out| self.members(message, object, Some("@type"), out))
            }
            Some((number, _)) => with_length(out, |out| self.message(number, value, out)),
            None => values::bytes(value).map(|bytes| put_bytes(&bytes, out)).ok_or_else(|| {
                Misfit::new(format!("names the type {}, which the schema lacks", excerpt(url.as_bytes())))
            }),
        }
    }

    fn field(&mut self, field: &'a Field, value: &'a [u8], out: &mut Vec<u8>) -> Outcome {
        match (field.count, field.kind, value) {
            (Count::Map, Kind::Message(pair), [b'{', ..]) => try_members(value, |name, value| {
                encode_key(field.number, WireType::LengthDelimited, out);
                with_length(out, |out| self.pair(&self.types.messages[pair], name, value, out))
            }),
            (Count::List, _, [b'[', ..]) => try_elements(value, |value| self.keyed(field, value, out)),
            (Count::PackedList, _, [b'[', inside @ .., b']']) if inside.trim_ascii().is_empty() => Ok(()),
            (Count::PackedList, _, [b'[', ..]) => {
                encode_key(field.number, WireType::LengthDelimited, out);
                with_length(out, |out| try_elements(value, |value| self.scalar(field.kind, value, out)))
            }
            (Count::Map | Count::List | Count::PackedList, ..) => {
                let what = if field.count == Count::Map { "a map" } else { "repeated" };
                Err(Misfit::new(format!("is {what} and cannot hold {}", excerpt(value))))
            }
            (Count::Implicit, ..) => {
                let start = out.len();
                encode_key(field.number, field.wire, out);
                let keyed = out.len();
                self.scalar(field.kind, value, out)?;
                if out[keyed..].iter().all(|&byte| byte == 0) {
                    out.truncate(start);
                }
                Ok(())
            }
            _ => self.keyed(field, value, out),
        }
    }

    /// One entry of a map.
    fn pair(&mut self, pair: &'a Message, name: &str, value: &'a [u8], out: &mut Vec<u8>) -> Outcome {
        let [key, field] = &pair.fields[..] else { return Err(Misfit::new("is a map with no keys".into())) };
        encode_key(key.number, key.wire, out);
        match key.kind {
            Kind::String => put_bytes(name.as_bytes(), out),
            Kind::Bool if matches!(name, "true" | "false") => out.push((name == "true").into()),
            kind => {
                let mut quoted = Vec::new();
                write_string(name, &mut quoted);
                self.scalar(kind, &quoted, out)?;
            }
        }
        self.keyed(field, value, out)
    }

    /// One value after its key.
    fn keyed(&mut self, field: &Field, value: &'a [u8], out: &mut Vec<u8>) -> Outcome {
        encode_key(field.number, field.wire, out);
        match field.kind {
            Kind::Message(number) if field.wire == WireType::StartGroup => {
                self.message(number, value, out).map(|()| encode_key(field.number, WireType::EndGroup, out))
            }
            Kind::Message(number) => with_length(out, |out| self.message(number, value, out)),
            kind => self.scalar(kind, value, out),
        }
    }

    fn scalar(&self, kind: Kind, value: &[u8], out: &mut Vec<u8>) -> Outcome {
        let written = match kind {
            Kind::Double => values::double(value).map(|it| out.extend(it.to_le_bytes())),
            Kind::Float => values::float(value).map(|it| out.extend(it.to_le_bytes())),
            Kind::Int32 => integer(value).map(|it: i32| encode_varint(it as u64, out)),
            Kind::Int64 => integer(value).map(|it: i64| encode_varint(it as u64, out)),
            Kind::Uint32 => integer(value).map(|it: u32| encode_varint(it.into(), out)),
            Kind::Uint64 => integer(value).map(|it| encode_varint(it, out)),
            Kind::Sint32 => integer(value).map(|it: i32| put_signed(it.into(), out)),
            Kind::Sint64 => integer(value).map(|it| put_signed(it, out)),
            Kind::Fixed32 => integer(value).map(|it: u32| out.extend(it.to_le_bytes())),
            Kind::Fixed64 => integer(value).map(|it: u64| out.extend(it.to_le_bytes())),
            Kind::Sfixed32 => integer(value).map(|it: i32| out.extend(it.to_le_bytes())),
            Kind::Sfixed64 => integer(value).map(|it: i64| out.extend(it.to_le_bytes())),
            Kind::Bool => matches!(value, b"true" | b"false").then(|| out.push((value == b"true").into())),
            Kind::String => (value != b"null").then(|| put_bytes(values::any_text(value).as_bytes(), out)),
            Kind::Bytes => values::bytes(value).map(|bytes| put_bytes(&bytes, out)),
            Kind::Enum(number) => {
                let numbers = &self.types.enums[number].numbers;
                let name = if value == b"null" { Some("NULL_VALUE".into()) } else { values::text(value) };
                let found = name.and_then(|name| numbers.get(&*name).copied()).or_else(|| integer(value));
                found.map(|it: i32| encode_varint(it as u64, out))
            }
            Kind::Message(_) => None,
        };
        written.ok_or_else(|| self.misfit(kind, value))
    }
}
