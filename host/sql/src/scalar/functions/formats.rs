//! Takes the fields of a source's records to their stored form, and stored values to what a sink writes.

use jiff::tz::TimeZone;
use wasmill_core::message::excerpt;
use wasmill_core::timestamp::TimeFormat;
use wasmill_operators::expr::Value::{Bool, Int, Null, Text};
use wasmill_operators::expr::time::{MILLISECOND, instant, parse_timestamp, timestamp_text};
use wasmill_operators::expr::{Fault, Number, Outcome, Term, Typed, Value};

use super::rules::given;
use super::{Function, built, cast, kernel, with_typed_form};
use crate::scalar::compile::Compiler;
use crate::scalar::values::{self, fail, number, stored_text, time};
use crate::scalar::{Expr, Kind, Type};

pub const FUNCTIONS: &[Function] = &[
    built(Decoding::Strict.name(), given, |args, _, c| decoder(&args[0], &[], Decoding::Strict, c)),
    built(Decoding::Lenient.name(), given, |args, _, c| decoder(&args[0], &[], Decoding::Lenient, c)),
    built(Decoding::Exact.name(), given, |args, _, c| decoder(&args[0], &[], Decoding::Exact, c)),
    built("$ENCODE", given, |args, _, c| encoder(args, Encoding::Iso, c)),
    built("$ENCODE_SQL", given, |args, _, c| encoder(args, Encoding::Sql, c)),
];

/// How a source's fields are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Decoding {
    /// A value that does not fit its type makes a bad record.
    #[default]
    Strict,
    /// Such a value is null.
    Lenient,
    /// A number or a time that its type would round makes a bad record too.
    Exact,
}

impl Decoding {
    pub fn is_lenient(self) -> bool {
        self == Self::Lenient
    }

    const fn name(self) -> &'static str {
        match self {
            Self::Strict => "$DECODE",
            Self::Lenient => "$TRY_DECODE",
            Self::Exact => "$EXACT_DECODE",
        }
    }
}

/// How a sink writes times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// With a `T` between the date and the time.
    Iso,
    /// With a space.
    Sql,
}

impl Expr {
    /// The value of type `ty` that the field at `path` spells, or null if the record lacks it.
    pub fn decode(path: &str, ty: &Type, decoding: Decoding) -> Self {
        Self::typed_call(decoding.name(), vec![Self::field(path, ty.clone())], ty.clone())
    }

    /// Its value as a sink writes it. Nothing more can be worked out from that.
    pub fn encode(self, encoding: Encoding) -> Self {
        if !has_time(&self.ty) {
            return self;
        }
        let ty = self.ty.clone();
        Self::typed_call(if encoding == Encoding::Iso { "$ENCODE" } else { "$ENCODE_SQL" }, vec![self], ty)
    }
}

/// The node that decodes `source`, or only the field inside it that `members` lead to.
///
/// The scan finds such a field. The whole is decoded only if it is not an object, as in a cell of CSV.
pub fn decoder(
    source: &Expr,
    members: &[(String, Type)],
    decoding: Decoding,
    compiler: &mut Compiler<'_>,
) -> Result<Term, String> {
    let names: Vec<String> = members.iter().map(|(name, _)| name.clone()).collect();
    let path = [vec![source.to_string()], names.clone()].concat().join(".");
    let (whole, ty) = (source.ty.clone(), members.last().map_or(&source.ty, |(_, ty)| ty));
    let mut terms = vec![compiler.term(source)?];
    if !members.is_empty() {
        terms.insert(0, compiler.term(&Expr::field(&path, ty.clone()))?);
    }
    let site = compiler.site(&[], ty);
    let is_utc = site.zone == TimeZone::UTC;
    let kernel =
        kernel(move |v| {
            let (value, decoded) = match v {
                [Null, row] if !row.is_object() => {
                    let member = |row: Value<'_>, name: &String| {
                        if row.is_null() { Ok(Null) } else { row.member(name)?.unwrap_or(Null).owned() }
                    };
                    (row, decode(row, &whole, &site.zone).and_then(|row| names.iter().try_fold(row, member)))
                }
                _ if decoding == Decoding::Exact => (&v[0], decode_exactly(&v[0], &site.ty, &site.zone)),
                _ => (&v[0], decode(&v[0], &site.ty, &site.zone)),
            };
            decoded.or_else(|fault| {
                if decoding.is_lenient() { Ok(Null) } else { misfit(fault, value, &path, &site.ty) }
            })
        });
    let typed = match ty {
        _ if ty.is_text() => Some(Typed::SameText),
        Type::Timestamp(3..) => Some(Typed::SameTime),
        Type::TimestampLtz(3..) if is_utc => Some(Typed::SameTime),
        _ => ty.is_numeric().then_some(Typed::SameNumber),
    };
    Ok(with_typed_form(Term::call("decode", kernel, true, terms), typed, ty))
}

