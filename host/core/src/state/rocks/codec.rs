//! Cells and timers as RocksDB's keys and values. Integers are big-endian, so that they sort.
//!
//! | of      | key                                                           |
//! |---------|---------------------------------------------------------------|
//! | a cell  | key group (2), table (4), length of the key (2), key, sub     |
//! | a timer | `FF FF`, domain (1), time + 2^63 (8), key, `00 00`, namespace |
//!
//! In a timer's key, `00` is written `00 FF`. A timer's value is empty. A cell's is a byte of flags,
//! the version (2) and the expiry (8) if the flags say so, and then the operator's bytes.

use anyhow::{Context, Result};
use smallvec::SmallVec;

use super::value::Value;
use crate::key::{Key, KeyGroups};
use crate::state::{Cell, Expiry, Stamp, Stored, Table, Timer};
use crate::time::{TimeDomain, Timestamp};

/// Starts every timer's key. No key group has this number.
pub const TIMERS: [u8; 2] = [0xff; 2];
const CELL_HEAD: usize = 8;

const VERSIONED: u8 = 1;
const EXPIRES_BY_EVENT: u8 = 2;
const EXPIRES_BY_CLOCK: u8 = 4;
const PACKED: u8 = 8;

/// A key of the database.
pub type Address = SmallVec<[u8; 96]>;

/// The key of a cell.
pub fn cell_address(key_groups: KeyGroups, cell: Cell<'_>) -> Result<Address> {
    let length = u16::try_from(cell.key.bytes.len()).context("a state key is too long")?;
    let head = u64::from(key_groups.of(cell.key)) << 48 | u64::from(cell.table.0) << 16 | u64::from(length);
    let mut address = Address::from_slice(&head.to_be_bytes());
    address.extend_from_slice(cell.key.bytes);
    address.extend_from_slice(cell.sub);
    Ok(address)
}

/// The table, key and sub in the key of a cell.
fn cell_parts(address: &[u8]) -> Option<(Table, &[u8], &[u8])> {
    let (&[_, _, table @ .., high, low], rest) = address.split_first_chunk::<CELL_HEAD>()?;
    let (key, sub) = rest.split_at_checked(u16::from_be_bytes([high, low]).into())?;
    (!address.starts_with(&TIMERS)).then_some((Table(u32::from_be_bytes(table)), key, sub))
}

/// The cell that has this key.
pub fn cell_at(address: &[u8]) -> Option<Cell<'_>> {
    cell_parts(address).map(|(table, key, sub)| table.cell(Key::new(key), sub))
}

/// For a cell of an ordered table, the start of its key that all cells of one scan share.
pub fn scan_prefix(address: &[u8]) -> Option<&[u8]> {
    let (table, key, _) = cell_parts(address)?;
    table.is_ordered().then(|| &address[..CELL_HEAD + key.len()])
}

/// The first key after all that start with `prefix`, which is not all `FF`.
pub fn after_prefix(prefix: &[u8]) -> Vec<u8> {
    let mut after = prefix.to_vec();
    while after.pop_if(|byte| *byte == 0xff).is_some() {}
    if let Some(last) = after.last_mut() {
        *last += 1;
    }
    after
}

/// The start of the keys of a domain's timers.
pub fn timer_prefix(domain: TimeDomain) -> [u8; 3] {
    [TIMERS[0], TIMERS[1], domain as u8]
}

/// The key of a timer. Keys sort as their timers do.
pub fn timer_address(domain: TimeDomain, timer: &Timer) -> Address {
    let mut address = Address::from_slice(&timer_prefix(domain));
    address.extend_from_slice(&(timer.time ^ Timestamp::MIN).to_be_bytes());
    for part in timer.key.split_inclusive(|&byte| byte == 0) {
        address.extend_from_slice(part);
        if part.ends_with(&[0]) {
            address.push(0xff);
        }
    }
    address.extend_from_slice(&[0, 0]);
    address.extend_from_slice(&timer.namespace);
    address
}

/// The timer that has this key.
pub fn timer_at(domain: TimeDomain, address: &[u8]) -> Option<Timer> {
    let (time, mut rest) = address.strip_prefix(&timer_prefix(domain))?.split_first_chunk()?;
    let mut key = SmallVec::new();
    loop {
        key.extend_from_slice(rest.split_off(..memchr::memchr(0, rest)?)?);
        match rest.split_off(..2)? {
            [0, 0] => break,
            [0, 0xff] => key.push(0),
            _ => return None,
        }
    }
    let time = Timestamp::from_be_bytes(*time) ^ Timestamp::MIN;
    Some(Timer { time, key, namespace: SmallVec::from_slice(rest) })
}

