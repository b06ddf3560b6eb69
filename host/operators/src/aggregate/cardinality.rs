//! Approximate distinct counts: HyperLogLog with 2^14 registers, so a standard error of 0.8%.
//!
//! It is written out here because its stored form may never change, and because it must be a
//! function of the set of values alone.

use anyhow::Result;

use super::codec::{Decoder, damaged, put_bytes, put_u64};
use super::distinct::Member;

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
const RANK_BITS: u32 = 6;
const TOP_RANK: usize = 64 - INDEX_BITS as usize + 1;
/// Up to this many values are listed, which is smaller than the registers and all but exact.
const MOST_LISTED: usize = 2048;

/// At most one of the two is in use.
#[derive(Clone, Debug, Default)]
pub struct Cardinality {
    /// Sorted. Each is the high bits of a hash, over the rank that it gives its register.
    listed: Vec<u32>,
    registers: Vec<u8>,
}

impl Cardinality {
    pub fn add(&mut self, member: Member) {
        let hash = xxhash_rust::xxh3::xxh3_64(&member.0);
        let rank = ((hash << INDEX_BITS).leading_zeros() + 1).min(TOP_RANK as u32);
        self.add_entry((hash >> (32 + RANK_BITS) << RANK_BITS) as u32 | rank);
    }

    fn add_entry(&mut self, entry: u32) {
        if let Some(register) = self.registers.get_mut((entry >> (32 - INDEX_BITS)) as usize) {
            *register = (*register).max((entry % (1 << RANK_BITS)) as u8);
        } else if let Err(place) = self.listed.binary_search(&entry) {
            self.listed.insert(place, entry);
            if self.listed.len() > MOST_LISTED {
                self.use_registers();
            }
        }
    }

    fn use_registers(&mut self) {
        self.registers.resize(REGISTERS, 0);
        while let Some(entry) = self.listed.pop() {
            self.add_entry(entry);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if !other.registers.is_empty() {
            self.use_registers();
            self.registers.iter_mut().zip(&other.registers).for_each(|(a, &b)| *a = b.max(*a));
        }
        other.listed.iter().for_each(|&entry| self.add_entry(entry));
    }

    pub fn clear(&mut self) {
        self.listed.clear();
        self.registers.clear();
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_u64(self.listed.len() as u64, out);
        out.extend(self.listed.iter().flat_map(|entry| entry.to_le_bytes()));
        put_bytes(&self.registers, out);
    }

    pub fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        self.clear();
        for _ in 0..stored.u64()? {
            self.listed.push(u32::from_le_bytes(stored.array()?));
        }
        self.registers.extend_from_slice(stored.bytes()?);
        if matches!(self.registers.len(), 0 | REGISTERS) { Ok(()) } else { Err(damaged()) }
    }

    /// Ertl's estimator, which needs no table of biases. Its correction for full registers is left
    /// out, since that takes some 2^50 values to matter.
    pub fn estimate(&self) -> u64 {
        if self.registers.is_empty() {
            return self.listed.len() as u64;
        }
        let mut by_rank = [0_u32; TOP_RANK + 1];
        self.registers.iter().for_each(|&rank| by_rank[usize::from(rank).min(TOP_RANK)] += 1);
        let filled = by_rank[1..].iter().rev().fold(0.0, |sum, &count| (sum + f64::from(count)) / 2.0);
        let registers = REGISTERS as f64;
        let mut power = f64::from(by_rank[0]) / registers;
        let mut empty = power;
        for doubling in 0..32 {
            power *= power;
            empty += power * f64::from(1_u32 << doubling);
        }
        (registers * registers / (2.0 * std::f64::consts::LN_2) / (filled + registers * empty)).round() as u64
    }
}
