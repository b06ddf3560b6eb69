//! One RocksDB database, and the writes that are on their way into it.

use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use rocksdb::{
    DB, DBPinnableSlice, DBRawIterator, DEFAULT_COLUMN_FAMILY_NAME, ErrorKind, Options, ReadOptions,
    WriteBatch, WriteOptions,
};

use super::codec::Address;
use crate::error::Verdict;
use crate::state::cell::rank;

/// Staged writes are committed once they are this large.
const STAGED_BYTES: usize = 256 << 10;

/// What to say of a key or value that does not decode.
pub const UNREADABLE: &str = "the RocksDB state holds an entry that this version cannot read";

/// Describes a failure of the database in `folder`. Trouble with the disk may pass.
pub fn failure(folder: &Path, error: rocksdb::Error) -> anyhow::Error {
    let verdict = if error.kind() == ErrorKind::IOError { Verdict::Passing } else { Verdict::Fatal };
    verdict.mark(anyhow!("RocksDB failed in {} (see `state.dir`): {error}", folder.display()))
}

/// Where a staged write is in [`Database::bytes`].
struct Staged {
    /// The start of the address, which decides most comparisons.
    rank: u128,
    address: Range<usize>,
    /// Where the value that follows the address ends. `None` for a deletion.
    value_end: Option<usize>,
}

/// Writes are staged, and reads see only what has been committed.
pub struct Database {
    db: Arc<DB>,
    staged: Vec<Staged>,
    bytes: Vec<u8>,
    read_options: ReadOptions,
    write_options: WriteOptions,
}

impl Database {
    /// Opens the database in `folder`, or creates one.
    pub fn open(folder: &Path, options: &Options) -> Result<Self> {
        let family = [(DEFAULT_COLUMN_FAMILY_NAME, options.clone())];
        Ok(Self::new(DB::open_cf_with_opts(options, folder, family).map_err(|error| failure(folder, error))?))
    }

    /// Opens the database in `folder` for [`Database::walk`] alone, with no compaction.
    pub fn open_to_read(folder: &Path, options: &Options) -> Result<Self> {
        Ok(Self::new(DB::open_for_read_only(options, folder, false).map_err(|error| failure(folder, error))?))
    }

    fn new(db: DB) -> Self {
        let mut write_options = WriteOptions::new();
        // Recovery is from checkpoints.
        write_options.disable_wal(true);
        write_options.set_memtable_insert_hint_per_batch(true);
        let read_options = ReadOptions::default();
        Self { db: Arc::new(db), staged: Vec::new(), bytes: Vec::new(), read_options, write_options }
    }

    pub fn rocks(&self) -> &Arc<DB> {
        &self.db
    }

    /// Turns an error of [`Database::rocks`] into one for the user.
    pub fn check<T>(&self, result: Result<T, rocksdb::Error>) -> Result<T> {
        result.map_err(|error| failure(self.db.path(), error))
    }

    /// Sets a value, or deletes it for `None`, by the next commit at the latest.
    pub fn stage(&mut self, address: &[u8], value: Option<&[u8]>) -> Result<()> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(address);
        self.bytes.extend_from_slice(value.unwrap_or_default());
        let value_end = value.map(|_| self.bytes.len());
        self.staged.push(Staged { rank: rank(address), address: start..start + address.len(), value_end });
        if self.bytes.len() >= STAGED_BYTES { self.commit() } else { Ok(()) }
    }

    pub fn commit(&mut self) -> Result<()> {
        if self.staged.is_empty() {
            return Ok(());
        }
        // Sorted writes go into the write buffer much faster. Those to one address keep their order.
        let bytes = &self.bytes;
        let address = |staged: &Staged| &bytes[staged.address.clone()];
        self.staged.sort_by(|a, b| a.rank.cmp(&b.rank).then_with(|| address(a).cmp(address(b))));
        let mut batch = WriteBatch::with_capacity_bytes(bytes.len() + 8 * self.staged.len());
        for Staged { address, value_end, .. } in self.staged.drain(..) {
            match value_end {
                Some(end) => batch.put(&bytes[address.clone()], &bytes[address.end..end]),
                None => batch.delete(&bytes[address]),
            }
        }
        self.bytes.clear();
        self.bytes.shrink_to(2 * STAGED_BYTES);
        self.check(self.db.write_opt(batch, &self.write_options))
    }

    pub fn get(&self, address: &[u8]) -> Result<Option<DBPinnableSlice<'_>>> {
        self.check(self.db.get_pinned_opt(address, &self.read_options))
    }

    /// The values at sorted addresses.
    pub fn get_many(&self, addresses: &[Address]) -> Result<Vec<Option<DBPinnableSlice<'_>>>> {
        let family = self.db.cf_handle(DEFAULT_COLUMN_FAMILY_NAME).context("RocksDB has no column family")?;
        let values = self.db.batched_multi_get_cf_opt(family, addresses, true, &self.read_options);
        self.check(values.into_iter().collect())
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
