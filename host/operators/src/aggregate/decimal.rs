//! Exact sums of decimal numbers, for money.

use std::io::Write;

use anyhow::Result;
use wasmill_core::json::Json;

use super::codec::{Decoder, damaged, put_i128};

const MOST_PLACES: u32 = 18;
const ONE: i128 = 10_i128.pow(MOST_PLACES);
/// Terms are below this, so that no number of them that a job can read overflows the sum.
const TERM_LIMIT: i128 = 10_i128.pow(20);

/// A sum of decimals, or one term of it.
#[derive(Clone, Debug, Default)]
pub struct DecimalSum {
    /// The most decimal places that a term was written with. `None` if there is no term.
    places: Option<u8>,
    whole: i128,
    /// In units of 1/[`ONE`]. It is carried into the whole part only for the result.
    fraction: i128,
}

impl DecimalSum {
    /// Reads the digits of a JSON number or string, or says what it should have been.
    pub fn parse(text: &[u8]) -> Result<Self, &'static str> {
        let term = match Json::parse(text) {
            Json::Text(digits) => Self::from_digits(digits.trim()),
            _ => std::str::from_utf8(text).ok().and_then(Self::from_digits),
        };
        term.ok_or("a decimal number with at most 20 digits before the point and 18 after it")
    }

    fn from_digits(digits: &str) -> Option<Self> {
        let (mantissa, exponent) = digits.split_once(['e', 'E']).unwrap_or((digits, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let places = fraction.len() as i64 - i64::from(exponent.parse::<i16>().ok()?);
        let unsigned = whole.strip_prefix(['-', '+']).unwrap_or(whole);
        if places > MOST_PLACES.into() || unsigned.is_empty() && fraction.is_empty() {
            return None;
        }
        let append =
            |units: i128, digit: char| units.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
        let units = unsigned.chars().chain(fraction.chars()).try_fold(0, append)?;
        let units = units.checked_mul(10_i128.checked_pow((i64::from(MOST_PLACES) - places) as u32)?)?;
        let sign = if whole.starts_with('-') { -1 } else { 1 };
        let places = Some(places.max(0) as u8);
        (units < TERM_LIMIT * ONE).then(|| Self {
            places,
            whole: sign * units / ONE,
            fraction: sign * units % ONE,
        })
    }

    pub fn merge(&mut self, other: &Self) {
        self.places = self.places.max(other.places);
        self.whole += other.whole;
        self.fraction += other.fraction;
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.places.map_or(0, |places| places + 1));
        put_i128(self.whole, out);
        put_i128(self.fraction, out);
    }

    pub fn decode(stored: &mut Decoder<'_>) -> Result<Self> {
        let places = stored.array::<1>()?[0].checked_sub(1);
        if places > Some(MOST_PLACES as u8) {
            return Err(damaged());
        }
        Ok(Self { places, whole: stored.i128()?, fraction: stored.i128()? })
    }

    /// Appends it as a JSON number with all its digits.
    pub fn write(&self, out: &mut Vec<u8>) {
        let Some(places) = self.places else { return out.extend_from_slice(b"null") };
        let negative = self.whole + self.fraction.div_euclid(ONE) < 0;
        let (sign, minus) = if negative { (-1, "-") } else { (1, "") };
        let whole = sign * self.whole;
        let fraction = sign * self.fraction;
        // Writing to a vector cannot fail.
        let _ = write!(out, "{minus}{}", whole + fraction.div_euclid(ONE));
        if places > 0 {
            let digits = fraction.rem_euclid(ONE) / 10_i128.pow(MOST_PLACES - u32::from(places));
            let _ = write!(out, ".{digits:0width$}", width = usize::from(places));
        }
    }
}
