//! The functions that only the planner calls, as it lowers windows, `UNNEST` and aggregates.

use itertools::Itertools;
use wasmill_operators::expr::Value::{Int, Null};
use wasmill_operators::expr::time::MILLISECOND;
use wasmill_operators::expr::{Fault, Number, Outcome, Typed, Value};

use super::rules::Param::{Any, Array, Integer, Temporal};
use super::rules::{Args, Ruling, expected, given};
use super::{Function, Site, plain};
use crate::scalar::values::{self, fail, int, key_name, number, stored_text, time};
use crate::scalar::{Expr, Type};

/// The most windows that one row may be in.
const MOST_WINDOWS: i128 = 100_000;
/// The most copies that a set operation may make of one row.
const MOST_COPIES: i64 = 1_000_000;

const BOUND: Type = Type::Timestamp(3);

pub const FUNCTIONS: &[Function] = &[
    plain(
        "$TUMBLE",
        |a| a.take(&[Temporal, Any, Any], BOUND),
        |site, v| bound(last_start(site, v, &v[1])?.1),
    ),
    plain("$HOP", |a| a.take(&[Temporal, Any, Any, Any], Type::array(BOUND)), hop_starts),
    plain("$CUMULATE", |a| a.take(&[Temporal, Any, Any, Any], Type::array(BOUND)), cumulate_ends),
    plain("$RANGE", |a| a.take(&[Integer], Type::array(Type::BigInt)), range),
    plain("$ENTRIES", entries_type, entries),
    plain("$OR_NULL", |a| a.keep(&[Array]), or_null).on_null(),
    plain(
        "$NOT_NULL",
        given,
        |site, v| if v[0].is_null() { fail(site.keyword(1)) } else { Ok(v[0].clone()) },
    )
    .on_null(),
    plain("$MULTISET", multiset_type, multiset),
    plain("$PACK", |a| a.take(&[Any], Type::STRING), |_, v| Ok(Value::of_text(stored_text(&v[0])))),
    plain("$UNPACK", given, |site, v| values::owned(&Value::parse(v[0].text()?.as_bytes()), &site.ty)),
    plain("$COERCE", given, |site, v| coerce(&v[0], &site.ty))
        .typed(|site| site.ty.is_numeric().then_some(Typed::SameNumber)),
];

impl Expr {
    /// The value of type `ty` that `$PACK` made this text of.
    pub fn unpack(self, ty: &Type) -> Self {
        Self::typed_call("$UNPACK", vec![self], ty.clone())
    }

    /// The same value, but a null makes a bad record, for this `cause`.
    pub fn refusing_null(self, cause: &str) -> Self {
        let ty = self.ty.clone();
        Self::typed_call("$NOT_NULL", vec![self, Self::text(cause)], ty)
    }

    /// The stored form in `ty` of a value that an operator has worked out, such as a sum or a key.
    pub fn coerce(self, ty: &Type) -> Self {
        if ty.is_numeric() || ty.is_composite() {
            Self::typed_call("$COERCE", vec![self], ty.clone())
        } else {
            Self { ty: ty.clone(), ..self }
        }
    }
}

fn coerce<'a>(value: &Value<'a>, ty: &Type) -> Outcome<'a> {
    match (value, ty) {
        (Null, _) => Ok(Null),
        (_, Type::Float | Type::Double) => values::owned(value, ty),
        (Value::Digits(digits), _) => number::fitted(&Number::parse_sum(digits).ok_or(Fault::Mismatch)?, ty),
        _ if ty.is_numeric() => number::fitted(&value.number()?, ty),
        // A key has its members in the order of their names.
        (_, Type::Row(fields)) => {
            let members = value.members()?;
            values::row(
                fields,
                fields.iter().map(|(name, ty)| coerce(members.get(name.as_str()).unwrap_or(&Null), ty)),
            )
        }
        _ if ty.is_composite() => values::convert_parts(value, ty, ty, &|part, ty, _| coerce(part, ty)),
        _ => Ok(value.clone()),
    }
}

