//! The members of distinct sets that are kept one to a cell.
//!
//! A cell's value is the member's mask. Over a changelog, the number of records follows for each bit that is set.

use anyhow::Result;
use smallvec::SmallVec;
use wasmill_core::state::Table;

use super::accumulator::Accumulators;
use super::codec::{Decoder, put_u64};
use super::distinct::Member;
use crate::key_state::{KeyState, join};

/// The name of their table, which is ordered.
pub const TABLE: &str = "members";

/// Marks a slot's number where it stands for a set's, in the `sub` of a term of a distinct sum.
pub(super) const TERMS: usize = 1 << 15;

/// The `sub` of a member of set number `set`, in an overflow area.
pub fn sub_of(area: i64, set: usize, member: Member) -> SmallVec<[u8; 32]> {
    let mut sub = join(area, &(set as u16).to_be_bytes());
    sub.extend_from_slice(&member.0);
    sub
}

/// The set and the member in a `sub`, after its overflow area.
pub fn address_of(sub: &[u8]) -> Result<(usize, Member)> {
    let mut sub = Decoder(sub);
    Ok((u16::from_be_bytes(sub.array()?).into(), Member(sub.array()?)))
}

/// The mask in a cell, which is 0 if there is none.
pub fn mask_of(stored: Option<&[u8]>) -> Result<u64> {
    stored.map_or(Ok(0), |stored| Decoder(stored).u64())
}

/// In the order of their cells, in which those are quickest to find.
pub fn in_order<T>(members: impl Iterator<Item = (Member, T)>) -> SmallVec<[(Member, T); 2]> {
    let mut members: SmallVec<_> = members.collect();
    members.sort_unstable_by_key(|(member, _): &(Member, T)| u128::from_be_bytes(member.0));
    members
}

impl Accumulators {
    /// Moves the members of the sets to an overflow area, and returns how many cells that has made.
    pub fn move_members(&mut self, table: Table, area: i64, state: &mut KeyState<'_>) -> Result<u64> {
        let (mut encoded, mut cells) = (Vec::new(), 0);
        for (index, set) in self.sets().enumerate() {
            for (member, mask) in in_order(set.members.drain()) {
                let sub = sub_of(area, index, member);
                let known = mask_of(state.get(table, &sub)?)?;
                if mask & !known != 0 {
                    set.count_moved(mask & !known);
                    encoded.clear();
                    put_u64(mask | known, &mut encoded);
                    state.put(table, &sub, &encoded)?;
                    cells += u64::from(known == 0);
                }
            }
        }
        Ok(cells)
    }
}

/// For each bit of a set's masks, the records of a changelog that have one member.
#[derive(Default)]
pub struct Counts(SmallVec<[u64; 4]>);

impl Counts {
    /// Those of one record.
    pub fn of_mask(mask: u64) -> Self {
        Self((0..u64::BITS - mask.leading_zeros()).map(|bit| mask >> bit & 1).collect())
    }

    /// Those of a cell, or of no record if there is none.
    pub fn decode(stored: Option<&[u8]>) -> Result<Self> {
        let Some(mut stored) = stored.map(Decoder) else { return Ok(Self::default()) };
        let mut counts = Self::of_mask(stored.u64()?);
        for count in counts.0.iter_mut().filter(|count| **count > 0) {
            *count = stored.u64()?;
        }
        Ok(counts)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_u64(self.mask_above(0), out);
        self.0.iter().filter(|&&count| count > 0).for_each(|&count| put_u64(count, out));
    }

    /// Those of a set whose bits are these of its own.
    pub(super) fn with_bits(&self, bits: &[Option<usize>]) -> Self {
        Self(bits.iter().map(|bit| bit.and_then(|bit| self.0.get(bit)).copied().unwrap_or(0)).collect())
    }

    /// The bits that more than so many records have.
    pub fn mask_above(&self, records: u64) -> u64 {
        self.0.iter().rev().fold(0, |mask, &count| mask << 1 | u64::from(count > records))
    }

    /// Adds `other`, or with a `sign` of -1 takes it away.
    pub fn add(&mut self, other: &Self, sign: i64) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        for (count, &other) in self.0.iter_mut().zip(&other.0) {
            *count = count.saturating_add_signed(sign * other as i64);
        }
    }
}
