//! Conversions between the kinds of value.

use std::borrow::Cow;

use super::{Function, on_null, plain};
use crate::expr::fraction::Rounding;
use crate::expr::number::Number;
use crate::expr::time::{SECOND, duration_text, timestamp_text};
use crate::expr::value::Value::{self, Bool, Digits, Duration, Int, Null, Text, Timestamp};
use crate::expr::value::{Fault, Outcome};

pub const FUNCTIONS: &[Function] = &[
    plain("int", 1..=1, to_int),
    plain("double", 1..=1, to_double),
    plain("string", 1..=1, |args| to_text(&args[0]).map(Text)),
    plain("bool", 1..=1, to_bool),
    on_null("type", 1..=1, |args| Ok(Text(type_name(&args[0]).into()))),
];

/// The number that a value stands for. That of a timestamp or a duration counts seconds.
fn to_number(value: &Value<'_>) -> Result<Number, Fault> {
    match value {
        Text(text) => {
            Number::parse(text.as_bytes()).map_err(|wanted| format!("{text:?} is not {wanted}").into())
        }
        Timestamp(nanos) | Duration(nanos) => {
            Number::decimal(*nanos, 0).over(&Number::decimal(SECOND, 0)).ok_or(Fault::Mismatch)
        }
        other => other.number(),
    }
}

fn to_int<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    let rounding = match &args[0] {
        Int(int) => return Ok(Int(*int)),
        Text(text) if !text.trim_start_matches(['-', '+']).bytes().all(|byte| byte.is_ascii_digit()) => {
            return Err(format!("{text:?} is not an integer").into());
        }
        Timestamp(_) => Rounding::Floor,
        _ => Rounding::Down,
    };
    Value::of_number(to_number(&args[0])?.rounded(0, rounding))
}

fn to_double<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    Value::of_number(to_number(&args[0])?.with_point())
}

/// The text of a value that is no list or object.
pub fn to_text<'a>(value: &Value<'a>) -> Result<Cow<'a, str>, Fault> {
    Ok(match value {
        Text(text) => text.clone(),
        Null => "null".into(),
        Bool(flag) => flag.to_string().into(),
        Int(int) => itoa::Buffer::new().format(*int).to_owned().into(),
        Digits(digits) => String::from_utf8_lossy(digits),
        Timestamp(nanos) => timestamp_text(*nanos).into(),
        Duration(nanos) => duration_text(*nanos).into(),
        other => other.number()?.to_string().into(),
    })
}

fn to_bool<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    if let Bool(flag) = args[0] {
        return Ok(Bool(flag));
    }
    match args[0].text()? {
        "true" | "True" | "TRUE" | "t" | "1" => Ok(Bool(true)),
        "false" | "False" | "FALSE" | "f" | "0" => Ok(Bool(false)),
        other => Err(format!("{other:?} is neither true nor false").into()),
    }
}

fn type_name(value: &Value<'_>) -> &'static str {
    match value {
        Null => "null_type",
        Bool(_) => "bool",
        Int(_) => "int",
        Digits(digits) if !digits.iter().any(|byte| b".eE".contains(byte)) => "int",
        Value::Number(number) if number.places() == Some(0) => "int",
        Digits(_) | Value::Number(_) => "double",
        Text(_) => "string",
        Timestamp(_) => "google.protobuf.Timestamp",
        Duration(_) => "google.protobuf.Duration",
        _ if value.is_list() => "list",
        _ => "map",
    }
}
