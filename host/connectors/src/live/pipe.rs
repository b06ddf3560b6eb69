//! Passes bytes from threads that block on reads to a task, which must not block.

use std::io::{self, Cursor, ErrorKind, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::task::Waker;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use wasmill_formats::read::{Bytes, LOOK_AHEAD};

const CHUNK_BYTES: usize = 64 << 10;
/// When this many chunks wait, the thread stops reading and the sender is held back.
const QUEUED_CHUNKS: usize = 8;
/// A sample ends when its sender pauses for this long,
const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// or when it has taken this long.
const LONGEST_SAMPLE: Duration = Duration::from_secs(1);

type Chunk = io::Result<Vec<u8>>;

/// Where a source's connections arrive.
#[derive(Default)]
pub struct Inbox {
    arrivals: Mutex<Vec<Bytes>>,
    waker: Mutex<Option<Waker>>,
    /// Each connection holds a clone.
    seats: Arc<()>,
    /// Whether a connection's first bytes are handed over together, as a sample for the types of columns.
    /// Otherwise the types of a file that is piped in would depend on how the threads take turns.
    gathers_sample: bool,
}

impl Inbox {
    pub fn new(gathers_sample: bool) -> Self {
        Self { gathers_sample, ..Self::default() }
    }

    /// Sets the task that is woken when bytes arrive.
    pub fn wake(&self, waker: Waker) {
        *self.waker.lock() = Some(waker);
    }

    /// The connections that are new since the last call.
    pub fn arrivals(&self) -> Vec<Bytes> {
        std::mem::take(&mut self.arrivals.lock())
    }

    /// How many there are. One that has closed counts until all that it sent is read.
    pub fn connections(&self) -> usize {
        Arc::strong_count(&self.seats) - 1
    }

    /// Adds a connection, and reads `input` into it on a new thread. `input` is dropped at its end.
    pub fn pump_in_thread(self: &Arc<Self>, input: impl Read + AsFd + Send + 'static) -> Result<()> {
        let inbox = self.clone();
        let queue = self.connect();
        spawn(move || inbox.pump(input, queue))
    }

    /// Adds a connection.
    pub fn connect(&self) -> SyncSender<Chunk> {
        let (sender, queue) = sync_channel(QUEUED_CHUNKS);
        self.arrivals.lock().push(Box::new(Queued {
            queue,
            chunk: Cursor::default(),
            _seat: self.seats.clone(),
        }));
        sender
    }

    /// Reads `input` into a connection, until either ends.
    pub fn pump(&self, mut input: impl Read + AsFd, queue: SyncSender<Chunk>) {
        let mut buffer = vec![0; CHUNK_BYTES];
        let mut held = Vec::new();
        let mut is_gathering = self.gathers_sample;
        let mut began = None;
        let outcome = loop {
            match input.read(&mut buffer) {
                Ok(0) => break Ok(()),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                // A parent process may have left standard input in non-blocking mode.
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    std::thread::sleep(Duration::from_millis(5));
                    continue;
                }
                Err(error) => break Err(error),
                Ok(count) => held.extend_from_slice(&buffer[..count]),
            }
            is_gathering = is_gathering
                && held.len() < LOOK_AHEAD
                && began.get_or_insert_with(Instant::now).elapsed() < LONGEST_SAMPLE
                && poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&PAUSE)) == Ok(1);
            if !is_gathering {
                if queue.send(Ok(std::mem::take(&mut held))).is_err() {
                    return;
                }
                self.notify();
            }
        };
        // Nobody may be reading any more.
        for chunk in (!held.is_empty()).then_some(Ok(held)).into_iter().chain(outcome.err().map(Err)) {
            let _ = queue.send(chunk);
        }
        drop(queue);
        self.notify();
    }

    fn notify(&self) {
        self.waker.lock().iter().for_each(Waker::wake_by_ref);
    }
}

/// Starts a thread that the process does not wait for.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    std::thread::Builder::new()
        .name("input".to_owned())
        .spawn(work)
        .map(drop)
        .context("cannot start a thread")
}

struct Queued {
    queue: Receiver<Chunk>,
    chunk: Cursor<Vec<u8>>,
    _seat: Arc<()>,
}

impl Read for Queued {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            self.chunk = match self.queue.try_recv() {
                Ok(chunk) => Cursor::new(chunk?),
                Err(TryRecvError::Empty) => return Err(ErrorKind::WouldBlock.into()),
                Err(TryRecvError::Disconnected) => return Ok(0),
            };
        }
        self.chunk.read(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closed_connection_counts_until_its_reader_has_done_with_it() {
        let inbox = Inbox::default();
        let (input, mut sender) = io::pipe().unwrap();
        io::Write::write_all(&mut sender, b"last words").unwrap();
        drop(sender);
        inbox.pump(input, inbox.connect());
        assert_eq!(inbox.connections(), 1);
        assert_eq!(io::read_to_string(inbox.arrivals().remove(0)).unwrap(), "last words");
        assert_eq!(inbox.connections(), 0);
    }
}