fn length(interval: &Value<'_>) -> Result<i128, Fault> {
    let millis = int(interval)?;
    if millis > 0 { Ok(i128::from(millis) * MILLISECOND) } else { fail("a window's length must be positive") }
}

fn bound<'a>(nanos: i128) -> Outcome<'a> {
    Value::of_timestamp(Some(nanos))
}

/// The row's time on the session's clock, and the last multiple of `period` past the offset that is not after it.
fn last_start(site: &Site, values: &[Value<'_>], period: &Value<'_>) -> Result<(i128, i128), Fault> {
    let clock = time::clock(&values[0], &site.args[0], &site.zone)?;
    let offset = i128::from(int(&values[values.len() - 1])?) * MILLISECOND;
    Ok((clock, clock - (clock - offset).rem_euclid(length(period)?)))
}

/// The `count` times that are `step` apart and end with `last`.
fn bounds<'a>(last: i128, step: i128, count: i128) -> Outcome<'a> {
    if count > MOST_WINDOWS {
        return fail(format!("a row may be in at most {MOST_WINDOWS} windows, not {count}"));
    }
    values::list((0..count).rev().map(|back| bound(last - back * step)))
}

fn hop_starts<'a>(site: &Site, values: &[Value<'a>]) -> Outcome<'a> {
    let (size, slide) = (length(&values[1])?, length(&values[2])?);
    let (clock, last) = last_start(site, values, &values[2])?;
    bounds(last, slide, (last + size - clock + slide - 1).div_euclid(slide))
}

fn cumulate_ends<'a>(site: &Site, values: &[Value<'a>]) -> Outcome<'a> {
    let (size, step) = (length(&values[1])?, length(&values[2])?);
    let (clock, start) = last_start(site, values, &values[1])?;
    bounds(start + size, step, (start + size - clock + step - 1) / step)
}

fn range<'a>(_: &Site, values: &[Value<'a>]) -> Outcome<'a> {
    match int(&values[0])? {
        count @ ..=MOST_COPIES => Ok(Value::List((0..count).map(Int).collect())),
        count => fail(format!("a row may have at most {MOST_COPIES} copies, not {count}")),
    }
}

/// An array, or one null if it has nothing.
fn or_null<'a>(_: &Site, values: &[Value<'a>]) -> Outcome<'a> {
    let is_empty = values[0].is_null() || values[0].elements()?.is_empty();
    if is_empty { values::list([Ok(Null)]) } else { Ok(values[0].clone()) }
}

pub fn entries_type(args: &mut Args) -> Ruling {
    let ty = args.keep(&[Any])?;
    let (key, value) = match (&ty, ty.entry()) {
        (Type::Array(element), _) => (&Type::Int, &**element),
        (_, Some(entry)) => entry,
        _ => return expected("an array, a map or a multiset"),
    };
    Ok(Type::array(Type::Row(vec![("key".to_owned(), key.clone()), ("value".to_owned(), value.clone())])))
}

pub fn entries<'a>(site: &Site, values: &[Value<'a>]) -> Outcome<'a> {
    let pairs = match site.args[0].entry() {
        Some((key, _)) => values::entries(&values[0], key)?,
        None => (1..).map(Int).zip(values[0].elements()?.iter().cloned()).collect(),
    };
    let entry = |(key, value)| Value::Object([("key".into(), key), ("value".into(), value)].into());
    Ok(Value::List(pairs.into_iter().map(entry).collect()))
}

fn multiset_type(args: &mut Args) -> Ruling {
    let Type::Array(element) = args.keep(&[Array])? else { return expected("an array") };
    Ok(Type::Multiset(element))
}

fn multiset<'a>(_: &Site, values: &[Value<'a>]) -> Outcome<'a> {
    let elements = values[0].elements()?;
    let counted =
        elements.iter().filter(|element| !element.is_null()).map(key_name).sorted().dedup_with_count();
    Ok(Value::Object(counted.map(|(count, name)| (name, Int(count as i64))).collect()))
}
