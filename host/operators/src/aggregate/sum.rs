//! Exact sums and means.

use std::borrow::Cow;

use anyhow::Result;
use wasmill_core::json::Fixed;

use super::codec::{Decoder, damaged, put_i128, put_number, put_u64};
use crate::expr::Number;

/// In the stored form, marks the sum of the terms that are no 64-bit integers. Any other byte there
/// numbers a limb of the binary sum that 0.1.0 kept of them.
const DECIMALS: u8 = 255;
/// The limb that counts ones. Each limb counts 2^32 of the one before.
const UNIT_LIMB: u8 = 34;
const LIMBS: u8 = 72;

/// The sum of numbers as they were written.
#[derive(Clone, Debug)]
pub enum Sum {
    /// Most sums fit 64 bits at the scale of the term with most places.
    Short {
        count: u64,
        units: i64,
        scale: u8,
    },
    Long(Box<Long>),
}

/// Any sum, in the parts of the stored form.
#[derive(Clone, Debug)]
pub struct Long {
    count: u64,
    integers: i128,
    /// The sum of the other terms, if there are any.
    decimals: Option<Number>,
}

impl Default for Sum {
    #[inline]
    fn default() -> Self {
        Self::Short { count: 0, units: 0, scale: 0 }
    }
}

impl Long {
    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.integers += other.integers;
        if let Some(number) = &other.decimals {
            self.decimals =
                Some(self.decimals.as_ref().map_or_else(|| number.clone(), |sum| sum.plus(number)));
        }
    }

    fn total(&self) -> Option<Number> {
        let integers = Number::decimal(self.integers, 0);
        (self.count > 0).then(|| self.decimals.iter().fold(integers, |sum, decimals| sum.plus(decimals)))
    }
}

impl Sum {
    #[inline(always)]
    pub fn add_fixed(&mut self, number: Fixed) {
        self.add_short(1, number);
    }

    /// Adds the sum of so many `terms`.
    #[inline(always)]
    fn add_short(&mut self, terms: u64, number: Fixed) {
        if let Self::Short { count, units, scale } = self
            && let Some(sum) = (Fixed { units: *units, scale: *scale }).checked_add(number)
        {
            (*count, *units, *scale) = (*count + terms, sum.units, sum.scale);
        } else {
            self.merge_long(&Self::Short { count: terms, units: number.units, scale: number.scale });
        }
    }

    pub fn add(&mut self, number: &Number) {
        match number.fixed().filter(|fixed| fixed.scale > 0) {
            Some(fixed) => self.add_fixed(fixed),
            None => self.lengthen().merge(&Long { count: 1, integers: 0, decimals: Some(number.clone()) }),
        }
    }

    #[inline]
    pub fn merge(&mut self, other: &Self) {
        match *other {
            Self::Short { count, units, scale } => self.add_short(count, Fixed { units, scale }),
            Self::Long(_) => self.merge_long(other),
        }
    }

    #[inline(never)]
    fn merge_long(&mut self, other: &Self) {
        self.lengthen().merge(&other.parts());
    }

