//! The integers and byte strings that stored accumulators are made of. This can never change.

use anyhow::{Error, Result, anyhow};

use crate::expr::Number;

/// What a stored number starts with. A ranking uses the bytes between them.
const INTEGER: u8 = 0;
const DECIMAL: u8 = 3;
const DIGITS: u8 = 4;

/// Appends a number, seven bits to a byte and the lowest first.
#[inline]
pub fn put_u64(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Appends a number with its sign in the lowest bit, so that one near zero is short.
#[inline]
pub fn put_i64(number: i64, out: &mut Vec<u8>) {
    put_u64(((number << 1) ^ (number >> 63)) as u64, out);
}

/// Appends a number as its low half and what that leaves, which is mostly zero.
#[inline(always)]
pub fn put_i128(number: i128, out: &mut Vec<u8>) {
    let low = number as i64;
    put_i64(low, out);
    put_i64((number.wrapping_sub(low.into()) >> 64) as i64, out);
}

/// Appends bytes after their length.
#[inline]
pub fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_u64(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// Appends a decimal of any size.
#[inline(always)]
pub fn put_number(number: &Number, out: &mut Vec<u8>) {
    match *number {
        Number::Small { units, divisor: 1, scale } => {
            out.push(if scale == 0 { INTEGER } else { DECIMAL });
            put_i128(units, out);
            if scale > 0 {
                put_u64(scale.into(), out);
            }
        }
        _ => {
            out.push(DIGITS);
            put_bytes(number.to_string().as_bytes(), out);
        }
    }
}

/// The error for bytes that this build did not write.
#[cold]
pub fn damaged() -> Error {
    anyhow!("a stored accumulator is damaged")
}

/// What is left to read of a stored value.
pub struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    /// Reads what [`put_u64`] wrote.
    #[inline(always)]
    pub fn u64(&mut self) -> Result<u64> {
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok((*byte).into());
        }
        let mut number = 0;
        for (index, &byte) in self.0.iter().take(10).enumerate() {
            number |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.0 = &self.0[index + 1..];
                return Ok(number);
            }
        }
        Err(damaged())
    }

    /// Reads what [`put_i64`] wrote.
    #[inline(always)]
    pub fn i64(&mut self) -> Result<i64> {
        self.u64().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    /// Reads what [`put_i128`] wrote.
    #[inline(always)]
    pub fn i128(&mut self) -> Result<i128> {
        Ok(i128::from(self.i64()?).wrapping_add(i128::from(self.i64()?) << 64))
    }

    /// Reads what [`put_bytes`] wrote.
    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let len = self.u64()? as usize;
        self.0.split_off(..len).ok_or_else(damaged)
    }

    /// Reads what [`put_number`] wrote.
    #[inline(always)]
    pub fn number(&mut self) -> Result<Number> {
        match self.array()? {
            [INTEGER] => Ok(Number::decimal(self.i128()?, 0)),
            [DECIMAL] => Ok(Number::decimal(self.i128()?, u16::try_from(self.u64()?)?.into())),
            [DIGITS] => Number::parse_sum(self.bytes()?).ok_or_else(damaged),
            _ => Err(damaged()),
        }
    }

    /// Reads bytes that were appended as they are.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or_else(damaged)?;
        self.0 = rest;
        Ok(*array)
    }
}
