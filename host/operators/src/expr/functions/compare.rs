//! Equality and order. Numbers and text are never compared silently.

use std::borrow::Cow;
use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::{ANY, Function, on_null, plain};
use crate::expr::time::{instants, is_year_last, sort_key, spelt_nanos, text_order};
use crate::expr::value::Value::{self, Bool, Duration, Int, List, Null, Text, Timestamp};
use crate::expr::value::{Fault, Outcome};

pub const FUNCTIONS: &[Function] = &[
    plain("==", 2..=2, |args| equal(&args[0], &args[1]).map(Bool)),
    plain("!=", 2..=2, |args| equal(&args[0], &args[1]).map(|is_equal| Bool(!is_equal))),
    plain("<", 2..=2, |args| Ok(Bool(order(&args[0], &args[1])?.is_lt()))),
    plain("<=", 2..=2, |args| Ok(Bool(order(&args[0], &args[1])?.is_le()))),
    plain(">", 2..=2, |args| Ok(Bool(order(&args[0], &args[1])?.is_gt()))),
    plain(">=", 2..=2, |args| Ok(Bool(order(&args[0], &args[1])?.is_ge()))),
    on_null("== null", 1..=1, |args| Ok(Bool(args[0].is_null()))),
    on_null("in", 2..=2, |args| contains(&args[1], &args[0])),
    plain("math.greatest", 1..=ANY, |args| extreme(args, Greater)),
    plain("math.least", 1..=ANY, |args| extreme(args, Less)),
    plain(".max", 1..=1, |args| extreme(args, Greater)),
    plain(".min", 1..=1, |args| extreme(args, Less)),
    plain(".sort", 1..=1, |args| {
        sorted(args[0].elements()?.iter().map(|each| (each.clone(), each.clone())).collect())
    }),
];

#[inline]
fn order(a: &Value<'_>, b: &Value<'_>) -> Result<Ordering, Fault> {
    Ok(match (a, b) {
        (Int(a), Int(b)) => a.cmp(b),
        (Text(a), Text(b)) if is_year_last(a.as_bytes()) && is_year_last(b.as_bytes()) => {
            return Err(no_order(a));
        }
        (Text(a), Text(b)) => text_order(a.as_bytes(), b.as_bytes()),
        (Bool(a), Bool(b)) => a.cmp(b),
        (Duration(a), Duration(b)) => a.cmp(b),
        (Timestamp(_), _) | (_, Timestamp(_)) => a.timestamp()?.cmp(&b.timestamp()?),
        (Text(_), other) | (other, Text(_)) if other.is_number() => return Err(Fault::NumberWithText),
        _ => a.number()?.order(&b.number()?),
    })
}

#[cold]
fn no_order(date: &str) -> Fault {
    let fix = "read each with `timestamp(x, {\"format\": \"%d/%m/%Y\"})`";
    format!("dates such as {date:?} have no order as text; {fix}").into()
}

/// Whether both are the same value. Inside lists and objects, null equals null.
#[inline]
fn equal(a: &Value<'_>, b: &Value<'_>) -> Result<bool, Fault> {
    match (a, b) {
        (Int(a), Int(b)) => Ok(a == b),
        (Text(a), Text(b)) => Ok(a == b || instants(a, b).is_some_and(|(a, b)| a == b)),
        _ => equal_in_general(a, b),
    }
}

fn equal_in_general(a: &Value<'_>, b: &Value<'_>) -> Result<bool, Fault> {
    let is_ordered = |value: &Value<'_>| value.is_number() || matches!(value, Text(_));
    match (a, b) {
        (Null, other) | (other, Null) => Ok(other.is_null()),
        (Bool(a), Bool(b)) => Ok(a == b),
        (Timestamp(_) | Duration(_), _) | (_, Timestamp(_) | Duration(_)) => Ok(order(a, b)?.is_eq()),
        _ if is_ordered(a) && is_ordered(b) => Ok(order(a, b)?.is_eq()),
        _ if a.is_list() && b.is_list() => {
            let these = a.elements()?;
            let those = b.elements()?;
            Ok(these.len() == those.len() && all_equal(these.iter().zip(&*those))?)
        }
        _ if a.is_object() && b.is_object() => {
            let these = a.members()?;
            let those = b.members()?;
            Ok(these.keys().eq(those.keys()) && all_equal(these.values().zip(those.values()))?)
        }
        _ => Ok(false),
    }
}

fn all_equal<'v>(mut pairs: impl Iterator<Item = (&'v Value<'v>, &'v Value<'v>)>) -> Result<bool, Fault> {
    pairs.try_fold(true, |so_far, (a, b)| Ok(so_far && equal(a, b)?))
}

/// `wanted in container`. As with `||`, a match outweighs a fault.
fn contains<'a>(container: &Value<'a>, wanted: &Value<'a>) -> Outcome<'a> {
    if container.is_null() || container.is_object() && wanted.is_null() {
        return Ok(Null);
    } else if container.is_object() {
        return Ok(Bool(container.member(wanted.text()?)?.is_some()));
    }
    let mut outcome = Ok(if wanted.is_null() { Null } else { Bool(false) });
    for element in &*container.elements()? {
        match equal(wanted, element) {
            Ok(true) => return Ok(Bool(true)),
            Ok(false) => {}
            Err(fault) => outcome = Err(fault),
        }
    }
    outcome
}

/// The greatest or least of the arguments, or of the elements of one list that are not null.
fn extreme<'a>(args: &[Value<'a>], wanted: Ordering) -> Outcome<'a> {
    let values = match args {
        [list] if !list.is_number() => list.elements()?,
        _ => Cow::Borrowed(args),
    };
    let mut best = &Null;
    for value in values.iter().filter(|value| !value.is_null()) {
        if best.is_null() || order(value, best)? == wanted {
            best = value;
        }
    }
    Ok(best.clone())
}

/// The list of each pair's second value, in the order of the first. Nulls come last.
pub fn sorted<'a>(mut pairs: Vec<(Value<'a>, Value<'a>)>) -> Outcome<'a> {
    let first = pairs.iter().map(|(key, _)| key).find(|key| !key.is_null()).cloned().unwrap_or(Null);
    let nanos_of = |key: &Value<'_>| spelt_nanos(key.text().ok()?.as_bytes());
    // A sort needs one order for all keys, so texts go by their value only if each has one.
    let is_by_value = pairs.iter().all(|(key, _)| key.is_null() || nanos_of(key).is_some());
    for (key, _) in pairs.iter_mut().filter(|(key, _)| !key.is_null()) {
        if key.kind() != first.kind() || key.is_list() || key.is_object() {
            return Err(format!("`sort` does not apply to {} and {}", first.kind(), key.kind()).into());
        }
        match key {
            Text(_) if is_by_value => *key = nanos_of(key).map_or(Null, Duration),
            Text(text) if is_year_last(text.as_bytes()) => return Err(no_order(text)),
            Text(text) => *key = Value::of_text(String::from_utf8_lossy(&sort_key(text.as_bytes()))),
            Value::Digits(_) => *key = Value::Number(key.number()?),
            _ => {}
        }
    }
    pairs.sort_by(|(a, _), (b, _)| match (a, b) {
        (Text(a), Text(b)) => a.cmp(b),
        (Null, _) | (_, Null) => a.is_null().cmp(&b.is_null()),
        _ => order(a, b).unwrap_or(Equal),
    });
    Ok(List(pairs.into_iter().map(|(_, value)| value).collect()))
}
