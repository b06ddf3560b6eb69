//! Feeds a partition's task from its stage's topic, with a channel for each partition that sends to it.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wasmill_core::batch::Batch;
use wasmill_core::sink::Barrier;
use wasmill_core::source::Places;
use wasmill_core::time::END_OF_TIME;
use wasmill_kafka::group::PartitionReader;

use super::pointer::{ChannelStatus, SendState};
use super::shared::Shared;
use super::stages::PartitionId;
use super::wire::{ChannelId, Decoder, Received};
use crate::Pipeline;
use crate::task::{Channel, Message};

struct RemoteInputChannel {
    id: ChannelId,
    from: PartitionId,
    is_broadcast: bool,
    channel: Arc<Channel>,
    status: ChannelStatus,
}

/// Reads a partition's topic, and writes to its task's input channels.
pub(super) struct ShuffleReader {
    reader: PartitionReader,
    decoder: Decoder,
    places: Arc<Places>,
    /// In the order of their ids.
    inputs: Vec<RemoteInputChannel>,
}

fn find(inputs: &[RemoteInputChannel], id: ChannelId) -> Option<usize> {
    inputs.binary_search_by_key(&(id.link, id.sender), |input| (input.id.link, input.id.sender)).ok()
}

impl ShuffleReader {
    pub fn new(shared: &Shared, own: PartitionId, reader: PartitionReader, places: Arc<Places>) -> Self {
        let Shared { pipeline: Pipeline { plan, settings, .. }, stages, .. } = shared;
        let mut inputs = Vec::new();
        for (place, link) in stages.links_into(own.stage).enumerate() {
            let senders = 0..stages.layout.chains[link.from].instances;
            let senders =
                senders.filter(|&sender| stages.layout.receivers(plan, link, sender).contains(&own.index));
            inputs.extend(senders.map(|sender| RemoteInputChannel {
                id: ChannelId { link: place, sender },
                from: PartitionId { stage: link.from, index: sender },
                is_broadcast: link.is_broadcast,
                // One thread fills and empties it, so nobody needs waking.
                channel: Channel::new(Waker::noop().clone(), Waker::noop().clone()),
                status: ChannelStatus::default(),
            }));
        }
        Self { reader, decoder: Decoder::new(settings.batch_size), places, inputs }
    }

    /// The channels for the task's gate, each with whether it is of a broadcast.
    pub fn channels(&self) -> Vec<(Arc<Channel>, bool)> {
        self.inputs.iter().map(|input| (input.channel.clone(), input.is_broadcast)).collect()
    }

    /// Sends the task each channel's watermark and idleness, as they were at the snapshot.
    pub fn restore(&mut self, statuses: &[ChannelStatus]) -> Result<()> {
        ensure!(statuses.len() == self.inputs.len(), "its snapshot is of a stage with other inputs");
        for (input, &status) in self.inputs.iter_mut().zip(statuses) {
            let mut batch = Batch::default();
            batch.watermark = status.watermark;
            input.status = status;
            input.channel.send(Message::Rows { batch, is_idle: status.is_idle });
        }
        Ok(())
    }

    /// Hands the next message to the task, if one has come. The task must have done with the one before,
    /// so that it sees them in the topic's order.
    pub fn feed(&mut self) -> Result<bool> {
        let Self { reader, decoder, places, inputs } = self;
        let deliver = |_, message: &[u8]| {
            let blank = |id| find(inputs, id).map(|input| inputs[input].channel.blank()).unwrap_or_default();
            let Received { channel_id, after, batches } = decoder.decode(message, places, blank)?;
            let input =
                find(inputs, channel_id).context("it is from a partition that the job does not have")?;
            let input = &mut inputs[input];
            let count = batches.len();
            for (number, batch) in (1..).zip(batches) {
                input.channel.send(Message::Rows { batch, is_idle: after.is_idle && number == count });
            }
            input.status = after;
            Ok(())
        };
        Ok(reader.poll(Duration::ZERO, deliver)?.is_some())
    }

    /// Puts a barrier behind all that was fed.
    pub fn send_barrier(&self, barrier: Barrier) {
        self.inputs.iter().for_each(|input| input.channel.send(Message::Barrier(barrier)));
    }

    pub fn next_offset(&self) -> i64 {
        self.reader.next_offset()
    }

    pub fn input_statuses(&self) -> Vec<ChannelStatus> {
        self.inputs.iter().map(|input| input.status).collect()
    }

    /// Whether anything more can come while `halt` is open.
    pub fn send_state(&self, halt: Option<u64>) -> SendState {
        let mut send_states = self.inputs.iter().map(|input| input.status.send_state);
        match halt {
            _ if send_states.clone().all(|send_state| send_state == SendState::Finished) => {
                SendState::Finished
            }
            Some(halt) if send_states.all(|send_state| send_state.is_still_for(halt)) => {
                SendState::Halted(halt)
            }
            _ => SendState::Running,
        }
    }

    /// The partition that the watermark waits for, if another is ahead of it.
    pub fn slowest(&self) -> Option<PartitionId> {
        let timed = self.inputs.iter().filter(|input| !input.is_broadcast);
        let active =
            timed.clone().filter(|input| !input.status.is_idle && input.status.watermark != END_OF_TIME);
        let slowest = active.min_by_key(|input| input.status.watermark)?;
        let is_behind = timed.clone().any(|input| input.status.watermark > slowest.status.watermark);
        is_behind.then_some(slowest.from)
    }
}
