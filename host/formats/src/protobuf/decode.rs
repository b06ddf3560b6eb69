//! Writes a message as JSON, with no tree of it in between.
//!
//! Fields may come in any order, and more than once. So a message is first split into entries, which are then written
//! field by field.

use std::io::Write;
use std::ops::Range;

use anyhow::anyhow;
use prost::encoding::{WireType, decode_key};
use wasmill_core::json::write_string;
use wasmill_core::limits::{MAX_DEPTH, MAX_RECORD_BYTES};

use super::options::{Options, Place};
use super::types::{Count, Field, Form, Kind, Message, Types};
use super::wire::{CUT_SHORT, bits, take_value};
use crate::values::{NANOS_A_SECOND, date_time, unzigzag, write_bytes, write_decimal, write_fraction};
use crate::write::schema::Misfit;

type Outcome<T = ()> = Result<T, Misfit>;
/// Some of [`Reader::entries`].
type Entries = Range<usize>;

/// The longest `Duration` that its definition allows, which is 10,000 years.
const MOST_SECONDS: i128 = 315_576_000_000;

/// One value on the wire.
#[derive(Clone, Copy)]
struct Entry<'a> {
    /// The place of its field in its message.
    field: u32,
    is_packed: bool,
    bytes: &'a [u8],
}

struct Reader<'a> {
    types: &'a Types,
    options: &'a Options,
    /// Those of the messages that are being written, from the outermost on.
    entries: Vec<Entry<'a>>,
    /// The messages that are being written as their defaults, which must not be endless.
    unset: Vec<usize>,
    out: &'a mut Vec<u8>,
}

/// Appends the JSON of `datum`, which is the message `root`.
pub fn decode(
    types: &Types,
    root: usize,
    options: &Options,
    datum: &[u8],
    out: &mut Vec<u8>,
) -> anyhow::Result<()> {
    let mut entries = Vec::with_capacity(32);
    entries.push(Entry { field: 0, is_packed: false, bytes: datum });
    let mut reader = Reader { types, options, entries, unset: Vec::new(), out };
    reader.message(root, 0..1, Place::ROOT).map_err(|it| anyhow!(it.of_field()))
}

#[cold]
fn misfit(problem: &str) -> Misfit {
    Misfit::new(problem.to_owned())
}

impl<'a> Reader<'a> {
    /// Adds the entries of the message that `parts` make together, in the order of its fields.
    fn split(&mut self, message: &Message, parts: Entries) -> Outcome<Entries> {
        let start = self.entries.len();
        for part in parts {
            let mut input = self.entries[part].bytes;
            while !input.is_empty() {
                let (number, wire) = decode_key(&mut input).map_err(|_| misfit(CUT_SHORT))?;
                let bytes = take_value(number, wire, &mut input, 0).map_err(misfit)?;
                let Some(place) = message.place_of(number) else { continue };
                let field = &message.fields[place];
                let is_packed = wire != field.wire;
                let may_be_packed = matches!(field.count, Count::List | Count::PackedList)
                    && field.wire != WireType::StartGroup;
                if is_packed && !(may_be_packed && wire == WireType::LengthDelimited) {
                    let problem =
                        format!("is {}, but was written as another type", self.types.name_of(field.kind));
                    return Err(Misfit::new(problem).within(&field.name));
                }
                self.entries.push(Entry { field: place as u32, is_packed, bytes });
            }
        }
        self.entries[start..].sort_by_key(|entry| entry.field);
        Ok(start..self.entries.len())
    }

    /// Those of `all` that count for the field at `place`. A later member of a `oneof` clears the others.
    fn of_field(&self, message: &Message, all: &Entries, place: usize) -> Entries {
        let entries = &self.entries[all.clone()];
        let mut start = entries.partition_point(|entry| (entry.field as usize) < place);
        let end = entries.partition_point(|entry| entry.field as usize <= place);
        if let Some(oneof) = message.fields[place].oneof.filter(|_| start < end) {
            let rivals = entries[..start].iter().chain(&entries[end..]);
            let rivals = rivals.filter(|entry| message.fields[entry.field as usize].oneof == Some(oneof));
            // All are slices of one datum.
            let last = rivals.map(|entry| entry.bytes.as_ptr()).max();
            start += entries[start..end].partition_point(|entry| Some(entry.bytes.as_ptr()) < last);
        }
        all.start + start..all.start + end
    }

