//! A bounded queue from one task to another.
//!
//! The bound is soft: a sender looks at it before each round of work, and what that round gives is
//! always taken. So no task ever waits in the middle of a step.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use parking_lot::Mutex;
use wasmill_core::batch::{Batch, Projection};
use wasmill_core::sink::Barrier;
use wasmill_core::time::END_OF_TIME;

/// The load at which a task's channels are full, if it has few. A barrier waits behind this much, or takes it
/// into its checkpoint, so it is kept small.
const CAPACITY: usize = 4096;
/// A task with more channels than this shares as much out among them, down to the least capacity.
const FEW_CHANNELS: usize = 4;
const LEAST_CAPACITY: usize = 256;
/// A channel that gathers rows adds none to a batch of this many.
const GATHERED_ROWS: usize = 1024;

/// What travels between tasks.
#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "nearly all messages are rows")]
pub enum Message {
    /// Rows and the watermark after them.
    Rows {
        /// The rows.
        batch: Batch,
        /// Whether the sender has stopped holding the watermark back.
        is_idle: bool,
    },
    /// All before it belongs to the checkpoint, and nothing after it.
    Barrier(Barrier),
}

impl Message {
    /// Roughly its rows, but more for large ones, and never nothing.
    fn load(&self) -> usize {
        match self {
            Self::Rows { batch, .. } => {
                let bad: usize = batch.bad.iter().map(|bad| 1 + bad.raw.len() / 512).sum();
                bad + batch.len().max(batch.byte_len() / 512).max(32 * batch.shared_buffers().max(1))
            }
            Self::Barrier(_) => 0,
        }
    }
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<Message>,
    load: usize,
    gathers: bool,
    /// Emptied batches on their way back, which saves allocating.
    spent: Vec<Batch>,
}

impl Queue {
    /// Takes the last batch out if it has room for the rows of `message`, and returns it with them.
    fn join_last(&mut self, message: Message) -> Message {
        let Message::Rows { batch, is_idle } = &message else { return message };
        let has_room = |last: &mut Message| {
            matches!(last, Message::Rows { batch: last, .. } if !last.is_full(GATHERED_ROWS))
                && batch.watermark != END_OF_TIME
        };
        let Some(mut last) = self.messages.pop_back_if(has_room) else { return message };
        self.load -= last.load();
        if let Message::Rows { batch: joined, is_idle: was_idle } = &mut last {
            joined.extend(batch, &Vec::from_iter(0..batch.len() as u32), Projection::default());
            joined.bad.extend_from_slice(&batch.bad);
            (joined.watermark, *was_idle) = (batch.watermark, *is_idle);
        }
        last
    }
}

/// Both ends of a channel.
pub struct Channel {
    queue: Mutex<Queue>,
    capacity: usize,
    /// These two spare a task with many channels from locking each to look at it.
    is_full: AtomicBool,
    has_messages: AtomicBool,
    /// Whether the sender has had the end of its input, and has sent all that came of it.
    is_closed: AtomicBool,
    sender: Waker,
    receiver: Waker,
}

impl Channel {
    /// An empty channel between the tasks that these wake.
    pub fn new(sender: Waker, receiver: Waker) -> Arc<Self> {
        Self::one_of(1, sender, receiver)
    }

    /// An empty channel that is one of `count` on which its sender sends a stream.
    pub fn one_of(count: usize, sender: Waker, receiver: Waker) -> Arc<Self> {
        Arc::new(Self {
            queue: Mutex::default(),
            capacity: (CAPACITY * FEW_CHANNELS / count).clamp(LEAST_CAPACITY, CAPACITY),
            is_full: AtomicBool::new(false),
            has_messages: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            sender,
            receiver,
        })
    }

    /// Has rows join the batch that waits before them, for a receiver that spends a round trip on each batch.
    pub fn gather(&self) {
        self.queue.lock().gathers = true;
    }

    /// Whether the sender should wait. It is woken at half the capacity, so that it works for a good stretch.
    pub(super) fn is_full(&self) -> bool {
        self.is_full.load(Ordering::Acquire)
    }

    /// Adds a message, whatever the load.
    pub fn send(&self, mut message: Message) {
        let mut queue = self.queue.lock();
        if queue.gathers {
            message = queue.join_last(message);
        }
        // A watermark makes the one before it needless, but for the last one before the end of time.
        if let (Some(Message::Rows { batch: last, is_idle: was_idle }), Message::Rows { batch, is_idle }) =
            (queue.messages.back_mut(), &message)
            && batch.is_empty()
            && batch.bad.is_empty()
            && batch.watermark != END_OF_TIME
            && was_idle == is_idle
        {
            last.watermark = batch.watermark;
            return;
        }
        queue.load += message.load();
        if queue.load >= self.capacity {
            self.is_full.store(true, Ordering::Release);
        }
        queue.messages.push_back(message);
        self.has_messages.store(true, Ordering::Release);
        drop(queue);
        self.receiver.wake_by_ref();
    }

    /// Takes the oldest message.
    pub fn receive(&self) -> Option<Message> {
        if !self.has_messages.load(Ordering::Acquire) {
            return None;
        }
        let mut queue = self.queue.lock();
        let message = queue.messages.pop_front();
        self.has_messages.store(!queue.messages.is_empty(), Ordering::Release);
        queue.load -= message.as_ref()?.load();
        if queue.load <= self.capacity / 2 && self.is_full.swap(false, Ordering::AcqRel) {
            drop(queue);
            self.sender.wake_by_ref();
        }
        message
    }

    /// The oldest barrier in it.
    pub(super) fn first_barrier(&self) -> Option<Barrier> {
        let barrier =
            |message: &Message| if let Message::Barrier(barrier) = message { Some(*barrier) } else { None };
        self.queue.lock().messages.iter().find_map(barrier)
    }

    /// Takes the oldest barrier out, and leaves the messages before it. Returns a copy of them and of it.
    pub(super) fn take_barrier(&self) -> Vec<Message> {
        let mut queue = self.queue.lock();
        let Some(at) = queue.messages.iter().position(|message| matches!(message, Message::Barrier(_)))
        else {
            return Vec::new();
        };
        let copies = queue.messages.range(..=at).cloned().collect();
        queue.messages.remove(at);
        copies
    }

    /// Says that the sender's input has ended, and that all which came of it has been sent.
    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
        self.receiver.wake_by_ref();
    }

    /// Whether it is closed and has nothing left.
    pub(super) fn is_spent(&self) -> bool {
        self.is_closed.load(Ordering::Acquire) && self.queue.lock().messages.is_empty()
    }

    /// Hands a batch's memory back to the sender.
    pub fn recycle(&self, mut batch: Batch) {
        batch.clear();
        // Of thousands of channels each carries little, and their spare batches would add up.
        if self.capacity > LEAST_CAPACITY {
            self.queue.lock().spent.push(batch);
        }
    }

    /// An empty batch for the sender to fill.
    pub fn blank(&self) -> Batch {
        self.queue.lock().spent.pop().unwrap_or_default()
    }
}
