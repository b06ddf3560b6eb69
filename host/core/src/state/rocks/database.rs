//! One RocksDB database, and its pending writes.

use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use rocksdb::{DB, DBRawIterator, DEFAULT_COLUMN_FAMILY_NAME, ErrorKind, Options, ReadOptions};

use super::backlog::{Backlog, Freeze};
use super::codec::Address;
use super::value::Value;
use super::writes::Writes;
use crate::error::ErrorClass;

/// Staged writes are committed once they are this large.
const STAGED_BYTES: usize = 256 << 10;

/// What to say of a key or value that does not decode.
pub const UNREADABLE: &str = "the RocksDB state holds an entry that this version cannot read";

/// Describes a failure of the database in `folder`. Trouble with the disk may pass.
pub fn failure(folder: &Path, error: rocksdb::Error) -> anyhow::Error {
    let class = if error.kind() == ErrorKind::IOError { ErrorClass::Retryable } else { ErrorClass::Fatal };
    class.mark(anyhow!("RocksDB failed in {} (see `state.dir`): {error}", folder.display()))
}

/// Writes are staged, and reads see only what has been committed.
pub struct Database {
    db: Arc<DB>,
    staged: Writes,
    /// While a snapshot is being taken, what it has committed.
    held: Option<Vec<Writes>>,
    pub backlog: Arc<Backlog>,
    /// The bytes in the backlog at which a commit waits.
    most_queued: usize,
    read_options: ReadOptions,
}

impl Database {
    /// Opens the database in `folder`, or creates one. About `most_queued` bytes may wait behind a snapshot.
    pub fn open(folder: &Path, options: &Options, most_queued: usize) -> Result<Self> {
        let family = [(DEFAULT_COLUMN_FAMILY_NAME, options.clone())];
        let db = DB::open_cf_with_opts(options, folder, family).map_err(|error| failure(folder, error))?;
        Ok(Self::new(db, most_queued))
    }

    /// Opens the database in `folder` for [`Database::walk`] alone, with no compaction.
    pub fn open_to_read(folder: &Path, options: &Options) -> Result<Self> {
        let db = DB::open_for_read_only(options, folder, false).map_err(|error| failure(folder, error))?;
        Ok(Self::new(db, 0))
    }

    fn new(db: DB, most_queued: usize) -> Self {
        let (staged, held, backlog, read_options) = Default::default();
        Self { db: Arc::new(db), staged, held, backlog, most_queued, read_options }
    }

    pub fn rocks(&self) -> &Arc<DB> {
        &self.db
    }

    /// Turns an error of [`Database::rocks`] into one for the user.
    pub fn check<T>(&self, result: Result<T, rocksdb::Error>) -> Result<T> {
        result.map_err(|error| failure(self.db.path(), error))
    }

    /// Sets a value, or deletes it for `None`, by the next commit at the latest.
    pub fn stage(&mut self, address: &[u8], value: Option<Value>) -> Result<()> {
        self.staged.push(address, value);
        if self.staged.bytes >= STAGED_BYTES { self.commit() } else { Ok(()) }
    }

    pub fn commit(&mut self) -> Result<()> {
        if self.staged.bytes == 0 {
            return Ok(());
        }
        let writes = std::mem::take(&mut self.staged);
        if let Some(held) = &mut self.held {
            held.push(writes);
            return Ok(());
        }
        self.backlog.wait_for_room(self.most_queued)?;
        self.backlog.offer(writes).map_or(Ok(()), |writes| self.check(writes.write_to(&self.db)))
    }

    /// Leaves it to another thread to write what `stage` stages, and then to `freeze` the database.
    pub fn snapshot(&mut self, stage: impl FnOnce(&mut Self) -> Result<()>, freeze: Freeze) -> Result<()> {
        // This waits only if snapshots come faster than the disk takes them.
        self.backlog.wait_for_room(2 * self.most_queued)?;
        self.held = Some(Vec::new());
        stage(self)?;
        self.commit()?;
        self.backlog.start(&self.db, self.held.take().unwrap_or_default(), freeze)
    }

