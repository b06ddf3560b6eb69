//! One parallel writer. It holds no file open, so it can fill any number of subfolders at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Instant, UNIX_EPOCH};

use anyhow::Result;
use parking_lot::Mutex;
use wasmill_core::batch::{BadRecord, Batch};
use wasmill_core::disk::disk;
use wasmill_core::metrics::BacklogPart;
use wasmill_core::sink::{AsyncPhase, Barrier, Prepared, Sink};
use wasmill_formats::write::{Encoder, FileEncoder};
use wasmill_formats::{SharedSchema, encode_segment};

use super::layout::Scratch;
use super::part::{Part, Pending};
use super::{Roll, Spec, segments};

/// How much is staged before it is written.
const TEXT_BUFFER_BYTES: usize = 512 << 10;
/// The same for Parquet, where it is also the size of a row group and of the schema's sample.
const TABLE_BUFFER_BYTES: usize = 8 << 20;
/// With many subfolders, this much is staged for each, up to a limit for them all.
const SUBFOLDER_BUFFER_BYTES: usize = 8 << 10;
const MAX_BUFFER_BYTES: usize = 32 << 20;
/// An open file takes memory if it is Parquet, and room in each checkpoint if it rolls. This many stay
/// open, and any others are closed whenever they have been written to.
const MAX_OPEN_FILES: usize = 16_384;
/// When this much waits to be uploaded, the writer uploads it itself. That bounds the local disk's
/// use and the size of a file, and holds back a job that is faster than its store.
const SPOOL_BYTES: u64 = 128 << 20;

/// The rows that go to one subfolder.
#[derive(Default)]
struct Bucket {
    staged: Vec<u8>,
    staged_rows: u64,
    file: Option<OpenFile>,
}

struct OpenFile {
    part: Part,
    /// A Parquet file that rolls has none, since it is in [`segments`].
    encoder: Option<Box<dyn FileEncoder>>,
    rows: u64,
    /// The version of the columns that it has.
    version: usize,
    length: u64,
    synced_length: u64,
    started: Instant,
}

pub struct Writer {
    files: Files,
    buckets: BTreeMap<String, Bucket>,
    staged_bytes: usize,
    scratch: Scratch,
    /// The rows that no barrier has closed off.
    backlog: BacklogPart,
}

