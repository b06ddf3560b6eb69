//! Exact distinct counts whose cost for a record does not grow with the number of values.
//!
//! Each value has a cell that lists the buckets in which it was seen. A bucket only counts its
//! values by their *gap*: how many buckets earlier each was seen before. The values of a range of
//! buckets are then those occurrences whose gap leads out of the range.

use anyhow::Result;
use smallvec::SmallVec;
use wasmill_core::state::Table;

use super::figures::Figures;
use crate::aggregate::Member;
use crate::key_state::KeyState;

/// The gap of a value that no figure which covers this occurrence has seen before.
pub const FIRST: u32 = u32::MAX;

/// An occurrence as it is stored: its bucket and its gap, little-endian. A cell holds them in order.
type Entry = [u8; 12];

fn entry(bucket: i64, gap: u32) -> Entry {
    let mut entry = [0; 12];
    entry[..8].copy_from_slice(&bucket.to_le_bytes());
    entry[8..].copy_from_slice(&gap.to_le_bytes());
    entry
}

fn bucket_of(entry: &Entry) -> i64 {
    i64::from_le_bytes(std::array::from_fn(|index| entry[index]))
}

fn gap_of(entry: &Entry) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|index| entry[8 + index]))
}

/// The buckets that a cell lists.
pub fn buckets_in(value: &[u8]) -> impl Iterator<Item = i64> {
    value.as_chunks().0.iter().map(bucket_of)
}

/// The number of a cell's set, and its value unless only a hash of that is kept.
pub fn describe_sub(sub: &[u8]) -> Option<(usize, Option<serde_json::Value>)> {
    let (set, member) = sub.split_first_chunk()?;
    Some((u16::from_be_bytes(*set).into(), serde_json::from_slice(member).ok()))
}

/// A value's first occurrence in a bucket.
#[derive(Clone, Copy)]
pub struct Occurrence {
    /// The nearest earlier bucket in which it was seen.
    pub before: Option<i64>,
    /// The nearest later one.
    pub after: Option<i64>,
}

/// How storing a [`Occurrence`] changes the buckets' counts.
pub struct Recount {
    /// The gap of the new occurrence.
    pub gap: u32,
    /// The next occurrence's bucket, with its old gap and its new one.
    pub next: Option<(i64, u32, u32)>,
}

/// The cell of the value that the present record has for one set.
#[derive(Default)]
pub struct Occurrences {
    /// The set's number, big-endian, and then the value's member without its padding.
    sub: SmallVec<[u8; 18]>,
    entries: Vec<Entry>,
    /// What the record adds, if it has a value that its bucket has not had.
    pub new: Option<Occurrence>,
}

impl Occurrences {
    /// Looks up a value of set number `set` that a record of `bucket` has.
    pub fn find(
        &mut self,
        state: &mut KeyState<'_>,
        table: Table,
        set: usize,
        member: Member,
        bucket: i64,
    ) -> Result<()> {
        self.sub.clear();
        self.sub.extend((set as u16).to_be_bytes());
        self.sub.extend_from_slice(member.unpadded());
        // Expired occurrences are older than any bucket that is read, so they change no figure.
        let stored: &[Entry] = state.get(table, &self.sub)?.unwrap_or_default().as_chunks().0;
        self.new = stored.binary_search_by_key(&bucket, bucket_of).err().map(|index| {
            stored.clone_into(&mut self.entries);
            Occurrence {
                before: stored[..index].last().map(bucket_of),
                after: stored.get(index).map(bucket_of),
            }
        });
        Ok(())
    }

    /// Stores the new occurrence, if there is one, and forgets those before the bucket `oldest`.
    pub fn store(
        &mut self,
        state: &mut KeyState<'_>,
        table: Table,
        figures: &Figures,
        bucket: i64,
        oldest: i64,
    ) -> Result<Option<Recount>> {
        let Some(Occurrence { before, .. }) = self.new else { return Ok(None) };
        let gap_of_length = |buckets: i64| if buckets < figures.longest() { buckets as u32 } else { FIRST };
        let gap =
            before.filter(|&before| before >= oldest).map_or(FIRST, |before| gap_of_length(bucket - before));
        self.entries.retain(|entry| bucket_of(entry) >= oldest);
        let index = self.entries.partition_point(|entry| bucket_of(entry) < bucket);
        let next = self.entries.get_mut(index).map(|next| {
            let after = bucket_of(next);
            let old_gap = gap_of(next);
            *next = entry(after, gap_of_length(after - bucket));
            (after, old_gap, gap_of(next))
        });
        self.entries.insert(index, entry(bucket, gap));
        let expiry = figures.expiry(self.entries.last().map_or(bucket, bucket_of));
        state.put_until(expiry, table, &self.sub, self.entries.as_flattened())?;
        Ok(Some(Recount { gap, next }))
    }
}
