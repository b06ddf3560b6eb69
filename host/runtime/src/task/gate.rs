//! A task's incoming channels: one watermark for them all, and barrier alignment.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use wasmill_core::batch::Batch;
use wasmill_core::prefetch::prefetch;
use wasmill_core::sink::Barrier;
use wasmill_core::time::{END_OF_TIME, NO_TIME, Timestamp};
use wasmill_core::watermark::Minimum;

use super::channel::{Channel, Message};
use super::source_coordination::Latch;

struct InputChannel {
    channel: Arc<Channel>,
    /// The channel's index in the minimum of the watermarks. A broadcast has none.
    slot: Option<usize>,
    /// The id of the last barrier that arrived on this channel.
    barrier: u64,
    /// Waits for the end of this broadcast.
    latch: Option<Arc<Latch>>,
}

/// What a gate lets through.
#[expect(clippy::large_enum_variant, reason = "nearly all arrivals are rows")]
pub(super) enum Arrival {
    /// Rows whose watermarks are those of the whole gate, and the input channel that they came by, if any.
    Rows(Batch, Option<usize>),
    /// A barrier that every channel has brought.
    Barrier(Barrier),
}

/// The channels into one task.
pub struct Gate {
    inputs: Vec<InputChannel>,
    watermarks: Minimum,
    /// The last watermark that the gate has passed on.
    passed: Timestamp,
    /// Barriers that some channels have brought and others not yet, each with the lowest watermark
    /// at which one did. The gate's stays there even if it does not align, or the rows that a restore
    /// reads again would be late for the instance that takes over these keys along with others.
    open: VecDeque<(Barrier, Timestamp)>,
    /// A channel that has brought a later barrier than this is not read.
    released: u64,
    next_input: usize,
    /// The in-flight rows of the restored checkpoint.
    restored: Option<Box<Batch>>,
}

impl Gate {
    /// A gate whose watermark starts at `floor`. Unless it `aligns`, rows behind a barrier may get
    /// into the checkpoint, and so be processed twice after a restore.
    pub fn new(floor: Timestamp, aligns: bool) -> Self {
        let released = if aligns { 0 } else { u64::MAX };
        Self {
            inputs: Vec::new(),
            watermarks: Minimum::new(floor),
            // The tasks after it are told the floor too, since their own may be lower.
            passed: NO_TIME,
            open: VecDeque::new(),
            released,
            next_input: 0,
            restored: None,
        }
    }

    /// A gate that first lets through the rows that a checkpoint holds.
    pub fn with_in_flight(batch: Batch, aligns: bool) -> Self {
        let gate = Self::new(batch.watermark, aligns);
        Self { restored: Some(Box::new(batch)), ..gate }
    }

    /// Adds a channel that takes part in the watermark.
    pub fn add(&mut self, channel: Arc<Channel>) {
        self.inputs.push(InputChannel {
            channel,
            slot: Some(self.watermarks.add()),
            barrier: 0,
            latch: None,
        });
    }

    /// Adds a channel of a broadcast, which keeps `latch` shut until its end.
    pub fn add_broadcast(&mut self, channel: Arc<Channel>, latch: Option<Arc<Latch>>) {
        latch.iter().for_each(|latch| latch.hold());
        self.inputs.push(InputChannel { channel, slot: None, barrier: 0, latch });
    }

    pub(super) fn watermark(&self) -> Timestamp {
        self.passed
    }

    /// How high the open barriers let the watermark rise.
    fn limit(&self) -> Timestamp {
        self.open.iter().map(|&(_, limit)| limit).min().unwrap_or(END_OF_TIME).max(self.passed)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.watermarks.is_idle()
    }

    /// Stops aligning for the checkpoints up to `id`. Their barriers still pass.
    pub(super) fn release(&mut self, id: u64) {
        self.released = self.released.max(id);
    }

    pub(super) fn recycle(&self, batch: Batch, input: usize) {
        self.inputs[input].channel.recycle(batch);
    }

    /// Whether every sender has handled the end of its input, and all that they sent has been let through.
    pub(super) fn is_spent(&self) -> bool {
        self.restored.is_none() && self.inputs.iter().all(|input| input.channel.is_spent())
    }

