//! Reads the digits of valid JSON numbers, eight at a time.

use std::cmp::Ordering;

use super::grammar::ONES;

/// An exact number as it was written: `1.50` has 150 units at scale 2. Its scale is at most 18.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fixed {
    /// Its digits, with its sign.
    pub units: i64,
    /// How many of them follow the point.
    pub scale: u8,
}

const MOST_DIGITS: usize = 17;
const POWERS_OF_TEN: [i64; MOST_DIGITS + 2] = {
    let mut powers = [1; MOST_DIGITS + 2];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

impl Fixed {
    /// The value of valid JSON text, if that is a number of up to 17 digits with no exponent, and not minus zero.
    #[inline(always)]
    pub fn parse(text: &[u8]) -> Option<Self> {
        match text {
            [b'0'..=b'9', ..]
                if text.len() <= MOST_DIGITS
                    && let Some(units) = parse_digits(text) =>
            {
                Some(Self { units, scale: 0 })
            }
            [b'0'..=b'9' | b'-', ..] => Self::parse_other(text),
            _ => None,
        }
    }

    /// The order of their values, in which `1` and `1.0` tie.
    #[inline(always)]
    pub fn order(self, other: Self) -> Ordering {
        if self.scale == other.scale {
            return self.units.cmp(&other.units);
        }
        let widened = |a: Self, b: Self| i128::from(a.units) * i128::from(b.divisor());
        widened(self, other).cmp(&widened(other, self))
    }

    /// Their sum at the greater scale, unless that overflows.
    #[inline(always)]
    pub fn checked_add(self, other: Self) -> Option<Self> {
        if self.scale == other.scale {
            return Some(Self { units: self.units.checked_add(other.units)?, ..self });
        }
        let scale = self.scale.max(other.scale);
        let aligned = |it: Self| it.units.checked_mul(POWERS_OF_TEN[usize::from(scale - it.scale)]);
        Some(Self { units: aligned(self)?.checked_add(aligned(other)?)?, scale })
    }

    /// Their product, unless that overflows.
    #[inline(always)]
    pub fn checked_mul(self, other: Self) -> Option<Self> {
        let scale =
            Some(self.scale + other.scale).filter(|&scale| usize::from(scale) < POWERS_OF_TEN.len())?;
        Some(Self { units: self.units.checked_mul(other.units)?, scale })
    }

    /// Ten to the power of its scale.
    #[inline(always)]
    pub fn divisor(self) -> i64 {
        POWERS_OF_TEN[usize::from(self.scale)]
    }

    /// The nearest float, if one division finds it.
    #[inline(always)]
    pub fn quick_f64(self) -> Option<f64> {
        // Both operands are then exact, so the quotient is rounded once.
        (self.units.unsigned_abs() < 1 << 53).then(|| self.units as f64 / self.divisor() as f64)
    }

    fn parse_other(text: &[u8]) -> Option<Self> {
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let mut units: i64 = 0;
        let mut scale = 0;
        for (at, &byte) in digits.iter().enumerate().take(MOST_DIGITS + 1) {
            match byte {
                b'0'..=b'9' => units = units * 10 + i64::from(byte - b'0'),
                b'.' => scale = digits.len() - at - 1,
                _ => return None,
            }
        }
        let is_negative = digits.len() < text.len();
        let fits = digits.len() - usize::from(scale > 0) <= MOST_DIGITS && !(is_negative && units == 0);
        fits.then_some(Self { units: if is_negative { -units } else { units }, scale: scale as u8 })
    }
}

/// The value of valid JSON text, if that is an integer that fits.
#[inline(always)]
pub fn parse_int(text: &[u8]) -> Option<i64> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if digits.len() > 18 {
        return std::str::from_utf8(text).ok()?.parse().ok();
    }
    let magnitude = parse_digits(digits)?;
    Some(if digits.len() < text.len() { -magnitude } else { magnitude })
}

/// The value of up to 18 bytes, if they are all digits.
#[inline(always)]
fn parse_digits(digits: &[u8]) -> Option<i64> {
    // Two overlapping loads, shifted over leading zeros, spare a loop whose length cannot be foreseen.
    match (digits.len(), digits.first_chunk(), digits.last_chunk()) {
        (count @ 4..=8, Some(&head), Some(&tail)) => {
            let [head, tail] = [head, tail].map(|four| u64::from(u32::from_le_bytes(four)));
            eight_digits(behind_zeros(head, count) & 0xffff_ffff | tail << 32)
        }
        (count @ 9..=16, ..) => {
            let [head, tail] =
                [digits.first_chunk()?, digits.last_chunk()?].map(|&word| u64::from_le_bytes(word));
            Some(eight_digits(behind_zeros(head, count - 8))? * 100_000_000 + eight_digits(tail)?)
        }
        _ => digits
            .iter()
            .try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + i64::from(digit - b'0'))),
    }
}

/// The value of the 1 to 16 digits from `start` on, which end within 23 bytes.
#[inline(always)]
pub(super) fn digits_at(text: &[u8; 32], start: usize, count: usize) -> i64 {
    let word = |at: usize| u64::from_le_bytes(std::array::from_fn(|byte| text[at % 16 + byte])) ^ ZEROS;
    if count <= 8 {
        join_digits(word(start) << (64 - 8 * count))
    } else {
        join_digits(word(start) << (128 - 8 * count)) * 100_000_000 + join_digits(word(start + count - 8))
    }
}

const ZEROS: u64 = ONES * b'0' as u64;

/// The first 1 to 8 characters of `word` at its end, with zeros before them.
#[inline(always)]
fn behind_zeros(word: u64, count: usize) -> u64 {
    ((word ^ ZEROS) << (64 - 8 * count)) ^ ZEROS
}

#[inline(always)]
fn eight_digits(word: u64) -> Option<i64> {
    let digits = word ^ ZEROS;
    ((digits | digits.wrapping_add(ONES * 6)) & (ONES * 0xf0) == 0).then(|| join_digits(digits))
}

/// Joins neighbouring digits, then pairs, then fours, all within one word.
#[inline(always)]
fn join_digits(digits: u64) -> i64 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fixed_number_keeps_its_scale_and_has_at_most_17_digits() {
        let parse = |text: &str| Fixed::parse(text.as_bytes()).map(|it| (it.units, it.scale));
        assert_eq!(["0", "-7", "1.50", "-0.001"].map(parse), [(0, 0), (-7, 0), (150, 2), (-1, 3)].map(Some));
        assert_eq!(parse("99999999999999999"), Some((99_999_999_999_999_999, 0)));
        assert_eq!(parse("-9.9999999999999999"), Some((-99_999_999_999_999_999, 16)));
        for text in [
            "-0",
            "-0.0",
            "1e3",
            "100000000000000000",
            "1.00000000000000000",
            "1234567890123456.7e1",
            "\"1\"",
            "null",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
