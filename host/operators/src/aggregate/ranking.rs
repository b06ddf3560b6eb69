//! The least or the greatest values.

use std::cmp::Ordering;

use anyhow::Result;
use smallvec::SmallVec;
use wasmill_core::json::write_string;

use super::codec::{Decoder, damaged, put_bytes, put_number, put_u64};
use crate::expr::{Number, text_order};
use crate::sort_key::{self, BELOW_NUMBERS};

/// In the stored form, what starts a value that `put_number` did not write.
const FLOAT_OF_0_1_0: u8 = 1;
const TEXT: u8 = 2;
const BOOLEAN: u8 = 5;
const MIXED: u8 = 255;
/// A value that is to be ranked.
#[derive(Clone, Copy)]
pub enum Rank<'a> {
    Number(&'a Number),
    Text(&'a [u8]),
    /// Only under the binary collation, where it is below all other values.
    Boolean(bool),
}

impl Rank<'_> {
    /// Their order, unless they have none. Spellings of one value, such as `1` and `1.0`, tie.
    #[inline]
    fn order(self, other: Self, is_binary: bool) -> Option<Ordering> {
        Some(match (self, other) {
            (Self::Number(a), Self::Number(b)) => a.order(b),
            (Self::Text(a), Self::Text(b)) if is_binary => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => text_order(a, b),
            _ if !is_binary => return None,
            (Self::Boolean(a), Self::Boolean(b)) => a.cmp(&b),
            (Self::Boolean(_), _) => Ordering::Less,
            (_, Self::Boolean(_)) => Ordering::Greater,
            (Self::Text(text), _) => text.cmp(BELOW_NUMBERS).then(Ordering::Less),
            (_, Self::Text(text)) => BELOW_NUMBERS.cmp(text).then(Ordering::Greater),
        })
    }

    /// Appends bytes that sort in that order.
    pub fn put_key(self, is_binary: bool, out: &mut Vec<u8>) {
        match self {
            Self::Number(number) => sort_key::put_number(number, out),
            Self::Text(text) => sort_key::put_text(text, is_binary, out),
            Self::Boolean(value) => sort_key::put_boolean(value, out),
        }
    }

    /// Breaks a tie, so that the order of arrival does not.
    fn order_of_spelling(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => a.places().cmp(&b.places()),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            _ => Ordering::Equal,
        }
    }

    /// Appends bytes that sort in that order.
    pub fn put_spelling(self, is_binary: bool, out: &mut Vec<u8>) {
        match self {
            Self::Number(number) => out.extend((number.places().unwrap_or(0) as u16).to_be_bytes()),
            Self::Text(text) if !is_binary => sort_key::put_bytes(text, out),
            _ => {}
        }
    }
}

#[derive(Clone, Debug)]
enum Ranked {
    Number(Number),
    Text(SmallVec<[u8; 24]>),
    Boolean(bool),
}

impl Ranked {
    fn rank(&self) -> Rank<'_> {
        match self {
            Self::Number(number) => Rank::Number(number),
            Self::Text(text) => Rank::Text(text),
            Self::Boolean(value) => Rank::Boolean(*value),
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Number(number) => number.write(out),
            Self::Text(text) => write_string(&String::from_utf8_lossy(text), out),
            Self::Boolean(value) => out.extend_from_slice(if *value { b"true" } else { b"false" }),
        }
    }
}

/// The best few values so far, the best first.
#[derive(Clone, Debug)]
pub struct Ranking {
    /// How a worse value compares with a better one.
    worse: Ordering,
    limit: usize,
    values: SmallVec<[Ranked; 1]>,
    is_binary: bool,
    /// Whether it has met both numbers and text, which have no order between them.
    pub is_mixed: bool,
}

impl Ranking {
    pub fn least(is_binary: bool) -> Self {
        Self { worse: Ordering::Greater, ..Self::greatest(1, is_binary) }
    }

    pub fn greatest(limit: usize, is_binary: bool) -> Self {
        Self { worse: Ordering::Less, limit, values: SmallVec::new(), is_binary, is_mixed: false }
    }

    pub fn best(&self) -> Option<Rank<'_>> {
        self.values.first().map(Ranked::rank)
    }

    /// `Greater` if `rank` is better than all so far, and `Equal` if it ties with the best.
    pub fn standing(&self, rank: Rank<'_>) -> Ordering {
        match self.values.first().and_then(|best| best.rank().order(rank, self.is_binary)) {
            Some(Ordering::Equal) => Ordering::Equal,
            Some(order) if order != self.worse => Ordering::Less,
            _ => Ordering::Greater,
        }
    }

    #[inline]
    pub fn add(&mut self, rank: Rank<'_>) {
        let place = self.values.partition_point(|kept| match kept.rank().order(rank, self.is_binary) {
            Some(order) => order.then_with(|| kept.rank().order_of_spelling(rank)) != self.worse,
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
                Rank::Boolean(value) => Ranked::Boolean(value),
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
                Ranked::Boolean(value) => out.extend([BOOLEAN, u8::from(*value)]),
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
                [BOOLEAN] => self.values.push(Ranked::Boolean(rest.array()? == [1])),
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
