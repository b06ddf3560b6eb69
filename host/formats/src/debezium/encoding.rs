//! How Debezium encodes dates, times and decimals, and how they are spelt in a record.

use std::io::Write;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use wasmill_core::column::ColumnType;
use wasmill_core::json::is_json;
use wasmill_core::manifest::schema::{any_of, matching};
use wasmill_core::manifest::{FromManifest, Item, Json, Setting};
use wasmill_core::message::excerpt;

use crate::values::{self, NANOS_A_DAY, NANOS_A_SECOND, date_time, unit, write_decimal, write_fraction};
use crate::write::number::integer;
use crate::write::schema::{Fields, Misfit, try_elements};

/// What a column's values stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Days since 1970.
    Date,
    /// Since midnight, in the unit with this many digits after the second.
    Time(u8),
    /// Since 1970, in such a unit.
    Timestamp(u8),
    /// Base64 of its digits, with this scale unless the value has its own. It may also be a number in quotes.
    Decimal(i64),
    /// JSON in a string.
    Json,
}

/// The connector's `decimal.handling.mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Setting)]
pub enum Decimals {
    Precise,
    String,
}

/// What is known of a value besides its encoding.
#[derive(Clone, Copy)]
pub struct Basis {
    /// Whether its event's schema gave the encoding. One that the manifest declares may be wrong.
    pub is_certain: bool,
    pub decimals: Option<Decimals>,
}

impl Basis {
    /// That of an encoding in an event's schema.
    pub const SCHEMA: Self = Self { is_certain: true, decimals: Some(Decimals::Precise) };
}

impl FromManifest for Encoding {
    fn schema() -> Json {
        any_of([
            matching(r"date|json|(time|timestamp)\([0-9]\)", &["date", "timestamp(6)"]),
            matching(r"decimal\( *[0-9]+ *, *[0-9]+ *\)", &["decimal(12, 2)"]),
        ])
    }

    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        let text = String::from_manifest(item, folder)?;
        let digits = |rest: &str| match rest.as_bytes() {
            [b'0'..=b'3', b')'] => Some(3),
            [b'4'..=b'6', b')'] => Some(6),
            [b'7'..=b'9', b')'] => Some(9),
            _ => None,
        };
        let found = match (text.split_once('('), ColumnType::from_manifest(item, folder)) {
            (Some(("time", rest)), _) => digits(rest).map(Self::Time),
            (Some(("timestamp", rest)), _) => digits(rest).map(Self::Timestamp),
            (_, Ok(ColumnType::Decimal(Some((_, scale))))) => Some(Self::Decimal(scale.into())),
            (_, Ok(ColumnType::Date)) => Some(Self::Date),
            (_, Ok(ColumnType::Json)) => Some(Self::Json),
            _ => None,
        };
        let examples = r#""date", "time(6)", "timestamp(3)", "decimal(12, 2)" or "json""#;
        found.ok_or_else(|| format!("expected the column's type in its database, such as {examples}"))
    }
}

/// The encodings of the columns that an event's `schema` describes.
pub fn of_schema(schema: &[u8]) -> Result<Fields<Encoding>, String> {
    let schema: Value = serde_json::from_slice(schema).map_err(|error| error.to_string())?;
    let fields = |parent: &Value| parent["fields"].as_array().cloned().unwrap_or_default();
    let rows = fields(&schema).into_iter().filter(|it| it["field"] == "before" || it["field"] == "after");
    let mut encodings = Fields::default();
    for column in rows.flat_map(|row| fields(&row)) {
        let mut kind = &column;
        while kind["type"] == "array" {
            kind = &kind["items"];
        }
        let encoding = match kind["name"].as_str().unwrap_or_default() {
            "io.debezium.time.Date" | "org.apache.kafka.connect.data.Date" => Encoding::Date,
            "io.debezium.time.Time" | "org.apache.kafka.connect.data.Time" => Encoding::Time(3),
            "io.debezium.time.MicroTime" => Encoding::Time(6),
            "io.debezium.time.NanoTime" => Encoding::Time(9),
            "io.debezium.time.Timestamp" | "org.apache.kafka.connect.data.Timestamp" => {
                Encoding::Timestamp(3)
            }
            "io.debezium.time.MicroTimestamp" => Encoding::Timestamp(6),
            "io.debezium.time.NanoTimestamp" => Encoding::Timestamp(9),
            "io.debezium.data.Json" => Encoding::Json,
            "io.debezium.data.VariableScaleDecimal" => Encoding::Decimal(0),
            "org.apache.kafka.connect.data.Decimal" => {
                let scale = kind["parameters"]["scale"].as_str().and_then(|scale| scale.parse().ok());
                Encoding::Decimal(scale.ok_or("the `schema` has a decimal with no scale")?)
            }
            _ => continue,
        };
        encodings.insert(column["field"].as_str().unwrap_or_default().to_owned(), encoding);
    }
    Ok(encodings)
}

