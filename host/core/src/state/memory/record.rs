//! The bytes of one record of the log, in memory and in its files.
//!
//! | bytes | field, little-endian                                  |
//! |-------|-------------------------------------------------------|
//! | 1     | flags                                                 |
//! | 1     | spare bytes after the value, into which it may grow   |
//! | 2     | key group                                             |
//! | 4     | table                                                 |
//! | 2     | version                                               |
//! | 2, 2  | lengths of the key and of the sub                     |
//! | 4     | length of the value                                   |
//! | 0 or 8| expiry, if a flag says so                             |
//!
//! The key, the sub, the value and the spare bytes follow.

use anyhow::{Context, Result};
use smallvec::SmallVec;

use crate::key::{Key, are_same};
use crate::prefetch::prefetch_walk;
use crate::state::{Cell, Entry, Expiry, Stamp, Stored, Table, Timer};
use crate::time::TimeDomain;

const HEADER: usize = 18;

/// It deletes its cell.
const TOMBSTONE: u8 = 1;
const EXPIRES_BY_EVENT: u8 = 2;
const EXPIRES_BY_CLOCK: u8 = 4;
const EXPIRES: u8 = EXPIRES_BY_EVENT | EXPIRES_BY_CLOCK;
/// An older version of its cell may be in a checkpoint, so deleting it takes a tombstone.
const SHADOWS: u8 = 8;
/// It was replaced before any snapshot saw it, so no file needs it.
const VOID: u8 = 16;
const PACKED: u8 = 32;

/// A view of the record at the start of some bytes.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    header: &'a [u8; HEADER],
    body: &'a [u8],
}

fn expiry_flags(stamp: Stamp) -> u8 {
    match stamp.expiry.map(|expiry| expiry.domain) {
        None => 0,
        Some(TimeDomain::Event) => EXPIRES_BY_EVENT,
        Some(TimeDomain::Processing) => EXPIRES_BY_CLOCK,
    }
}

/// What a new record is made of.
pub struct Draft<'a> {
    pub entry: Entry<'a>,
    pub group: u16,
    pub shadows: bool,
    pub spare: u8,
}

impl Draft<'_> {
    /// Appends the record, and returns its size.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) -> Result<usize> {
        let Entry { cell, stored } = self.entry;
        let start = out.len();
        let Stored { value, stamp } = stored.unwrap_or(Stored::plain(&[]));
        let mut header = [0; HEADER];
        header[0] = expiry_flags(stamp)
            | if stamp.is_packed { PACKED } else { 0 }
            | if stored.is_none() { TOMBSTONE } else { 0 }
            | if self.shadows { SHADOWS } else { 0 };
        header[1] = self.spare;
        header[2..4].copy_from_slice(&self.group.to_le_bytes());
        header[4..8].copy_from_slice(&cell.table.0.to_le_bytes());
        header[8..10].copy_from_slice(&stamp.version.to_le_bytes());
        header[10..12].copy_from_slice(
            &u16::try_from(cell.key.bytes.len()).context("a state key is too long")?.to_le_bytes(),
        );
        header[12..14].copy_from_slice(
            &u16::try_from(cell.sub.len()).context("a state key is too long")?.to_le_bytes(),
        );
        header[14..]
            .copy_from_slice(&u32::try_from(value.len()).context("a state value is too long")?.to_le_bytes());
        out.extend_from_slice(&header);
        if let Some(expiry) = stamp.expiry {
            out.extend_from_slice(&expiry.time.to_le_bytes());
        }
        for part in [cell.key.bytes, cell.sub, value] {
            if !part.is_empty() {
                out.extend_from_slice(part);
            }
        }
        if self.spare > 0 {
            out.resize(out.len() + usize::from(self.spare), 0);
        }
        Ok(out.len() - start)
    }
}

impl<'a> Record<'a> {
    /// Views bytes that start with a whole record.
    #[inline]
    pub fn at(bytes: &'a [u8]) -> Self {
        let Some((header, body)) = bytes.split_first_chunk() else {
            unreachable!("a record is never cut short")
        };
        Self { header, body }
    }