/// The source that `row` decodes, and how.
pub fn decoded_field(row: &Expr) -> Option<(&Expr, Decoding)> {
    let Kind::Call(name, args) = &row.kind else { return None };
    let decoding =
        [Decoding::Strict, Decoding::Lenient, Decoding::Exact].into_iter().find(|it| it.name() == *name)?;
    matches!(args[0].kind, Kind::Field(_)).then_some((&args[0], decoding))
}

fn decode_exactly<'a>(value: &Value<'a>, ty: &Type, zone: &TimeZone) -> Outcome<'a> {
    let decoded = decode(value, ty, zone)?;
    if is_exact(value, &decoded, ty, zone)? {
        Ok(decoded)
    } else {
        fail("it has more digits than the sample had; declare its type in a script")
    }
}

/// Whether `value` has lost no digits by being `decoded`.
fn is_exact(value: &Value<'_>, decoded: &Value<'_>, ty: &Type, zone: &TimeZone) -> Result<bool, Fault> {
    let is_kept_by = |wider: Type| Ok(stored_nanos(&decode(value, &wider, zone)?) == stored_nanos(decoded));
    match (value, ty) {
        _ if value.is_null() || decoded.is_null() => Ok(true),
        (Int(_), _) if ty.is_numeric() => Ok(true),
        (_, Type::BigInt | Type::Decimal(..)) => {
            let written = if let Text(text) = value {
                Number::parse(text.trim().as_bytes()).ok()
            } else {
                value.number().ok()
            };
            let kept = decoded.number()?;
            // A program may print a float with more digits than its shortest form has.
            Ok(written
                .is_none_or(|written| written.order(&kept).is_eq() || written.to_f64() == kept.to_f64()))
        }
        (_, Type::Timestamp(..9)) => is_kept_by(Type::Timestamp(9)),
        (_, Type::TimestampLtz(..9)) => is_kept_by(Type::TimestampLtz(9)),
        (Value::Nested(_), Type::Array(element)) => {
            let (written, kept) = (value.elements()?, decoded.elements()?);
            written
                .iter()
                .zip(kept.iter())
                .try_fold(true, |all, (a, b)| Ok(all && is_exact(a, b, element, zone)?))
        }
        (Value::Nested(_), Type::Row(fields)) => fields.iter().try_fold(true, |all, (name, ty)| {
            let (written, kept) = (value.member(name)?, decoded.member(name)?);
            Ok(all && is_exact(&written.unwrap_or(Null), &kept.unwrap_or(Null), ty, zone)?)
        }),
        _ => Ok(true),
    }
}

fn stored_nanos(time: &Value<'_>) -> Option<i128> {
    if let Value::Timestamp(nanos) = time { Some(*nanos) } else { instant(time.text().ok()?.as_bytes()) }
}

#[cold]
fn misfit<'a>(fault: Fault, value: &Value<'_>, path: &str, ty: &Type) -> Outcome<'a> {
    let cause = if let Fault::Other(cause) = fault { format!(": {cause}") } else { String::new() };
    fail(format!("the column `{path}` is {ty}, but has {}{cause}", excerpt(stored_text(value).as_bytes())))
}

/// Reads any JSON value as one of type `ty`. An empty cell is null, unless it is text.
#[inline]
fn decode<'a>(value: &Value<'a>, ty: &Type, zone: &TimeZone) -> Outcome<'a> {
    match (value, ty) {
        (Null, _) | (Text(_), Type::Char(_) | Type::Varchar(_)) | (Bool(_), Type::Boolean) => {
            Ok(value.clone())
        }
        (Int(int), _) if ty.is_integer() && number::wrapped(*int, ty) == *int => Ok(Int(*int)),
        (Text(text), _) if text.is_empty() && !ty.is_bytes() => Ok(Null),
        _ if ty.is_temporal() => decode_time(value, ty, zone),
        (_, Type::Double) => number::double(value).map(Value::Double),
        (_, Type::Float) => number::float(value).map(Value::Float),
        (Int(_) | Value::Digits(_), Type::Decimal(..)) => number::fitted(&value.number()?, ty),
        _ => decode_other(value, ty, zone),
    }
}

fn decode_other<'a>(value: &Value<'a>, ty: &Type, zone: &TimeZone) -> Outcome<'a> {
    match (value, ty) {
        (Value::Nested(json), _) if ty.is_text() => Ok(Value::of_text(compact(json))),
        _ if ty.is_text() => Ok(Value::of_text(stored_text(value))),
        _ if ty.is_bytes() => Ok(values::of_bytes(&values::bytes(value)?)),
        (Text(text), Type::Array(_) | Type::Row(_)) => {
            let cells: Vec<_> = text.split(';').map(|cell| value.piece(cell)).collect();
            match ty {
                Type::Row(fields) if fields.len() != cells.len() => Err(Fault::Mismatch),
                Type::Row(fields) => values::row(
                    fields,
                    cells.iter().zip(fields).map(|(cell, (_, ty))| decode(cell, ty, zone)),
                ),
                _ => decode(&Value::List(cells.into()), ty, zone),
            }
        }
        (_, Type::Array(element)) => {
            values::list(value.elements()?.iter().map(|it| decode(it, element, zone)))
        }
        (_, Type::Row(fields)) => {
            let members = value.members()?;
            values::row(
                fields,
                fields.iter().map(|(name, ty)| decode(members.get(name.as_str()).unwrap_or(&Null), ty, zone)),
            )
        }
        _ if let Some((of_keys, of_values)) = ty.entry() => {
            let entries = values::entries(value, &Type::STRING)?;
            values::map(
                entries
                    .iter()
                    .map(|(key, value)| Ok((decode(key, of_keys, zone)?, decode(value, of_values, zone)?))),
            )
        }
        (Text(text), _) => cast::parse(text, ty, zone),
        (Value::Digits(_), _) if ty.is_integer() => cast::parse(&value.number()?.to_string(), ty, zone),
        _ => cast::parse(&stored_text(value), ty, zone),
    }
}

