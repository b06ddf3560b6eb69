//! Writes the same JSON as serde_json, and is quicker with structs and integers, which most state is.
//!
//! In Wasm a copy of unknown length is a call into the runtime, and serde_json makes one for each name
//! and number. Here their lengths are known when the code is compiled. All else is left to serde_json.

use std::cell::RefCell;
use std::io;

use serde::ser::{Serialize, SerializeStruct, Serializer};
use serde_json::{Error, Result};

/// Appends `value`. After an error some of it may be there.
#[inline]
pub(crate) fn write<T: Serialize + ?Sized>(out: &mut Vec<u8>, value: &T) -> Result<()> {
    let shared = RefCell::new(std::mem::take(out));
    let outcome = value.serialize(Writer { out: &shared, full: &mut Full::new(Shared(&shared)) });
    *out = shared.into_inner();
    outcome
}

/// Like [`write()`], for a value that will be read back.
#[inline]
pub(crate) fn write_stored<T: Serialize + ?Sized>(out: &mut Vec<u8>, value: &T) -> Result<()> {
    crate::finite::check(value).and_then(|()| write(out, value))
}

/// The buffer, as serde_json writes to it.
struct Shared<'o>(&'o RefCell<Vec<u8>>);

impl io::Write for Shared<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.borrow_mut().write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

type Full<'o> = serde_json::Serializer<Shared<'o>>;

struct Writer<'w, 'o> {
    out: &'o RefCell<Vec<u8>>,
    full: &'w mut Full<'o>,
}

/// The eight digits of a number below 10^8, one to a byte and the highest in the lowest.
#[inline(always)]
fn eight_digits(number: u32) -> u64 {
    let fours = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    // The products stand for divisions by 100 and by 10, in every part of the word at once.
    let high = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let pairs = high | (fours - high * 100) << 16;
    let high = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    high | (pairs - high * 10) << 8
}

#[inline(always)]
fn write_natural(number: u64, out: &mut Vec<u8>) {
    const GROUP: u64 = 100_000_000;
    let (digits, zeros) = if number < GROUP {
        let digits = eight_digits(number as u32);
        (digits, (digits | 1 << 56).trailing_zeros() / 8)
    } else {
        write_upper_digits(number / GROUP, out);
        (eight_digits((number % GROUP) as u32), 0)
    };
    out.extend_from_slice(&((digits | u64::from_le_bytes([b'0'; 8])) >> (8 * zeros)).to_le_bytes());
    out.truncate(out.len() - zeros as usize);
}

#[inline(never)]
fn write_upper_digits(number: u64, out: &mut Vec<u8>) {
    write_natural(number, out);
}

/// Defines each `method(its arguments) -> its value` as serde_json's.
macro_rules! leave {
    ($($method:ident$(<$value:ident>)?($($name:ident: $kind:ty),*) -> $ok:ty;)+) => {$(
        #[inline]
        fn $method$(<$value: Serialize + ?Sized>)?(self, $($name: $kind),*) -> Result<$ok> {
            self.full.$method($($name),*)
        }
    )+};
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

type Name = &'static str;

impl<'w, 'o> Serializer for Writer<'w, 'o> {
    type Ok = ();
    type Error = Error;
    type SerializeStruct = Fields<'w, 'o>;
    type SerializeSeq = <&'w mut Full<'o> as Serializer>::SerializeSeq;
    type SerializeTuple = <&'w mut Full<'o> as Serializer>::SerializeTuple;
    type SerializeTupleStruct = <&'w mut Full<'o> as Serializer>::SerializeTupleStruct;
    type SerializeTupleVariant = <&'w mut Full<'o> as Serializer>::SerializeTupleVariant;
    type SerializeMap = <&'w mut Full<'o> as Serializer>::SerializeMap;
    type SerializeStructVariant = <&'w mut Full<'o> as Serializer>::SerializeStructVariant;

    #[inline(always)]
    fn serialize_u64(self, number: u64) -> Result<()> {
        write_natural(number, &mut self.out.borrow_mut());
        Ok(())
    }

    #[inline]
    fn serialize_i64(self, number: i64) -> Result<()> {
        if number < 0 {
            self.out.borrow_mut().push(b'-');
        }
        self.serialize_u64(number.unsigned_abs())
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result<()> {
        value.serialize(self)
    }

    #[inline(always)]
    fn serialize_struct(self, name: Name, len: usize) -> Result<Fields<'w, 'o>> {
        // serde_json gives such names to its raw values and numbers, which it does not write as objects.
        if name.as_bytes().first() == Some(&b'$') {
            return self.full.serialize_struct(name, len).map(Fields::Full);
        }
        self.out.borrow_mut().push(b'{');
        Ok(Fields::Own { writer: self, is_first: true })
    }

    widen! {
        serialize_u64: serialize_u8(u8) serialize_u16(u16) serialize_u32(u32);
        serialize_i64: serialize_i8(i8) serialize_i16(i16) serialize_i32(i32);
    }

    leave! {
        serialize_bool(value: bool) -> ();
        serialize_i128(value: i128) -> ();
        serialize_u128(value: u128) -> ();
        serialize_f32(value: f32) -> ();
        serialize_f64(value: f64) -> ();
        serialize_char(value: char) -> ();
        serialize_str(value: &str) -> ();
        serialize_bytes(value: &[u8]) -> ();
        serialize_none() -> ();
        serialize_unit() -> ();
        serialize_unit_struct(name: Name) -> ();
        serialize_unit_variant(name: Name, index: u32, variant: Name) -> ();
        serialize_newtype_variant<T>(name: Name, index: u32, variant: Name, value: &T) -> ();
        serialize_seq(len: Option<usize>) -> Self::SerializeSeq;
        serialize_tuple(len: usize) -> Self::SerializeTuple;
        serialize_tuple_struct(name: Name, len: usize) -> Self::SerializeTupleStruct;
        serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize) -> Self::SerializeTupleVariant;
        serialize_map(len: Option<usize>) -> Self::SerializeMap;
        serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize) -> Self::SerializeStructVariant;
    }
}

