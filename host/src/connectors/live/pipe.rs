//! Carries bytes from threads that wait for them to a task that must not.

use std::io::{self, Cursor, ErrorKind, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::task::Waker;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use crate::format::read::Bytes;

const CHUNK_BYTES: usize = 64 << 10;
/// When this many chunks wait, the thread stops reading and the sender is held back.
const QUEUED_CHUNKS: usize = 8;

type Chunk = io::Result<Vec<u8>>;

/// Where a source's connections arrive.
#[derive(Default)]
pub struct Inbox {
    arrivals: Mutex<Vec<Bytes>>,
    waker: Mutex<Option<Waker>>,
    /// Each connection holds a clone.
    seats: Arc<()>,
}

impl Inbox {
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
    pub fn pump_in_thread(self: &Arc<Self>, input: impl Read + Send + 'static) -> Result<()> {
        let (inbox, queue) = (self.clone(), self.connect());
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
    pub fn pump(&self, mut input: impl Read, queue: SyncSender<Chunk>) {
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let chunk = match input.read(&mut buffer) {
                Ok(0) => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                // A parent process may have left standard input in non-blocking mode.
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    std::thread::sleep(std::time::Duration::from_millis(5));
                    continue;
                }
                read => read.map(|count| buffer[..count].to_vec()),
            };
            if chunk.is_err() | queue.send(chunk).is_err() {
                break;
            }
            self.notify();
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
        inbox.pump(&b"last words"[..], inbox.connect());
        assert_eq!(inbox.connections(), 1);
        assert_eq!(io::read_to_string(inbox.arrivals().remove(0)).unwrap(), "last words");
        assert_eq!(inbox.connections(), 0);
    }
}
