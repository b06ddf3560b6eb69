//! The `file` sink. Writers fill hidden files, and a checkpoint's commit gives them their names.

mod commit;
mod folder;
mod layout;
mod local;
mod obstacles;
mod outputs;
mod part;
mod remote;
mod replacement;
mod schema;
mod segments;
mod spool;
mod writer;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use wasmill_core::manifest::{Bytes, Positive, Setting, Table};
use wasmill_core::metrics::{BacklogPart, NodeMetrics};
use wasmill_core::plan::{Shape, Upstream};
use wasmill_core::registry::Define;
use wasmill_core::sink::{Sink, SinkContext, SinkFactory, Start};
use wasmill_core::storage::{Access, Place};
use wasmill_core::time::Millis;
use wasmill_formats::write::{self, FormatSettings};
use wasmill_formats::{FILES, SharedSchema};

use self::commit::Committer;
use self::folder::Folder;
use self::layout::Layout;
use self::local::LocalFolder;
use self::remote::RemoteFolder;
use self::writer::Writer;

/// Writes files to a folder, S3 or HDFS.
#[derive(Setting)]
pub struct Settings {
    /// A local folder, `s3://BUCKET/PREFIX` or `hdfs://HOST:PORT/FOLDER`.
    #[setting(required)]
    path: Option<String>,
    #[setting(flatten)]
    format: FormatSettings<FILES>,
    #[setting(flatten)]
    layout: Layout,
    /// Keeps a local file open across checkpoints.
    roll: Option<Roll>,
    #[setting(flatten)]
    access: Access,
}

impl Define for Settings {
    type Factory = dyn SinkFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SinkFactory>> {
        let Self { path, format, layout, roll, access } = self;
        let access = access.owned_by(&format!("sinks.{}", table.name()));
        let settings = format.define(table, shape);
        let layout = layout.define(table, shape);
        let place = table.report("path", access.find(path.as_ref()?, table.folder()))?;
        // It is shown only now, since a URL that is refused may hold a password.
        shape.summary = path?;
        let is_remote = matches!(place, Place::Remote(_));
        if is_remote && roll.is_some() {
            table.problem(
                "roll",
                "only a local file can stay open across checkpoints; raise `checkpoint.interval` instead",
            );
        }
        if shape.summary.starts_with("hdfs://") && layout.sample().contains(':') {
            table.problem("folders", "HDFS allows no `:` in a name");
        }
        let folder = table.report("path", open_folder(place))?;
        let committer = Committer::new(folder.clone(), access, layout.depth());
        let spec = Arc::new(Spec { folder, is_remote, settings, layout, roll, metrics: OnceLock::new() });
        Some(Box::new(FileSink { spec, committer, schema: Mutex::default() }))
    }
}

fn open_folder(place: Place) -> Result<Arc<dyn Folder>> {
    Ok(match place {
        Place::Local(path) => Arc::new(LocalFolder::new(&path)?),
        Place::Remote(store) => Arc::new(RemoteFolder::new(store)),
    })
}

/// When a file that may stay open across checkpoints is closed.
#[derive(Clone, Copy, Setting)]
struct Roll {
    /// The size at which a file is closed.
    #[setting(default = "128MiB", via = Positive<Bytes>)]
    size: usize,
    /// The age at which a file is closed.
    #[setting(default = "1h", via = Positive<Millis>)]
    age: Duration,
}

/// What the manifest says.
struct Spec {
    folder: Arc<dyn Folder>,
    is_remote: bool,
    settings: write::Settings,
    layout: Layout,
    roll: Option<Roll>,
    /// The sink's figures, once a job runs it.
    metrics: OnceLock<Arc<NodeMetrics>>,
}

impl Spec {
    /// A new part of the sink's backlog.
    fn backlog(&self) -> BacklogPart {
        self.metrics.get().map(|metrics| metrics.backlog.join()).unwrap_or_default()
    }
}

struct FileSink {
    spec: Arc<Spec>,
    committer: Committer,
    /// For Parquet, what the writers of the present attempt share.
    schema: Mutex<Option<Arc<SharedSchema>>>,
}

impl SinkFactory for FileSink {
    fn expect(&self, upstream: &Upstream) {
        self.spec.settings.expect(upstream);
    }

    fn attach(&self, cx: SinkContext) {
        self.spec.metrics.get_or_init(|| cx.metrics);
    }

    fn check(&self, start: Start<'_>) -> Result<()> {
        self.committer.check(start, self.spec.layout.cut(self.spec.settings.upstream()))
    }

    fn has_place_of(&self, pending: &[u8]) -> bool {
        self.committer.has_place_of(pending)
    }

    fn commit(&self, pending: &[Vec<u8>]) -> Result<()> {
        self.committer.commit(pending)
    }

    fn clean(&self, start: Start<'_>) -> Result<()> {
        self.committer.clean(start)?;
        if !self.spec.settings.is_text() {
            let earlier = schema::earlier(&self.spec, &self.committer)?;
            *self.schema.lock() = Some(Arc::new(SharedSchema::new(&self.spec.settings, earlier)));
        }
        Ok(())
    }

    fn open(&self, run: &str, index: usize) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Writer::new(self.spec.clone(), self.schema.lock().clone(), run, index)))
    }

    fn is_transactional(&self) -> bool {
        true
    }

    fn exclusive_target(&self) -> Option<String> {
        Some(self.spec.folder.place().to_owned())
    }
}
