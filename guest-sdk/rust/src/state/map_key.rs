//! The encoding of map keys that all SDKs share: a tag byte, and a body that sorts as the key does.

use std::marker::PhantomData;

use serde::de::{DeserializeOwned, Error};
use serde::ser::{Impossible, Serialize, Serializer};
use serde_json::Value;

use crate::bytes::append;
use crate::column::Item;
use crate::finite;
use crate::quick::{GivenUp, Read};

/// Appends a key.
#[inline(always)]
pub(crate) fn encode<K: Serialize + ?Sized>(key: &K, out: &mut Vec<u8>) -> serde_json::Result<()> {
    key.serialize(Simple(out)).or_else(|GivenUp| encode_json(key, out))
}

/// Going through its JSON makes a key count as what that holds, whatever its type.
#[inline(never)]
fn encode_json<K: Serialize + ?Sized>(key: &K, out: &mut Vec<u8>) -> serde_json::Result<()> {
    let json = finite::to_vec(key)?;
    if json.starts_with(b"\"") {
        write_text(&serde_json::from_slice::<String>(&json)?, out);
    } else if let Some(integer) = whole_number(&json) {
        write_integer(integer, out);
    } else {
        out.push(b'j');
        append(out, &json);
    }
    Ok(())
}

#[inline(always)]
fn write_text(text: &str, out: &mut Vec<u8>) {
    out.push(b's');
    append(out, text.as_bytes());
}

#[inline(always)]
fn write_integer(integer: i64, out: &mut Vec<u8>) {
    out.push(b'i');
    out.extend_from_slice(&(integer ^ i64::MIN).to_be_bytes());
}

/// Writes a key that is an integer or text, and gives up on any other.
struct Simple<'o>(&'o mut Vec<u8>);

/// Defines each `method(its integer)`.
macro_rules! integers {
    ($($method:ident($kind:ty))+) => {$(
        #[inline(always)]
        fn $method(self, number: $kind) -> Read<()> {
            i64::try_from(number).map(|number| write_integer(number, self.0)).map_err(|_| GivenUp)
        }
    )+};
}

/// Defines each `method(its arguments)` to give up.
macro_rules! others {
    ($ok:ty; $($method:ident$(<$value:ident>)?($($kind:ty),*))+) => {$(
        #[inline]
        fn $method$(<$value: Serialize + ?Sized>)?(self, $(_: $kind),*) -> Read<$ok> {
            Err(GivenUp)
        }
    )+};
}

type Name = &'static str;
type Never = Impossible<(), GivenUp>;

impl Serializer for Simple<'_> {
    type Ok = ();
    type Error = GivenUp;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Never;
    type SerializeStructVariant = Never;

    #[inline]
    fn serialize_str(self, text: &str) -> Read<()> {
        write_text(text, self.0);
        Ok(())
    }

    #[inline]
    fn serialize_unit_variant(self, _: Name, _: u32, name: Name) -> Read<()> {
        self.serialize_str(name)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Read<()> {
        value.serialize(self)
    }

    integers! {
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
    }

    others! { ();
        serialize_bool(bool) serialize_f32(f32) serialize_f64(f64) serialize_char(char) serialize_bytes(&[u8])
        serialize_none() serialize_some<T>(&T) serialize_unit() serialize_unit_struct(Name)
        serialize_newtype_variant<T>(Name, u32, Name, &T)
    }

    others! { Never;
        serialize_seq(Option<usize>) serialize_map(Option<usize>) serialize_tuple(usize)
        serialize_struct(Name, usize) serialize_tuple_struct(Name, usize)
        serialize_struct_variant(Name, u32, Name, usize) serialize_tuple_variant(Name, u32, Name, usize)
    }
}

/// The value of an integer or a whole float, if it is within an `i64`. Not all languages tell the two apart.
fn whole_number(json: &[u8]) -> Option<i64> {
    const LOWEST: f64 = i64::MIN as f64;
    let text = str::from_utf8(json).ok().filter(|_| matches!(json, [b'-' | b'0'..=b'9', ..]))?;
    if !text.contains(['.', 'e', 'E']) {
        return text.parse().ok();
    }
    let float: f64 = text.parse().ok()?;
    (float.fract() == 0.0 && (LOWEST..-LOWEST).contains(&float)).then_some(float as i64)
}

pub(crate) fn decode<K: DeserializeOwned>(key: &[u8]) -> serde_json::Result<K> {
    match key {
        [b'i', body @ ..] if let Ok(body) = body.try_into() => {
            let integer = i64::from_be_bytes(body) ^ i64::MIN;
            Item::Integer(integer)
                .read(PhantomData)
                .or_else(|GivenUp| serde_json::from_value(Value::from(integer)))
        }
        [b's', body @ ..] if let Ok(text) = std::str::from_utf8(body) => {
            Item::Text(text).read(PhantomData).or_else(|GivenUp| serde_json::from_value(text.into()))
        }
        [b'j', json @ ..] => serde_json::from_slice(json),
        _ => Err(Error::custom("it is not in the SDKs' encoding")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_have_the_bytes_that_the_contract_gives_and_come_back() {
        for (key, bytes) in [
            (json!(-1), &b"i\x7f\xff\xff\xff\xff\xff\xff\xff"[..]),
            (json!(258), b"i\x80\0\0\0\0\0\x01\x02"),
            (json!(""), b"s"),
            (json!("12"), b"s12"),
            (json!("é"), b"s\xc3\xa9"),
            (json!("a\"\n"), b"sa\"\n"),
            (json!(u64::MAX), b"j18446744073709551615"),
            (json!(1.5), b"j1.5"),
            (json!(["a", 1]), br#"j["a",1]"#),
        ] {
            let mut out = b"before".to_vec();
            encode(&key, &mut out).unwrap();
            assert_eq!(out, [b"before", bytes].concat(), "{key}");
            assert_eq!(decode::<Value>(bytes).unwrap(), key);
        }
    }

    fn encoded(key: impl Serialize) -> Vec<u8> {
        let mut out = Vec::new();
        encode(&key, &mut out).unwrap();
        out
    }

    #[test]
    fn a_whole_float_is_the_integer_and_comes_back_as_a_float() {
        for integer in [2, 0, -7, 1 << 62, i64::MIN] {
            assert_eq!(encoded(integer as f64), encoded(integer));
            assert_eq!(decode::<f64>(&encoded(integer)).unwrap(), integer as f64);
        }
        assert_eq!(encoded(-0.0), encoded(0));
        for float in [2.0_f32, 123_456_790.0, 1.1e18] {
            assert_eq!(decode::<f32>(&encoded(float)).unwrap(), float);
        }
        assert_eq!(encoded(-(i64::MIN as f64))[0], b'j');
        assert_eq!(encoded(i128::from(i64::MIN) - 1), b"j-9223372036854775809");
    }

    #[test]
    fn foreign_bytes_are_an_error() {
        for bytes in [&b""[..], b"i1", b"s\xff", b"plain"] {
            assert!(decode::<Value>(bytes).is_err());
        }
    }
}
