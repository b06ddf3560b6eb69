//! Exact sums and means.

use std::borrow::Cow;

use anyhow::Result;
use wasmill_core::json::Fixed;

use super::codec::{Decoder, damaged, put_i128, put_number, put_u64};
use crate::expr::Number;

/// In the stored form, marks the sum of the terms that are no 64-bit integers. Any other byte there
/// numbers a limb of the binary sum that 0.1.0 kept of them.
const DECIMALS: u8 = 255;
/// In that place, marks the counts of the terms that are not finite. The rest of the sum follows them.
const NOT_FINITE: u8 = 254;
/// How those terms are written, since JSON has no such numbers.
const SPELLINGS: [&[u8]; 3] = [br#""NaN""#, br#""Infinity""#, br#""-Infinity""#];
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
#[derive(Clone, Debug, Default)]
pub struct Long {
    count: u64,
    integers: i128,
    /// The sum of the other terms, if there are any.
    decimals: Option<Number>,
    /// How many terms have each of the [`SPELLINGS`].
    not_finite: [u64; 3],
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
        self.not_finite = std::array::from_fn(|index| self.not_finite[index] + other.not_finite[index]);
        if let Some(number) = &other.decimals {
            self.decimals =
                Some(self.decimals.as_ref().map_or_else(|| number.clone(), |sum| sum.plus(number)));
        }
    }

    fn subtract(&mut self, term: &Self) {
        let decimals = term.decimals.clone().map(Number::negated);
        self.merge(&Self { integers: -term.integers, decimals, ..Self::default() });
        self.count -= term.count;
        self.not_finite = std::array::from_fn(|index| self.not_finite[index] - term.not_finite[index]);
    }

    /// What floats would add up to, if that is not finite.
    fn overflow(&self) -> Option<&'static [u8]> {
        match self.not_finite {
            [0, 0, 0] => None,
            [0, _, 0] => Some(SPELLINGS[1]),
            [0, 0, _] => Some(SPELLINGS[2]),
            _ => Some(SPELLINGS[0]),
        }
    }

    fn total(&self) -> Option<Number> {
        let integers = Number::decimal(self.integers, 0);
        (self.count > 0).then(|| self.decimals.iter().fold(integers, |sum, decimals| sum.plus(decimals)))
    }
}

impl From<Fixed> for Sum {
    #[inline]
    fn from(Fixed { units, scale }: Fixed) -> Self {
        Self::Short { count: 1, units, scale }
    }
}

impl From<Number> for Sum {
    fn from(number: Number) -> Self {
        match number.fixed() {
            Some(fixed) => fixed.into(),
            None => Self::Long(Box::new(Long { count: 1, decimals: Some(number), ..Long::default() })),
        }
    }
}

impl Sum {
    /// The sum of one term, or what that should have been.
    pub fn of_json(json: &[u8]) -> Result<Self, &'static str> {
        match SPELLINGS.map(|spelling| u64::from(spelling == json)) {
            [0, 0, 0] => Number::of_json(json).map(Self::from),
            not_finite => Ok(Self::Long(Box::new(Long { count: 1, not_finite, ..Long::default() }))),
        }
    }

    /// Whether `term` may be one of its terms.
    pub fn may_hold(&self, term: &Self) -> bool {
        let (sum, term) = (self.parts(), term.parts());
        sum.count > 0 && sum.not_finite.iter().zip(term.not_finite).all(|(&held, wanted)| held >= wanted)
    }

    /// Takes away a term that it [may hold](Sum::may_hold). Its places stay until the last term goes.
    #[inline]
    pub fn subtract(&mut self, term: &Self) {
        if let (Self::Short { count: count @ 2.., units, scale }, &Self::Short { units: less, scale: at, .. }) =
            (&mut *self, term)
            && let Some(negated) = less.checked_neg().map(|units| Fixed { units, scale: at })
            && let Some(rest) = (Fixed { units: *units, scale: *scale }).checked_add(negated)
        {
            (*count, *units, *scale) = (*count - 1, rest.units, rest.scale);
        } else if self.parts().count > 1 {
            self.lengthen().subtract(&term.parts());
        } else {
            *self = Self::default();
        }
    }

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
                Cow::Owned(Long { count, integers: units.into(), ..Long::default() })
            }
            Self::Short { count, units, scale } => {
                Cow::Owned(Long { count, decimals: Some(Fixed { units, scale }.into()), ..Long::default() })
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
    /// How many values it has added up.
    pub fn terms(&self) -> u64 {
        self.parts().count
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let Long { count, integers, decimals, not_finite } = &*self.parts();
        put_u64(*count, out);
        put_i128(*integers, out);
        if *not_finite != [0; 3] {
            out.extend([1, NOT_FINITE]);
            not_finite.iter().for_each(|&count| put_u64(count, out));
        }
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
        let mut not_finite = [0; 3];
        if let [1, NOT_FINITE, rest @ ..] = stored.0 {
            stored.0 = rest;
            not_finite = [stored.u64()?, stored.u64()?, stored.u64()?];
        }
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
        *self = match short.filter(|_| not_finite == [0; 3]) {
            Some(Fixed { units, scale }) => Self::Short { count, units, scale },
            None => Self::Long(Box::new(Long { count, integers, decimals, not_finite })),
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
            Self::Long(ref long) if let Some(spelling) = long.overflow() => out.extend_from_slice(spelling),
            _ => write(self.parts().total(), out),
        }
    }

    pub fn write_mean(&self, out: &mut Vec<u8>) {
        let parts = self.parts();
        if let Some(spelling) = parts.overflow() {
            return out.extend_from_slice(spelling);
        }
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
