//! The log's segments: young ones that may be changed in place, and frozen ones that snapshots share.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;

use super::record::{self, Draft, Record};
use crate::prefetch::{prefetch, prefetch_start};
use crate::state::{Expiry, Stamp, Stored, Times};
use crate::time::Timestamp;

const OFFSET_BITS: u32 = 20;
/// These bits of a place tell it from every other in the log: 256 TiB of them.
pub const PLACE_BITS: u32 = 48;
const PLACE_MASK: u64 = (1 << PLACE_BITS) - 1;
/// No record starts beyond this offset. The margin keeps a usual record from growing the buffer.
const SEGMENT_BYTES: usize = (1 << OFFSET_BITS) - 4096;
/// Most records end within this many bytes.
const USUAL_BYTES: usize = 56;
/// Appending prefetches the memory that it will write this many bytes later.
const WRITE_AHEAD: usize = 1024;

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

/// Writes a cell's new record, given the place of its present one, and returns where that is.
pub trait Write: FnOnce(&mut Log, Option<Place>) -> Result<Place> {}

impl<F: FnOnce(&mut Log, Option<Place>) -> Result<Place>> Write for F {}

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
    /// By domain, a time before which none of its live records expires.
    expiries: [Timestamp; 2],
}

/// The word and the bit in [`Segment::released`]. No two records start within 16 bytes.
#[inline]
fn mark_of(place: Place) -> (usize, u64) {
    (place.offset() / 16 / 64, 1 << (place.offset() / 16 % 64))
}

#[inline]
fn lower(expiries: &mut [Timestamp; 2], Expiry { domain, time }: Expiry) {
    expiries[domain as usize] = time.min(expiries[domain as usize]);
}

impl Segment {
    #[inline]
    fn bytes(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Young(bytes) => bytes,
            Bytes::Frozen(bytes) => bytes,
        }
    }

    #[inline]
    fn note_expiry(&mut self, stamp: Stamp) {
        if let Some(expiry) = stamp.expiry {
            lower(&mut self.expiries, expiry);
        }
    }

    #[inline]
    fn is_released(&self, place: Place) -> bool {
        let (word, bit) = mark_of(place);
        self.released.get(word).is_some_and(|word| word & bit != 0)
    }

    fn freeze(&mut self) -> Arc<Vec<u8>> {
        let frozen = match &mut self.bytes {
            Bytes::Frozen(bytes) => return bytes.clone(),
            Bytes::Young(bytes) => {
                bytes.shrink_to(if bytes.len() < SEGMENT_BYTES { 0 } else { 1 << OFFSET_BITS });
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
    /// The memory of a removed segment, which unlike new memory costs no page faults.
    spare: Option<Vec<u8>>,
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

    /// Prefetches the records at `places`, as far as they are of the usual size.
    #[inline(always)]
    pub fn prefetch(&self, places: impl Iterator<Item = Place>) {
        for place in places {
            let bytes = &self.segment(place.segment())[place.offset()..];
            prefetch_start(bytes);
            prefetch_start(bytes.get(USUAL_BYTES..).unwrap_or(bytes));
        }
    }

    /// Appends a record. Unless it is a tombstone, the caller points the index to it.
    pub fn append(&mut self, draft: &Draft<'_>) -> Result<Place> {
        loop {
            let number = self.numbers().end.wrapping_sub(1);
            if let Some(last) = self.segments.back_mut()
                && let Bytes::Young(bytes) = &mut last.bytes
                && bytes.len() < SEGMENT_BYTES
            {
                let place = Place::new(number, bytes.len());
                let size = draft.write(bytes)?;
                prefetch(bytes.spare_capacity_mut().get(WRITE_AHEAD..WRITE_AHEAD + size).unwrap_or_default());
                self.total += size;
                self.appended += size;
                if let Some(stored) = draft.entry.stored {
                    last.note_expiry(stored.stamp);
                    last.live += size;
                    self.live += size;
                }
                return Ok(place);
            }
            self.add_segment();
        }
    }

    #[cold]
    fn add_segment(&mut self) {
        // A log that has filled one segment since its last snapshot is likely to fill the next.
        let is_busy = self.segments.back().is_some_and(|last| matches!(last.bytes, Bytes::Young(_)));
        let new = || Vec::with_capacity(if is_busy { 1 << OFFSET_BITS } else { 4096 });
        let mut bytes = self.spare.take().unwrap_or_else(new);
        bytes.clear();
        let bytes = Bytes::Young(bytes);
        self.segments.push_back(Segment {
            bytes,
            live: 0,
            released: Vec::new(),
            expiries: [Timestamp::MAX; 2],
        });
    }

    /// Changes a record's value in place, if it is young and the value fits.
    #[inline]
    pub fn overwrite(&mut self, place: Place, stored: Stored<'_>) -> bool {
        let segment = self.segment_mut(place.segment());
        let Bytes::Young(bytes) = &mut segment.bytes else { return false };
        let fits = record::overwrite(&mut bytes[place.offset()..], stored);
        segment.note_expiry(stored.stamp);
        fits
    }

    /// Whether a live record of a segment may have expired by `now`.
    pub fn may_have_expired(&self, number: u64, now: Times) -> bool {
        let Segment { live, expiries: [event, processing], .. } =
            self.segments[(number - self.first) as usize];
        live > 0 && (event <= now.event || processing <= now.processing)
    }

    /// The live records of a segment that have expired by `now`. The caller releases them.
    pub fn take_expired(&mut self, number: u64, now: Times) -> Vec<Place> {
        let segment = self.segment_mut(number);
        let mut expired = Vec::new();
        let mut expiries = [Timestamp::MAX; 2];
        for (offset, record) in Record::all(segment.bytes()) {
            let place = Place::new(number, offset);
            match record.stored().stamp.expiry.filter(|_| !segment.is_released(place)) {
                Some(expiry) if expiry.time <= now.of(expiry.domain) => expired.push(place),
                Some(expiry) => lower(&mut expiries, expiry),
                None => {}
            }
        }
        segment.expiries = expiries;
        expired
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
        !segment.is_released(place) && self.record(place).has_value()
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
            let bytes = match oldest.bytes {
                Bytes::Young(bytes) => Some(bytes),
                Bytes::Frozen(bytes) => Arc::into_inner(bytes),
            };
            self.spare = bytes.filter(|bytes| bytes.capacity() == 1 << OFFSET_BITS).or(self.spare.take());
        }
    }
}