/// Valid JSON with no space between its tokens.
fn compact(json: &[u8]) -> String {
    let parsed = serde_json::from_slice::<serde_json::Value>(json);
    parsed.map_or_else(|_| String::from_utf8_lossy(json).into_owned(), |parsed| parsed.to_string())
}

/// Text with no offset is on the session's clock if it is a `TIMESTAMP_LTZ`. Text with one is taken to UTC.
#[inline]
fn decode_time<'a>(value: &Value<'a>, ty: &Type, zone: &TimeZone) -> Outcome<'a> {
    let nanos = match value {
        _ if *ty == Type::Date && counts_days(value) => {
            return fail("programs count days from different starts, so write a date such as 2024-03-01");
        }
        Text(text) if matches!(ty, Type::Time(_)) => return cast::parse(text, ty, zone),
        Text(text)
            if text.ends_with('Z')
                && let Some(nanos) = instant(text.as_bytes()) =>
        {
            nanos
        }
        Text(text) if let Some(clock) = time::parse_timestamp(text).filter(|_| text.len() > 4) => {
            if matches!(ty, Type::TimestampLtz(_)) { time::to_instant(clock, zone)? } else { clock }
        }
        Text(text) => parse_timestamp(text, &TimeFormat::default()).map_err(with_advice_for_sql)?,
        _ if matches!(ty, Type::Time(_)) => return Err(Fault::Mismatch),
        Int(int) => {
            i128::from(TimeFormat::default().parse(itoa::Buffer::new().format(*int).as_bytes())?)
                * MILLISECOND
        }
        _ => i128::from(TimeFormat::default().parse(stored_text(value).as_bytes())?) * MILLISECOND,
    };
    time::of_nanos(nanos, ty)
}

/// Replaces the end of a `cause` that names the keys of a manifest.
fn with_advice_for_sql(cause: String) -> String {
    match cause.split_once("; ") {
        Some((what, _)) => {
            format!("{what}; declare the column as STRING, and read it with `TO_TIMESTAMP` and a pattern")
        }
        None => cause,
    }
}

/// Whether `value` is a number so small that it counts days, as a spreadsheet's date does.
fn counts_days(value: &Value<'_>) -> bool {
    let number =
        if let Text(text) = value { Number::parse(text.trim().as_bytes()).ok() } else { value.number().ok() };
    number.is_some_and(|number| number.to_f64().abs() < 1e6)
}

fn has_time(ty: &Type) -> bool {
    match ty {
        Type::Array(inner) | Type::Map(_, inner) => has_time(inner),
        Type::Row(fields) => fields.iter().any(|(_, ty)| has_time(ty)),
        _ => ty.is_timestamp() || matches!(ty, Type::Time(1..)),
    }
}

fn encoder(args: &[Expr], encoding: Encoding, compiler: &mut Compiler<'_>) -> Result<Term, String> {
    let ty = args[0].ty.clone();
    let separator = if encoding == Encoding::Iso { b'T' } else { b' ' };
    let typed = ty.is_timestamp().then_some(Typed::TimeText(separator, matches!(ty, Type::TimestampLtz(_))));
    let call =
        Term::call("encode", kernel(move |v| encode(&v[0], &ty, encoding)), false, compiler.terms(args)?);
    Ok(with_typed_form(call.folded(), typed, &args[0].ty))
}

/// A time has no more digits after its seconds than it needs.
pub fn encode<'a>(value: &Value<'a>, ty: &Type, encoding: Encoding) -> Outcome<'a> {
    if !has_time(ty) {
        return Ok(value.clone());
    } else if ty.is_composite() {
        return values::convert_parts(value, ty, ty, &|part, ty, _| encode(part, ty, encoding));
    }
    let stored = match value {
        Value::Timestamp(nanos) => Value::of_text(timestamp_text(*nanos)),
        _ => value.clone(),
    };
    let digits = stored.text()?.trim_end_matches('Z');
    let digits =
        if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits };
    let mark = if matches!(ty, Type::TimestampLtz(_)) { "Z" } else { "" };
    Ok(match (encoding, digits.split_once('T')) {
        (Encoding::Sql, Some((date, time))) => Value::of_text([date, " ", time, mark].concat()),
        _ if mark.is_empty() => stored.piece(digits),
        _ => Value::of_text([digits, mark].concat()),
    })
}
