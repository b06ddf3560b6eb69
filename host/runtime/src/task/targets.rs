//! Where the rows of a task's edges go.

use wasmill_core::batch::{BadRecord, Batch, Header, Projection, Row};

use super::exchange::Exchange;

/// Where an edge's rows are put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    /// One of [`Targets::buffers`], to be taken later in the round.
    Buffer(usize),
    /// One of [`Targets::exchanges`].
    Exchange(usize),
}

/// The destinations of a task's edges: buffers within the chain, and exchanges to other tasks.
#[derive(Default)]
pub(super) struct Targets {
    pub buffers: Vec<Batch>,
    pub exchanges: Vec<Exchange>,
}

impl Targets {
    /// Adds these `rows` of `batch`.
    pub fn extend(&mut self, target: Target, batch: &Batch, rows: &[u32], projection: Projection<'_>) {
        match target {
            Target::Buffer(buffer) => self.buffers[buffer].extend(batch, rows, projection),
            Target::Exchange(exchange) => self.exchanges[exchange].extend(batch, rows, projection),
        }
    }

    #[cold]
    pub fn push_bad(&mut self, target: Target, row: Row<'_>, cause: String) {
        let batch = match target {
            Target::Buffer(buffer) => &mut self.buffers[buffer],
            Target::Exchange(exchange) => self.exchanges[exchange].first_buffer(),
        };
        batch.bad.push(BadRecord::of(row, cause));
    }

    /// Empties `buffers` into `out`, in the order of the rows at the head that caused theirs.
    pub fn merge(&mut self, buffers: &[usize], out: &mut Batch) {
        out.clear();
        if let [only] = *buffers {
            return std::mem::swap(&mut self.buffers[only], out);
        }
        let mut taken = vec![0; buffers.len()];
        let mut met = wasmill_core::time::NO_TIME;
        loop {
            let waiting =
                buffers.iter().zip(&mut taken).map(|(&buffer, taken)| (&self.buffers[buffer], taken));
            let waiting = waiting.filter(|(buffer, taken)| **taken < buffer.len());
            let Some((buffer, taken)) =
                waiting.min_by_key(|(buffer, taken)| buffer.row(**taken).header.order)
            else {
                break;
            };
            let row = buffer.row(*taken);
            met = met.max(row.header.watermark);
            out.push_row(Row { header: &Header { watermark: met, ..*row.header }, ..row });
            *taken += 1;
        }
        for &buffer in buffers {
            out.bad.append(&mut self.buffers[buffer].bad);
            self.buffers[buffer].clear();
        }
    }
}
