//! Reads and scans one split's batches on spare threads, and hands them to its task in order.
//!
//! Reading is serial, and the decoding of JSON Lines, scanning and [precomputing](super::precompute) are not. Whoever is free takes the next batch, the task included, so
//! the work balances itself. The helpers sleep unless the split has a backlog, and the job leaves them a core.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::time::{ClockId, clock_gettime};
use wasmill_core::batch::Batch;
use wasmill_core::json::Scanner;
use wasmill_core::limits::BATCH_BYTES;
use wasmill_core::plan::MAIN;
use wasmill_core::source::{Extent, Remaining, Split};

use super::precompute::{Precomputed, Precomputer};

/// The most batches that are read and not yet handed over.
const DEPTH: usize = 8;
/// A position of up to this many bytes is worth taking after any batch.
const CHEAP_POSITION: usize = 4 << 10;

/// A helper that shares its cores rests for the first time to see how busy they are, and may then help for the second.
const WATCH: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(500)];
/// With less of a core to spare than this, moving batches between cores costs more than a helper gains.
const LEAST_SPARE: f64 = 0.6;

/// The threads that read ahead in a split.
#[derive(Clone, Copy)]
pub struct Helpers {
    /// How many they are.
    pub count: usize,
    /// The job's cores, if tasks past a shuffle may need those too.
    pub shared_cores: Option<usize>,
}

/// Rests, and returns whether the process left enough of so many `cores` unused meanwhile.
fn finds_spare(cores: usize) -> bool {
    let used = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    let used_before = used();
    let start = Instant::now();
    std::thread::sleep(WATCH[0]);
    used().saturating_sub(used_before).div_duration_f64(start.elapsed()) + LEAST_SPARE < cores as f64
}

/// What one read gave.
struct Chunk {
    batch: Batch,
    precomputed: Vec<Precomputed>,
    is_from_helper: bool,
    remaining: Result<Remaining>,
    /// The split's position after it, if the next read may start before this one is handed over.
    position: Option<Vec<u8>>,
    extent: Option<Extent>,
}

struct Queue {
    /// `None` while someone reads it.
    split: Option<Box<dyn Split>>,
    /// In the order of reading. `None` stands for one that is being read or scanned.
    chunks: VecDeque<Option<Chunk>>,
    /// How many were handed over.
    taken: usize,
    /// Whether the last read left more.
    has_backlog: bool,
    /// The size that the task last asked for.
    max_rows: usize,
    /// The size of the last position that was taken.
    position_len: usize,
    /// Those that the task made, and those that helpers did. Memory is quickest to write for the core that wrote it last.
    spent: [Vec<(Batch, Vec<Precomputed>)>; 2],
    is_closed: bool,
}

struct Shared {
    queue: Mutex<Queue>,
    /// Wakes a helper.
    has_room: Condvar,
    /// Wakes the task.
    has_changed: Condvar,
}

/// A split, and the threads that read ahead in it.
pub(super) struct Prefetcher {
    shared: Arc<Shared>,
    scanner: Option<Scanner>,
    /// What was worked out from the last batch that was handed over.
    pub precomputed: Vec<Precomputed>,
    /// Whether a helper made that batch.
    is_from_helper: bool,
    /// The position after the last batch that was handed over, unless the split is still there.
    position: Option<Vec<u8>>,
    extent: Option<Extent>,
}

impl Queue {
    fn can_read_ahead(&self) -> bool {
        self.split.is_some() && self.has_backlog && self.chunks.len() < DEPTH
    }
}

