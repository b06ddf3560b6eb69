//! Packs what serde_json would write. What MessagePack would change is kept as JSON text.

use serde::ser::{self, Error as _, Serialize, SerializeMap, Serializer};
use serde_json::{Error, Result};

use super::JSON_TEXT;
use super::marker::*;
use super::token::{self, Token};
use crate::bytes::append;
use crate::finite;

/// What lies deeper is kept as JSON text, since the host takes a depth of 128 at most.
const MOST_DEPTH: u8 = 120;

/// Appends a record, in which a float that is not finite is null. After an error some of it may be there.
#[inline]
pub(crate) fn write_emitted<T: Serialize + ?Sized>(out: &mut Vec<u8>, value: &T) -> Result<()> {
    value.serialize(Writer::<false> { out, depth: 0 })
}

/// The same for a value that will be read back, in which such a float is an error.
#[inline]
pub(crate) fn write_stored<T: Serialize + ?Sized>(out: &mut Vec<u8>, value: &T) -> Result<()> {
    value.serialize(Writer::<true> { out, depth: 0 })
}

/// Appends a marker and the bytes after it, as one piece.
macro_rules! put {
    ($out:expr, $marker:expr, $bytes:expr, $length:literal) => {{
        let mut piece = [$marker; 1 + $length];
        piece[1..].copy_from_slice(&$bytes);
        $out.extend_from_slice(&piece);
    }};
}

/// Appends the packed value that holds `json` as it is.
pub(crate) fn wrap(out: &mut Vec<u8>, json: &[u8]) {
    match u8::try_from(json.len()) {
        Ok(length) => out.extend_from_slice(&[EXT_8, length]),
        Err(_) => put!(out, EXT_32, (json.len() as u32).to_be_bytes(), 4),
    }
    out.push(JSON_TEXT);
    append(out, json);
}

#[inline(always)]
pub(crate) fn write_text(out: &mut Vec<u8>, text: &str) {
    if text.len() >= usize::from(NULL - SHORT_TEXT) {
        return write_long_text(out, text);
    }
    out.push(SHORT_TEXT + text.len() as u8);
    append(out, text.as_bytes());
}

/// The same for a name that the compiler knows, whose piece it then makes once.
#[inline(always)]
fn write_name(out: &mut Vec<u8>, name: Name) {
    let mut piece = [SHORT_TEXT | name.len() as u8; 16];
    let Some(place) = piece.get_mut(1..=name.len()) else { return write_text(out, name) };
    place.copy_from_slice(name.as_bytes());
    let end = out.len() + 1 + name.len();
    out.extend_from_slice(&piece);
    out.truncate(end);
}

fn write_long_text(out: &mut Vec<u8>, text: &str) {
    match u8::try_from(text.len()) {
        Ok(length) => out.extend_from_slice(&[TEXT_8, length]),
        Err(_) => put!(out, TEXT_32, (text.len() as u32).to_be_bytes(), 4),
    }
    out.extend_from_slice(text.as_bytes());
}

/// Appends the start of a map of so many members.
#[inline]
pub(crate) fn start_map(out: &mut Vec<u8>, count: u32) {
    if count < 16 { out.push(SHORT_MAP + count as u8) } else { put!(out, MAP_32, count.to_be_bytes(), 4) }
}

/// Puts a count that does not fit into the `short` marker at `start`.
fn widen(out: &mut Vec<u8>, start: usize, short: u8, count: u32) {
    out[start] = if short == SHORT_MAP { MAP_32 } else { ARRAY_32 };
    out.splice(start + 1..start + 1, count.to_be_bytes());
}

struct Writer<'o, const IS_STORED: bool> {
    out: &'o mut Vec<u8>,
    depth: u8,
}

impl<'o, const IS_STORED: bool> Writer<'o, IS_STORED> {
    /// Leaves a value to serde_json.
    #[inline(never)]
    fn json<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        wrap(self.out, &if IS_STORED { finite::to_vec(value) } else { serde_json::to_vec(value) }?);
        Ok(())
    }

    /// Writes a value inside an array or a map.
    #[inline(always)]
    fn inner<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        if self.depth < MOST_DEPTH { value.serialize(self) } else { self.json(value) }
    }

    /// Starts the map of one member that holds an enum's variant.
    #[inline]
    fn variant(self, name: Name) -> Self {
        self.out.push(SHORT_MAP + 1);
        write_text(self.out, name);
        Self { depth: self.depth + 1, ..self }
    }

    /// Starts an array or a map. Its length is filled in at the end, since serde_json lets a type misstate it.
    #[inline(always)]
    fn open(self, short: u8) -> Result<Parts<'o, IS_STORED>> {
        let start = self.out.len();
        self.out.push(short);
        Ok(Parts { out: self.out, depth: self.depth + 1, start, short, count: 0, is_raw: false })
    }
}

