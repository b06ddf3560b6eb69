//! The log's segments: young ones that may be changed in place, and frozen ones that snapshots share.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;

use super::record::{self, Draft, Record};
use crate::state::Stored;

const OFFSET_BITS: u32 = 20;
/// These bits of a place tell it from every other in the log: 256 TiB of them.
pub const PLACE_BITS: u32 = 48;
const PLACE_MASK: u64 = (1 << PLACE_BITS) - 1;
/// No record starts beyond this offset. The margin keeps a usual record from growing the buffer.
const SEGMENT_BYTES: usize = (1 << OFFSET_BITS) - 4096;

/// Where a record starts: a segment's number, and an offset in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place(u64);

impl Place {
    pub fn new(segment: u64, offset: usize) -> Self {
        Self(segment << OFFSET_BITS | offset as u64)
    }

    #[inline]
    pub fn segment(self) -> u64 {
        self.0 >> OFFSET_BITS
    }

    #[inline]
    pub fn low_bits(self) -> u64 {
        self.0 & PLACE_MASK
    }

    #[inline]
    pub fn offset(self) -> usize {
        (self.0 & ((1 << OFFSET_BITS) - 1)) as usize
    }
}

enum Bytes {
    Young(Vec<u8>),
    Frozen(Arc<Vec<u8>>),
}

struct Segment {
    bytes: Bytes,
    /// The size of the records that the index points to.
    live: usize,
    /// A bit for each record that it no longer points to, which spares the upkeep a lookup for each.
    released: Vec<u64>,
}

/// The word and the bit in [`Segment::released`]. No two records start within 16 bytes.
#[inline]
fn mark_of(place: Place) -> (usize, u64) {
    (place.offset() / 16 / 64, 1 << (place.offset() / 16 % 64))
}

impl Segment {
    #[inline]
    fn bytes(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Young(bytes) => bytes,
            Bytes::Frozen(bytes) => bytes,
        }
    }

    fn freeze(&mut self) -> Arc<Vec<u8>> {
        let frozen = match &mut self.bytes {
            Bytes::Frozen(bytes) => return bytes.clone(),
            Bytes::Young(bytes) => {
                bytes.shrink_to_fit();
                Arc::new(std::mem::take(bytes))
            }
        };
        self.bytes = Bytes::Frozen(frozen.clone());
        frozen
    }
}

/// Records in the order of writing. Segments are added at the end and removed from the start.
#[derive(Default)]
pub struct Log {
    segments: VecDeque<Segment>,
    first: u64,
    /// The size of all records.
    pub total: usize,
    /// The size of the records that the index points to.
    pub live: usize,
    /// The size of all that was ever appended, which paces the upkeep.
    pub appended: usize,
}

impl Log {
    /// The numbers of the segments that there are.
    pub fn numbers(&self) -> std::ops::Range<u64> {
        self.first..self.first + self.segments.len() as u64
    }

    /// The place whose [`Place::low_bits`] are those of `bits`, which wrap around in a long run.
    #[inline]
    pub fn place_from_low_bits(&self, bits: u64) -> Place {
        let Place(first) = Place::new(self.first, 0);
        Place(first + (bits.wrapping_sub(first) & PLACE_MASK))
    }

    #[inline]
    fn segment_mut(&mut self, number: u64) -> &mut Segment {
        &mut self.segments[(number - self.first) as usize]
    }

    #[inline]
    pub fn segment(&self, number: u64) -> &[u8] {
        self.segments[(number - self.first) as usize].bytes()
    }

    #[inline]
    pub fn record(&self, place: Place) -> Record<'_> {
        Record::at(&self.segment(place.segment())[place.offset()..])
    }

    /// Reads a byte at each end of a record of the usual size.
    #[inline]
    pub fn touch(&self, place: Place) -> u8 {
        let bytes = &self.segment(place.segment())[place.offset()..];
        bytes[0] ^ bytes[(bytes.len() - 1).min(48)]
    }

    /// Appends a record. Unless it is a tombstone, the caller points the index to it.
    pub fn append(&mut self, draft: &Draft<'_>) -> Result<Place> {
        loop {
            let number = self.numbers().end.wrapping_sub(1);
            if let Some(Segment { bytes: Bytes::Young(bytes), live, .. }) = self.segments.back_mut()
                && bytes.len() < SEGMENT_BYTES
            {
                let place = Place::new(number, bytes.len());
                let size = draft.write(bytes)?;
                self.total += size;
                self.appended += size;
                if draft.entry.stored.is_some() {
                    *live += size;
                    self.live += size;
                }
                return Ok(place);
            }
            // A log that has filled one segment since its last snapshot is likely to fill the next.
            let is_busy = self.segments.back().is_some_and(|last| matches!(last.bytes, Bytes::Young(_)));
            let bytes = Vec::with_capacity(if is_busy { 1 << OFFSET_BITS } else { 4096 });
            self.segments.push_back(Segment { bytes: Bytes::Young(bytes), live: 0, released: Vec::new() });
        }
    }

    /// Changes a record's value in place, if it is young and the value fits.
    #[inline]
    pub fn overwrite(&mut self, place: Place, stored: Stored<'_>) -> bool {
        match &mut self.segment_mut(place.segment()).bytes {
            Bytes::Young(bytes) => record::overwrite(&mut bytes[place.offset()..], stored),
            Bytes::Frozen(_) => false,
        }
    }

    /// Notes that the index no longer points to a record, which files still take as it is.
    #[inline]
    pub fn release(&mut self, place: Place) {
        let segment = &mut self.segments[(place.segment() - self.first) as usize];
        let (word, bit) = mark_of(place);
        let size = Record::at(&segment.bytes()[place.offset()..]).size();
        self.live -= size;
        segment.live -= size;
        if segment.released.len() <= word {
            segment.released.resize(word + 1, 0);
        }
        segment.released[word] |= bit;
    }

    /// Whether the record at `place` is the present one of its cell or timer.
    #[inline]
    pub fn is_live(&self, place: Place) -> bool {
        let segment = &self.segments[(place.segment() - self.first) as usize];
        let (word, bit) = mark_of(place);
        segment.released.get(word).is_none_or(|word| word & bit == 0) && self.record(place).has_value()
    }

    /// Notes that a record is replaced or deleted. Returns whether a checkpoint may hold a version of
    /// its cell, which a later record must then hide.
    #[inline]
    pub fn retire(&mut self, place: Place) -> bool {
        self.release(place);
        match &mut self.segment_mut(place.segment()).bytes {
            Bytes::Young(bytes) => {
                record::make_void(&mut bytes[place.offset()..]);
                Record::at(&bytes[place.offset()..]).shadows()
            }
            Bytes::Frozen(_) => true,
        }
    }

    /// Stops a segment from changing, and shares it.
    pub fn freeze(&mut self, number: u64) -> Arc<Vec<u8>> {
        self.segment_mut(number).freeze()
    }

    /// Whether the index points into a segment.
    pub fn has_live(&self, number: u64) -> bool {
        self.segments[(number - self.first) as usize].live > 0
    }

    /// Removes the oldest segment, into which the index no longer points.
    pub fn remove_oldest(&mut self) {
        if let Some(oldest) = self.segments.pop_front() {
            debug_assert_eq!(oldest.live, 0);
            self.first += 1;
            self.total -= oldest.bytes().len();
        }
    }
}
