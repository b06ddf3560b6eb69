//! The least or the greatest values.

use std::cmp::Ordering;

use anyhow::Result;
use smallvec::SmallVec;

use super::codec::{Decoder, damaged, put_bytes, put_i128, put_u64};
use super::sum::Number;
use crate::json::write_string;

/// Numbers come before text, and text is in the order of its code points.
#[derive(Clone, Debug)]
enum Ranked {
    Number(Number),
    Text(SmallVec<[u8; 24]>),
}

impl Ranked {
    #[inline]
    fn order_with_number(&self, number: Number) -> Ordering {
        match self {
            Self::Number(kept) => kept.order(number),
            Self::Text(_) => Ordering::Greater,
        }
    }

    fn order_with_text(&self, text: &[u8]) -> Ordering {
        match self {
            Self::Number(_) => Ordering::Less,
            Self::Text(kept) => kept[..].cmp(text),
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Number(number) => number.write(out),
            Self::Text(text) => write_string(&String::from_utf8_lossy(text), out),
        }
    }
}

/// The best few values so far, the best first.
#[derive(Clone, Debug)]
pub struct Ranking {
    /// How a worse value compares with a better one.
    worse: Ordering,
    limit: usize,
    values: Vec<Ranked>,
}

impl Ranking {
    pub fn least() -> Self {
        Self { worse: Ordering::Greater, limit: 1, values: Vec::new() }
    }

    pub fn greatest(limit: usize) -> Self {
        Self { worse: Ordering::Less, limit, values: Vec::new() }
    }

    #[inline]
    pub fn add_number(&mut self, number: Number) {
        self.offer(|kept| kept.order_with_number(number), || Ranked::Number(number));
    }

    pub fn add_text(&mut self, text: &[u8]) {
        self.offer(|kept| kept.order_with_text(text), || Ranked::Text(SmallVec::from_slice(text)));
    }

    #[inline]
    fn offer(&mut self, order: impl Fn(&Ranked) -> Ordering, make: impl FnOnce() -> Ranked) {
        let place = self.values.partition_point(|kept| order(kept) != self.worse);
        if place < self.limit {
            self.values.truncate(self.limit - 1);
            self.values.insert(place, make());
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for value in &other.values {
            match value {
                Ranked::Number(number) => self.add_number(*number),
                Ranked::Text(text) => self.add_text(text),
            }
        }
    }

    pub fn clear(&mut self) {
        self.values.clear();
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_u64(self.values.len() as u64, out);
        for value in &self.values {
            match value {
                Ranked::Number(Number::Int(int)) => {
                    out.push(0);
                    put_i128(*int, out);
                }
                Ranked::Number(Number::Float(float)) => {
                    out.push(1);
                    out.extend_from_slice(&float.to_le_bytes());
                }
                Ranked::Text(text) => {
                    out.push(2);
                    put_bytes(text, out);
                }
            }
        }
    }

    pub fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        self.values.clear();
        for _ in 0..stored.u64()? {
            self.values.push(match stored.array()? {
                [0] => Ranked::Number(Number::Int(stored.i128()?)),
                [1] => Ranked::Number(Number::Float(f64::from_le_bytes(stored.array()?))),
                [2] => Ranked::Text(SmallVec::from_slice(stored.bytes()?)),
                _ => return Err(damaged()),
            });
        }
        Ok(())
    }

    pub fn write_best(&self, out: &mut Vec<u8>) {
        match self.values.first() {
            Some(best) => best.write(out),
            None => out.extend_from_slice(b"null"),
        }
    }

    pub fn write_all(&self, out: &mut Vec<u8>) {
        out.push(b'[');
        for (index, value) in self.values.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            value.write(out);
        }
        out.push(b']');
    }
}
