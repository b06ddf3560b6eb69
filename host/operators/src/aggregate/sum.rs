//! Exact sums and means.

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
#[derive(Clone, Debug, Default)]
pub struct Sum {
    count: u64,
    integers: i128,
    /// The sum of the other terms, if there are any.
    decimals: Option<Number>,
}

impl Sum {
    #[inline]
    pub fn add_int(&mut self, int: i64) {
        self.count += 1;
        self.integers += i128::from(int);
    }

    #[inline(always)]
    pub fn add_fixed(&mut self, number: Fixed) {
        match &mut self.decimals {
            _ if number.scale == 0 => self.add_int(number.units),
            Some(Number::Small { units, divisor: 1, scale })
                if *scale == u32::from(number.scale) && units.abs() < 1 << 126 =>
            {
                self.count += 1;
                *units += i128::from(number.units);
            }
            _ => self.add(&number.into()),
        }
    }

    pub fn add(&mut self, number: &Number) {
        self.count += 1;
        self.include(number);
    }

    #[inline]
    fn include(&mut self, number: &Number) {
        match &mut self.decimals {
            Some(sum) => *sum = sum.plus(number),
            none => *none = Some(number.clone()),
        }
    }

    #[inline]
    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.integers += other.integers;
        other.decimals.iter().for_each(|decimals| self.include(decimals));
    }

    #[inline]
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        put_u64(self.count, out);
        put_i128(self.integers, out);
        out.push(self.decimals.is_some().into());
        if let Some(decimals) = &self.decimals {
            out.push(DECIMALS);
            put_number(decimals, out);
        }
    }

    #[inline]
    pub fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        self.count = stored.u64()?;
        self.integers = stored.i128()?;
        self.decimals = match (stored.u64()?, stored.0) {
            (0, _) => None,
            (1, [DECIMALS, rest @ ..]) => {
                stored.0 = rest;
                Some(stored.number()?)
            }
            (limbs, _) => Some(decode_binary_sum(limbs, stored)?),
        };
        Ok(())
    }

    /// The sum, if it is of integers and a float holds it exactly, as most are.
    #[inline]
    fn small_total(&self) -> Option<i64> {
        let is_small = self.count > 0 && self.decimals.is_none() && self.integers.unsigned_abs() < 1 << 49;
        is_small.then_some(self.integers as i64)
    }

    fn total(&self) -> Option<Number> {
        let integers = Number::decimal(self.integers, 0);
        (self.count > 0).then(|| self.decimals.iter().fold(integers, |sum, decimals| sum.plus(decimals)))
    }

    /// Appends the sum, which has the places of the term with most.
    #[inline]
    pub fn write_total(&self, out: &mut Vec<u8>) {
        match self.small_total() {
            Some(total) => out.extend_from_slice(itoa::Buffer::new().format(total).as_bytes()),
            None => write(self.total(), out),
        }
    }

    pub fn write_mean(&self, out: &mut Vec<u8>) {
        if let Some(total) = self.small_total() {
            // Writing to a vector cannot fail.
            return drop(serde_json::to_writer(out, &(total as f64 / self.count as f64)));
        }
        let count = Number::decimal(self.count.into(), 0);
        write(self.total().and_then(|total| total.with_point().over(&count)), out);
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
