//! Finds the values that a column will never take, without asking the server, and rewrites those that
//! the server would misread.

use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use jiff::fmt::temporal::{Pieces, PiecesOffset};
use jiff::tz::TimeZone;
use tokio_postgres::types::{self, Oid, Type};
use wasmill_core::batch::Origin;
use wasmill_core::json::{Json, elements, members, write_canonical, write_string};
use wasmill_core::operator::WindowStart;
use wasmill_core::plan::Upstream;

/// The zones in which the job has read a sink's records.
#[derive(Default)]
pub struct Zones {
    /// That of the last window or `time`, in which a time in UTC has its day.
    of_days: Option<TimeZone>,
    /// That of text with no offset, unless it is UTC.
    of_text: Option<TimeZone>,
    /// Whether the sources read such text in different zones.
    is_text_unclear: bool,
}

impl Zones {
    pub fn new(upstream: &Upstream) -> Self {
        let zones =
            upstream.time_formats.iter().map(|form| form.zone().filter(|zone| **zone != TimeZone::UTC));
        let of_text = zones.dedup().collect_vec();
        Self {
            of_days: upstream.zone.clone(),
            of_text: of_text.first().copied().flatten().cloned(),
            is_text_unclear: of_text.len() > 1,
        }
    }

    /// Whether a row is the result of a window whose zone is lost, because windows of several zones meet.
    fn lacks_zone_of(&self, origin: Origin) -> bool {
        self.of_days.is_none() && WindowStart::of(origin).is_some_and(|start| start.offset.unwrap_or(0) != 0)
    }
}

