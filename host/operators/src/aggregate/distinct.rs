//! Exact sets of distinct values.

use anyhow::Result;
use hashbrown::HashMap;
use smallvec::{SmallVec, smallvec};
use wasmill_core::key::rank;

use super::codec::{Decoder, damaged, put_bytes, put_u64};

/// Stands for a value: its canonical text padded with zeros, or if that is too long, 127 bits of its
/// BLAKE3 hash. The hash's last bit is set, which tells the two apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Member(pub [u8; 16]);

impl Member {
    #[inline]
    pub(super) fn of(canonical: &[u8]) -> Self {
        if canonical.len() < size_of::<Self>() {
            return Self(rank(canonical).to_be_bytes());
        }
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&blake3::hash(canonical).as_bytes()[..16]);
        bytes[15] |= 1;
        Self(bytes)
    }

    /// Its bytes without the zeros at their end.
    #[inline]
    pub fn unpadded(&self) -> &[u8] {
        &self.0[..self.0.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
    }
}

/// The values of one field. Each has a mask, with a bit for each aggregate that counts it.
#[derive(Clone, Debug)]
pub struct Set {
    /// The members that are kept here, with their masks.
    pub members: HashMap<Member, u64>,
    /// By bit, the members that the owner has moved out.
    pub moved: SmallVec<[u64; 4]>,
    /// The bits whose aggregates lack some of the records.
    pub(super) partial: u64,
}

impl Set {
    pub(super) fn new(bits: usize) -> Self {
        Self { members: HashMap::new(), moved: smallvec![0; bits], partial: 0 }
    }

    /// The set whose bits are these of its own, and partial where it has none. `moved` does the same to a mask.
    pub(super) fn with_bits(&self, bits: &[Option<usize>], moved: impl Fn(u64) -> u64) -> Self {
        let members = self.members.iter().map(|(&member, &mask)| (member, moved(mask)));
        let all = u64::MAX >> (u64::BITS as usize - bits.len());
        Self {
            members: members.filter(|&(_, mask)| mask != 0).collect(),
            moved: bits.iter().map(|bit| bit.map_or(0, |bit| self.moved[bit])).collect(),
            partial: all & !moved(!self.partial),
        }
    }

    #[inline]
    pub(super) fn add(&mut self, member: Member, mask: u64) {
        *self.members.entry(member).or_default() |= mask;
    }

    /// Counts a member that the owner keeps elsewhere. It must not have the same bits here.
    pub fn count_moved(&mut self, mask: u64) {
        for (bit, count) in self.moved.iter_mut().enumerate() {
            *count += mask >> bit & 1;
        }
    }

    /// Undoes [`Set::count_moved`].
    pub fn uncount_moved(&mut self, mask: u64) {
        for (bit, count) in self.moved.iter_mut().enumerate() {
            *count -= mask >> bit & 1;
        }
    }

    pub(super) fn count(&self, bit: usize) -> u64 {
        self.moved[bit] + self.members.values().map(|mask| mask >> bit & 1).sum::<u64>()
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (&member, &mask) in &other.members {
            self.add(member, mask);
        }
        self.moved.iter_mut().zip(&other.moved).for_each(|(count, other)| *count += other);
        self.partial |= other.partial;
    }

    /// Forgets every member, but not that it lacks some.
    pub fn clear(&mut self) {
        self.members.clear();
        // Clearing and visiting take time by the capacity, so one large set must not slow all later ones.
        self.members.shrink_to(128);
        self.moved.fill(0);
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        self.moved.iter().for_each(|&count| put_u64(count, out));
        put_u64(self.members.len() as u64, out);
        for (member, &mask) in &self.members {
            put_bytes(member.unpadded(), out);
            put_u64(mask, out);
        }
    }

    pub(super) fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        self.clear();
        for count in &mut self.moved {
            *count = stored.u64()?;
        }
        for _ in 0..stored.u64()? {
            let mut bytes = [0; 16];
            let unpadded = stored.bytes()?;
            bytes.get_mut(..unpadded.len()).ok_or_else(damaged)?.copy_from_slice(unpadded);
            self.add(Member(bytes), stored.u64()?);
        }
        Ok(())
    }
}
