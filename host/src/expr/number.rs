//! Arithmetic on JSON's one kind of number: exact while it can be, and never silently wrong.

use std::cmp::Ordering;

use super::value::Value::{self, Float, Int};
use super::value::{Fault, Outcome};

/// The order of two numbers by their exact values, if both are numbers.
#[inline]
pub fn compare(a: &Value<'_>, b: &Value<'_>) -> Option<Ordering> {
    match (a, b) {
        (Int(a), Int(b)) => Some(a.cmp(b)),
        (Float(a), Float(b)) => a.partial_cmp(b),
        (Int(a), Float(b)) => compare_mixed(*a, *b),
        (Float(a), Int(b)) => compare_mixed(*b, *a).map(Ordering::reverse),
        _ => None,
    }
}

/// Rounding keeps order, so it can only mislead when it makes the two equal.
fn compare_mixed(int: i128, float: f64) -> Option<Ordering> {
    Some((int as f64).partial_cmp(&float)?.then_with(|| int.cmp(&(float as i128))))
}

/// The nearest float, if `value` is a number.
#[inline]
pub fn as_float(value: &Value<'_>) -> Option<f64> {
    match value {
        Int(number) => Some(*number as f64),
        Float(number) => Some(*number),
        _ => None,
    }
}

/// A float that JSON can hold.
#[inline]
pub fn finite(number: f64) -> Outcome<'static> {
    if number.is_finite() {
        return Ok(Float(number));
    }
    Err(Fault::Other("overflow: the result is not a finite number".to_owned()))
}

/// An integer result, which must fit 64 bits.
#[inline]
pub fn integer(number: Option<i128>) -> Outcome<'static> {
    match number.filter(|&number| i64::try_from(number).is_ok()) {
        Some(number) => Ok(Int(number)),
        None => Err(Fault::Other("overflow: the result does not fit a 64-bit integer".to_owned())),
    }
}

/// Applies `exact` to two integers, and `rounded` to any other two numbers.
#[inline]
pub fn combine(
    symbol: &str,
    (a, b): (&Value<'_>, &Value<'_>),
    exact: impl Fn(i128, i128) -> Option<i128>,
    rounded: impl Fn(f64, f64) -> f64,
) -> Outcome<'static> {
    if let (Int(a), Int(b)) = (a, b) {
        return integer(exact(*a, *b));
    }
    match (as_float(a), as_float(b)) {
        (Some(a), Some(b)) => finite(rounded(a, b)),
        _ => Err(Fault::mismatch(symbol, &[a, b])),
    }
}

fn refuse_zero(divisor: &Value<'_>) -> Result<(), Fault> {
    if matches!(divisor, Int(0) | Float(0.0)) {
        return Err(Fault::Other("division by zero".to_owned()));
    }
    Ok(())
}

/// `a / b`, which is an integer only if nothing remains.
pub fn divide(a: &Value<'_>, b: &Value<'_>) -> Outcome<'static> {
    refuse_zero(b)?;
    match (a, b) {
        (Int(a), Int(b)) if a.wrapping_rem(*b) != 0 => Ok(Float(*a as f64 / *b as f64)),
        _ => combine("/", (a, b), i128::checked_div, |a, b| a / b),
    }
}

/// `a % b`, which has the sign of `a`.
pub fn remainder(a: &Value<'_>, b: &Value<'_>) -> Outcome<'static> {
    refuse_zero(b)?;
    combine("%", (a, b), i128::checked_rem, |a, b| a % b)
}

/// The integer that `round` makes of a number.
pub fn whole(name: &str, value: &Value<'_>, round: fn(f64) -> f64) -> Outcome<'static> {
    match value {
        Int(number) => Ok(Int(*number)),
        Float(number) => integer(number.is_finite().then(|| round(*number) as i128)),
        other => Err(Fault::mismatch(name, &[other])),
    }
}