    /// Lets the next barrier through ahead of the rows before it, if its id is at most `id` and every channel has
    /// it. Also returns a copy of those rows, which stay where they are.
    pub(super) fn overtake(&mut self, id: u64) -> Option<(Barrier, Vec<Batch>)> {
        let barrier = self
            .open
            .front()
            .map(|&(open, _)| open)
            .or_else(|| self.inputs.first()?.channel.first_barrier())?;
        let is_behind = |input: &InputChannel| input.barrier < barrier.id;
        if barrier.id > id
            || self.inputs.iter().any(|input| is_behind(input) && input.channel.first_barrier().is_none())
        {
            return None;
        }
        // A copy of the gate gives the rows the watermarks that they would meet.
        let copy_of = |input: &mut InputChannel| {
            let channel = Channel::new(Waker::noop().clone(), Waker::noop().clone());
            let copy = InputChannel { channel, slot: input.slot, barrier: input.barrier, latch: None };
            if is_behind(input) {
                input.channel.take_barrier().into_iter().for_each(|message| copy.channel.send(message));
                input.barrier = barrier.id;
            }
            copy
        };
        let mut copy = Self {
            inputs: self.inputs.iter_mut().map(copy_of).collect(),
            watermarks: self.watermarks.clone(),
            open: self.open.clone(),
            restored: self.restored.clone(),
            ..*self
        };
        self.open.pop_front_if(|(open, _)| *open == barrier);
        self.release(barrier.id);
        let rows = |arrival| if let Arrival::Rows(batch, _) = arrival { Some(batch) } else { None };
        Some((barrier, std::iter::from_fn(|| copy.poll()).map_while(rows).collect()))
    }

    /// Polls the channels round-robin.
    pub(super) fn poll(&mut self) -> Option<Arrival> {
        if let Some(batch) = self.restored.take() {
            return Some(Arrival::Rows(*batch, None));
        }
        let held_back = self.watermarks.current().min(self.limit());
        if held_back > self.passed {
            let mut batch = Batch::default();
            batch.watermark = held_back;
            self.passed = held_back;
            return Some(Arrival::Rows(batch, None));
        }
        let mut empty_inputs = 0;
        while empty_inputs < self.inputs.len() {
            if let Some((barrier, _)) =
                self.open.pop_front_if(|(open, _)| self.inputs.iter().all(|input| input.barrier >= open.id))
            {
                self.release(barrier.id);
                return Some(Arrival::Barrier(barrier));
            }
            let index = self.next_input;
            self.next_input = (index + 1) % self.inputs.len();
            let input = &mut self.inputs[index];
            match (input.barrier <= self.released).then(|| input.channel.receive()).flatten() {
                None => empty_inputs += 1,
                Some(Message::Rows { mut batch, is_idle }) => {
                    let before = (self.passed, self.is_idle());
                    self.merge_watermarks(index, &mut batch, is_idle);
                    // Of many channels' watermarks, few move the gate's.
                    if !batch.is_empty() || !batch.bad.is_empty() || before != (self.passed, self.is_idle()) {
                        return Some(Arrival::Rows(batch, Some(index)));
                    }
                    self.recycle(batch, index);
                    empty_inputs = 0;
                }
                Some(Message::Barrier(barrier)) => {
                    input.barrier = barrier.id;
                    let at = input.slot.and_then(|slot| self.watermarks.of(slot)).unwrap_or(END_OF_TIME);
                    match self.open.iter_mut().find(|(open, _)| *open == barrier) {
                        Some((_, limit)) => *limit = at.min(*limit),
                        None => self.open.push_back((barrier, at)),
                    }
                    empty_inputs = 0;
                }
            }
        }
        None
    }

    fn merge_watermarks(&mut self, input: usize, batch: &mut Batch, is_idle: bool) {
        prefetch(batch.headers());
        let limit = self.limit();
        let input = &mut self.inputs[input];
        let ceiling = input.slot.map_or(NO_TIME, |slot| self.watermarks.ceiling_for(slot));
        let mut met = self.watermarks.current();
        for header in batch.headers_mut() {
            met = met.max(header.watermark.min(ceiling));
            header.watermark = met.min(limit);
        }
        if let Some(slot) = input.slot {
            // A channel that brings rows is active for as long as they last, whatever it is after them.
            if !batch.is_empty() {
                self.watermarks.set(slot, met.min(batch.watermark), false);
                self.watermarks.advance();
            }
            self.watermarks.set(slot, batch.watermark, is_idle);
        }
        if let Some(latch) = input.latch.take_if(|_| batch.watermark == END_OF_TIME) {
            latch.release();
        }
        self.passed = self.watermarks.advance().min(limit);
        batch.watermark = self.passed;
    }
}

#[cfg(test)]
mod tests {
    use wasmill_core::batch::{Header, Origin};

