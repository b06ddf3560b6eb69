//! Opens any one of a source's files with the source's settings.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use wasmill_core::message::excerpt;
use wasmill_core::stored_type::{StoredColumns, StoredType};
use wasmill_core::time::Timestamp;
use wasmill_formats::read::{Bytes, Constant, Opened, ParquetReader, Progress, RecordReader, Settings};
use wasmill_formats::{Format, LINES};

use super::entry::{Entry, FileStatus};
use super::listing::Paths;
use super::local::metadata;
use super::metadata::{Metadata, partitions};
use super::open::{Content, Handle, OpenFiles, Unchanged};
use super::pattern::is_url;
use super::reader::{OpenFile, Reader};
use super::stamp::Stamp;

/// The columns of Parquet files are taken from about so many of them.
const MOST_DESCRIBED: usize = 32;

/// What a source's splits share.
pub struct Files {
    pub paths: Paths,
    pub follow: bool,
    /// Whether each file, with the copies that rotation makes of it, is a split.
    pub any_order: bool,
    pub settings: Arc<Settings>,
    pub metadata: Option<Metadata>,
    pub partitions: Option<bool>,
    pub list_interval: Duration,
    pub open: OpenFiles,
    /// Of the files that were read and are gone, the one whose records may be the latest, and how late.
    pub lost: Mutex<Option<(Timestamp, String)>>,
}

