//! The `file` source: files, folders and globs, on this machine or in S3 or HDFS, read once or followed.
//!
//! `listing` finds the files of `path`, `tracking` knows each of them through renames, `copies` sets aside
//! what only repeats one, `catalog` gives them to splits, and `sequence` reads the files of one split.

mod catalog;
mod copies;
mod entry;
mod files;
mod heads;
mod listing;
mod local;
pub(crate) mod metadata;
mod names;
mod open;
mod pattern;
mod position;
mod reader;
mod remote;
mod rewind;
mod sequence;
mod stamp;
mod tracking;
mod url;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use wasmill_core::checkpoint::{SplitState, SplitStatus};
use wasmill_core::column::ColumnTypes;
use wasmill_core::error::Mark;
use wasmill_core::manifest::{Positive, Setting, Table};
use wasmill_core::plan::{Emits, Shape, Wanted};
use wasmill_core::registry::Define;
use wasmill_core::source::{Rewound, SourceFactory, Split, SplitContext};
use wasmill_core::storage::Access;
use wasmill_core::stored_type::StoredColumns;
use wasmill_core::time::Millis;
use wasmill_formats::read::StreamFormat;
use wasmill_formats::{Content, FILES, Format};

use self::catalog::Catalog;
use self::files::Files;
use self::listing::Paths;
use self::metadata::Metadata;
use self::open::OpenFiles;
use self::pattern::Pattern;
use self::sequence::Sequence;

/// Reads a file, a folder or a glob.
#[derive(Setting)]
pub struct Settings {
    /// A file, folder or glob, which may be an `s3://` or `hdfs://` URL, or a list of them.
    #[setting(required)]
    path: Option<Vec<String>>,
    /// Keeps reading as files grow, appear and are rotated.
    follow: bool,
    /// `name` merges files by time or reads them in turn, and `any` in parallel.
    #[setting(default = "name")]
    order: Order,
    /// The fields that get the name, the path and the partitions of a record's file.
    metadata: Option<Metadata>,
    /// Whether folders named `KEY=VALUE` become fields. By default all do, but in local text files only those that a
    /// node names.
    partitions: Option<bool>,
    /// With `follow`, how often S3 or HDFS is listed.
    #[setting(default = "1s", via = Positive<Millis>)]
    list_interval: Duration,
    #[setting(flatten)]
    format: StreamFormat<FILES>,
    #[setting(flatten)]
    access: Access,
}

#[derive(PartialEq, Setting)]
enum Order {
    Name,
    Any,
}

impl Define for Settings {
    type Factory = dyn SourceFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SourceFactory>> {
        let Self { path, follow, order, metadata, partitions, list_interval, format, access } = self;
        let access = access.owned_by(&format!("sources.{}", table.name()));
        let mut contents = path.iter().flatten().map(|text| Some(Format::of_file(text)?.content));
        let implied = contents.next().flatten().filter(|&first| contents.all(|other| other == Some(first)));
        let settings = format.define(implied, table, shape);
        let paths = table.report("path", Paths::new(table.folder(), path?, &access))?;
        // Only a glob's own ending holds for all the files that it matches.
        let implied = implied.filter(|_| paths.patterns().iter().all(|it| it.fixes_ending()));
        shape.emits = settings.format.map(|it| it.content).or(implied).unwrap_or(Content::Json).emits();
        shape.summary = paths.text().to_owned();
        let any_order = order == Order::Any;
        let files = Arc::new(Files {
            paths,
            follow,
            any_order,
            settings,
            metadata,
            partitions,
            list_interval,
            open: OpenFiles::default(),
            lost: Mutex::default(),
        });
        if partitions == Some(true) && shape.emits == Emits::Bytes {
            table.problem("partitions", "a raw record has no fields; choose another `format`");
        }
        let is_format_refused = table.has("format") && files.settings.format.is_none();
        // The others are checked when the job starts, which is when a server is first asked.
        for pattern in files.paths.patterns().iter().filter(|it| it.store().is_none() && !is_format_refused) {
            let names = listing::list(std::slice::from_ref(pattern))
                .map(|files| files.into_iter().map(|(name, _)| name).collect());
            table.report("path", names.and_then(|names| check(&files, &**pattern, names)))?;
        }
        let catalog = Mutex::new(Arc::new(Catalog::new(files.clone(), Vec::new())));
        Some(Box::new(FileSource { files, catalog }))
    }
}

