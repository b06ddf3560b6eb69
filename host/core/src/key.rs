//! Keys, and the key groups that are the unit of rescaling.

use std::ops::Range;

/// A key in its canonical encoding (see `json::write_key`), with its hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key<'a> {
    /// Canonical JSON text. Empty for the one key of an operator that has no `key`.
    pub bytes: &'a [u8],
    /// XXH3-64 of the bytes. Stored state depends on it, so it can never change.
    pub hash: u64,
}

impl<'a> Key<'a> {
    /// Stands in on rows that are not keyed, and owns the state of an instance. It has the true hash of
    /// its bytes, because a backend hashes a stored key again when it moves or restores a cell.
    pub const NONE: Key<'static> = Key { bytes: &[], hash: 0x2d06_8005_38d3_94c2 };

    /// Hashes canonical bytes.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, hash: xxhash_rust::xxh3::xxh3_64(bytes) }
    }

    /// Whether it has these bytes.
    #[inline(always)]
    pub fn has_bytes(self, other: &[u8]) -> bool {
        are_same(self.bytes, other)
    }
}

/// Whether two keys or names are equal. Most are so short that calling `memcmp` would be the main cost.
#[inline(always)]
pub fn are_same(a: &[u8], b: &[u8]) -> bool {
    let len = a.len();
    if len != b.len() || !(4..=16).contains(&len) {
        return len == b.len() && (len == 0 || are_same_at_any_length(a, b));
    }
    // Four words that may overlap cover all these lengths with no branch.
    let inner = if len < 8 { 0 } else { 4 };
    let same = |a: Option<&[u8; 4]>, b: Option<&[u8; 4]>| a == b;
    same(a.first_chunk(), b.first_chunk())
        & same(a.last_chunk(), b.last_chunk())
        & same(a[inner..].first_chunk(), b[inner..].first_chunk())
        & same(a[..len - inner].last_chunk(), b[..len - inner].last_chunk())
}

/// They are not empty. With no bytes to point to, `memcmp` takes hundreds of cycles on some processors.
#[inline(never)]
fn are_same_at_any_length(a: &[u8], b: &[u8]) -> bool {
    match (a, b) {
        ([a], [b]) => a == b,
        _ if a.len() <= 4 => a.first_chunk::<2>() == b.first_chunk() && a.last_chunk::<2>() == b.last_chunk(),
        _ if (16..=32).contains(&a.len()) => {
            a.first_chunk::<16>() == b.first_chunk() && a.last_chunk::<16>() == b.last_chunk()
        }
        _ => a == b,
    }
}

/// The first 16 bytes, padded with zeros. Byte strings whose ranks differ sort as their ranks do.
#[inline]
pub fn rank(bytes: &[u8]) -> u128 {
    // Two loads that may overlap are quicker than a copy of unknown length.
    let join =
        |head: u128, tail: u128, width: usize| head << (128 - 8 * width) | tail << (128 - 8 * bytes.len());
    if let Some(&start) = bytes.first_chunk() {
        u128::from_be_bytes(start)
    } else if let (Some(&head), Some(&tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        join(u64::from_be_bytes(head).into(), u64::from_be_bytes(tail).into(), 8)
    } else if let (Some(&head), Some(&tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        join(u32::from_be_bytes(head).into(), u32::from_be_bytes(tail).into(), 4)
    } else {
        (1..).zip(bytes).fold(0, |rank, (place, &byte)| rank | u128::from(byte) << (128 - 8 * place))
    }
}

/// How many key groups a job has. It bounds the parallelism, and is stored with the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct KeyGroups(pub u16);

impl KeyGroups {
    /// Enough for any one machine, and fine enough to split evenly.
    pub const DEFAULT: Self = Self(1024);

    /// The group that `key` belongs to.
    #[inline]
    pub fn of(self, key: Key<'_>) -> u16 {
        self.of_hash(key.hash)
    }

    /// The group of the keys that have this hash.
    #[inline]
    pub fn of_hash(self, hash: u64) -> u16 {
        (((hash >> 32) * u64::from(self.0)) >> 32) as u16
    }

    /// The groups that instance `index` of `instances` owns.
    pub fn range(self, index: usize, instances: usize) -> Range<u16> {
        let start = |index: usize| (index * usize::from(self.0)).div_ceil(instances) as u16;
        start(index)..start(index + 1)
    }

    /// Which of `instances` owns `group`.
    pub fn owner(self, group: u16, instances: usize) -> usize {
        usize::from(group) * instances / usize::from(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_is_found_at_every_place() {
        for len in 0..40 {
            let text = vec![b'a'; len];
            assert!(are_same(&text, &text.clone()) && !are_same(&text, &vec![b'a'; len + 1]));
            for at in 0..len {
                let mut other = text.clone();
                other[at] = b'b';
                assert!(!are_same(&text, &other), "{at} of {len}");
            }
        }
    }

    #[test]
    fn no_key_is_the_empty_key() {
        assert_eq!(Key::NONE, Key::new(b""));
    }

    #[test]
    fn every_group_has_the_owner_whose_range_holds_it() {
        for groups in [KeyGroups(7), KeyGroups::DEFAULT] {
            for instances in 1..=7 {
                for group in 0..groups.0 {
                    let owners: Vec<_> =
                        (0..instances).filter(|&i| groups.range(i, instances).contains(&group)).collect();
                    assert_eq!(owners, [groups.owner(group, instances)]);
                }
            }
        }
    }
}
