//! One parallel writer. It holds no file open, so it can fill any number of subfolders at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Instant, UNIX_EPOCH};

use anyhow::Result;

use super::Spec;
use super::layout::Scratch;
use super::part::{Part, Pending};
use crate::batch::{BadRecord, Batch};
use crate::disk::disk;
use crate::format::write::{Encoder, Stager};
use crate::sink::{Barrier, Prepared, Sink};

/// How much is staged before it is written.
const TEXT_BUFFER_BYTES: usize = 512 << 10;
/// The same for Parquet, where it is also the size of a row group.
const TABLE_BUFFER_BYTES: usize = 8 << 20;
/// When rows go to more subfolders than this at once, all files are closed.
const MAX_SUBFOLDERS: usize = 4096;
/// When this much waits to be uploaded, the writer uploads it itself. That bounds the local disk's
/// use and the size of a file, and holds back a job that is faster than its store.
const SPOOL_BYTES: u64 = 128 << 20;

/// The rows that go to one subfolder.
#[derive(Default)]
struct Bucket {
    staged: Vec<u8>,
    file: Option<OpenFile>,
}

struct OpenFile {
    part: Part,
    encoder: Box<dyn Encoder>,
    /// The version of the columns that it has.
    version: u64,
    length: u64,
    synced_length: u64,
    started: Instant,
}

pub struct Writer {
    files: Files,
    buckets: BTreeMap<String, Bucket>,
    staged_bytes: usize,
    scratch: Scratch,
}

/// Makes, fills and closes the files of one writer.
struct Files {
    spec: Arc<Spec>,
    run: String,
    index: usize,
    stager: Stager,
    /// It starts from the clock, so that no name comes twice even after a restore.
    serial: u64,
    /// What was closed since the last barrier.
    closed: Vec<(Part, u64)>,
    /// How many of those are synced already.
    synced: usize,
    /// How much was written since the last sync.
    unsynced_bytes: u64,
}

impl Files {
    /// Writes what a bucket has staged.
    fn write(&mut self, subfolder: &str, bucket: &mut Bucket) -> Result<()> {
        if bucket.staged.is_empty() {
            return Ok(());
        }
        self.close_if(bucket, |file, files| file.version != files.stager.version())?;
        let file = match &mut bucket.file {
            Some(file) => file,
            none => none.insert(self.start(subfolder)?),
        };
        file.encoder.encode(&mut bucket.staged)?;
        self.spec.folder.append(&file.part.hidden_name(), &bucket.staged, file.length == 0)?;
        file.length += bucket.staged.len() as u64;
        self.unsynced_bytes += bucket.staged.len() as u64;
        bucket.staged.clear();
        if !subfolder.is_empty() {
            bucket.staged.shrink_to_fit();
        }
        self.close_if(bucket, |file, files| files.spec.roll.is_some_and(|roll| file.length >= roll.size))
    }

    fn start(&mut self, subfolder: &str) -> Result<OpenFile> {
        let micros = disk().now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
        self.serial = micros.max(self.serial + 1);
        Ok(OpenFile {
            part: Part::new(
                &self.run,
                self.index,
                self.serial,
                self.spec.settings.extension(),
                subfolder.to_owned(),
            ),
            encoder: self.stager.encoder()?,
            version: self.stager.version(),
            length: 0,
            synced_length: 0,
            started: Instant::now(),
        })
    }

    fn close_if(&mut self, bucket: &mut Bucket, is_due: impl FnOnce(&OpenFile, &Self) -> bool) -> Result<()> {
        let Some(file) = bucket.file.take_if(|file| is_due(file, self)) else { return Ok(()) };
        let end = file.encoder.finish()?;
        self.spec.folder.append(&file.part.hidden_name(), &end, false)?;
        self.closed.push((file.part, file.length + end.len() as u64));
        Ok(())
    }

    /// The names of the closed files that the caller is now to sync.
    fn take_unsynced(&mut self) -> Vec<String> {
        self.unsynced_bytes = 0;
        let first = std::mem::replace(&mut self.synced, self.closed.len());
        self.closed[first..].iter().map(|(part, _)| part.hidden_name()).collect()
    }
}

