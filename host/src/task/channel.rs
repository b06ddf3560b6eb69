//! A bounded queue from one task to another.
//!
//! The bound is soft: a sender looks at it before each round of work, and what that round gives is
//! always taken. So no task ever waits in the middle of a step.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

use crate::batch::Batch;
use crate::sink::Barrier;

/// The load at which a channel is full. A barrier waits behind this much, so it is kept small.
const CAPACITY: usize = 4096;

/// What travels between tasks.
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
                bad + batch.len().max(batch.byte_len() / 512).max(32)
            }
            Self::Barrier(_) => 0,
        }
    }
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<Message>,
    load: usize,
    /// Set at the capacity and cleared at half of it, so that the sender wakes for a good stretch.
    is_full: bool,
    /// Emptied batches on their way back, which saves allocating.
    spent: Vec<Batch>,
}

/// Both ends of a channel.
pub struct Channel {
    queue: Mutex<Queue>,
    sender: Waker,
    receiver: Waker,
}

impl Channel {
    /// An empty channel between the tasks that these wake.
    pub fn new(sender: Waker, receiver: Waker) -> Arc<Self> {
        Arc::new(Self { queue: Mutex::default(), sender, receiver })
    }

    /// Whether the sender should wait. It is woken when there is room again.
    pub(super) fn is_full(&self) -> bool {
        self.queue.lock().is_full
    }

    /// Adds a message, whatever the load.
    pub fn send(&self, message: Message) {
        let mut queue = self.queue.lock();
        queue.load += message.load();
        queue.is_full |= queue.load >= CAPACITY;
        queue.messages.push_back(message);
        drop(queue);
        self.receiver.wake_by_ref();
    }

    /// Takes the oldest message.
    pub fn receive(&self) -> Option<Message> {
        let mut queue = self.queue.lock();
        let message = queue.messages.pop_front()?;
        queue.load -= message.load();
        if queue.is_full && queue.load <= CAPACITY / 2 {
            queue.is_full = false;
            drop(queue);
            self.sender.wake_by_ref();
        }
        Some(message)
    }

    /// Hands a batch's memory back to the sender.
    pub fn recycle(&self, mut batch: Batch) {
        batch.clear();
        self.queue.lock().spent.push(batch);
    }

    /// An empty batch for the sender to fill.
    pub fn blank(&self) -> Batch {
        self.queue.lock().spent.pop().unwrap_or_default()
    }
}
