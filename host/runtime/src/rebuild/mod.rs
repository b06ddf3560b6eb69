//! `--rebuild`: builds the state of some nodes again from the input, before the job goes on.
//!
//! A side job runs those nodes and all that feed them. Its sources start over, and stop at the positions in the job's
//! checkpoint. `scope` chooses its nodes, `input` rewinds the sources, and `cuts` says where each node stops. Its own
//! checkpoints go to `folder`, so a kill resumes it. At its end `graft` puts its state into a copy of the job's
//! checkpoint, and until then the job's own is untouched.

mod cuts;
mod folder;
mod graft;
mod input;
mod scope;
mod supervise;
mod timers;

use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use tracing::info;
use wasmill_core::bail_usage;
use wasmill_core::checkpoint::{Saved, Store};
use wasmill_core::storage::Storage;

use self::folder::Folder;
use self::scope::Scope;
pub use self::supervise::RebuildProgress;
use crate::restore_point::{Loaded, RestorePoint};
use crate::{Job, Pipeline, StartOptions, Version};

/// What the `--rebuild` of a start comes to, which may be nothing.
pub(super) struct Rebuild {
    folder: Folder,
    work: Option<Work>,
}

/// A rebuild against which no reason was found.
struct Work {
    scope: Scope,
    side: Pipeline,
    versions: Vec<Option<Arc<Version>>>,
}

impl Rebuild {
    /// Changes nothing, and fails if the rebuild could not be exact.
    pub fn plan(
        pipeline: &Pipeline,
        loaded: Option<&Loaded>,
        options: &StartOptions,
        storage: &dyn Storage,
    ) -> Result<Self> {
        let folder = Folder::new(pipeline, &options.rebuild, storage)?;
        let scope = Scope::new(pipeline, &options.rebuild, loaded)?;
        let Some(loaded) = loaded.filter(|_| !options.rebuild.is_empty()) else {
            return Ok(Self { folder, work: None });
        };
        let done = if scope.rebuilt.is_empty() {
            "nothing there keeps state"
        } else if folder.is_done() && options.from.is_none() {
            "an earlier run has done that for this pipeline"
        } else {
            let work = Work::plan(pipeline, scope, loaded, options);
            let work = work.with_context(|| format!("cannot rebuild {}", named(&options.rebuild)))?;
            return Ok(Self { folder, work: Some(work) });
        };
        info!("{} needs no rebuild, since {done}", named(&options.rebuild));
        Ok(Self { folder, work: None })
    }

    /// The stored nodes whose state it replaces or removes.
    pub fn replaces(&self, pipeline: &Pipeline) -> Vec<String> {
        self.work.iter().flat_map(|work| work.scope.replaced(pipeline)).collect()
    }

    /// Returns what the job goes on from, unless it was told to stop meanwhile.
    pub fn run(
        self,
        job: &mut Job,
        store: &mut Store,
        first: RestorePoint,
        options: &StartOptions,
    ) -> Result<Option<RestorePoint>> {
        let (Some(Work { scope, mut side, versions }), Some(loaded)) = (self.work, &first.loaded) else {
            return self.folder.close(store.storage()).map(|()| Some(first));
        };
        let mut kept = scope.replayed.iter().filter(|id| !scope.rebuilt.contains(id));
        if let Some(&id) = kept.find(|&&id| !first.figures[id].pending.is_empty()) {
            let node = &side.plan.nodes[id];
            bail_usage!(
                "{node} is warming up, and its nulls would go into the rebuilt state; add `--rebuild {}`",
                node.name
            );
        }
        let names = named(scope.rebuilt.iter().map(|&id| &side.plan.nodes[id].name));
        let storage = self.folder.open(&loaded.saved)?;
        side.settings.checkpoint.storage = Some(storage.clone());
        info!("rebuilding {names} from the input, with no output");
        let ended = supervise::run(job, side.clone()).with_context(|| format!("cannot rebuild {names}"))?;
        if !ended {
            info!("the rebuild is not finished; the same command goes on with it");
            return Ok(None);
        }
        let built = Loaded::new(Saved::newest(&storage)?.context("the rebuild has left no checkpoint")?)?;
        timers::refuse_wall_clock(&side, &scope, &built.saved)
            .and_then(|()| timers::refuse_half_fired(&side, &scope, loaded, &built.saved))
            .with_context(|| format!("cannot rebuild {names}"))?;
        let saved = graft::graft((&side, &versions), &scope, (loaded, &built), &options.drop_state, store)?;
        self.folder.close(store.storage())?;
        info!("rebuilt {names}");
        RestorePoint::new(&job.pipeline, Some(Loaded::new(saved)?), Some(&options.drop_state), &first.run)
            .map(Some)
    }
}

impl Work {
    fn plan(pipeline: &Pipeline, scope: Scope, loaded: &Loaded, options: &StartOptions) -> Result<Self> {
        scope.check(pipeline, &options.drop_state)?;
        let versions = Version::resume(pipeline, Some(&loaded.saved), Some(&options.drop_state))?;
        let mut side = pipeline.clone();
        side.adopt(&versions);
        let mut side = side.side_pipeline(&scope.replayed);
        timers::refuse_wall_clock(&side, &scope, &loaded.saved)?;
        cuts::set(&mut side, &scope, loaded)?;
        input::rewind(&mut side, &scope, loaded)?;
        Ok(Self { scope, side, versions })
    }
}

fn named<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).join(", ")
}
