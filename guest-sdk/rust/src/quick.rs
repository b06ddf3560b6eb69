//! What the quick readers of plain JSON, packed values and columns share.
//!
//! They give up on anything unusual, and on every mistake, with no word of why. serde_json then reads
//! the value's JSON, so its answers and its messages are the only ones.

use std::fmt;

use serde::de::{self, Visitor};
use serde::ser;

/// Well below serde_json's own limit, so that it is the one to refuse.
pub(crate) const MOST_DEPTH: u8 = 16;

#[derive(Debug)]
pub struct GivenUp;

pub(crate) type Read<T> = Result<T, GivenUp>;

impl de::Error for GivenUp {
    #[inline]
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

impl ser::Error for GivenUp {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

impl std::error::Error for GivenUp {}

impl fmt::Display for GivenUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it is left to serde_json")
    }
}

/// Defines each `method(its other arguments)` of a `Deserializer<'a>` as `body`.
macro_rules! methods {
    ($($($method:ident($($argument:ty),*))+ => |$reader:ident, $visitor:ident| $body:expr;)+) => {$($(
        #[inline]
        fn $method<V: Visitor<'a>>(self, $(_: $argument,)* $visitor: V) -> Read<V::Value> {
            let $reader = self;
            $body
        }
    )+)+};
}
pub(crate) use methods;

#[inline(always)]
pub(crate) fn visit_integer<'a, V: Visitor<'a>>(integer: i64, visitor: V) -> Read<V::Value> {
    match u64::try_from(integer) {
        Ok(natural) => visitor.visit_u64(natural),
        Err(_) => visitor.visit_i64(integer),
    }
}

/// Has serde_json read all of `json`, since its features decide how a number is rounded.
#[inline(never)]
pub(crate) fn with_serde_json<'a, T>(
    json: &'a [u8],
    read: impl FnOnce(&mut serde_json::Deserializer<serde_json::de::SliceRead<'a>>) -> serde_json::Result<T>,
) -> Read<T> {
    let mut json = serde_json::Deserializer::from_slice(json);
    read(&mut json).and_then(|value| json.end().map(|()| value)).map_err(|_| GivenUp)
}