impl Writer {
    pub fn new(spec: Arc<Spec>, run: &str, index: usize) -> Self {
        let stager = Stager::new(&spec.settings);
        let files = Files {
            spec,
            run: run.to_owned(),
            index,
            stager,
            serial: 0,
            closed: Vec::new(),
            synced: 0,
            unsynced_bytes: 0,
        };
        Self { files, buckets: BTreeMap::new(), staged_bytes: 0, scratch: Scratch::default() }
    }

    /// Writes all that is staged, and closes the files that are due.
    fn write_staged(&mut self, is_due: impl Fn(&OpenFile) -> bool) -> Result<()> {
        for (subfolder, bucket) in &mut self.buckets {
            self.files.write(subfolder, bucket)?;
            self.files.close_if(bucket, |file, _| is_due(file))?;
        }
        self.buckets.retain(|_, bucket| bucket.file.is_some());
        self.staged_bytes = 0;
        Ok(())
    }
}

impl Sink for Writer {
    fn write(&mut self, batch: &Batch, bad: &mut Vec<BadRecord>) -> Result<()> {
        let spec = self.files.spec.clone();
        let buffer_bytes = if spec.settings.is_text() { TEXT_BUFFER_BYTES } else { TABLE_BUFFER_BYTES };
        for row in batch.rows() {
            let mut refuse =
                |cause| bad.push(BadRecord { raw: row.value.to_vec(), origin: row.header.origin, cause });
            let Ok(subfolder) = spec.layout.subfolder(row, &mut self.scratch).map_err(&mut refuse) else {
                continue;
            };
            let bucket = match self.buckets.get_mut(subfolder) {
                Some(bucket) => bucket,
                None => self.buckets.entry(subfolder.to_owned()).or_default(),
            };
            self.files.stager.stage(row, &mut bucket.staged).unwrap_or_else(refuse);
            self.staged_bytes += row.value.len() + 1;
            let size = bucket.file.as_ref().map_or(0, |file| file.length) + bucket.staged.len() as u64;
            if spec.roll.is_some_and(|roll| size >= roll.size) {
                self.files.write(subfolder, bucket)?;
            }
            let has_too_many = self.buckets.len() > MAX_SUBFOLDERS;
            if has_too_many || self.staged_bytes >= buffer_bytes {
                self.write_staged(|_| has_too_many)?;
            }
        }
        if spec.is_remote && self.files.unsynced_bytes >= SPOOL_BYTES {
            self.write_staged(|_| true)?;
            self.files.take_unsynced().iter().try_for_each(|name| spec.folder.sync(name))?;
        }
        Ok(())
    }

    fn prepare(&mut self, barrier: Barrier) -> Result<Prepared> {
        let roll = self.files.spec.roll.filter(|_| !barrier.is_last && !barrier.is_savepoint);
        self.write_staged(|file| roll.is_none_or(|roll| file.started.elapsed() >= roll.age))?;
        let folder = self.files.spec.folder.clone();
        let mut unsynced = self.files.take_unsynced();
        let closed = std::mem::take(&mut self.files.closed);
        self.files.synced = 0;
        let mut open = Vec::new();
        for file in self.buckets.values_mut().filter_map(|bucket| bucket.file.as_mut()) {
            open.push((file.part.clone(), file.length));
            if std::mem::replace(&mut file.synced_length, file.length) < file.length {
                unsynced.push(file.part.hidden_name());
            }
        }
        if closed.is_empty() && open.is_empty() {
            return Ok(Prepared::default());
        }
        let pending =
            Pending { folder: folder.place().to_owned(), checkpoint: barrier.id, closed, open }.encode()?;
        let has_news = !unsynced.is_empty();
        let sync = move || {
            unsynced.iter().try_for_each(|name| folder.sync(name)).and_then(|()| folder.sync_names(""))
        };
        Ok(Prepared {
            pending: Some(pending),
            sync: has_news.then(|| Box::new(sync) as _),
            ..Prepared::default()
        })
    }
}
