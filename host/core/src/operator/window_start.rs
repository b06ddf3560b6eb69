//! The start of its window, which a result takes along whatever becomes of its fields.
//!
//! A result was read nowhere, so its [`Origin`] has room for this, and other rows pay nothing for it.

use crate::batch::Origin;
use crate::time::Timestamp;

/// Is set in the position of each result, above the second and then the offset.
const MARK: u64 = 1 << 62;
const OFFSET_BITS: u32 = 20;
/// These are added to make the two numbers positive. An offset of zero then stands for none.
const SECOND_BIAS: i64 = 1 << 41;
const OFFSET_BIAS: i32 = 1 << (OFFSET_BITS - 1);

/// When a window starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowStart {
    /// An origin keeps it to the second.
    pub time: Timestamp,
    /// How many seconds the window's zone was ahead of UTC then. A session has no zone.
    pub offset: Option<i32>,
}

impl WindowStart {
    /// The origin of the window's results.
    #[inline]
    pub fn origin(self) -> Origin {
        let second = self.time.div_euclid(1000).clamp(-SECOND_BIAS, SECOND_BIAS - 1) + SECOND_BIAS;
        let offset = self.offset.map_or(0, |offset| offset + OFFSET_BIAS);
        Origin { place: 0, position: MARK | (second as u64) << OFFSET_BITS | offset as u64 }
    }

    /// That of the window which gave the row with this origin, or gave the row that caused it.
    #[inline]
    pub fn of(origin: Origin) -> Option<Self> {
        let bits = origin.position.checked_sub(MARK).filter(|_| origin.place == 0)?;
        let offset = (bits % (1 << OFFSET_BITS)) as i32;
        Some(Self {
            time: ((bits >> OFFSET_BITS) as i64 - SECOND_BIAS) * 1000,
            offset: (offset != 0).then_some(offset - OFFSET_BIAS),
        })
    }
}