impl Shared {
    /// Reads and scans the next batch, with the lock released meanwhile. Only a helper has a `precomputer`.
    fn produce(
        &self,
        queue: &mut MutexGuard<'_, Queue>,
        scanner: &mut Option<Scanner>,
        precomputer: Option<&mut Precomputer>,
    ) {
        let Some(mut split) = queue.split.take() else { return };
        let is_from_helper = precomputer.is_some();
        let (mut batch, mut precomputed) = queue.spent[usize::from(is_from_helper)].pop().unwrap_or_default();
        let number = queue.taken + queue.chunks.len();
        queue.chunks.push_back(None);
        let mut position = None;
        let position_len = queue.position_len;
        let max_rows = queue.max_rows;
        let mut undecoded = None;
        let mut remaining = unlocked(queue, || {
            let remaining;
            (remaining, undecoded) = split.read_undecoded(&mut batch, max_rows)?;
            let bytes = batch.byte_len() + undecoded.as_ref().map_or(0, |it| it.text.len());
            // Huge records are taken one at a time, which bounds the memory.
            let is_huge = bytes >= 2 * BATCH_BYTES;
            // The position of thousands of files would cost more than reading ahead gains.
            let is_cheap = position_len <= bytes.max(CHEAP_POSITION);
            if remaining == Remaining::More && !is_huge && is_cheap {
                position = Some(split.position()?);
            }
            Ok(remaining)
        });
        let extent = split.extent();
        queue.position_len = position.as_ref().map_or(position_len, Vec::len);
        queue.split = Some(split);
        queue.has_backlog = position.is_some();
        if queue.can_read_ahead() && !self.has_changed.notify_one() {
            self.has_room.notify_one();
        }
        let scanned = unlocked(queue, || {
            if let Some(undecoded) = undecoded {
                undecoded.decode(&mut batch, scanner.as_mut());
            }
            if let Some(scanner) = scanner {
                if !batch.is_scanned() {
                    scanner.scan_batch(&mut batch, MAIN);
                }
                if let Some(precomputer) = precomputer {
                    precomputer.run(&mut batch, &mut precomputed);
                }
            }
            Ok(())
        });
        remaining = scanned.and(remaining);
        let place = number - queue.taken;
        queue.chunks[place] = Some(Chunk { batch, precomputed, is_from_helper, remaining, position, extent });
        self.has_changed.notify_one();
    }

    fn help(&self, mut scanner: Option<Scanner>, mut precomputer: Precomputer, shared_cores: Option<usize>) {
        let mut helps_until = Instant::now();
        let mut queue = self.queue.lock();
        while !queue.is_closed {
            if let Some(cores) =
                shared_cores.filter(|_| queue.can_read_ahead() && Instant::now() >= helps_until)
            {
                if MutexGuard::unlocked(&mut queue, || finds_spare(cores)) {
                    helps_until = Instant::now() + WATCH[1];
                }
            } else if queue.can_read_ahead() {
                self.produce(&mut queue, &mut scanner, Some(&mut precomputer));
            } else {
                self.has_room.wait(&mut queue);
            }
        }
    }
}

/// A panic becomes an error, or the task would wait for ever for the batch.
fn unlocked<T>(queue: &mut MutexGuard<'_, Queue>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    MutexGuard::unlocked(queue, || catch_unwind(AssertUnwindSafe(work)))
        .unwrap_or_else(|_| Err(anyhow!("a bug in wasmill stopped the reading; see the panic above")))
}

impl Prefetcher {
    /// Starts a helper for each of the `precomputers`. A read has the size that was asked for when it was read ahead.
    pub fn new(
        split: Box<dyn Split>,
        shared_cores: Option<usize>,
        scanner: Option<Scanner>,
        precomputers: Vec<Precomputer>,
    ) -> Result<Self> {
        let (chunks, spent) = Default::default();
        let queue = Queue {
            split: Some(split),
            chunks,
            taken: 0,
            has_backlog: false,
            max_rows: 0,
            position_len: 0,
            spent,
            is_closed: false,
        };
        let (has_room, has_changed) = Default::default();
        let shared = Arc::new(Shared { queue: Mutex::new(queue), has_room, has_changed });
        let ahead = Self {
            shared,
            scanner,
            precomputed: Vec::new(),
            is_from_helper: false,
            position: None,
            extent: None,
        };
        for precomputer in precomputers {
            let shared = ahead.shared.clone();
            let scanner = ahead.scanner.clone();
            let helper = std::thread::Builder::new().name("read-ahead".into());
            helper
                .spawn(move || shared.help(scanner, precomputer, shared_cores))
                .context("cannot start a thread")?;
        }
        Ok(ahead)
    }
}

