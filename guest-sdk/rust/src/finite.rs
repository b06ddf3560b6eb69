//! Refuses to store NaN and the infinities, which serde_json writes as `null`.

use std::fmt::Display;

use serde::ser::{self, Error as _, Serialize, Serializer};
use serde_json::{Error, Result};

/// Fails if `value` holds a float that is not finite. For a type with no float it compiles to nothing.
#[inline]
pub(crate) fn check<T: Serialize + ?Sized>(value: &T) -> Result<()> {
    value.serialize(Check)
}

/// The JSON of a value that will be read back.
pub(crate) fn to_vec<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    check(value).and_then(|()| serde_json::to_vec(value))
}

struct Check;

#[cold]
fn refuse(number: f64) -> Error {
    Error::custom(format_args!("{number} is not a JSON number"))
}

/// Defines each `method(its arguments)` to find nothing wrong, and to give this value.
macro_rules! accept {
    ($ok:ty = $value:expr; $($method:ident($($kind:ty),*))+) => {$(
        #[inline]
        fn $method(self, $(_: $kind),*) -> Result<$ok> {
            Ok($value)
        }
    )+};
}

/// Defines each `method(its arguments before the value)` to check the value.
macro_rules! descend {
    ($receiver:ty; $($method:ident($($kind:ty),*))+) => {$(
        #[inline]
        fn $method<T: Serialize + ?Sized>(self: $receiver, $(_: $kind,)* value: &T) -> Result<()> {
            check(value)
        }
    )+};
}

type Name = &'static str;

impl Serializer for Check {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    #[inline]
    fn serialize_f64(self, number: f64) -> Result<()> {
        if number.is_finite() { Ok(()) } else { Err(refuse(number)) }
    }

    #[inline]
    fn serialize_f32(self, number: f32) -> Result<()> {
        self.serialize_f64(number.into())
    }

    #[inline]
    fn collect_str<T: Display + ?Sized>(self, _: &T) -> Result<()> {
        Ok(())
    }

    accept! { () = ();
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_none() serialize_unit() serialize_unit_struct(Name) serialize_unit_variant(Name, u32, Name)
    }

    accept! { Self = Self;
        serialize_seq(Option<usize>) serialize_map(Option<usize>) serialize_tuple(usize)
        serialize_struct(Name, usize) serialize_tuple_struct(Name, usize)
        serialize_struct_variant(Name, u32, Name, usize) serialize_tuple_variant(Name, u32, Name, usize)
    }

    descend! { Self;
        serialize_some() serialize_newtype_struct(Name) serialize_newtype_variant(Name, u32, Name)
    }
}

/// Implements each trait for the parts of a value, given its methods.
macro_rules! parts {
    ($($name:ident: $($method:ident($($kind:ty),*))+;)+) => {$(
        impl ser::$name for Check {
            type Ok = ();
            type Error = Error;
            descend! { &mut Self; $($method($($kind),*))+ }
            accept! { () = (); end() }
        }
    )+};
}

parts! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key() serialize_value();
    SerializeStruct: serialize_field(Name);
    SerializeStructVariant: serialize_field(Name);
}
