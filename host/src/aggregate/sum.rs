//! Numbers, and sums of them that are rounded only once, at the end.

use std::cmp::Ordering;

use anyhow::Result;

use super::codec::{Decoder, damaged, put_i128, put_u64};
use crate::json::{Json, parse_int};

/// A finite number.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    /// An integer that fits 64 bits, signed or not.
    Int(i128),
    Float(f64),
}

impl Number {
    /// Reads JSON text, or says what it should have been.
    #[inline(always)]
    pub fn parse(text: &[u8]) -> Result<Self, &'static str> {
        parse_int(text).map_or_else(|| Self::parse_other(text), |int| Ok(Self::Int(int.into())))
    }

    fn parse_other(text: &[u8]) -> Result<Self, &'static str> {
        match Json::parse(text) {
            Json::Float(_) if !text.iter().any(|byte| b".eE".contains(byte)) => {
                let unsigned = String::from_utf8_lossy(text).parse::<u64>();
                unsigned
                    .map(|int| Self::Int(int.into()))
                    .map_err(|_| "an integer that does not overflow 64 bits")
            }
            Json::Float(float) if float.is_finite() => Ok(Self::Float(float)),
            Json::Float(_) => Err("a number that does not overflow a 64-bit float"),
            _ => Err("a number"),
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }

    /// Orders by exact value, and `1` before `1.0`, so that no two spellings tie.
    #[inline]
    pub fn order(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(&b),
            (Self::Float(a), Self::Float(b)) => a.total_cmp(&b),
            (Self::Int(a), Self::Float(b)) => {
                let by_value = (a as f64).total_cmp(&b).then(a.cmp(&(b as i128)));
                by_value.then(Ordering::Less)
            }
            (Self::Float(_), Self::Int(_)) => other.order(self).reverse(),
        }
    }

    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Int(int) => out.extend_from_slice(itoa::Buffer::new().format(int).as_bytes()),
            // Writing to a vector cannot fail. An infinity is written as null.
            Self::Float(float) => drop(serde_json::to_writer(out, &float)),
        }
    }
}

/// The bits from one limb to the next.
const LIMB_BITS: u32 = 32;
/// The limb that counts ones. Those below it reach the smallest float.
const UNIT_LIMB: usize = 34;
/// Enough for the largest float and all carries.
const LIMBS: usize = 72;

/// The exact sum of integers and floats, as one long fixed-point number.
#[derive(Clone, Debug, Default)]
pub struct Sum {
    count: u64,
    integers: i128,
    /// The limbs that floats have touched, by number. Each has room for the carries of 2^42 floats.
    limbs: Vec<(u8, i128)>,
}

impl Sum {
    #[inline]
    pub fn add(&mut self, number: Number) {
        self.count += 1;
        match number {
            Number::Int(int) => self.integers += int,
            Number::Float(float) => {
                let (biased, fraction) =
                    ((float.to_bits() >> 52) as u32 & 0x7ff, float.to_bits() % (1 << 52));
                let mantissa = i128::from(fraction | u64::from(biased != 0) << 52);
                let position = biased.max(1) + UNIT_LIMB as u32 * LIMB_BITS - 1075;
                let amount = mantissa << (position % LIMB_BITS);
                self.add_to_limb((position / LIMB_BITS) as u8, if float < 0.0 { -amount } else { amount });
            }
        }
    }

    fn add_to_limb(&mut self, number: u8, amount: i128) {
        match self.limbs.binary_search_by_key(&number, |limb| limb.0) {
            Ok(index) => self.limbs[index].1 += amount,
            Err(index) => self.limbs.insert(index, (number, amount)),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.integers += other.integers;
        for &(number, amount) in &other.limbs {
            self.add_to_limb(number, amount);
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        (self.count, self.integers) = (0, 0);
        self.limbs.clear();
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        put_u64(self.count, out);
        put_i128(self.integers, out);
        put_u64(self.limbs.len() as u64, out);
        for &(number, amount) in &self.limbs {
            out.push(number);
            put_i128(amount, out);
        }
    }

    #[inline]
    pub fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        (self.count, self.integers) = (stored.u64()?, stored.i128()?);
        self.limbs.clear();
        for _ in 0..stored.u64()? {
            let [number] = stored.array()?;
            if usize::from(number) >= LIMBS {
                return Err(damaged());
            }
            self.limbs.push((number, stored.i128()?));
        }
        Ok(())
    }

    /// The float nearest to the sum.
    fn rounded(&self) -> f64 {
        if self.limbs.is_empty() {
            return self.integers as f64;
        }
        // The digits of `sign` times the sum, and whether that is negative.
        let digits_of = |sign: i128| {
            let mut digits = [0; LIMBS];
            digits[UNIT_LIMB] = sign * self.integers;
            for &(number, amount) in &self.limbs {
                digits[usize::from(number)] += sign * amount;
            }
            let mut carry = 0;
            for digit in &mut digits {
                carry += *digit;
                *digit = i128::from(carry as u32);
                carry >>= LIMB_BITS;
            }
            (digits, carry < 0)
        };
        let (digits, sign) = match digits_of(1) {
            (digits, false) => (digits, 1.0),
            (_, true) => (digits_of(-1).0, -1.0),
        };
        // Three digits hold more bits than a float, and the rest can only break a tie.
        let low = digits.iter().rposition(|&digit| digit != 0).unwrap_or(0).saturating_sub(2);
        let leading = digits[low..low + 3].iter().rev().fold(0, |bits, digit| bits << LIMB_BITS | digit);
        let inexact = i128::from(digits[..low].iter().any(|&digit| digit != 0));
        // The scale may be beyond a float's range, but its square root is not.
        let half_exponent = (low as i64 - UNIT_LIMB as i64) * i64::from(LIMB_BITS / 2);
        let root = f64::from_bits(((1023 + half_exponent) as u64) << 52);
        sign * (leading | inexact) as f64 * root * root
    }

    /// Appends the sum, which is an integer if all its terms were.
    #[inline]
    pub fn write_total(&self, out: &mut Vec<u8>) -> Result<(), &'static str> {
        if self.count == 0 || !self.limbs.is_empty() {
            return self.write_divided(1, out);
        }
        Number::Int(self.integers).write(out);
        i64::try_from(self.integers)
            .map(drop)
            .map_err(|_| "does not fit a 64-bit integer; sum_decimal has more room")
    }

    pub fn write_mean(&self, out: &mut Vec<u8>) -> Result<(), &'static str> {
        self.write_divided(self.count, out)
    }

    fn write_divided(&self, divisor: u64, out: &mut Vec<u8>) -> Result<(), &'static str> {
        if self.count == 0 {
            out.extend_from_slice(b"null");
            return Ok(());
        }
        let quotient = self.rounded() / divisor as f64;
        Number::Float(quotient).write(out);
        if quotient.is_finite() { Ok(()) } else { Err("does not fit a 64-bit float") }
    }
}
