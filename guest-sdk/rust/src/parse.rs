//! JSON parsing that explains its errors.

use serde::Deserialize;

use crate::error::{Error, Result};

/// Parses JSON. `what` names it in an error.
#[inline]
pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a [u8], what: impl FnOnce() -> String) -> Result<T> {
    crate::plain::parse(json).map_or_else(|| parse_in_full(json, what), Ok)
}

#[inline(never)]
fn parse_in_full<'a, T: Deserialize<'a>>(json: &'a [u8], what: impl FnOnce() -> String) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| explain::<T>(json, &error, &what()))
}

/// Parses again to find the field at fault, which is too slow to track every time.
#[cold]
fn explain<'a, T: Deserialize<'a>>(json: &'a [u8], error: &serde_json::Error, what: &str) -> Error {
    if !error.is_data() {
        return format!("{what} is not JSON: {error}").into();
    }
    // The position would mislead, since a record arrives with only the fields that it is read for.
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(json)) {
        Err(error) if error.path().iter().len() > 0 => {
            format!("`{}` in {what}: {message}", error.path()).into()
        }
        _ => format!("{what}: {message}").into(),
    }
}
