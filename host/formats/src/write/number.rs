//! The digits of a JSON number, which decide the types that can hold it.

use bigdecimal::{BigDecimal, RoundingMode};
use wasmill_core::column::MAX_PRECISION;
use wasmill_core::json::Fixed;

/// A double tells apart all numbers of this many digits, and is written with at most two more.
pub const DOUBLE_DIGITS: i64 = 15;

/// A decimal that keeps fewer of a number's digits than this is no approximation of it.
const FEWEST_KEPT: i64 = 9;

const POWERS_OF_TEN: [i128; MAX_PRECISION as usize + 1] = {
    let mut powers = [1; MAX_PRECISION as usize + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// A number, as `mantissa × 10^exponent` with no zero at the mantissa's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    /// `None` if it has more than [`MAX_PRECISION`] digits.
    mantissa: Option<i128>,
    exponent: i64,
    /// The length of the mantissa.
    pub digits: i64,
}

impl Number {
    /// Reads a number in JSON's form. Any other value gives `None`.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        unsigned.first().filter(|first| first.is_ascii_digit())?;
        let mut mantissa = 0_i128;
        let mut digits = 0;
        let mut exponent = 0_i64;
        let mut zeros = 0;
        let mut is_fraction = false;
        for (at, &byte) in unsigned.iter().enumerate() {
            exponent -= i64::from(is_fraction && byte.is_ascii_digit());
            match byte {
                b'0' => zeros += i64::from(digits > 0),
                b'1'..=b'9' => {
                    digits += zeros + 1;
                    if digits <= MAX_PRECISION.into() {
                        mantissa = mantissa * POWERS_OF_TEN[zeros as usize + 1] + i128::from(byte - b'0');
                    }
                    zeros = 0;
                }
                b'.' => is_fraction = true,
                b'e' | b'E' => {
                    // An exponent past this range is too large for any type.
                    let written = str::from_utf8(&unsigned[at + 1..]).ok()?.parse().unwrap_or(i32::MAX);
                    exponent += i64::from(written);
                    break;
                }
                _ => return None,
            }
        }
        let sign = if unsigned.len() < text.len() { -1 } else { 1 };
        Some(Self {
            mantissa: (digits <= MAX_PRECISION.into()).then_some(sign * mantissa),
            exponent: if digits == 0 { 0 } else { exponent + zeros },
            digits,
        })
    }

    /// How many digits it needs before the point.
    pub fn whole_digits(self) -> i64 {
        (self.digits + self.exponent).max(0)
    }

    /// How many digits it needs after the point.
    pub fn scale(self) -> i64 {
        (-self.exponent).max(0)
    }

    /// Its value times `10^scale`, if that is a whole number of at most `precision` digits.
    pub fn scaled(self, precision: u8, scale: u8) -> Option<i128> {
        let shift = u32::try_from(self.exponent + i64::from(scale)).ok()?;
        let mantissa = self.mantissa.filter(|_| self.digits + i64::from(shift) <= precision.into())?;
        Some(mantissa * POWERS_OF_TEN[shift as usize])
    }
}

/// The value of JSON text, if it is exactly a 64-bit integer.
pub fn integer(text: &[u8]) -> Option<i64> {
    decimal(text, MAX_PRECISION, 0)?.try_into().ok()
}

/// The value of JSON text times `10^scale`, if that is a whole number of at most `precision` digits.
#[inline]
pub fn decimal(text: &[u8], precision: u8, scale: u8) -> Option<i128> {
    if let Some(Fixed { units, scale: own }) = Fixed::parse(text)
        && let Some(shift) = scale.checked_sub(own)
        && let Some(room) = precision.checked_sub(shift)
    {
        let [limit, factor] = [room, shift].map(|exponent| POWERS_OF_TEN[usize::from(exponent)]);
        return (i128::from(units).abs() < limit).then(|| i128::from(units) * factor);
    }
    Number::parse(text)?.scaled(precision, scale)
}

/// The value of JSON text times `10^scale`, if a decimal holds it, or at least its first digits.
pub fn nearest_decimal(text: &[u8], precision: u8, scale: u8) -> Option<i128> {
    decimal(text, precision, scale).or_else(|| {
        let number = Number::parse(text)?;
        let kept = number.digits + number.exponent + i64::from(scale);
        let exact =
            (FEWEST_KEPT..=precision.into()).contains(&kept).then(|| BigDecimal::parse_bytes(text, 10))??;
        let rounded = exact.with_scale_round(scale.into(), RoundingMode::HalfEven);
        Number::parse(rounded.to_plain_string().as_bytes())?.scaled(precision, scale)
    })
}

/// The double that is nearest to JSON text, if that is a number within the range of doubles.
pub fn nearest_double(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.parse().ok().filter(|double: &f64| double.is_normal())
}

/// The value of JSON text, if the nearest double gives all its digits back.
pub fn double(text: &[u8]) -> Option<f64> {
    let number = Number::parse(text)?;
    let double: f64 = str::from_utf8(text).ok()?.parse().ok()?;
    let is_written = |again: String| Number::parse(again.as_bytes()) == Some(number);
    // Printers give the shortest digits, breaking ties in either way, or a fixed count as C's `%.17g` does.
    let is_kept = (number.digits <= DOUBLE_DIGITS && double.is_normal())
        || serde_json::to_string(&double).is_ok_and(is_written)
        || is_written(format!("{double:e}"))
        || ((1..=DOUBLE_DIGITS + 2).contains(&number.digits)
            && is_written(format!("{double:.*e}", number.digits as usize - 1)));
    is_kept.then_some(double)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_is_exact_or_refused() {
        for (text, expected) in [
            ("0", Some(0)),
            ("-0.000e999", Some(0)),
            ("-19.90", Some(-1990)),
            ("1.5e2", Some(15_000)),
            ("100E-4", Some(1)),
            ("999.99", Some(99_999)),
            ("1000", None),
            ("0.001", None),
            ("1e99999999999999999999", None),
            ("\"1\"", None),
        ] {
            assert_eq!(decimal(text.as_bytes(), 5, 2), expected, "{text}");
        }
    }

    #[test]
    fn every_double_is_one_and_a_longer_number_is_not() {
        let mut rng = fastrand::Rng::with_seed(1);
        for value in (0..5000).map(|_| f64::from_bits(rng.u64(..))).filter(|value| value.is_finite()) {
            for text in
                [serde_json::to_string(&value).unwrap(), format!("{value:e}"), format!("{value:.16e}")]
            {
                assert_eq!(double(text.as_bytes()), Some(value), "{text}");
            }
        }
        for text in ["9007199254740993", "1.234567890123456789", "1e400", "1e-400"] {
            assert_eq!(double(text.as_bytes()), None, "{text}");
        }
    }
}