/// A struct that is being written.
enum Fields<'w, 'o> {
    Own { writer: Writer<'w, 'o>, is_first: bool },
    Full(<&'w mut Full<'o> as Serializer>::SerializeStruct),
}

impl SerializeStruct for Fields<'_, '_> {
    type Ok = ();
    type Error = Error;

    #[inline(always)]
    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Result<()> {
        let (Writer { out, full }, is_first) = match self {
            Self::Own { writer, is_first } => (writer, is_first),
            Self::Full(fields) => return fields.serialize_field(name, value),
        };
        if !std::mem::take(is_first) {
            out.borrow_mut().push(b',');
        }
        if name.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
            let mut out = out.borrow_mut();
            out.push(b'"');
            out.extend_from_slice(name.as_bytes());
            out.extend_from_slice(b"\":");
        } else {
            full.serialize_str(name)?;
            out.borrow_mut().push(b':');
        }
        value.serialize(Writer { out, full })
    }

    #[inline(always)]
    fn end(self) -> Result<()> {
        match self {
            Self::Own { writer, .. } => writer.out.borrow_mut().push(b'}'),
            Self::Full(fields) => fields.end()?,
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::value::RawValue;

    use super::*;

    fn agrees(value: &impl Serialize) {
        let mut out = b"before".to_vec();
        write(&mut out, value).unwrap();
        assert_eq!(
            String::from_utf8(out).unwrap(),
            format!("before{}", serde_json::to_string(value).unwrap())
        );
    }

    #[test]
    fn integers_of_every_length_and_every_group_of_four_digits_are_right() {
        (0..10_000u64).for_each(|four| agrees(&(four * 1_0001_0001)));
        for power in (0..20).map(|exponent| 10u64.pow(exponent)) {
            for number in [power - 1, power, power + 1, u64::MAX / power] {
                agrees(&number);
                agrees(&number.cast_signed().wrapping_neg());
            }
        }
        agrees(&i64::MIN);
    }

    #[derive(serde::Serialize)]
    struct Empty {}

    #[derive(serde::Serialize)]
    struct Id(i16);

    #[derive(serde::Serialize)]
    enum Kind {
        Plain,
        Wrapped(Id),
        Named { id: Id },
    }

    #[derive(serde::Serialize)]
    struct Sample {
        #[serde(skip_serializing_if = "Option::is_none")]
        skipped: Option<u8>,
        #[serde(rename = "a \"name\"\n é")]
        id: Option<Id>,
        empty: Empty,
        kinds: [Kind; 3],
        raw: Box<RawValue>,
        more: BTreeMap<u8, (f32, String, Option<bool>)>,
    }

    #[test]
    fn structs_and_all_that_they_may_hold_are_written_as_serde_json_does() {
        agrees(&Sample {
            skipped: None,
            id: Some(Id(-7)),
            empty: Empty {},
            kinds: [Kind::Plain, Kind::Wrapped(Id(1)), Kind::Named { id: Id(2) }],
            raw: RawValue::from_string("[1, 2.50]".to_owned()).unwrap(),
            more: [(3, (0.1, "\\".to_owned(), None))].into(),
        });
    }
}