/// Replaces `out` with the value of a cell, which is never empty.
#[inline]
pub fn write_value(Stored { value, stamp }: Stored<'_>, out: &mut Value) {
    let mut head = [0; 11];
    head[0] = if stamp.is_packed { PACKED } else { 0 };
    let mut length = 1;
    if stamp.version != 0 {
        head[0] |= VERSIONED;
        head[1..3].copy_from_slice(&stamp.version.to_be_bytes());
        length = 3;
    }
    if let Some(Expiry { domain, time }) = stamp.expiry {
        head[0] |= if domain == TimeDomain::Event { EXPIRES_BY_EVENT } else { EXPIRES_BY_CLOCK };
        head[length..length + 8].copy_from_slice(&time.to_be_bytes());
        length += 8;
    }
    out.set(&head[..length], value);
}

/// Reads what [`write_value`] wrote.
#[inline]
pub fn read_value(bytes: &[u8]) -> Option<Stored<'_>> {
    let (flags, mut value) = bytes.split_first()?;
    let mut stamp = Stamp { is_packed: flags & PACKED != 0, ..Stamp::default() };
    if flags & VERSIONED != 0 {
        let (version, rest) = value.split_first_chunk()?;
        stamp.version = u16::from_be_bytes(*version);
        value = rest;
    }
    let domain = match flags & !(VERSIONED | PACKED) {
        0 => return Some(Stored { value, stamp }),
        EXPIRES_BY_EVENT => TimeDomain::Event,
        EXPIRES_BY_CLOCK => TimeDomain::Processing,
        _ => return None,
    };
    let (time, value) = value.split_first_chunk()?;
    stamp.expiry = Some(Expiry { domain, time: Timestamp::from_be_bytes(*time) });
    Some(Stored { value, stamp })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_keys_and_values() {
        let samples: [&[u8]; 3] = [
            b"\x03\x00\x80\x00\x00\x01\x00\x0242s",
            b"\xff\xff\x01\x80\0\0\0\0\0\0\x05a\0\xff\0\0n",
            b"\x03\0\x07\0\0\0\0\0\0\0\x09v",
        ];
        wasmill_fuzz::fuzz("RocksDB keys and values", 20_000, |rng, bytes| {
            bytes.extend(rng.choice(samples).unwrap());
            wasmill_fuzz::mutate(bytes, &[], rng);
            let domain = TimeDomain::Processing;
            let cell = cell_at(bytes);
            let timer = timer_at(domain, bytes);
            let stored = read_value(bytes);
            if let Some(cell) = cell {
                assert_eq!(cell_address(KeyGroups::DEFAULT, cell).unwrap()[2..], bytes[2..]);
                assert_eq!(scan_prefix(bytes).is_some(), cell.table.is_ordered());
            }
            if let Some(timer) = &timer {
                assert_eq!(timer_address(domain, timer)[..], bytes[..]);
            }
            if let Some(stored) = stored {
                let mut again = Value::EMPTY;
                write_value(stored, &mut again);
                assert_eq!(read_value(&again), Some(stored));
            }
            cell.is_some() || timer.is_some() || stored.is_some()
        });
    }

    #[test]
    fn a_timer_key_with_an_unknown_escape_is_refused() {
        assert_eq!(timer_at(TimeDomain::Event, b"\xff\xff\0\x80\0\0\0\0\0\0\x05a\0\x01\0\0"), None);
    }

    #[test]
    fn the_stored_bytes_never_change() {
        let key = Key { bytes: b"42", hash: 3 << 62 };
        let address = cell_address(KeyGroups::DEFAULT, Table(0x8000_0001).cell(key, b"s")).unwrap();
        assert_eq!(&address[..], b"\x03\x00\x80\x00\x00\x01\x00\x0242s");

        let timer = Timer::new(5, Key::new(b"a\0"), b"n");
        let address = timer_address(TimeDomain::Processing, &timer);
        assert_eq!(&address[..], b"\xff\xff\x01\x80\0\0\0\0\0\0\x05a\0\xff\0\0n");
        assert_eq!(timer_at(TimeDomain::Processing, &address), Some(timer));

        let stamp = Stamp {
            version: 7,
            expiry: Some(Expiry { domain: TimeDomain::Event, time: 9 }),
            ..Stamp::default()
        };
        let mut value = Value::EMPTY;
        write_value(Stored { value: b"v", stamp }, &mut value);
        assert_eq!(&value[..], b"\x03\0\x07\0\0\0\0\0\0\0\x09v");
    }
}