/// Defines each `method(its integer)` by `wider`.
macro_rules! widen {
    ($($wider:ident: $($method:ident($kind:ty))+;)+) => {$($(
        #[inline]
        fn $method(self, number: $kind) -> Result<()> {
            self.$wider(number.into())
        }
    )+)+};
}

/// Defines each `method(its arguments, by name if they are used) -> its value` as `body`.
macro_rules! methods {
    ($writer:ident; $($method:ident$(<$value:ident>)?($($name:tt: $kind:ty),*) -> $ok:ty = $body:expr;)+) => {$(
        #[inline]
        fn $method$(<$value: Serialize + ?Sized>)?(self, $($name: $kind),*) -> Result<$ok> {
            let $writer = self;
            $body
        }
    )+};
}

type Name = &'static str;

impl<'o, const IS_STORED: bool> Serializer for Writer<'o, IS_STORED> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Parts<'o, IS_STORED>;
    type SerializeTuple = Parts<'o, IS_STORED>;
    type SerializeTupleStruct = Parts<'o, IS_STORED>;
    type SerializeTupleVariant = Parts<'o, IS_STORED>;
    type SerializeMap = Parts<'o, IS_STORED>;
    type SerializeStruct = Parts<'o, IS_STORED>;
    type SerializeStructVariant = Parts<'o, IS_STORED>;

    #[inline(always)]
    fn serialize_u64(self, number: u64) -> Result<()> {
        if number < SHORT_MAP.into() {
            self.out.push(number as u8);
        } else if let Ok(number) = u16::try_from(number) {
            put!(self.out, U16, number.to_be_bytes(), 2);
        } else if let Ok(number) = u32::try_from(number) {
            put!(self.out, U32, number.to_be_bytes(), 4);
        } else {
            put!(self.out, U64, number.to_be_bytes(), 8);
        }
        Ok(())
    }

    #[inline]
    fn serialize_i64(self, number: i64) -> Result<()> {
        match number {
            0.. => return self.serialize_u64(number.cast_unsigned()),
            -32..0 => self.out.push(number as u8),
            _ if let Ok(number) = i32::try_from(number) => put!(self.out, I32, number.to_be_bytes(), 4),
            _ => put!(self.out, I64, number.to_be_bytes(), 8),
        }
        Ok(())
    }

    #[inline]
    fn serialize_f64(self, number: f64) -> Result<()> {
        if !number.is_finite() {
            return self.json(&number);
        }
        put!(self.out, F64, number.to_be_bytes(), 8);
        Ok(())
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Result<()> {
        self.out.push(if value { TRUE } else { FALSE });
        Ok(())
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<()> {
        write_text(self.out, text);
        Ok(())
    }

    #[inline]
    fn serialize_unit(self) -> Result<()> {
        self.out.push(NULL);
        Ok(())
    }

    #[inline(always)]
    fn serialize_struct(self, name: Name, _: usize) -> Result<Self::SerializeStruct> {
        // serde_json's raw values and numbers are such structs, whose one field is their JSON.
        let is_raw = name.starts_with("$serde_json::private::");
        self.open(SHORT_MAP).map(|parts| Parts { is_raw, ..parts })
    }

    widen! {
        serialize_u64: serialize_u8(u8) serialize_u16(u16) serialize_u32(u32);
        serialize_i64: serialize_i8(i8) serialize_i16(i16) serialize_i32(i32);
    }

    methods! { writer;
        serialize_i128(number: i128) -> () = writer.json(&number);
        serialize_u128(number: u128) -> () = writer.json(&number);
        serialize_f32(number: f32) -> () = writer.json(&number);
        serialize_char(value: char) -> () = writer.serialize_str(value.encode_utf8(&mut [0; 4]));
        serialize_bytes(bytes: &[u8]) -> () = writer.collect_seq(bytes);
        serialize_none() -> () = writer.serialize_unit();
        serialize_some<T>(value: &T) -> () = value.serialize(writer);
        serialize_unit_struct(_: Name) -> () = writer.serialize_unit();
        serialize_unit_variant(_: Name, _: u32, name: Name) -> () = writer.serialize_str(name);
        serialize_newtype_struct<T>(_: Name, value: &T) -> () = value.serialize(writer);
        serialize_newtype_variant<T>(_: Name, _: u32, name: Name, value: &T) -> () = writer.variant(name).inner(value);
        serialize_seq(_: Option<usize>) -> Self::SerializeSeq = writer.open(SHORT_ARRAY);
        serialize_tuple(_: usize) -> Self::SerializeSeq = writer.open(SHORT_ARRAY);
        serialize_tuple_struct(_: Name, _: usize) -> Self::SerializeSeq = writer.open(SHORT_ARRAY);
        serialize_tuple_variant(_: Name, _: u32, name: Name, _: usize) -> Self::SerializeSeq
            = writer.variant(name).open(SHORT_ARRAY);
        serialize_map(_: Option<usize>) -> Self::SerializeMap = writer.open(SHORT_MAP);
        serialize_struct_variant(_: Name, _: u32, name: Name, _: usize) -> Self::SerializeMap
            = writer.variant(name).open(SHORT_MAP);
    }
}

/// An array or a map that is being written.
struct Parts<'o, const IS_STORED: bool> {
    out: &'o mut Vec<u8>,
    depth: u8,
    /// Where its marker is, which is `short` for now.
    start: usize,
    short: u8,
    count: u32,
    is_raw: bool,
}