impl Files {
    pub fn format_of(&self, name: &str) -> Result<&'static Format> {
        self.settings.format.or_else(|| Format::of_file(name)).with_context(|| {
            format!(
                "the name of {} does not give its format; set `format` to \"jsonl\", \"csv\", \"lines\" or \
                 \"parquet\", or leave the file out of `path`",
                excerpt(name.as_bytes())
            )
        })
    }

    /// Notes that what was read of a file cannot be read again. No record is dated after its file was written.
    pub fn note_lost(&self, entry: &Entry) {
        if entry.status != FileStatus::Copy && entry.progress().offset() > 0 {
            let written = (entry.stamp.modified_ns / 1_000_000) as Timestamp;
            self.restore_lost(Some((entry.latest.min(written), entry.name.clone())));
        }
    }

    pub fn restore_lost(&self, other: Option<(Timestamp, String)>) {
        let mut lost = self.lost.lock();
        *lost = lost.take().max(other);
    }

    pub fn is_parquet(&self, name: &str) -> bool {
        self.format_of(name).is_ok_and(Format::is_parquet)
    }

    /// Whether a file is known by its text once it has another name. Only local text files are.
    pub fn is_known_by_text(&self, name: &str) -> bool {
        !is_url(name) && !self.is_parquet(name)
    }

    pub fn stamp(&self, name: &str) -> Result<Option<Stamp>> {
        if is_url(name) {
            return Ok(self.handle(name, false)?.map(|handle| handle.stamp()).transpose()?);
        }
        Ok(metadata(&self.paths.path(name))?.filter(|file| file.is_file()).map(|file| Stamp::of(&file)))
    }

    fn handle(&self, name: &str, follow: bool) -> Result<Option<Handle>> {
        let content = match self.paths.store_of(name) {
            Some((store, path)) => store.open(path)?.map(Content::Remote),
            None if is_url(name) => None,
            None => match File::open(self.paths.path(name)) {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                other => Some(Content::Local(other?)),
            },
        };
        Ok(content.map(|content| Handle::new(content, follow, &self.open)))
    }

    /// The fields that the records of the file `name` get from it, and that the pipeline reads.
    pub fn constants(&self, name: &str, format: &Format) -> Vec<Constant> {
        let mut constants = Vec::new();
        if let Some(metadata) = &self.metadata {
            let path = self.paths.path(name);
            let whole = std::path::absolute(&path).ok().filter(|_| !is_url(name));
            constants.extend(metadata.constants(&whole.unwrap_or(path)));
        }
        let has_fields = format.content != wasmill_formats::Content::Bytes;
        let gets_all = format.is_parquet() || is_url(name);
        let is_added = |partition: &Constant| {
            let by_default =
                has_fields && (gets_all || self.settings.wanted().fields.contains(&partition.name));
            self.partitions.unwrap_or(by_default)
                && constants.iter().all(|known| known.name != partition.name)
        };
        constants.extend(Vec::from_iter(partitions(Path::new(name)).filter(is_added)));
        constants.retain(|constant| self.settings.wanted().reads(&constant.name));
        constants
    }

    fn reader(&self, format: &'static Format, bytes: Bytes) -> RecordReader {
        RecordReader::new(bytes, format, self.settings.clone())
    }

    /// Settles the types of the columns from a sample of these files, unless they were restored.
    pub fn settle_columns<'a>(&self, names: impl Iterator<Item = &'a str>) {
        // A file that cannot be opened is reported when its turn comes.
        let open = |name: &'a str| {
            let format = self.format_of(name).ok().filter(|format| self.settings.has_columns(format))?;
            Some((name, format, self.handle(name, self.follow).ok()??.bytes(0).ok()?))
        };
        self.settings.settle(names.filter_map(open));
    }

    /// The columns of the Parquet files among these. One that they give different types is JSON.
    pub fn stored_columns(&self, mut names: Vec<String>) -> StoredColumns {
        names.retain(|name| self.is_parquet(name));
        let read = |name: &String| {
            let handle = self.handle(name, false).ok()??;
            ParquetReader::columns(&Unchanged { stamp: handle.stamp().ok()?, handle })
        };
        let sample =
            names.iter().step_by(names.len() / MOST_DESCRIBED + 1).chain(names.iter().skip(1).last());
        let mut columns = indexmap::IndexMap::new();
        for (name, kind) in sample.filter_map(read).flatten() {
            match columns.entry(name).or_insert(StoredType::Null) {
                known @ StoredType::Null => *known = kind,
                known if *known != kind && kind != StoredType::Null => *known = StoredType::Json,
                _ => {}
            }
        }
        columns.into_iter().collect()
    }

    /// Opens the file `name` where `entry` stopped, if it is there and holds what was read.
    pub fn resume(&self, entry: &Entry, name: &str) -> Result<Option<Box<OpenFile>>> {
        let resume = || -> Result<_> {
            let Some(handle) = self.handle(name, self.follow)? else { return Ok(None) };
            let (format, opened) = (self.format_of(entry.first_name())?, handle.stamp()?);
            let reader = if format.is_parquet() {
                let file = Unchanged { handle: handle.clone(), stamp: opened };
                self.resume_parquet(file, self.constants(name, format), entry.progress())?
            } else {
                let reader =
                    handle.resume(self.reader(format, handle.bytes(0)?), entry.progress(), entry.stamp);
                handle.check().and(reader)?.map(|reader| Reader::Text(reader.into()))
            };
            Ok(reader.map(|reader| Box::new(OpenFile { handle, opened, reader })))
        };
        resume().with_context(|| format!("cannot read {}", excerpt(name.as_bytes())))
    }

    fn resume_parquet(
        &self,
        file: Unchanged,
        constants: Vec<Constant>,
        earlier: &Progress,
    ) -> Result<Option<Reader>> {
        let file = Arc::new(file);
        let Unchanged { handle, stamp } = &*file;
        let unfinished = || Some(Reader::Unfinished(earlier.clone()));
        Ok(match ParquetReader::open(file.clone(), &self.settings, constants, earlier) {
            Ok(Opened::Ready(reader)) => Some(Reader::Parquet(reader)),
            Ok(Opened::Other) => None,
            Ok(Opened::Unfinished) if handle.may_grow() => unfinished(),
            Ok(Opened::Unfinished) if earlier.offset() > 0 => None,
            // A task that had no rows may leave an empty file.
            Ok(Opened::Unfinished) if stamp.len == 0 => {
                Some(Reader::Text(self.reader(&LINES, handle.bytes(0)?).into()))
            }
            Ok(Opened::Unfinished) => bail!("it has no footer, so it is cut short or is still being written"),
            Err(_) if handle.may_grow() && handle.has_changed(*stamp)? => unfinished(),
            Err(error) => return Err(error),
        })
    }

    /// A reader of the text of the file `name`, for telling it from others. A file that cannot be read has none.
    pub fn text(&self, name: &str) -> Option<RecordReader> {
        let name = Some(name).filter(|name| self.is_known_by_text(name))?;
        Some(self.reader(&LINES, self.handle(name, false).ok()??.bytes(0).ok()?))
    }

    /// The start of that text. It is empty if compressed data breaks off before it is whole.
    pub fn head(&self, name: &str) -> Vec<u8> {
        self.text(name).and_then(|mut text| text.head().ok().map(Vec::from)).unwrap_or_default()
    }
}
