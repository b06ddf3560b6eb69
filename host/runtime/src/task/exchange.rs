//! One task's end of a link: a buffer for each channel that it sends on.

use std::sync::Arc;
use std::time::Duration;

use wasmill_core::batch::{Batch, Projection};
use wasmill_core::key::KeyGroups;
use wasmill_core::sink::Barrier;
use wasmill_core::time::{END_OF_TIME, NO_TIME, Timestamp};

use super::channel::{Channel, Message};

/// Each channel of a link adds this much to the least time between two flushes, so that the messages of a link
/// do not grow with the square of the parallelism. It must be well above what a message costs, or flushes take
/// all the time. Less than the least linger counts as none.
const LINGER_PER_CHANNEL: Duration = Duration::from_micros(32);
const LEAST_LINGER: Duration = Duration::from_millis(4);

/// Which channels a row goes to.
#[derive(Clone, Copy, Debug)]
pub enum Partitioner {
    /// The channel of the instance that owns the row's key.
    ByKey(KeyGroups),
    /// Every channel. A link with no shuffle has only one.
    All,
}

struct OutputChannel {
    channel: Arc<Channel>,
    buffer: Batch,
    /// The watermark and idleness that the receiver knows.
    sent: (Timestamp, bool),
}

/// Distributes rows among channels.
pub struct Exchange {
    outputs: Vec<OutputChannel>,
    /// The output channel of each key group, which saves a division for each row.
    owners: Option<(KeyGroups, Vec<u16>)>,
    /// For each output channel, the rows that are on their way to it.
    selections: Vec<Vec<u32>>,
    max_rows: usize,
    watermark: Timestamp,
    is_idle: bool,
    linger: Duration,
    flushed_at: Duration,
    /// Whether a round has ended since the last flush.
    may_have_news: bool,
}

impl Exchange {
    /// Sends batches of up to `max_rows` on `channels`, as one of `senders` that do.
    pub fn new(
        channels: Vec<Arc<Channel>>,
        senders: usize,
        partitioner: Partitioner,
        max_rows: usize,
    ) -> Self {
        let linger = LINGER_PER_CHANNEL * (senders * channels.len()) as u32;
        let channels_are_few = linger < LEAST_LINGER || channels.len() == 1;
        let owners = match partitioner {
            Partitioner::ByKey(groups) => {
                Some((groups, (0..groups.0).map(|g| groups.owner(g, channels.len()) as u16).collect()))
            }
            Partitioner::All => None,
        };
        let output = |channel| OutputChannel { channel, buffer: Batch::default(), sent: (NO_TIME, false) };
        Self {
            selections: vec![Vec::new(); channels.len()],
            outputs: channels.into_iter().map(output).collect(),
            owners,
            max_rows,
            watermark: NO_TIME,
            is_idle: false,
            linger: if channels_are_few { Duration::ZERO } else { linger },
            flushed_at: Duration::ZERO,
            may_have_news: false,
        }
    }

    /// Sends these `rows` of `batch` on.
    pub(super) fn extend(&mut self, batch: &Batch, rows: &[u32], projection: Projection<'_>) {
        let Some((groups, owners)) = self.owners.as_ref().filter(|_| self.outputs.len() > 1) else {
            let add = |output: &mut OutputChannel| {
                output.extend(batch, rows, projection, (self.max_rows, self.watermark))
            };
            return self.outputs.iter_mut().for_each(add);
        };
        let keys = projection.keys.unwrap_or(batch.keys());
        for &row in rows {
            self.selections[usize::from(owners[usize::from(groups.of_hash(keys.hash(row as usize)))])]
                .push(row);
        }
        for (output, own) in self.outputs.iter_mut().zip(&mut self.selections) {
            output.extend(batch, own, projection, (self.max_rows, self.watermark));
            own.clear();
        }
    }

    /// Where the bad records for the receiving node go. Any one instance will do.
    pub(super) fn first_buffer(&mut self) -> &mut Batch {
        &mut self.outputs[0].buffer
    }

    /// Ends a round at this watermark.
    pub(super) fn advance(&mut self, watermark: Timestamp, is_idle: bool) {
        // Timers behave differently at the end of input, so the watermark before it must arrive too.
        let is_ending = watermark == END_OF_TIME && self.watermark != END_OF_TIME;
        if is_ending || self.outputs[0].buffer.is_full(self.max_rows) {
            self.flush();
        }
        self.watermark = watermark;
        self.is_idle = is_idle;
        self.may_have_news = true;
    }

    /// Flushes, unless the last flush was too recent. It then returns when to call again.
    pub(super) fn flush_if_due(&mut self, elapsed: Duration) -> Option<Duration> {
        if self.may_have_news && elapsed >= self.flushed_at + self.linger {
            self.flushed_at = elapsed;
            self.flush();
        }
        self.may_have_news.then(|| self.flushed_at + self.linger)
    }

    /// Sends whatever the receivers do not know yet.
    fn flush(&mut self) {
        self.may_have_news = false;
        for output in &mut self.outputs {
            if !output.buffer.is_empty()
                || !output.buffer.bad.is_empty()
                || output.sent != (self.watermark, self.is_idle)
            {
                output.send(self.watermark, self.is_idle);
            }
        }
    }

    pub(super) fn send_barrier(&mut self, barrier: Barrier) {
        self.flush();
        self.outputs.iter().for_each(|output| output.channel.send(Message::Barrier(barrier)));
    }

    /// Tells the receivers that the sender has handled the end of its input.
    pub(super) fn close(&mut self) {
        self.flush();
        self.outputs.iter().for_each(|output| output.channel.close());
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.outputs.iter().any(|output| output.channel.is_full())
    }
}

impl OutputChannel {
    fn extend(
        &mut self,
        batch: &Batch,
        mut rows: &[u32],
        projection: Projection<'_>,
        (max_rows, watermark): (usize, Timestamp),
    ) {
        while !rows.is_empty() {
            let room = max_rows.saturating_sub(self.buffer.len()).clamp(1, rows.len());
            self.buffer.extend(batch, &rows[..room], projection);
            rows = &rows[room..];
            if self.buffer.is_full(max_rows) {
                self.send(watermark, false);
            }
        }
    }

    fn send(&mut self, watermark: Timestamp, is_idle: bool) {
        let mut batch = std::mem::replace(&mut self.buffer, self.channel.blank());
        // In the middle of a round the last row is ahead of the watermark of the round before.
        let last_met = batch.len().checked_sub(1).map_or(NO_TIME, |last| batch.row(last).header.watermark);
        batch.watermark = watermark.max(last_met).max(self.sent.0);
        self.sent = (batch.watermark, is_idle);
        self.channel.send(Message::Rows { batch, is_idle });
    }
}