impl<const IS_STORED: bool> Parts<'_, IS_STORED> {
    #[inline(always)]
    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.count += 1;
        Writer::<IS_STORED> { out: self.out, depth: self.depth }.inner(value)
    }

    #[inline(always)]
    fn field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Result<()> {
        if self.is_raw {
            self.out.truncate(self.start);
            return write_raw(self.out, value);
        }
        write_name(self.out, name);
        self.element(value)
    }

    #[inline]
    fn key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        let start = self.out.len();
        key.serialize(Writer::<IS_STORED> { out: self.out, depth: self.depth })?;
        if let SHORT_TEXT..NULL | TEXT_8..=TEXT_32 = self.out[start] {
            return Ok(());
        }
        let name = name_of(key, &self.out[start..])?;
        self.out.truncate(start);
        write_text(self.out, &name);
        Ok(())
    }

    #[inline(always)]
    fn close(self) -> Result<()> {
        match self.count {
            0 => {}
            count @ 1..16 => self.out[self.start] = self.short + count as u8,
            count => widen(self.out, self.start, self.short, count),
        }
        Ok(())
    }
}

#[inline(never)]
fn write_raw<T: Serialize + ?Sized>(out: &mut Vec<u8>, json: &T) -> Result<()> {
    let start = out.len();
    write_emitted(out, json)?;
    let packed = out.split_off(start);
    let Some(Token::Text(json)) = token::next(&mut &packed[..]) else {
        return Err(Error::custom("expected RawValue"));
    };
    wrap(out, json);
    Ok(())
}

/// The name that serde_json gives a map's key that is not text, if it takes the key.
#[inline(never)]
fn name_of<T: Serialize + ?Sized>(key: &T, mut packed: &[u8]) -> Result<String> {
    match token::next(&mut packed) {
        Some(Token::Natural(number)) => return Ok(number.to_string()),
        Some(Token::Negative(number)) => return Ok(number.to_string()),
        _ => {}
    }
    let mut json = Vec::new();
    serde_json::Serializer::new(&mut json).serialize_map(None)?.serialize_key(key)?;
    serde_json::from_slice(&json[1..])
}

/// Implements each trait for the parts of a value, given `its method = ours(the arguments before the value)`.
macro_rules! parts {
    ($($name:ident: $($method:ident = $ours:ident($($argument:ident: $kind:ty)?))+;)+) => {$(
        impl<const IS_STORED: bool> ser::$name for Parts<'_, IS_STORED> {
            type Ok = ();
            type Error = Error;

            $(#[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($argument: $kind,)? value: &T) -> Result<()> {
                self.$ours($($argument,)? value)
            })+

            #[inline(always)]
            fn end(self) -> Result<()> {
                self.close()
            }
        }
    )+};
}

parts! {
    SerializeSeq: serialize_element = element();
    SerializeTuple: serialize_element = element();
    SerializeTupleStruct: serialize_field = element();
    SerializeTupleVariant: serialize_field = element();
    SerializeMap: serialize_key = key() serialize_value = element();
    SerializeStruct: serialize_field = field(name: Name);
    SerializeStructVariant: serialize_field = field(name: Name);
}