    /// The bytes of the last value of the field at `place`.
    fn last(&self, message: &Message, all: &Entries, place: usize) -> &'a [u8] {
        self.entries[self.of_field(message, all, place)].last().map_or(&[], |entry| entry.bytes)
    }

    /// Starts an object or an array, and returns the place of what it holds.
    fn open(&mut self, bracket: u8, place: Place<'a>) -> Outcome<Place<'a>> {
        if place.depth >= MAX_DEPTH {
            return Err(Misfit::new(format!("is nested more than {MAX_DEPTH} levels deep")));
        }
        self.out.push(bracket);
        Ok(Place { depth: place.depth + 1, ..place })
    }

    /// Starts a member or an element.
    fn separate(&mut self) -> Outcome {
        if self.out.len() > MAX_RECORD_BYTES {
            return Err(Misfit::new(format!(
                "takes the record over the limit of {} MiB",
                MAX_RECORD_BYTES >> 20
            )));
        }
        self.out.extend((!matches!(self.out.last(), Some(b'{' | b'['))).then_some(b','));
        Ok(())
    }

    fn message(&mut self, number: usize, parts: Entries, place: Place<'a>) -> Outcome {
        let message = &self.types.messages[number];
        let all = self.split(message, parts)?;
        let integer = |at| bits(WireType::Varint, self.last(message, &all, at)) as i64;
        let nanos = || i128::from(integer(0)) * NANOS_A_SECOND + i128::from(integer(1) as i32);
        match if place.is_among(&self.options.as_objects) { Form::Fields } else { message.form } {
            Form::Fields => {
                let inside = self.open(b'{', place)?;
                self.members(message, &all, inside)?;
                self.out.push(b'}');
            }
            Form::Wrapper => self.field(&message.fields[0], self.of_field(message, &all, 0), place)?,
            Form::Value => {
                let mut fields = (0..message.fields.len()).map(|at| (at, self.of_field(message, &all, at)));
                match fields.find(|(_, entries)| !entries.is_empty()) {
                    Some((at, entries)) => self.field(&message.fields[at], entries, place)?,
                    None => self.out.extend_from_slice(b"null"),
                }
            }
            Form::Timestamp => {
                let time = date_time(nanos())
                    .filter(|time| time.year() > 0)
                    .ok_or_else(|| misfit("is outside the years 0001 to 9999"))?;
                _ = write!(self.out, "\"{time}Z\"");
            }
            Form::Duration => {
                let (sign, length) = (if nanos() < 0 { "-" } else { "" }, nanos().abs());
                if length / NANOS_A_SECOND > MOST_SECONDS {
                    return Err(misfit("is longer than 10,000 years"));
                }
                _ = write!(self.out, "\"{sign}{}", length / NANOS_A_SECOND);
                write_fraction((length % NANOS_A_SECOND) as u32, self.out);
                self.out.extend_from_slice(b"s\"");
            }
            Form::Decimal => {
                let (digits, scale) = (self.last(message, &all, 0), integer(2) as i32);
                write_decimal(digits, scale.into(), self.out).map_err(|_| misfit("has too many digits"))?;
            }
            Form::Any => self.any(message, &all, place)?,
        }
        self.entries.truncate(all.start);
        Ok(())
    }

    fn members(&mut self, message: &'a Message, all: &Entries, place: Place<'a>) -> Outcome {
        for (at, field) in message.fields.iter().enumerate() {
            self.separate()?;
            self.out.extend_from_slice(&field.label);
            let may_be_listed = matches!(field.kind, Kind::Enum(_) | Kind::Message(_));
            let place = if may_be_listed { place.member(&field.name, self.options) } else { place };
            self.field(field, self.of_field(message, all, at), place).map_err(|it| it.within(&field.name))?;
        }
        Ok(())
    }

    /// An `Any` has the members of its message beside `@type`. Any other form, or unknown bytes, go in `value`.
    fn any(&mut self, any: &Message, all: &Entries, place: Place<'a>) -> Outcome {
        let url = str::from_utf8(self.last(any, all, 0)).map_err(|_| misfit("is not UTF-8"))?;
        let value = self.of_field(any, all, 1);
        let value = value.end - value.len().min(1)..value.end;
        let inside = self.open(b'{', place)?;
        self.out.extend_from_slice(b"\"@type\":");
        write_string(url, self.out);
        match self.types.named_by(url).map(|number| (number, &self.types.messages[number])) {
            Some((_, message)) if message.form == Form::Fields => {
                let entries = self.split(message, value)?;
                self.members(message, &entries, inside)?;
            }
            known => {
                self.out.extend_from_slice(b",\"value\":");
                match known {
                    Some((number, _)) => self.message(number, value, inside)?,
                    None => write_bytes(self.last(any, all, 1), self.out),
                }
            }
        }
        self.out.push(b'}');
        Ok(())
    }

    fn field(&mut self, field: &'a Field, entries: Entries, place: Place<'a>) -> Outcome {
        match (field.count, field.kind) {
            (Count::Map, Kind::Message(pair)) => self.map(&self.types.messages[pair], entries, place),
            (Count::List | Count::PackedList, _) => self.list(field, entries, place),
            _ if !entries.is_empty() => self.value(field, entries, place),
            (Count::Required, _) if self.unset.is_empty() => Err(misfit("is required, and missing")),
            (_, Kind::Message(number)) if self.options.defaults && !self.unset.contains(&number) => {
                self.unset.push(number);
                self.value(field, entries, place).map(|()| _ = self.unset.pop())
            }
            (count, kind)
                if matches!(kind, Kind::Message(_))
                    || (count == Count::Optional && !self.options.defaults) =>
            {
                self.out.extend_from_slice(b"null");
                Ok(())
            }
            _ => self.value(field, entries, place),
        }
    }

    fn list(&mut self, field: &Field, entries: Entries, place: Place<'a>) -> Outcome {
        let inside = self.open(b'[', place)?;
        for at in entries {
            let Entry { is_packed, mut bytes, .. } = self.entries[at];
            if !is_packed {
                self.separate()?;
                self.value(field, at..at + 1, inside)?;
            }
            while is_packed && !bytes.is_empty() {
                self.separate()?;
                self.scalar(field, take_value(0, field.wire, &mut bytes, 0).map_err(misfit)?, inside)?;
            }
        }
        self.out.push(b']');
        Ok(())
    }

    /// Its members are in the order of their names, so that equal maps have equal text. Of equal keys the last counts.
    fn map(&mut self, pair: &'a Message, entries: Entries, place: Place<'a>) -> Outcome {
        let [key, value] = &pair.fields[..] else { return Err(misfit("is a map with no keys")) };
        let inside = self.open(b'{', place)?;
        let start = self.out.len();
        let mut members = Vec::with_capacity(entries.len());
        for at in entries.rev() {
            self.separate()?;
            let (all, name_start) = (self.split(pair, at..at + 1)?, self.out.len() - start);
            let quote = (key.kind != Kind::String).then_some(b'"');
            self.out.extend(quote);
            self.value(key, self.of_field(pair, &all, 0), inside)?;
            self.out.extend(quote.into_iter().chain([b':']));
            let name = name_start..self.out.len() - start;
            self.value(value, self.of_field(pair, &all, 1), inside)?;
            members.push((name, self.out.len() - start));
            self.entries.truncate(all.start);
        }
        if members.len() > 1 {
            let text = self.out.split_off(start);
            members.sort_by_key(|(name, _)| &text[name.clone()]);
            members.dedup_by_key(|(name, _)| &text[name.clone()]);
            for (name, end) in members {
                self.separate()?;
                self.out.extend_from_slice(&text[name.start..end]);
            }
        }
        self.out.push(b'}');
        Ok(())
    }

    /// Writes the one value that `entries` make: the last scalar, or all messages merged. With none it is the default.
    fn value(&mut self, field: &Field, entries: Entries, place: Place<'a>) -> Outcome {
        match (field.kind, self.entries[entries.clone()].last()) {
            (Kind::Message(number), _) => self.message(number, entries, place),
            (_, Some(entry)) => self.scalar(field, entry.bytes, place),
            (_, None) => self.scalar(field, &field.default, place),
        }
    }

    fn scalar(&mut self, field: &Field, bytes: &[u8], place: Place<'_>) -> Outcome {
        let (out, bits) = (&mut *self.out, || bits(field.wire, bytes));
        // Writing to a vector cannot fail, and a float that is not finite becomes null.
        _ = match field.kind {
            Kind::String => {
                write_string(simdutf8::basic::from_utf8(bytes).map_err(|_| misfit("is not UTF-8"))?, out);
                Ok(())
            }
            Kind::Bytes | Kind::Message(_) => {
                write_bytes(bytes, out);
                Ok(())
            }
            Kind::Double => serde_json::to_writer(out, &f64::from_bits(bits())),
            Kind::Float => serde_json::to_writer(out, &f32::from_bits(bits() as u32)),
            Kind::Int32 | Kind::Sfixed32 => serde_json::to_writer(out, &(bits() as i32)),
            Kind::Int64 | Kind::Sfixed64 => serde_json::to_writer(out, &(bits() as i64)),
            Kind::Uint32 | Kind::Fixed32 => serde_json::to_writer(out, &(bits() as u32)),
            Kind::Uint64 | Kind::Fixed64 => serde_json::to_writer(out, &bits()),
            Kind::Sint32 => serde_json::to_writer(out, &unzigzag(u64::from(bits() as u32))),
            Kind::Sint64 => serde_json::to_writer(out, &unzigzag(bits())),
            Kind::Bool => serde_json::to_writer(out, &(bits() != 0)),
            Kind::Enum(number) => match (&self.types.enums[number], bits() as i32) {
                (known, _) if known.name == "google.protobuf.NullValue" => serde_json::to_writer(out, &()),
                (known, value) => {
                    match known.names.get(&value).filter(|_| !place.is_among(&self.options.as_numbers)) {
                        Some(name) => serde_json::to_writer(out, name),
                        None => serde_json::to_writer(out, &value),
                    }
                }
            },
        };
        Ok(())
    }
}
