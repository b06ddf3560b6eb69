//! What is stored of one group.

use anyhow::Result;
use smallvec::SmallVec;
use wasmill_core::time::{NO_TIME, Timestamp};

use crate::aggregate::codec::{Decoder, put_bytes, put_i64};
use crate::aggregate::{Accumulators, Aggregates, Ledger};
use crate::window::{Named, Storable};

/// A key's [`Group`].
pub const GROUPS: Named = Named::point("groups");

#[derive(Clone)]
pub struct Group {
    pub accumulators: Accumulators,
    pub ledger: Ledger,
    /// Whether a result of it stands downstream.
    pub has_result: bool,
    /// The aggregates in that result, which its retraction must repeat.
    pub fields: SmallVec<[u8; 40]>,
    /// Its number in the mini-batch, if it has taken a record since then. That is not stored.
    pub pending: Option<u32>,
    /// The time of its timer, or `NO_TIME` if it was last written with no `ttl`.
    pub timer: Timestamp,
    /// The wall clock at its last record, if it has a timer.
    pub written: Timestamp,
}

impl Group {
    pub fn new(aggregates: &Aggregates) -> Self {
        Self {
            accumulators: aggregates.accumulators(),
            ledger: Ledger::default(),
            has_result: false,
            fields: SmallVec::new(),
            pending: None,
            timer: NO_TIME,
            written: 0,
        }
    }
}

impl Storable for Group {
    fn clear(&mut self) {
        self.accumulators.clear();
        self.ledger.clear();
        self.fields.clear();
        (self.has_result, self.pending, self.timer) = (false, None, NO_TIME);
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.push(u8::from(self.has_result) | u8::from(self.timer != NO_TIME) << 1);
        if self.timer != NO_TIME {
            put_i64(self.written, out);
            put_i64(self.timer - self.written, out);
        }
        put_bytes(&self.fields, out);
        self.ledger.encode(out);
        self.accumulators.encode(out);
    }

    fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        let [flags] = stored.array()?;
        (self.has_result, self.pending, self.timer) = (flags & 1 != 0, None, NO_TIME);
        if flags & 2 != 0 {
            self.written = stored.i64()?;
            self.timer = self.written + stored.i64()?;
        }
        self.fields.clear();
        self.fields.extend_from_slice(stored.bytes()?);
        self.ledger.decode(stored)?;
        self.accumulators.decode(stored)
    }

    #[inline]
    fn prefetch(&self) {
        self.accumulators.prefetch();
    }

    #[inline]
    fn prefetch_further(&self) {
        self.accumulators.prefetch_boxed();
    }
}
