//! Keeps a task of a rebuild from getting further than the job's own task was at its checkpoint.
//!
//! What the job had handled is not put out again, and what it had not must still be. So the rebuilt node ends at the
//! same watermark, and the records that were still on their way to it are on their way again.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use wasmill_core::batch::{Batch, Header, Row};
use wasmill_core::source::Places;
use wasmill_core::time::{NO_TIME, Timestamp};

/// Where one instance of a node was.
#[derive(Clone, Default)]
pub struct Cut {
    /// The watermark that it had reached.
    pub watermark: Timestamp,
    /// By their line or offset, the records that were on their way to it.
    pub unhandled: HashMap<u64, Vec<Unhandled>>,
    /// Whether a record only adds to a window, so that it may do that at once if it cannot be told from another.
    pub is_lenient: bool,
}

/// A record that a barrier has overtaken.
#[derive(Clone)]
pub struct Unhandled {
    /// The name of its file or partition.
    pub place: String,
    /// The input that it was for.
    pub port: u16,
    /// Its event time, since a line may hold several records.
    pub time: Timestamp,
    /// The watermark that it was to meet.
    pub watermark: Timestamp,
}

/// Applies a [`Cut`] to the input of a task.
pub(super) struct Cutter {
    cut: Cut,
    places: Arc<Places>,
    /// The highest watermark that it has let through.
    reached: Timestamp,
    /// The rows that it has kept back.
    pub held: Batch,
    /// Those of [`Cut::unhandled`] that have come.
    met: HashMap<u64, Vec<Unhandled>>,
}

impl Cutter {
    pub fn new(cut: Cut, places: Arc<Places>) -> Self {
        Self { cut, places, reached: NO_TIME, held: Batch::default(), met: HashMap::new() }
    }

    /// The batch that takes the task up to the cut, if its input has left it short of that.
    pub fn catch_up(&self) -> Option<Batch> {
        (self.reached < self.cut.watermark).then(|| Batch::at(self.cut.watermark))
    }

    /// Takes the unhandled rows out of `batch`, and lowers its watermarks to the cut's.
    pub fn apply(&mut self, batch: &mut Batch) -> Result<()> {
        if batch.headers().iter().any(|header| self.cut.unhandled.contains_key(&header.origin.position)) {
            let mut rest = Batch::at(batch.watermark);
            rest.bad.append(&mut batch.bad);
            for row in batch.rows() {
                match self.take_unhandled(row.header)? {
                    Some(watermark) => {
                        self.held.push_row(Row { header: &Header { watermark, ..*row.header }, ..row })
                    }
                    None => rest.push_row(row),
                }
            }
            *batch = rest;
        }
        let limit = self.cut.watermark;
        batch.headers_mut().iter_mut().for_each(|header| header.watermark = header.watermark.min(limit));
        self.reached = self.reached.max(batch.watermark.min(limit));
        batch.watermark = self.reached;
        Ok(())
    }

    /// The watermark that a row was to meet, if the job had not handled it.
    fn take_unhandled(&mut self, header: &Header) -> Result<Option<Timestamp>> {
        let position = header.origin.position;
        let Some(awaited) = self.cut.unhandled.get_mut(&position) else { return Ok(None) };
        let place = self.places.name(header.origin);
        let is_same = |it: &Unhandled| {
            (it.port, it.time) == (header.port, header.time) && Some(&*it.place) == place.as_deref()
        };
        let met = self.met.entry(position).or_default();
        let Some(index) = awaited.iter().position(is_same) else {
            ensure!(
                self.cut.is_lenient || !met.iter().any(is_same),
                "the checkpoint has only some of a record's rows in flight; {IN_FLIGHT_FIX}"
            );
            return Ok(None);
        };
        met.push(awaited.remove(index));
        Ok(met.last().map(|it| it.watermark))
    }
}

/// The way out where a rebuild cannot tell what the job had put out.
pub const IN_FLIGHT_FIX: &str = "run the pipeline as it was, with a low `rate` on its sources if it is busy, stop it \
                                 once it has caught up, and rebuild then";