impl Encoding {
    /// Appends what `value` stands for. A value that is not encoded stays as it is.
    pub fn write(self, value: &[u8], basis: Basis, out: &mut Vec<u8>) -> Result<(), Misfit> {
        let written = match (self, value[0]) {
            (_, b'[') if self != Self::Json || basis.is_certain => {
                out.push(b'[');
                let start = out.len();
                try_elements(value, |element| {
                    out.extend((out.len() > start).then_some(b','));
                    self.write(element, basis, out)
                })?;
                out.push(b']');
                Ok(())
            }
            (Self::Decimal(scale), b'"' | b'{') => write_encoded_decimal(value, scale, basis, out),
            (Self::Date | Self::Time(_) | Self::Timestamp(_), b'-' | b'0'..=b'9') => {
                integer(value).ok_or("it is no whole number").and_then(|it| self.write_time(it, basis, out))
            }
            _ => {
                let json = values::text(value).filter(|it| self == Self::Json && is_json(it.as_bytes()));
                out.extend_from_slice(json.as_ref().map_or(value, |json| json.as_bytes().trim_ascii()));
                Ok(())
            }
        };
        written.map_err(|cause| Misfit::new(format!("has {}", excerpt(value))).because(cause))
    }

    fn write_time(self, count: i64, basis: Basis, out: &mut Vec<u8>) -> Result<(), &'static str> {
        let wrong_unit = "it seems to be in another unit. Declare the precision that the column has in its database: \
                          up to 3 for milliseconds, 6 for microseconds, and 9 for nanoseconds";
        let outside = "it is outside the calendar";
        let count = i128::from(count);
        match self {
            Self::Time(digits) => {
                let nanos = count * unit(digits);
                // MySQL's times are lengths of time too.
                if !basis.is_certain && !(0..=NANOS_A_DAY).contains(&nanos) {
                    return Err(wrong_unit);
                }
                let (sign, seconds) = (if nanos < 0 { "-" } else { "" }, nanos.abs() / NANOS_A_SECOND);
                _ = write!(out, "\"{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
                write_fraction((nanos.abs() % NANOS_A_SECOND) as u32, out);
                out.push(b'"');
            }
            Self::Timestamp(digits) => {
                let nanos = count * unit(digits);
                // A time of our days in too fine a unit falls in the first months of 1970, and has a fraction.
                let is_early = (NANOS_A_DAY / 1000..100 * NANOS_A_DAY).contains(&nanos);
                if !basis.is_certain && digits > 3 && is_early && nanos % NANOS_A_SECOND != 0 {
                    return Err(wrong_unit);
                }
                let time = date_time(nanos)
                    .filter(|time| basis.is_certain || time.year() > 0)
                    .ok_or(if basis.is_certain { outside } else { wrong_unit })?;
                _ = write!(out, "\"{time}\"");
            }
            _ => _ = write!(out, "\"{}\"", date_time(count * NANOS_A_DAY).ok_or(outside)?.date()),
        }
        Ok(())
    }
}

fn write_encoded_decimal(
    value: &[u8],
    scale: i64,
    basis: Basis,
    out: &mut Vec<u8>,
) -> Result<(), &'static str> {
    #[derive(Deserialize)]
    struct VariableScale<'a> {
        scale: i64,
        #[serde(borrow)]
        value: &'a serde_json::value::RawValue,
    }
    let no_decimal = "it is no decimal";
    let Some(text) = values::text(value) else {
        let VariableScale { scale, value } = serde_json::from_slice(value).or(Err(no_decimal))?;
        return write_decimal(&values::bytes(value.get().as_bytes()).ok_or(no_decimal)?, scale, out);
    };
    let is_number =
        text.starts_with(|first: char| first == '-' || first.is_ascii_digit()) && is_json(text.as_bytes());
    let mode = basis.decimals;
    let digits = values::bytes(value).filter(|digits| !digits.is_empty() && mode != Some(Decimals::String));
    match (digits, is_number && mode != Some(Decimals::Precise)) {
        (Some(_), true) => Err("it could be a number or Base64. Set `debezium.decimals`, or in SQL \
                                `debezium-json.decimal.handling.mode`, to the connector's \"string\" or \"precise\""),
        (Some(digits), false) => write_decimal(&digits, scale, out),
        (None, true) => {
            out.extend(text.trim().bytes());
            Ok(())
        }
        (None, false) => Err(no_decimal),
    }
}
