//! Arithmetic on numbers, timestamps and durations. Nothing is rounded unless that is asked for.

use super::{Function, plain};
use crate::expr::fraction::Rounding;
use crate::expr::number::Number;
use crate::expr::time::{instants, scaled};
use crate::expr::value::Value::{self, Duration, Int, List, Text, Timestamp};
use crate::expr::value::{Fault, Outcome};

/// The most places that a number can be rounded to.
pub const MOST_PLACES: u32 = 100;

pub const FUNCTIONS: &[Function] = &[
    plain("+", 2..=2, |args| add(&args[0], &args[1])),
    plain("-", 1..=2, subtract),
    plain("*", 2..=2, multiply),
    plain("/", 2..=2, divide),
    plain("%", 2..=2, remainder),
    plain("sum", 1..=1, sum),
    plain(".sum", 1..=1, sum),
    plain("math.abs", 1..=1, |args| if sign(&args[0])? < 0 { subtract(args) } else { Ok(args[0].clone()) }),
    plain("math.sign", 1..=1, |args| sign(&args[0]).map(Int)),
    plain("math.sqrt", 1..=1, square_root),
    plain("math.round", 1..=2, |args| round(args, Rounding::HalfUp)),
    plain("math.floor", 1..=2, |args| round(args, Rounding::Floor)),
    plain("math.ceil", 1..=2, |args| round(args, Rounding::Ceiling)),
    plain("math.trunc", 1..=2, |args| round(args, Rounding::Down)),
];

#[inline]
fn add<'a>(a: &Value<'a>, b: &Value<'a>) -> Outcome<'a> {
    match (a, b) {
        (Int(a), Int(b)) if let Some(sum) = a.checked_add(*b) => Ok(Int(sum)),
        (Text(a), Text(b)) => Ok(Value::of_text([&**a, b].concat())),
        (Duration(a), Duration(b)) => Value::of_duration(Some(a + b)),
        (time, Duration(length)) | (Duration(length), time) => {
            Value::of_timestamp(Some(time.timestamp()? + length))
        }
        _ if a.is_list() => Ok(List(a.elements()?.iter().chain(&*b.elements()?).cloned().collect())),
        _ => Value::of_number(a.number()?.plus(&b.number()?)),
    }
}

fn subtract<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    match args {
        [Int(a), Int(b)] if let Some(difference) = a.checked_sub(*b) => Ok(Int(difference)),
        [Duration(length)] => Ok(Duration(-length)),
        [a, Duration(length)] => add(a, &Duration(-length)),
        [Text(a), Text(b)] if let Some((a, b)) = instants(a, b) => Value::of_duration(Some(a - b)),
        [Timestamp(_), _] | [_, Timestamp(_)] => {
            Value::of_duration(Some(args[0].timestamp()? - args[1].timestamp()?))
        }
        [a, b] => Value::of_number(a.number()?.plus(&b.number()?.negated())),
        _ => Value::of_number(args[0].number()?.negated()),
    }
}

fn multiply<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    match args {
        [Int(a), Int(b)] if let Some(product) = a.checked_mul(*b) => Ok(Int(product)),
        [Duration(length), count] | [count, Duration(length)] => {
            Value::of_duration(scaled(&count.number()?, *length))
        }
        _ => Value::of_number(args[0].number()?.times(&args[1].number()?)),
    }
}

fn by_zero() -> Fault {
    Fault::Other("division by zero".to_owned())
}

fn divide<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    let nanos = |length: &i128| Number::decimal(*length, 0);
    let over = |a: Number, b: Number| a.over(&b).ok_or_else(by_zero);
    match args {
        [Int(a), Int(b)] if a.checked_rem(*b) == Some(0) => Ok(Int(a / b)),
        [Duration(a), Duration(b)] => Value::of_number(over(nanos(a), nanos(b))?),
        [Duration(length), count] => Value::of_duration(scaled(&over(nanos(length), count.number()?)?, 1)),
        _ => Value::of_number(over(args[0].number()?, args[1].number()?)?),
    }
}

fn remainder<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    match args {
        [Int(a), Int(b)] if let Some(rest) = a.checked_rem(*b) => Ok(Int(rest)),
        _ => Value::of_number(args[0].number()?.remainder(&args[1].number()?).ok_or_else(by_zero)?),
    }
}

/// The sum of a list of numbers or of durations. It skips nulls, and is 0 if nothing is left.
fn sum<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    let elements = args[0].elements()?;
    let mut terms = elements.iter().filter(|term| !term.is_null()).peekable();
    let zero = if matches!(terms.peek(), Some(Duration(_))) { Duration(0) } else { Int(0) };
    terms.try_fold(zero.clone(), |total, term| match term.kind() {
        kind if kind == zero.kind() => add(&total, term),
        kind => Err(format!("`sum` needs {} in each element, but one is {kind}", zero.kind()).into()),
    })
}

fn sign(value: &Value<'_>) -> Result<i64, Fault> {
    match value {
        Duration(length) => Ok(length.signum() as i64),
        other => Ok(other.number()?.sign()),
    }
}

fn square_root<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    let root = Number::from_f64(args[0].number()?.to_f64().sqrt());
    Value::of_number(root.ok_or_else(|| "the square root is not a finite number".to_owned())?)
}

fn round<'a>(args: &[Value<'a>], rounding: Rounding) -> Outcome<'a> {
    let places = args.get(1).map_or(Ok(0), Value::integer)?;
    match u32::try_from(places) {
        Ok(places @ ..=MOST_PLACES) => Value::of_number(args[0].number()?.rounded(places, rounding)),
        _ => Err(format!("a number is rounded to 0 to {MOST_PLACES} places, not {places}").into()),
    }
}
