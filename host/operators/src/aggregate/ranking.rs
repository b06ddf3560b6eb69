//! The least or the greatest values.

use std::cmp::Ordering;

use anyhow::Result;
use smallvec::SmallVec;
use wasmill_core::json::write_string;

use super::codec::{Decoder, damaged, put_bytes, put_number, put_u64};
use crate::expr::{Number, text_order};

/// In the stored form, what starts a value that `put_number` did not write.
const FLOAT_OF_0_1_0: u8 = 1;
const TEXT: u8 = 2;
const MIXED: u8 = 255;

/// A value that is to be ranked.
#[derive(Clone, Copy)]
pub enum Rank<'a> {
    Number(&'a Number),
    Text(&'a [u8]),
}

#[derive(Clone, Debug)]
enum Ranked {
    Number(Number),
    Text(SmallVec<[u8; 24]>),
}

impl Ranked {
    fn rank(&self) -> Rank<'_> {
        match self {
            Self::Number(number) => Rank::Number(number),
            Self::Text(text) => Rank::Text(text),
        }
    }

    /// Its order with a value of its own kind. Spellings of one value, such as `1` and `1.0`, tie.
    #[inline]
    fn order(&self, other: Rank<'_>) -> Option<Ordering> {
        match (self, other) {
            (Self::Number(a), Rank::Number(b)) => Some(a.order(b)),
            (Self::Text(a), Rank::Text(b)) => Some(text_order(a, b)),
            _ => None,
        }
    }

    /// Breaks a tie, so that the order of arrival does not.
    fn order_of_spelling(&self, other: Rank<'_>) -> Ordering {
        match (self, other) {
            (Self::Number(a), Rank::Number(b)) => a.places().cmp(&b.places()),
            (Self::Text(a), Rank::Text(b)) => a[..].cmp(b),
            _ => Ordering::Equal,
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
    /// Whether it has met both numbers and text, which have no order between them.
    pub is_mixed: bool,
}

impl Ranking {
    pub fn least() -> Self {
        Self { worse: Ordering::Greater, ..Self::greatest(1) }
    }

    pub fn greatest(limit: usize) -> Self {
        Self { worse: Ordering::Less, limit, values: Vec::new(), is_mixed: false }
    }

    pub fn best(&self) -> Option<Rank<'_>> {
        self.values.first().map(Ranked::rank)
    }

    /// `Greater` if `rank` is better than all so far, and `Equal` if it ties with the best.
    pub fn standing(&self, rank: Rank<'_>) -> Ordering {
        match self.values.first().and_then(|best| best.order(rank)) {
            Some(Ordering::Equal) => Ordering::Equal,
            Some(order) if order != self.worse => Ordering::Less,
            _ => Ordering::Greater,
        }
    }

    #[inline]
    pub fn add(&mut self, rank: Rank<'_>) {
        let place = self.values.partition_point(|kept| match kept.order(rank) {
            Some(order) => order.then_with(|| kept.order_of_spelling(rank)) != self.worse,
            None => {
                self.is_mixed = true;
                true
            }
        });
        if place < self.limit {
            self.values.truncate(self.limit - 1);
            let value = match rank {
                Rank::Number(number) => Ranked::Number(number.clone()),
                Rank::Text(text) => Ranked::Text(SmallVec::from_slice(text)),
            };
            self.values.insert(place, value);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.is_mixed |= other.is_mixed;
        other.values.iter().for_each(|value| self.add(value.rank()));
    }

    pub fn clear(&mut self) {
        self.values.clear();
        self.is_mixed = false;
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        if self.is_mixed {
            return out.extend([1, MIXED]);
        }
        put_u64(self.values.len() as u64, out);
        for value in &self.values {
            match value {
                Ranked::Number(number) => put_number(number, out),
                Ranked::Text(text) => {
                    out.push(TEXT);
                    put_bytes(text, out);
                }
            }
        }
    }

    pub fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        self.clear();
        for _ in 0..stored.u64()? {
            let mut rest = Decoder(stored.0);
            match rest.array()? {
                [MIXED] => self.is_mixed = true,
                [TEXT] => self.values.push(Ranked::Text(SmallVec::from_slice(rest.bytes()?))),
                [FLOAT_OF_0_1_0] => {
                    let number = Number::from_f64(f64::from_le_bytes(rest.array()?));
                    self.values.push(Ranked::Number(number.ok_or_else(damaged)?));
                }
                _ => {
                    self.values.push(Ranked::Number(stored.number()?));
                    continue;
                }
            }
            *stored = rest;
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