    pub fn get(&self, address: &[u8]) -> Result<Option<Value>> {
        if let Some(queued) = self.backlog.get(address)? {
            return Ok(queued);
        }
        Ok(self.check(self.db.get_pinned_opt(address, &self.read_options))?.as_deref().map(Value::of))
    }

    /// The values at sorted addresses.
    pub fn get_many(&self, addresses: &[Address]) -> Result<Vec<Option<Value>>> {
        // The backlog is read first, since a write leaves it only once the database has it.
        let queued: Vec<_> =
            addresses.iter().map(|address| self.backlog.get(address)).collect::<Result<_>>()?;
        let family = self.db.cf_handle(DEFAULT_COLUMN_FAMILY_NAME).context("RocksDB has no column family")?;
        let values = self.db.batched_multi_get_cf_opt(family, addresses, true, &self.read_options);
        let newest = queued.into_iter().zip(values).map(|(queued, stored)| {
            queued.map_or_else(|| Ok(self.check(stored)?.as_deref().map(Value::of)), Ok)
        });
        newest.collect()
    }

    /// An iterator that stops before `end`, however many tombstones follow. Unless it is `within_scan`,
    /// which lets it skip the files that lack its first key's scan prefix, it is for a single pass
    /// and leaves the block cache alone.
    fn iterator(&self, end: &[u8], within_scan: bool) -> DBRawIterator<'_> {
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(end);
        options.set_total_order_seek(!within_scan);
        options.fill_cache(within_scan);
        self.db.raw_iterator_opt(options)
    }

    /// Visits the addresses and values in `range`, in order. Says whether the visitor stopped it.
    pub fn walk(
        &self,
        range: Range<&[u8]>,
        visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        self.backlog.wait_for(&range)?;
        self.walk_written(range, visit)
    }

    /// The same, but it may miss the writes in the backlog.
    pub fn walk_written(
        &self,
        range: Range<&[u8]>,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let within_scan = super::codec::scan_prefix(range.start)
            .is_some_and(|prefix| super::codec::after_prefix(prefix) == range.end);
        let mut iterator = self.iterator(range.end, within_scan);
        iterator.seek(range.start);
        while let Some((address, value)) = iterator.item() {
            if visit(address, value)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
            iterator.next();
        }
        self.check(iterator.status()).map(ControlFlow::Continue)
    }

    /// The last address in `range`.
    pub fn last(&self, range: Range<&[u8]>) -> Result<Option<Vec<u8>>> {
        let mut iterator = self.iterator(range.end, false);
        iterator.seek_to_last();
        self.check(iterator.status())?;
        Ok(iterator.key().filter(|&address| address >= range.start).map(<[u8]>::to_vec))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn the_task_goes_on_while_a_snapshot_waits_for_the_disk() {
        let folder = tempfile::tempdir().unwrap();
        let mut options = Options::default();
        options.create_if_missing(true);
        let mut db = Database::open(folder.path(), &options, 1 << 20).unwrap();
        let (disk, wait_for_disk) = channel::<()>();
        let (report, frozen) = channel();
        let freeze = move |db: &DB| {
            wait_for_disk.recv()?;
            Ok(report.send([db.get(b"a")?, db.get(b"b")?])?)
        };
        let stage =
            |db: &mut Database| [b"a", b"b"].iter().try_for_each(|at| db.stage(*at, Some(Value::of(b"1"))));
        db.snapshot(stage, Box::new(freeze)).unwrap();

        db.stage(b"a", Some(Value::of(b"2"))).unwrap();
        db.stage(b"b", None).unwrap();
        db.commit().unwrap();
        assert_eq!(db.get(b"a").unwrap().as_deref(), Some(&b"2"[..]));
        assert!(db.get_many(&[Address::from_slice(b"b")]).unwrap()[0].is_none());

        disk.send(()).unwrap();
        assert_eq!(frozen.recv().unwrap(), [Some(b"1".to_vec()), Some(b"1".to_vec())]);
        let mut found = Vec::new();
        let _ = db.walk(&b"a"[..]..b"z", |address, value| {
            found.push([address, value].concat());
            Ok(ControlFlow::Continue(()))
        });
        assert_eq!(found, [b"a2"]);
        db.backlog.finish().unwrap();
    }
}
