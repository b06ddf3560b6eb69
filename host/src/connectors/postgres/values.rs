//! Finds the values that a column will never take, without asking the server.

use std::ops::RangeInclusive;

use jiff::fmt::temporal::Pieces;
use tokio_postgres::types::{Oid, Type};

use crate::json::{Json, write_canonical};

/// What is known of a column's type.
#[derive(Clone)]
pub enum Kind {
    Integer(RangeInclusive<i64>),
    /// A number whose size is at most this.
    Number(f64),
    Bool,
    /// Text of at most this many characters.
    Text(usize),
    /// A date, with or without a time.
    Moment,
    Uuid,
    /// An enum's labels.
    OneOf(Vec<String>),
    /// A type that only the server can judge.
    Other,
}

impl Kind {
    /// `modifier` holds the numbers in a type such as `numeric(8, 2)`, plus 4. It is -1 for none.
    pub fn of(oid: Oid, modifier: i32, labels: Option<Vec<String>>) -> Self {
        let limits = Some(modifier - 4).filter(|limits| *limits >= 0);
        match Type::from_oid(oid).as_ref().map_or("", Type::name) {
            "int2" => Self::Integer(i16::MIN.into()..=i16::MAX.into()),
            "int4" => Self::Integer(i32::MIN.into()..=i32::MAX.into()),
            "int8" => Self::Integer(i64::MIN..=i64::MAX),
            "float4" => Self::Number(f64::from(f32::MAX) * (1.0 + 2e-8)),
            "float8" => Self::Number(f64::MAX),
            "numeric" => Self::Number(limits.map_or(f64::INFINITY, |limits| {
                // The scale is signed, in 11 bits.
                let (precision, scale) = (limits >> 16, ((limits & 0x7ff) ^ 0x400) - 0x400);
                let bound = format!("1e{}", precision - scale).parse().unwrap_or(f64::INFINITY);
                // With more digits than a float has, a value that fits may be read as the bound.
                if precision <= 15 { bound.next_down() } else { bound }
            })),
            "bool" => Self::Bool,
            "text" | "varchar" | "bpchar" => Self::Text(limits.map_or(usize::MAX, |most| most as usize)),
            "date" | "timestamp" | "timestamptz" => Self::Moment,
            "uuid" => Self::Uuid,
            _ => labels.map_or(Self::Other, Self::OneOf),
        }
    }

    /// Checks the JSON text of a value that is not null. An error says what was expected.
    pub fn check(&self, json: &[u8]) -> Result<(), String> {
        if has_nul(json) {
            return Err("text without the character U+0000".to_owned());
        }
        // As for the server, a string stands for its content and any other value for its JSON.
        let value = Json::parse(json);
        let text = match &value {
            Json::Text(text) => text,
            _ => std::str::from_utf8(json).unwrap_or_default(),
        };
        let is_one_of = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
        let expected = match self {
            Self::Integer(range) if integer(&value, json).is_none_or(|number| !range.contains(&number)) => {
                format!("a whole number from {} to {}", range.start(), range.end())
            }
            Self::Number(most) if !is_one_of(&["nan", "infinity", "-infinity"]) => {
                match text.trim().parse::<f64>() {
                    Ok(number) if number.abs() <= *most => return Ok(()),
                    Ok(_) => "a smaller number".to_owned(),
                    Err(_) => "a number".to_owned(),
                }
            }
            Self::Bool
                if !is_one_of(&["true", "false", "t", "f", "yes", "no", "y", "n", "on", "off", "1", "0"]) =>
            {
                "true or false".to_owned()
            }
            Self::Text(most) if text.len() > *most && text.trim_end_matches(' ').chars().count() > *most => {
                format!("at most {most} characters")
            }
            Self::Moment if !is_moment(&value) && !is_one_of(&["infinity", "-infinity"]) => {
                "text such as \"2030-01-31T12:00:00Z\" or \"2030-01-31\"".to_owned()
            }
            Self::Uuid if !is_uuid(text) => "a UUID".to_owned(),
            Self::OneOf(labels) if !labels.iter().any(|label| label == text) => {
                format!("one of {}", labels.join(", "))
            }
            _ => return Ok(()),
        };
        Err(expected)
    }
}

fn integer(value: &Json<'_>, json: &[u8]) -> Option<i64> {
    match value {
        Json::Int(number) => Some(*number),
        Json::Text(text) => text.trim().parse().ok(),
        _ => {
            let mut digits = Vec::new();
            write_canonical(json, &mut digits);
            std::str::from_utf8(&digits).ok()?.parse().ok()
        }
    }
}

/// Only ISO 8601 passes, since the server reads other forms according to its own settings.
fn is_moment(value: &Json<'_>) -> bool {
    let Json::Text(text) = value else { return false };
    Pieces::parse(text.as_bytes())
        .is_ok_and(|pieces| pieces.date().year() > 0 && pieces.time_zone_annotation().is_none())
}

fn is_uuid(text: &str) -> bool {
    let digits = text.trim_matches(['{', '}']).replace('-', "");
    digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Whether valid JSON holds the one character that PostgreSQL cannot store.
fn has_nul(mut json: &[u8]) -> bool {
    while let Some(at) = memchr::memchr(b'\\', json) {
        if json[at..].starts_with(b"\\u0000") {
            return true;
        }
        json = json.get(at + 2..).unwrap_or_default();
    }
    false
}
