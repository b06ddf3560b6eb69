//! Feeds a partition's task from its stage's topic, with a channel for each partition that sends to it.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::pointer::{Heard, Motion};
use super::stages::{PartitionId, Stages};
use super::wire::{Decoder, LaneId, Received};
use crate::batch::Batch;
use crate::connectors::kafka::group::Reader;
use crate::plan::Plan;
use crate::sink::Barrier;
use crate::source::Places;
use crate::task::{Channel, Message};
use crate::time::END_OF_TIME;

struct Lane {
    id: LaneId,
    from: PartitionId,
    is_broadcast: bool,
    channel: Arc<Channel>,
    heard: Heard,
}

/// The near ends of the channels into one task.
pub(super) struct Inlet {
    reader: Reader,
    decoder: Decoder,
    places: Arc<Places>,
    /// In the order of their ids.
    lanes: Vec<Lane>,
}

fn find(lanes: &[Lane], id: LaneId) -> Option<usize> {
    lanes.binary_search_by_key(&(id.link, id.sender), |lane| (lane.id.link, lane.id.sender)).ok()
}

impl Inlet {
    pub fn new(
        (plan, stages): (&Plan, &Stages),
        own: PartitionId,
        (reader, decoder): (Reader, Decoder),
        places: Arc<Places>,
    ) -> Self {
        let mut lanes = Vec::new();
        for (place, link) in stages.links_into(own.stage).enumerate() {
            let senders = 0..stages.layout.chains[link.from].instances;
            let senders =
                senders.filter(|&sender| stages.layout.receivers(plan, link, sender).contains(&own.index));
            lanes.extend(senders.map(|sender| Lane {
                id: LaneId { link: place, sender },
                from: PartitionId { stage: link.from, index: sender },
                is_broadcast: link.is_broadcast,
                // One thread fills and empties it, so nobody needs waking.
                channel: Channel::new(Waker::noop().clone(), Waker::noop().clone()),
                heard: Heard::default(),
            }));
        }
        Self { reader, decoder, places, lanes }
    }

    /// The channels for the task's gate, each with whether it is of a broadcast.
    pub fn channels(&self) -> Vec<(Arc<Channel>, bool)> {
        self.lanes.iter().map(|lane| (lane.channel.clone(), lane.is_broadcast)).collect()
    }

    /// Tells the task what it had heard at its snapshot.
    pub fn restore(&mut self, heard: &[Heard]) -> Result<()> {
        ensure!(heard.len() == self.lanes.len(), "its snapshot is of a stage with other inputs");
        for (lane, &heard) in self.lanes.iter_mut().zip(heard) {
            let mut batch = Batch::default();
            (batch.watermark, lane.heard) = (heard.watermark, heard);
            lane.channel.send(Message::Rows { batch, is_idle: heard.is_idle });
        }
        Ok(())
    }

    /// Hands the next message to the task, if one has come. The task must have done with the one before,
    /// so that it sees them in the topic's order.
    pub fn feed(&mut self) -> Result<bool> {
        let Self { reader, decoder, places, lanes } = self;
        let deliver = |_, message: &[u8]| {
            let blank = |id| find(lanes, id).map(|lane| lanes[lane].channel.blank()).unwrap_or_default();
            let Received { lane, after, batches } = decoder.decode(message, places, blank)?;
            let lane = find(lanes, lane).context("it is from a partition that the job does not have")?;
            let count = batches.len();
            for (number, batch) in (1..).zip(batches) {
                lanes[lane].channel.send(Message::Rows { batch, is_idle: after.is_idle && number == count });
            }
            lanes[lane].heard = after;
            Ok(())
        };
        Ok(reader.poll(Duration::ZERO, deliver)?.is_some())
    }

    /// Puts a barrier behind all that was fed.
    pub fn send_barrier(&self, barrier: Barrier) {
        self.lanes.iter().for_each(|lane| lane.channel.send(Message::Barrier(barrier)));
    }

    pub fn next_offset(&self) -> i64 {
        self.reader.next_offset()
    }

    pub fn heard(&self) -> Vec<Heard> {
        self.lanes.iter().map(|lane| lane.heard).collect()
    }

    /// Whether anything more can come while `halt` is open.
    pub fn motion(&self, halt: Option<u64>) -> Motion {
        let mut motions = self.lanes.iter().map(|lane| lane.heard.motion);
        match halt {
            _ if motions.clone().all(|motion| motion == Motion::Finished) => Motion::Finished,
            Some(halt) if motions.all(|motion| motion.is_still_for(halt)) => Motion::Halted(halt),
            _ => Motion::Going,
        }
    }

    /// The partition that the watermark waits for, if another is ahead of it.
    pub fn slowest(&self) -> Option<PartitionId> {
        let timed = self.lanes.iter().filter(|lane| !lane.is_broadcast);
        let active = timed.clone().filter(|lane| !lane.heard.is_idle && lane.heard.watermark != END_OF_TIME);
        let slowest = active.min_by_key(|lane| lane.heard.watermark)?;
        timed.into_iter().any(|lane| lane.heard.watermark > slowest.heard.watermark).then_some(slowest.from)
    }
}
