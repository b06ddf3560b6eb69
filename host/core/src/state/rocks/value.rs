//! The bytes of a cached value, which a snapshot can take without copying them.

use std::ops::Deref;
use std::sync::Arc;

const SHORT_BYTES: usize = 38;

/// A value of the database. Clones of a long one share its bytes until one of them is set.
#[derive(Clone)]
pub enum Value {
    /// A length, and the bytes with room to spare.
    Short(u8, [u8; SHORT_BYTES]),
    Long(u32, Arc<[u8]>),
}

impl Value {
    pub const EMPTY: Self = Self::Short(0, [0; SHORT_BYTES]);

    pub fn of(bytes: &[u8]) -> Self {
        let mut value = Self::EMPTY;
        value.set(&[], bytes);
        value
    }

    /// The memory that it takes outside itself.
    #[inline]
    pub fn heap(&self) -> usize {
        if let Self::Long(_, bytes) = self { bytes.len() + 32 } else { 0 }
    }

    /// Prefetches the count of references to a long one.
    #[inline]
    pub fn prefetch(&self) {
        if let Self::Long(_, bytes) = self {
            crate::prefetch::prefetch_start(bytes);
        }
    }

    /// Makes it `head` and then `rest`.
    #[inline]
    pub fn set(&mut self, head: &[u8], rest: &[u8]) {
        let length = head.len() + rest.len();
        let fits = match self {
            Self::Short(..) => length <= SHORT_BYTES,
            Self::Long(_, bytes) => {
                (length..=4 * length).contains(&bytes.len()) && Arc::strong_count(bytes) == 1
            }
        };
        if !fits {
            // Doubling would waste half the cache, and an exact fit would move a growing value each time.
            let long = || Self::Long(0, std::iter::repeat_n(0, length + length / 8).collect());
            *self = if length <= SHORT_BYTES { Self::EMPTY } else { long() };
        }
        let bytes = match self {
            Self::Short(used, bytes) => {
                *used = length as u8;
                &mut bytes[..]
            }
            Self::Long(used, bytes) => {
                *used = length as u32;
                Arc::make_mut(bytes)
            }
        };
        bytes[..head.len()].copy_from_slice(head);
        bytes[head.len()..length].copy_from_slice(rest);
    }
}

impl Deref for Value {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Short(used, bytes) => &bytes[..usize::from(*used)],
            Self::Long(used, bytes) => &bytes[..*used as usize],
        }
    }
}
