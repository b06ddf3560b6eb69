//! Encodes the output of a partition's task as messages for the next transaction.

use std::sync::Arc;
use std::task::Waker;

use anyhow::Result;
use wasmill_core::batch::{Batch, Header, Row};
use wasmill_core::source::Places;
use wasmill_core::time::END_OF_TIME;
use wasmill_kafka::group::TopicPartition;

use super::pointer::{ChannelStatus, SendState};
use super::shared::Shared;
use super::stages::PartitionId;
use super::wire::{ChannelId, Draft};
use crate::task::{Channel, Message};

/// A message is closed once it has this size.
const MESSAGE_BYTES: usize = 256 << 10;

/// The index of a link in the layout, and a channel for each of its receivers.
type LinkEnds = (usize, Vec<Arc<Channel>>);

struct RemoteOutputChannel {
    id: ChannelId,
    to: TopicPartition,
    channel: Arc<Channel>,
    draft: Draft,
    /// The channel's current status. `sent_status` is the last one that was sent to the receiver.
    status: ChannelStatus,
    sent_status: ChannelStatus,
    is_at_barrier: bool,
}

/// The messages since the last barrier.
struct Outbox {
    places: Arc<Places>,
    messages: Vec<(TopicPartition, Vec<u8>)>,
    bytes: usize,
}

/// Drains one task's output channels into Kafka messages.
pub(super) struct ShuffleWriter {
    outputs: Vec<RemoteOutputChannel>,
    outbox: Outbox,
}

impl RemoteOutputChannel {
    fn close(&mut self, outbox: &mut Outbox) -> Result<()> {
        if self.draft.byte_len() > 0 || self.status != self.sent_status {
            let message = self.draft.finish(self.id, self.status, &outbox.places)?;
            outbox.bytes += message.len();
            outbox.messages.push((self.to.clone(), message));
            self.sent_status = self.status;
        }
        Ok(())
    }

    fn close_if_full(&mut self, outbox: &mut Outbox) -> Result<()> {
        if self.draft.byte_len() >= MESSAGE_BYTES { self.close(outbox) } else { Ok(()) }
    }

    fn add(&mut self, batch: &Batch, is_idle: bool, outbox: &mut Outbox) -> Result<()> {
        // Timers behave differently at the end of input, so the watermark before it must arrive too.
        if batch.watermark == END_OF_TIME && self.status.watermark != END_OF_TIME {
            self.close(outbox)?;
        }
        for row in batch.rows() {
            // Batches merge into one message, so each row carries the watermark of those before.
            let watermark = self.status.watermark.max(row.header.watermark);
            self.status.watermark = watermark;
            self.status.is_idle = false;
            self.draft.push(Row { header: &Header { watermark, ..*row.header }, ..row })?;
            self.close_if_full(outbox)?;
        }
        for bad in &batch.bad {
            self.draft.push_bad(bad)?;
            self.close_if_full(outbox)?;
        }
        self.status.watermark = self.status.watermark.max(batch.watermark);
        self.status.is_idle = is_idle;
        Ok(())
    }
}

impl ShuffleWriter {
    /// Also returns the channels for the task.
    pub fn new(shared: &Shared, own: PartitionId, places: Arc<Places>) -> (Self, Vec<LinkEnds>) {
        let Shared { pipeline, stages, .. } = shared;
        let mut outputs = Vec::new();
        let mut links = Vec::new();
        for (place, link) in stages.layout.links.iter().enumerate().filter(|(_, link)| link.from == own.stage)
        {
            let earlier = stages.links_into(link.to).take_while(|other| *other != link).count();
            let first = outputs.len();
            let receivers = stages.layout.receivers(&pipeline.plan, link, own.index);
            outputs.extend(receivers.map(|index| RemoteOutputChannel {
                id: ChannelId { link: earlier, sender: own.index },
                to: stages.in_kafka(PartitionId { stage: link.to, index }),
                // One thread fills and empties it, so nobody needs waking.
                channel: Channel::new(Waker::noop().clone(), Waker::noop().clone()),
                draft: Draft::default(),
                status: ChannelStatus::default(),
                sent_status: ChannelStatus::default(),
                is_at_barrier: false,
            }));
            links.push((place, outputs[first..].iter().map(|output| output.channel.clone()).collect()));
        }
        (Self { outputs, outbox: Outbox { places, messages: Vec::new(), bytes: 0 } }, links)
    }

    /// Empties the channels, each as far as a barrier, and returns how many bytes wait for the transaction.
    pub fn collect(&mut self) -> Result<usize> {
        for output in &mut self.outputs {
            while let Some(message) = (!output.is_at_barrier).then(|| output.channel.receive()).flatten() {
                match message {
                    Message::Barrier(_) => output.is_at_barrier = true,
                    Message::Rows { batch, is_idle } => {
                        output.add(&batch, is_idle, &mut self.outbox)?;
                        output.channel.recycle(batch);
                    }
                }
            }
        }
        Ok(self.outbox.bytes + self.outputs.iter().map(|output| output.draft.byte_len()).sum::<usize>())
    }

    /// The messages before the barrier that the task has just passed.
    pub fn close(&mut self, send_state: SendState) -> Result<Vec<(TopicPartition, Vec<u8>)>> {
        self.collect()?;
        for output in &mut self.outputs {
            output.status.send_state = send_state;
            output.close(&mut self.outbox)?;
            // That a halt is over goes without saying.
            output.status.send_state = SendState::Running;
            output.sent_status.send_state = SendState::Running;
            output.is_at_barrier = false;
        }
        self.outbox.bytes = 0;
        Ok(std::mem::take(&mut self.outbox.messages))
    }
}
