//! Reads the log into batches.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wasmill_core::batch::{BadRecord, Batch, Header, Origin};
use wasmill_core::source::{Remaining, SourceContext, Split, SplitContext};

use super::entry::Item;
use super::log::{Log, weight};
use super::store::Start;

/// Where the next record is. In a checkpoint the receipts follow it, since they outlast their entries.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Position {
    pub start: Start,
    /// How many bytes of that entry were read.
    within: usize,
    /// How many records were read in all.
    offset: u64,
}

impl Position {
    /// Also returns the receipts.
    pub fn decode(stored: &[u8]) -> Result<(Self, &[u8])> {
        postcard::take_from_bytes(stored)
            .context("the checkpoint holds a position that this version cannot read")
    }
}

pub struct LogReader {
    log: Arc<Log>,
    position: Position,
    source: Arc<SourceContext>,
    place: u32,
    /// The weight of the entries that were read since it last asked for a checkpoint.
    unhurried: usize,
}

impl LogReader {
    /// With no `position` it reads all that the log has.
    pub fn new(
        log: Arc<Log>,
        position: Option<Position>,
        source: Arc<SourceContext>,
        cx: &SplitContext,
    ) -> Self {
        let start = log.follow(cx.waker.clone());
        let position = position.unwrap_or(Position { start, within: 0, offset: 0 });
        Self { log, position, source, place: cx.places.add_partition("requests"), unhurried: 0 }
    }

    /// Reads on in the present `entry`, and returns whether it came to the end of that.
    fn read_entry(&mut self, entry: &[u8], batch: &mut Batch, max_rows: usize) -> Result<bool> {
        let mut items = entry.get(self.position.within..).context("the checkpoint does not fit the log")?;
        while !items.is_empty() && !batch.is_full(max_rows) {
            let origin = Origin { place: self.place, position: self.position.offset };
            match Item::take(&mut items)? {
                (Item::Row(kind), record) => batch.push(Header { kind, ..Header::new(origin) }, record),
                (Item::Bad(cause), raw) => batch.bad.push(BadRecord { raw: raw.to_vec(), origin, cause }),
                (Item::Receipt, _) => continue,
            }
            self.position.offset += 1;
        }
        self.position.within = entry.len() - items.len();
        Ok(items.is_empty())
    }
}

impl Split for LogReader {
    fn read(&mut self, batch: &mut Batch, max_rows: usize) -> Result<Remaining> {
        loop {
            let entry = match self.log.entry(self.position.start.entry)? {
                Ok(entry) => entry,
                Err(remaining) => return Ok(remaining),
            };
            if !self.read_entry(&entry, batch, max_rows)? {
                return Ok(Remaining::More);
            }
            self.position.start.entry += 1;
            self.position.within = 0;
            // Only a checkpoint makes room in the log, so a busy one must not wait for the interval.
            self.unhurried += weight(entry.len());
            if self.unhurried >= self.log.capacity / 4 {
                self.unhurried = 0;
                self.source.job.hurry();
            }
        }
    }

    fn position(&self) -> Result<Vec<u8>> {
        let mut stored = postcard::to_stdvec(&self.position)?;
        self.log.store_receipts(&mut stored);
        Ok(stored)
    }
}
