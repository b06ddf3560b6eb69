//! The `file` sink. Writers fill hidden files, and a checkpoint's commit gives them their names.

mod commit;
mod folder;
mod layout;
mod local;
mod part;
mod remote;
mod schema;
mod spool;
mod writer;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use wasmill_core::manifest::{Bytes, Positive, Table};
use wasmill_core::plan::{Retractions, Shape, Upstream};
use wasmill_core::sink::{Sink, SinkFactory, Start};
use wasmill_core::storage::{Access, Place};
use wasmill_core::time::Millis;
use wasmill_formats::write::{Settings, SharedSchema};

use self::commit::Committer;
use self::folder::Folder;
use self::layout::Layout;
use self::local::LocalFolder;
use self::remote::RemoteFolder;
use self::writer::Writer;

/// Reads a `file` sink's table.
pub fn define(table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SinkFactory>> {
    let path = table.required::<String>("path");
    let access = <Access as wasmill_core::manifest::Keys>::from_table(table)
        .owned_by(&format!("sinks.{}", table.name()));
    let settings = Settings::from_manifest(table);
    for input in &mut shape.inputs {
        settings.fields().for_each(|path| _ = input.field(path));
    }
    let layout = Layout::from_manifest(table, shape);
    let roll = table.table("roll").map(|roll| Roll {
        size: roll.optional("size").map_or(128 << 20, |Positive(Bytes(size))| size as u64),
        age: roll.optional("age").map_or(Duration::from_secs(3600), |Positive::<Millis>(age)| age.to_std()),
    });
    if roll.is_some() && !settings.is_text() {
        table.problem(
            "roll",
            "a Parquet file cannot stay open across checkpoints; raise `checkpoint.interval` instead",
        );
    }
    shape.retractions = Retractions::Passes;
    let place =
        access.find(path.as_ref()?, table.folder()).map_err(|error| table.problem("path", error)).ok()?;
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
    let folder = open_folder(place).map_err(|error| table.problem("path", error)).ok()?;
    let committer = Committer::new(folder.clone(), access, layout.depth());
    let spec = Spec { folder, is_remote, settings, layout, roll, upstream: OnceLock::new() };
    Some(Box::new(FileSink { spec: Arc::new(spec), committer, schema: Mutex::default() }))
}

fn open_folder(place: Place) -> Result<Arc<dyn Folder>> {
    Ok(match place {
        Place::Local(path) => Arc::new(LocalFolder::new(&path)?),
        Place::Remote(store) => Arc::new(RemoteFolder::new(store)),
    })
}

/// When a file that may stay open across checkpoints is closed.
#[derive(Clone, Copy)]
struct Roll {
    size: u64,
    age: Duration,
}

/// What the manifest says.
struct Spec {
    folder: Arc<dyn Folder>,
    is_remote: bool,
    settings: Settings,
    layout: Layout,
    roll: Option<Roll>,
    upstream: OnceLock<Upstream>,
}

impl Spec {
    fn upstream(&self) -> &Upstream {
        self.upstream.get_or_init(Upstream::default)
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
        self.spec.upstream.get_or_init(|| upstream.clone());
    }

    fn check(&self, start: Start<'_>) -> Result<()> {
        self.committer.check(start)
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
            *self.schema.lock() =
                Some(Arc::new(SharedSchema::new(&self.spec.settings, self.spec.upstream(), earlier)));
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