/// Makes, fills and closes the files of one writer.
struct Files {
    spec: Arc<Spec>,
    run: String,
    index: usize,
    encoder: Box<dyn Encoder>,
    schema: Option<Arc<SharedSchema>>,
    /// It starts from the clock, so that no name comes twice even after a restore.
    serial: Arc<Mutex<u64>>,
    /// What was closed since the last barrier.
    closed: Vec<(Part, u64)>,
    /// The same for files in segments, with their rows.
    unjoined: Vec<(Part, u64)>,
    /// How many of `closed` are synced already.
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
        self.close_if(bucket, |file, files| file.version != files.encoder.version())?;
        let file = match &mut bucket.file {
            Some(file) => file,
            none => none.insert(self.start(subfolder)?),
        };
        match &mut file.encoder {
            Some(encoder) => encoder.encode(&mut bucket.staged)?,
            None => encode_segment(self.encoder.start_file()?, &mut bucket.staged)?,
        }
        file.rows += std::mem::take(&mut bucket.staged_rows);
        self.spec.folder.append(&file.part.hidden_name(), &bucket.staged, file.length == 0)?;
        file.length += bucket.staged.len() as u64;
        self.unsynced_bytes += bucket.staged.len() as u64;
        bucket.staged.clear();
        if !subfolder.is_empty() {
            bucket.staged.shrink_to_fit();
        }
        self.close_if(bucket, |file, files| {
            files.spec.roll.is_some_and(|roll| file.length >= roll.size as u64)
        })
    }

    fn has_segments(&self) -> bool {
        self.spec.roll.is_some() && self.spec.settings.format.is_parquet()
    }

    fn start(&mut self, subfolder: &str) -> Result<OpenFile> {
        let micros = disk().now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
        let mut serial = self.serial.lock();
        *serial = micros.max(*serial + 1);
        Ok(OpenFile {
            part: Part::new(
                &self.run,
                self.index,
                *serial,
                self.spec.settings.format.extension,
                subfolder.to_owned(),
            ),
            encoder: (!self.has_segments()).then(|| self.encoder.start_file()).transpose()?,
            rows: 0,
            version: self.encoder.version(),
            length: 0,
            synced_length: 0,
            started: Instant::now(),
        })
    }

    fn close_if(&mut self, bucket: &mut Bucket, is_due: impl FnOnce(&OpenFile, &Self) -> bool) -> Result<()> {
        let Some(file) = bucket.file.take_if(|file| is_due(file, self)) else { return Ok(()) };
        let Some(encoder) = file.encoder else {
            self.unjoined.push((file.part, file.rows));
            return Ok(());
        };
        let end = encoder.finish()?;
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
    pub fn new(spec: Arc<Spec>, schema: Option<Arc<SharedSchema>>, run: &str, index: usize) -> Self {
        let backlog = spec.backlog();
        let files = Files {
            encoder: spec.settings.encoder(schema.clone()),
            spec,
            run: run.to_owned(),
            index,
            schema,
            serial: Arc::default(),
            closed: Vec::new(),
            unjoined: Vec::new(),
            synced: 0,
            unsynced_bytes: 0,
        };
        Self { files, buckets: BTreeMap::new(), staged_bytes: 0, scratch: Scratch::default(), backlog }
    }

    /// Writes all that is staged, and closes the files that are due.
    fn write_staged(&mut self, is_due: impl Fn(&OpenFile) -> bool) -> Result<()> {
        let is_limited = !self.files.spec.settings.is_text() || self.files.spec.roll.is_some();
        let mut open = self.buckets.values().filter(|bucket| bucket.file.is_some()).count();
        for (subfolder, bucket) in &mut self.buckets {
            let is_new = bucket.file.is_none();
            open += usize::from(is_new);
            self.files.write(subfolder, bucket)?;
            self.files.close_if(bucket, |file, _| {
                is_due(file) || (is_limited && is_new && open > MAX_OPEN_FILES)
            })?;
        }
        self.buckets.retain(|_, bucket| bucket.file.is_some());
        self.staged_bytes = 0;
        Ok(())
    }

    /// What decides whether a file stays open past `barrier`, if any may.
    fn roll_at(&self, barrier: Barrier) -> Option<Roll> {
        self.files.spec.roll.filter(|_| !barrier.is_last && !barrier.is_savepoint)
    }

    fn staged_rows(&self) -> u64 {
        self.buckets.values().map(|bucket| bucket.staged_rows).sum()
    }

    /// Closes off all that is staged. One writer's pending work `stores_schema` in every checkpoint.
    fn close_off(&mut self, barrier: Barrier, stores_schema: bool) -> Result<Option<AsyncPhase>> {
        let roll = self.roll_at(barrier);
        self.write_staged(|file| roll.is_none_or(|roll| file.started.elapsed() >= roll.age))?;
        let folder = self.files.spec.folder.clone();
        let mut unsynced = self.files.take_unsynced();
        let closed = std::mem::take(&mut self.files.closed);
        let unjoined = std::mem::take(&mut self.files.unjoined);
        self.files.synced = 0;
        let mut open = Vec::new();
        let mut open_rows = 0;
        for file in self.buckets.values_mut().filter_map(|bucket| bucket.file.as_mut()) {
            open_rows += file.rows;
            open.push((file.part.clone(), if file.encoder.is_some() { file.length } else { file.rows }));
            if std::mem::replace(&mut file.synced_length, file.length) < file.length {
                unsynced.push(file.part.hidden_name());
            }
        }
        let closing = self.files.spec.backlog();
        let mut backlog = self.backlog.lock();
        closing.lock().records = std::mem::replace(&mut backlog.records, open_rows) - open_rows;
        backlog.in_open_files = open_rows;
        drop(backlog);
        let schema = self.files.schema.as_deref().filter(|_| stores_schema).and_then(SharedSchema::get);
        let schema = schema.map(serde_json::to_vec).transpose()?.unwrap_or_default();
        if closed.is_empty() && unjoined.is_empty() && open.is_empty() && schema.is_empty() {
            return Ok(None);
        }
        let mut pending =
            Pending { folder: folder.place().to_owned(), checkpoint: barrier.id, closed, open, schema };
        Ok(Some(Box::new(move |_| {
            closing.lock().due_since = Some(Instant::now());
            for (part, rows) in &unjoined {
                pending.closed.push((part.clone(), segments::join(&*folder, part, *rows)?));
            }
            if !unsynced.is_empty() || !unjoined.is_empty() {
                unsynced.iter().try_for_each(|name| folder.sync(name))?;
                folder.sync_names("")?;
            }
            pending.encode().map(Some)
        })))
    }

    /// Leaves what is staged until every writer has passed the barrier, so that the rows of them all
    /// settle the schema.
    fn put_off(&mut self, barrier: Barrier, schema: Arc<SharedSchema>) -> AsyncPhase {
        let Files { spec, run, index, serial, .. } = &self.files;
        let mut next = Self::new(spec.clone(), Some(schema.clone()), run, *index);
        next.files.serial = serial.clone();
        let mut earlier = std::mem::replace(self, next);
        Box::new(move |is_finished| {
            if earlier.staged_rows() > 0 {
                schema.settle(is_finished);
            }
            earlier.close_off(barrier, true)?.map_or(Ok(None), |rest| rest(is_finished))
        })
    }
}