    /// The records that `bytes` hold one after another, with their offsets. It ends at one that is
    /// cut short.
    pub fn all(bytes: &'a [u8]) -> impl Iterator<Item = (usize, Self)> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let offset = next;
            let rest = &bytes[next..];
            let record = (rest.len() >= HEADER)
                .then(|| Self::at(rest))
                .filter(|record| record.size() <= rest.len())?;
            prefetch_walk(rest, record.size());
            next += record.size();
            Some((offset, record))
        })
    }

    #[inline]
    fn u16_at(self, offset: usize) -> u16 {
        u16::from_le_bytes([self.header[offset], self.header[offset + 1]])
    }

    #[inline]
    fn u32_at(self, offset: usize) -> u32 {
        u32::from(self.u16_at(offset)) | u32::from(self.u16_at(offset + 2)) << 16
    }

    /// Where in the body the key, the sub and the value start, and where the value ends.
    #[inline]
    fn bounds(self) -> [usize; 4] {
        let key = if self.header[0] & EXPIRES == 0 { 0 } else { 8 };
        let sub = key + usize::from(self.u16_at(10));
        let value = sub + usize::from(self.u16_at(12));
        [key, sub, value, value + self.u32_at(14) as usize]
    }

    /// How many bytes it takes.
    #[inline]
    pub fn size(self) -> usize {
        HEADER + self.bounds()[3] + usize::from(self.header[1])
    }

    pub fn group(self) -> u16 {
        self.u16_at(2)
    }

    pub fn is_void(self) -> bool {
        self.header[0] & VOID != 0
    }

    /// Whether it holds a value, though a later record may have replaced it.
    pub fn has_value(self) -> bool {
        self.header[0] & (VOID | TOMBSTONE) == 0
    }

    #[inline]
    pub fn shadows(self) -> bool {
        self.header[0] & SHADOWS != 0
    }

    /// Whether it is a record of `cell`.
    #[inline]
    pub fn is_of(self, cell: Cell<'_>) -> bool {
        let [key, sub] = self.key_and_sub();
        self.u32_at(4) == cell.table.0 && cell.key.has_bytes(key) && are_same(sub, cell.sub)
    }

    #[inline]
    pub fn sub(self) -> &'a [u8] {
        let [_, sub, value, _] = self.bounds();
        &self.body[sub..value]
    }

    /// Records of timers that have one time sort as these do.
    #[inline]
    pub fn key_and_sub(self) -> [&'a [u8]; 2] {
        let [key, sub, value, _] = self.bounds();
        [&self.body[key..sub], &self.body[sub..value]]
    }

    /// The timer that it is, given that it is one.
    #[inline]
    pub fn timer(self) -> Timer {
        let [key, sub] = self.key_and_sub();
        let Some((&time, namespace)) = sub.split_first_chunk() else {
            unreachable!("a timer's sub starts with its time")
        };
        Timer {
            time: i64::from_be_bytes(time),
            key: SmallVec::from_slice(key),
            namespace: SmallVec::from_slice(namespace),
        }
    }

    /// Its address. This hashes the key.
    #[inline]
    pub fn cell(self) -> Cell<'a> {
        let [key, sub] = self.key_and_sub();
        Table(self.u32_at(4)).cell(Key::new(key), sub)
    }

    #[inline]
    pub fn stored(self) -> Stored<'a> {
        let [_, _, value, end] = self.bounds();
        let domain = match self.header[0] & EXPIRES {
            0 => None,
            EXPIRES_BY_EVENT => Some(TimeDomain::Event),
            _ => Some(TimeDomain::Processing),
        };
        let expiry = domain
            .and_then(|domain| Some(Expiry { domain, time: i64::from_le_bytes(*self.body.first_chunk()?) }));
        let stamp = Stamp { version: self.u16_at(8), expiry, is_packed: self.header[0] & PACKED != 0 };
        Stored { value: &self.body[value..end], stamp }
    }

    pub fn entry(self) -> Entry<'a> {
        Entry { cell: self.cell(), stored: self.has_value().then(|| self.stored()) }
    }

    /// Appends it without its spare bytes.
    pub fn write_tight(self, out: &mut Vec<u8>) {
        let mut header = *self.header;
        header[1] = 0;
        out.extend_from_slice(&header);
        out.extend_from_slice(&self.body[..self.bounds()[3]]);
    }
}

/// Gives the record at the start of `bytes` a new value, if that fits in its place.
#[inline]
pub fn overwrite(bytes: &mut [u8], Stored { value, stamp }: Stored<'_>) -> bool {
    let record = Record::at(bytes);
    let start = HEADER + record.bounds()[2];
    let spare = (record.size() - start).checked_sub(value.len()).and_then(|spare| u8::try_from(spare).ok());
    let Some(spare) = spare.filter(|_| bytes[0] & EXPIRES == expiry_flags(stamp)) else { return false };
    bytes[0] = bytes[0] & !PACKED | if stamp.is_packed { PACKED } else { 0 };
    bytes[1] = spare;
    bytes[8..10].copy_from_slice(&stamp.version.to_le_bytes());
    bytes[14..HEADER].copy_from_slice(&(value.len() as u32).to_le_bytes());
    if let Some(expiry) = stamp.expiry {
        bytes[HEADER..HEADER + 8].copy_from_slice(&expiry.time.to_le_bytes());
    }
    bytes[start..start + value.len()].copy_from_slice(value);
    true
}

/// Marks the record at the start of `bytes` as needed by nobody.
pub fn make_void(bytes: &mut [u8]) {
    bytes[0] |= VOID;
}