    use super::*;

    fn two_channels(aligns: bool) -> (Gate, [Arc<Channel>; 2]) {
        let channels = [(); 2].map(|()| Channel::new(Waker::noop().clone(), Waker::noop().clone()));
        let mut gate = Gate::new(NO_TIME, aligns);
        channels.iter().for_each(|channel| gate.add(channel.clone()));
        (gate, channels)
    }

    fn row(name: &str, meets: Timestamp, after: Timestamp) -> Message {
        let mut batch = Batch::default();
        batch.push(Header { watermark: meets, ..Header::new(Origin::NONE) }, name.as_bytes());
        batch.watermark = after;
        Message::Rows { batch, is_idle: false }
    }

    fn barrier(id: u64) -> Message {
        Message::Barrier(Barrier { id, is_last: false, is_savepoint: false })
    }

    fn drain(gate: &mut Gate) -> Vec<String> {
        let name = |arrival| match arrival {
            Arrival::Rows(batch, _) => String::from_utf8(batch.row(0).value.to_vec()).unwrap(),
            Arrival::Barrier(barrier) => format!("barrier {}", barrier.id),
        };
        std::iter::from_fn(|| gate.poll()).map(name).collect()
    }

    #[test]
    fn rows_behind_a_barrier_wait_for_the_other_channel() {
        let (mut gate, [fast, slow]) = two_channels(true);
        [barrier(1), row("after", 0, 0), barrier(2)].into_iter().for_each(|message| fast.send(message));
        slow.send(row("before", 0, 0));
        assert_eq!(drain(&mut gate), ["before"]);
        [barrier(1), barrier(2)].into_iter().for_each(|message| slow.send(message));
        assert_eq!(drain(&mut gate), ["barrier 1", "after", "barrier 2"]);
    }

    #[test]
    fn they_do_not_wait_without_alignment_or_after_an_abort() {
        for aligns in [false, true] {
            let (mut gate, [fast, slow]) = two_channels(aligns);
            [barrier(1), row("after", 0, 0)].into_iter().for_each(|message| fast.send(message));
            if aligns {
                gate.release(1);
            }
            assert_eq!(drain(&mut gate), ["after"]);
            slow.send(barrier(1));
            assert_eq!(drain(&mut gate), ["barrier 1"]);
        }
    }

    #[test]
    fn without_alignment_the_watermark_still_waits_at_a_barrier() {
        let (mut gate, [fast, slow]) = two_channels(false);
        [row("before", 0, 10), barrier(1), row("after", 10, 90)]
            .into_iter()
            .for_each(|message| fast.send(message));
        slow.send(row("before", 0, 50));
        assert_eq!((drain(&mut gate).len(), gate.watermark()), (3, 10));
        slow.send(barrier(1));
        assert!(matches!(gate.poll(), Some(Arrival::Barrier(_))));
        assert!(matches!(gate.poll(), Some(Arrival::Rows(batch, None)) if batch.watermark == 50));
    }

    #[test]
    fn a_barrier_that_every_channel_has_can_overtake_and_leaves_the_rows() {
        let (mut gate, [first, second]) = two_channels(true);
        [row("a", 0, 10), barrier(1), row("after", 10, 90)]
            .into_iter()
            .for_each(|message| first.send(message));
        second.send(row("b", 0, 20));
        assert!(gate.overtake(1).is_none());
        second.send(barrier(1));
        assert!(gate.overtake(0).is_none());
        let (barrier, batches) = gate.overtake(1).unwrap();
        let copies: Vec<_> = batches.iter().map(|batch| (batch.row(0).value, batch.watermark)).collect();
        assert_eq!((barrier.id, copies), (1, vec![(&b"a"[..], NO_TIME), (b"b", 10)]));
        assert_eq!(drain(&mut gate), ["a", "b", "after"]);
    }

    #[test]
    fn a_row_meets_the_lowest_watermark_of_all_channels() {
        let (mut gate, [first, second]) = two_channels(true);
        let mut pass = |channel: &Channel, message| {
            channel.send(message);
            let Some(Arrival::Rows(batch, _)) = gate.poll() else { panic!("no rows") };
            (batch.row(0).header.watermark, batch.watermark)
        };
        assert_eq!(pass(&first, row("a", 5, 30)), (NO_TIME, NO_TIME));
        assert_eq!(pass(&second, row("b", 10, 20)), (10, 20));
        assert_eq!(pass(&second, row("c", 40, 50)), (30, 30));
    }
}