impl Split for Prefetcher {
    fn read(&mut self, batch: &mut Batch, max_rows: usize) -> Result<Remaining> {
        let mut queue = self.shared.queue.lock();
        queue.max_rows = max_rows;
        let mut chunk = loop {
            if let Some(chunk) = queue.chunks.pop_front_if(|first| first.is_some()).flatten() {
                break chunk;
            } else if queue.chunks.is_empty() || queue.can_read_ahead() {
                self.shared.produce(&mut queue, &mut self.scanner, None);
            } else {
                self.shared.has_changed.wait(&mut queue);
            }
        };
        queue.taken += 1;
        std::mem::swap(batch, &mut chunk.batch);
        let spent = std::mem::replace(&mut self.precomputed, chunk.precomputed);
        let was_from_helper = std::mem::replace(&mut self.is_from_helper, chunk.is_from_helper);
        queue.spent[usize::from(was_from_helper)].push((chunk.batch, spent));
        self.position = chunk.position;
        self.extent = chunk.extent;
        // Waking a helper for every batch would cost more than it gains.
        if queue.can_read_ahead() && queue.chunks.len() <= DEPTH / 2 {
            self.shared.has_room.notify_one();
        }
        drop(queue);
        if chunk.is_from_helper {
            batch.prefetch_columns(0..batch.len());
            // What was precomputed has been read already.
            if self.precomputed.is_empty() {
                batch.prefetch_fields(0..batch.len());
            }
        }
        chunk.remaining
    }

    fn position(&self) -> Result<Vec<u8>> {
        let live = || self.shared.queue.lock().split.as_ref().context("the split is being read")?.position();
        self.position.clone().map_or_else(live, Ok)
    }

    fn extent(&self) -> Option<Extent> {
        self.extent
    }
}

impl Drop for Prefetcher {
    fn drop(&mut self) {
        self.shared.queue.lock().is_closed = true;
        self.shared.has_room.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use wasmill_core::batch::{Header, Origin};
    use wasmill_core::plan::Shape;

    use super::*;
    use crate::task::router::Router;

    /// Counts up, runs dry now and then, and fails at 5,000.
    struct Counting(u64);

    impl Split for Counting {
        fn read(&mut self, batch: &mut Batch, max_rows: usize) -> Result<Remaining> {
            anyhow::ensure!(self.0 < 5000, "worn out");
            while !batch.is_full(max_rows) {
                self.0 += 1;
                let record =
                    if self.0.is_multiple_of(7) { "{".into() } else { format!("{{\"n\":{}}}", self.0) };
                batch.push(Header::new(Origin { place: 1, position: self.0 }), record.as_bytes());
            }
            Ok(if self.0.is_multiple_of(400) { Remaining::Later(None) } else { Remaining::More })
        }

        fn position(&self) -> Result<Vec<u8>> {
            Ok(self.0.to_le_bytes().into())
        }
    }

    #[test]
    fn rows_positions_and_errors_come_in_the_order_of_the_split() {
        let mut ahead = Prefetcher::new(
            Box::new(Counting(0)),
            None,
            Some(Scanner::new(&["n"])),
            (0..3)
                .map(|_| Precomputer::new(Router::new(&Shape::default(), Vec::new()), Vec::new()))
                .collect(),
        )
        .unwrap();
        let mut batch = Batch::default();
        let mut seen = 0u64;
        while let Ok(remaining) = ahead.read(&mut batch, 10) {
            for row in batch.rows() {
                seen += 1;
                assert_eq!(row.header.origin.position, seen);
                let field = row.field(0).map(<[u8]>::to_vec);
                assert_eq!(field, (!seen.is_multiple_of(7)).then(|| seen.to_string().into_bytes()));
            }
            assert_eq!(remaining == Remaining::More, !seen.is_multiple_of(400));
            assert_eq!(ahead.position().unwrap(), seen.to_le_bytes());
            batch.clear();
        }
        assert_eq!(seen, 5000);
    }
}