/// What is known of a column's type.
#[derive(Clone)]
pub enum Kind {
    Integer(RangeInclusive<i64>),
    /// A number whose size is at most this.
    Number(f64),
    Bool,
    /// Text of at most this many characters.
    Text(usize),
    Date,
    /// A `timestamp`, which has no zone.
    Timestamp,
    /// A `timestamptz`.
    Instant,
    Bytes,
    /// An array of one of the kinds that are rewritten.
    Array(Box<Kind>),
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
        let known = Type::from_oid(oid);
        if let Some(types::Kind::Array(element)) = known.as_ref().map(Type::kind)
            && let kind @ (Self::Date | Self::Instant | Self::Bytes) = Self::of(element.oid(), -1, None)
        {
            return Self::Array(Box::new(kind));
        }
        match known.as_ref().map_or("", Type::name) {
            "int2" => Self::Integer(i16::MIN.into()..=i16::MAX.into()),
            "int4" => Self::Integer(i32::MIN.into()..=i32::MAX.into()),
            "int8" => Self::Integer(i64::MIN..=i64::MAX),
            "float4" => Self::Number(f64::from(f32::MAX) * (1.0 + 2e-8)),
            "float8" => Self::Number(f64::MAX),
            "numeric" => Self::Number(limits.map_or(f64::INFINITY, |limits| {
                // The scale is signed, in 11 bits.
                let precision = limits >> 16;
                let scale = ((limits & 0x7ff) ^ 0x400) - 0x400;
                let bound = format!("1e{}", precision - scale).parse().unwrap_or(f64::INFINITY);
                // With more digits than a float has, a value that fits may be read as the bound.
                if precision <= 15 { bound.next_down() } else { bound }
            })),
            "bool" => Self::Bool,
            "text" | "varchar" | "bpchar" => Self::Text(limits.map_or(usize::MAX, |most| most as usize)),
            "date" => Self::Date,
            "timestamp" => Self::Timestamp,
            "timestamptz" => Self::Instant,
            "bytea" => Self::Bytes,
            "uuid" => Self::Uuid,
            _ => labels.map_or(Self::Other, Self::OneOf),
        }
    }

    /// Checks the JSON text of a value that is not null. An error says what was expected.
    pub fn check(&self, json: &[u8], zones: &Zones, origin: Origin) -> Result<(), String> {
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
            Self::Date | Self::Timestamp | Self::Instant
                if moment(&value).is_none() && !is_one_of(&["infinity", "-infinity"]) =>
            {
                "text such as \"2030-01-31T12:00:00Z\" or \"2030-01-31\"".to_owned()
            }
            Self::Date if zones.lacks_zone_of(origin) && text.ends_with('Z') => {
                "a day such as \"2030-01-31\", since windows of several zones reach the sink; make it with \
                 `.format(pattern, zone)` in a `map`"
                    .to_owned()
            }
            Self::Instant
                if zones.is_text_unclear && moment(&value).is_some_and(|it| it.offset().is_none()) =>
            {
                "a time with an offset, since the sink's sources differ in `time.timezone`".to_owned()
            }
            Self::Bytes if !text.starts_with("\\x") && base64_bytes(json).is_none() => {
                "Base64, or `\\x` and hexadecimal digits".to_owned()
            }
            Self::Array(kind) if json.starts_with(b"[") => {
                let mut outcome = Ok(());
                // The record has been scanned.
                let _ = elements(json, |element| {
                    let kind = if element.starts_with(b"[") { self } else { kind };
                    if outcome.is_ok() && element != b"null" {
                        outcome = kind.check(element, zones, origin);
                    }
                });
                return outcome;
            }
            Self::Uuid if !is_uuid(text) => "a UUID".to_owned(),
            Self::OneOf(labels) if !labels.iter().any(|label| label == text) => {
                format!("one of {}", labels.join(", "))
            }
            _ => return Ok(()),
        };
        Err(expected)
    }

    /// Appends the JSON text of a value in the form in which the server reads it as the job does.
    pub fn write(&self, json: &[u8], is_key: bool, zones: &Zones, out: &mut Vec<u8>) {
        let text = match self {
            Self::Date => zones.of_days.as_ref().and_then(|zone| day_in(zone, &Json::parse(json))),
            Self::Instant => zones.of_text.as_ref().and_then(|zone| instant_in(zone, &Json::parse(json))),
            Self::Bytes => base64_bytes(json).map(|bytes| hexadecimal(&bytes)),
            Self::Array(kind) if json.starts_with(b"[") => {
                out.push(b'[');
                let _ = elements(json, |element| {
                    if element.starts_with(b"[") { self } else { kind }.write(element, is_key, zones, out);
                    out.push(b',');
                });
                out.pop_if(|last| *last == b',');
                return out.push(b']');
            }
            _ => None,
        };
        match text {
            Some(text) => write_string(&text, out),
            // The server takes `1.0` neither for an integer, nor for the same text as `1`.
            None if is_key || matches!(self, Self::Integer(_)) => write_canonical(json, out),
            None => out.extend_from_slice(json),
        }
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
fn moment<'a>(value: &'a Json<'_>) -> Option<Pieces<'a>> {
    let Json::Text(text) = value else { return None };
    let pieces = Pieces::parse(text.as_bytes()).ok()?;
    (pieces.date().year() > 0 && pieces.time_zone_annotation().is_none()).then_some(pieces)
}

/// The day in `zone` of a time in UTC. A time with an offset of its own already names its day.
fn day_in(zone: &TimeZone, value: &Json<'_>) -> Option<String> {
    let pieces = moment(value).filter(|pieces| pieces.offset() == Some(PiecesOffset::Zulu))?;
    let instant = TimeZone::UTC.to_timestamp(pieces.date().to_datetime(pieces.time()?)).ok()?;
    Some(zone.to_datetime(instant).date().to_string())
}

/// The instant that a time with no offset stands for in `zone`.
fn instant_in(zone: &TimeZone, value: &Json<'_>) -> Option<String> {
    let pieces = moment(value).filter(|pieces| pieces.offset().is_none())?;
    Some(zone.to_timestamp(pieces.date().to_datetime(pieces.time().unwrap_or_default())).ok()?.to_string())
}

/// The bytes of Base64 text, as Avro gives them, or of `{"base64": …}`, as a Kafka key or header does.
fn base64_bytes(json: &[u8]) -> Option<Vec<u8>> {
    let mut encoded = json;
    if json.starts_with(b"{") {
        members(json, |name, value| encoded = if name == "base64" { value } else { encoded }).ok()?;
    }
    let Json::Text(text) = Json::parse(encoded) else { return None };
    BASE64_STANDARD.decode(&*text).ok()
}

/// Bytes as the server reads them.
fn hexadecimal(bytes: &[u8]) -> String {
    let digit = |number: u8| char::from(b"0123456789abcdef"[usize::from(number)]);
    "\\x".chars().chain(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)])).collect()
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