    #[inline(always)]
    fn parts(&self) -> Cow<'_, Long> {
        match *self {
            Self::Short { count, units, scale: 0 } => {
                Cow::Owned(Long { count, integers: units.into(), decimals: None })
            }
            Self::Short { count, units, scale } => {
                Cow::Owned(Long { count, integers: 0, decimals: Some(Fixed { units, scale }.into()) })
            }
            Self::Long(ref long) => Cow::Borrowed(long),
        }
    }

    fn lengthen(&mut self) -> &mut Long {
        if let Self::Short { .. } = self {
            *self = Self::Long(Box::new(self.parts().into_owned()));
        }
        let Self::Long(long) = self else { unreachable!("it was just made long") };
        long
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        let Long { count, integers, decimals } = &*self.parts();
        put_u64(*count, out);
        put_i128(*integers, out);
        out.push(decimals.is_some().into());
        if let Some(decimals) = decimals {
            out.push(DECIMALS);
            put_number(decimals, out);
        }
    }

    #[inline(always)]
    pub fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        let count = stored.u64()?;
        let integers = stored.i128()?;
        let decimals = match (stored.u64()?, stored.0) {
            (0, _) => None,
            (1, [DECIMALS, rest @ ..]) => {
                stored.0 = rest;
                Some(stored.number()?)
            }
            (limbs, _) => Some(decode_binary_sum(limbs, stored)?),
        };
        let short = match &decimals {
            None => integers.try_into().ok().map(|units| Fixed { units, scale: 0 }),
            Some(decimals) => decimals.fixed().filter(|fixed| fixed.scale > 0 && integers == 0),
        };
        *self = match short {
            Some(Fixed { units, scale }) => Self::Short { count, units, scale },
            None => Self::Long(Box::new(Long { count, integers, decimals })),
        };
        Ok(())
    }

    /// Appends the sum, which has the places of the term with most.
    #[inline]
    pub fn write_total(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Short { count: 1.., units, scale: 0 } => {
                out.extend_from_slice(itoa::Buffer::new().format(units).as_bytes());
            }
            Self::Short { count: 1.., units, scale } => Number::from(Fixed { units, scale }).write(out),
            _ => write(self.parts().total(), out),
        }
    }

    pub fn write_mean(&self, out: &mut Vec<u8>) {
        let parts = self.parts();
        // A float holds most sums of integers exactly.
        if parts.count > 0 && parts.decimals.is_none() && parts.integers.unsigned_abs() < 1 << 49 {
            // Writing to a vector cannot fail.
            return drop(serde_json::to_writer(out, &(parts.integers as i64 as f64 / parts.count as f64)));
        }
        let count = Number::decimal(parts.count.into(), 0);
        write(parts.total().and_then(|total| total.with_point().over(&count)), out);
    }
}

fn write(number: Option<Number>, out: &mut Vec<u8>) {
    match number {
        Some(number) => number.write(out),
        None => out.extend_from_slice(b"null"),
    }
}

/// Reads 0.1.0's sum of floats. Where a decimal of 15 digits is within their error, it is that.
#[cold]
fn decode_binary_sum(limbs: u64, stored: &mut Decoder<'_>) -> Result<Number> {
    let base = Number::from(1_i64 << 32);
    let mut exact = Number::from(0_i64);
    for _ in 0..limbs {
        let [limb @ ..LIMBS] = stored.array::<1>()? else { return Err(damaged()) };
        let amount = Number::decimal(stored.i128()?, 0);
        let raised = (UNIT_LIMB..limb).fold(amount, |amount, _| amount.times(&base));
        let term = (limb..UNIT_LIMB).try_fold(raised, |amount, _| amount.over(&base));
        exact = exact.plus(&term.ok_or_else(damaged)?);
    }
    let float = exact.to_f64();
    let short: f64 = format!("{float:.14e}").parse()?;
    let is_near = (short - float).abs() <= float.abs() * f64::EPSILON;
    Ok(Number::from_f64(if is_near { short } else { float }).unwrap_or(exact))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_is_exact_in_either_form_and_through_its_stored_one() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut short = 0;
        for _ in 0..3000 {
            let mut parts = [Sum::default(), Sum::default()];
            let mut exact = Number::from(0_i64);
            for _ in 0..rng.usize(1..6) {
                let units = rng.i64(..) >> [0, 1, 50, 50][rng.usize(..4)];
                let term = Fixed { units, scale: [0, 0, 1, 2, 18][rng.usize(..5)] };
                exact = exact.plus(&term.into());
                let part = &mut parts[rng.usize(..2)];
                part.add_fixed(term);
                let mut stored = Vec::new();
                part.encode(&mut stored);
                part.decode(&mut Decoder(&stored)).unwrap();
            }
            let [mut sum, other] = parts;
            sum.merge(&other);
            let mut total = Vec::new();
            sum.write_total(&mut total);
            assert_eq!(String::from_utf8(total).unwrap(), exact.to_string());
            short += usize::from(matches!(sum, Sum::Short { .. }));
        }
        assert!((500..2500).contains(&short), "{short}");
    }
}