/// Checks the `names` of the files that `pattern` has.
fn check(files: &Files, pattern: &dyn Pattern, mut names: Vec<String>) -> Result<()> {
    if names.is_empty() {
        ensure!(files.follow, "{}", pattern.why_empty());
        names.extend(pattern.fixes_ending().then(|| pattern.text().to_owned()));
    }
    names.iter().try_for_each(|name| files.format_of(name).map(drop))
}

struct FileSource {
    files: Arc<Files>,
    /// That of the newest attempt. The threads of an earlier one may still be reading.
    catalog: Mutex<Arc<Catalog>>,
}

impl FileSource {
    fn catalog(&self) -> Arc<Catalog> {
        self.catalog.lock().clone()
    }
}

impl SourceFactory for FileSource {
    fn want(&self, wanted: Wanted) {
        self.files.settings.want(wanted);
    }

    fn column_types(&self) -> Option<Arc<dyn ColumnTypes>> {
        Some(self.files.settings.clone())
    }

    fn columns(&self) -> Result<Vec<String>> {
        let mut stored = Vec::new();
        if !self.files.paths.are_remote() {
            stored = self.files.stored_columns(Catalog::resume(self.files.clone(), "", &[])?.0.names());
        }
        let stored = stored.iter().map(|(name, kind)| format!("{name}: {kind}"));
        Ok(self.files.settings.describe()?.into_iter().chain(stored).collect())
    }

    fn stored_columns(&self) -> StoredColumns {
        self.files.stored_columns(self.catalog().names())
    }

    fn splits(&self) -> Result<Vec<String>> {
        let catalog = self.catalog();
        catalog.poll()?;
        Ok(catalog.splits())
    }

    fn resume(&self, name: &str, stored: Vec<SplitState>) -> Result<Vec<SplitState>> {
        // The end of time has been passed on, so there is no reading on.
        if !stored.is_empty() && stored.iter().all(|split| split.status == SplitStatus::Ended) {
            return Ok(stored);
        }
        let (catalog, splits) = Catalog::resume(self.files.clone(), name, &stored)?;
        if stored.is_empty() {
            let names = catalog.names();
            for pattern in self.files.paths.patterns().iter().filter(|it| it.store().is_some()) {
                let own = names.iter().filter(|name| pattern.covers(name)).cloned().collect();
                check(&self.files, &**pattern, own).usage()?;
            }
        }
        *self.catalog.lock() = Arc::new(catalog);
        Ok(splits)
    }

    fn rediscover_every(&self) -> Option<Duration> {
        (self.files.follow && self.files.any_order).then_some(Duration::from_millis(500))
    }

    /// The catalog has had the split's position since [`SourceFactory::resume`].
    fn open(&self, split: &str, _: Option<&[u8]>, cx: &SplitContext) -> Result<Box<dyn Split>> {
        Ok(Box::new(Sequence::new(self.catalog(), split, cx)))
    }

    fn may_be_read_aside(&self) -> bool {
        true
    }

    fn rewind(&self, name: &str, stored: &[SplitState]) -> Result<Option<Rewound>> {
        rewind::rewind(&self.files, name, stored).map(Some)
    }

    fn is_finite(&self) -> bool {
        !self.files.follow
    }

    fn preview(&self, split: &str, cx: &SplitContext) -> Result<Box<dyn Split>> {
        Ok(Box::new(Sequence::preview(&self.catalog(), split, cx)))
    }
}