impl Sink for Writer {
    fn write(&mut self, batch: &Batch, bad: &mut Vec<BadRecord>) -> Result<()> {
        let spec = self.files.spec.clone();
        let mut taken = 0;
        let buffer_bytes = if spec.settings.is_text() { TEXT_BUFFER_BYTES } else { TABLE_BUFFER_BYTES };
        for row in batch.rows() {
            let mut refuse =
                |cause| bad.push(BadRecord { raw: row.value.to_vec(), origin: row.header.origin, cause });
            let Ok(subfolder) =
                spec.layout.subfolder(row, spec.settings.upstream(), &mut self.scratch).map_err(&mut refuse)
            else {
                continue;
            };
            // Comparing empty names takes hundreds of cycles on some processors.
            let known = if subfolder.is_empty() {
                self.buckets.values_mut().next()
            } else {
                self.buckets.get_mut(subfolder)
            };
            let bucket = match known {
                Some(bucket) => bucket,
                None => {
                    self.staged_bytes += size_of::<Bucket>() + subfolder.len();
                    self.buckets.entry(subfolder.to_owned()).or_default()
                }
            };
            let is_staged = self.files.encoder.stage(row, &mut bucket.staged).map_err(refuse).is_ok();
            bucket.staged_rows += u64::from(is_staged);
            taken += u64::from(is_staged);
            self.staged_bytes += row.value.len() + 1;
            let size = bucket.file.as_ref().map_or(0, |file| file.length) + bucket.staged.len() as u64;
            if spec.roll.is_some_and(|roll| size >= roll.size as u64) {
                self.files.write(subfolder, bucket)?;
            }
            if self.staged_bytes
                >= (self.buckets.len() * SUBFOLDER_BUFFER_BYTES).clamp(buffer_bytes, MAX_BUFFER_BYTES)
            {
                self.write_staged(|_| false)?;
            }
        }
        let mut backlog = self.backlog.lock();
        backlog.records += taken;
        backlog.in_open_files += if spec.roll.is_some() { taken } else { 0 };
        drop(backlog);
        if spec.is_remote && self.files.unsynced_bytes >= SPOOL_BYTES {
            self.write_staged(|_| true)?;
            self.files.take_unsynced().iter().try_for_each(|name| spec.folder.sync(name))?;
        }
        Ok(())
    }

    fn prepare(&mut self, barrier: Barrier) -> Result<Prepared> {
        let rest = match self.files.schema.clone().filter(|schema| schema.get().is_none()) {
            // Files that stay open cannot be left to another writer, so their rows settle the schema now.
            Some(_) if self.staged_rows() > 0 && self.roll_at(barrier).is_some() => {
                self.close_off(barrier, true)?
            }
            Some(schema) => Some(self.put_off(barrier, schema)),
            None => self.close_off(barrier, self.files.index == 0)?,
        };
        Ok(Prepared { rest, ..Prepared::default() })
    }
}
