//! `wasmill run --watch`: builds and runs the pipeline anew whenever its manifest or code changes.
//!
//! Each run is a process of its own, so it starts as clean as any other.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{SignalKind, signal};
use tracing::info;
use wasmill_core::bail_usage;
use wasmill_core::checkpoint::Saved;
use wasmill_core::error::Mark;
use wasmill_core::message::excerpt;
use wasmill_core::sink::{Start, WriteAheadLog};
use wasmill_project as project;
use wasmill_runtime::{Pipeline, StartOptions};

use super::manifest::ManifestArgs;
use super::output::log_error;
use crate::registry::REGISTRY;

const POLL: Duration = Duration::from_millis(150);
/// Set for the runs that a watcher starts.
const WATCHED: &str = "WASMILL_WATCHED";

/// For each watched file that exists, when it was written and its size.
type Stamps = BTreeMap<PathBuf, (Option<SystemTime>, u64)>;

struct Watcher<'a> {
    manifest: &'a ManifestArgs,
    options: &'a StartOptions,
    /// As the manifest last named them.
    components: Vec<PathBuf>,
    /// The checkpoint folders and sinks' targets that hold nothing but this watcher's runs.
    owned: BTreeSet<String>,
    run: Option<Child>,
}

/// Makes a run end with its watcher, even one that is killed.
pub fn follow_watcher() {
    #[cfg(target_os = "linux")]
    if std::env::var_os(WATCHED).is_some() {
        // Without it the run only outlives a watcher that was killed.
        let _ = rustix::process::set_parent_process_death_signal(Some(Signal::TERM));
    }
}

pub fn watch(manifest: &ManifestArgs, options: &StartOptions) -> Result<()> {
    let path = manifest.path();
    path.metadata().with_context(|| format!("cannot read the manifest {}", path.display())).usage()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let [interrupt, terminate] = [SignalKind::interrupt(), SignalKind::terminate()]
        .map(|kind| runtime.block_on(async { signal(kind) }));
    let mut interrupt = interrupt?;
    let mut terminate = terminate?;
    let mut is_signalled = || {
        let either = async {
            tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () }
        };
        runtime.block_on(async { tokio::time::timeout(POLL, either).await.is_ok() })
    };
    let mut watcher =
        Watcher { manifest, options, components: Vec::new(), owned: BTreeSet::new(), run: None };
    let mut ran = watcher.rerun()?;
    let mut seen = Stamps::new();
    while !is_signalled() {
        if watcher.run.take_if(|run| !matches!(run.try_wait(), Ok(None))).is_some() {
            info!("waiting for a change");
        }
        // An editor may save in several steps, so a change counts once it has stood for a moment.
        let before = std::mem::replace(&mut seen, watcher.stamps());
        if let Some(file) = seen.keys().chain(ran.keys()).find(|&file| seen.get(file) != ran.get(file))
            && seen == before
        {
            info!("\n{} changed", excerpt(file.as_os_str().as_encoded_bytes()));
            ran = watcher.rerun()?;
        }
    }
    Ok(())
}

impl Watcher<'_> {
    fn stamps(&self) -> Stamps {
        let inputs = |component: &PathBuf| match project::of_component(component) {
            Some(folder) => project::source_files(&folder),
            None => vec![component.clone()],
        };
        let files = self.components.iter().flat_map(inputs).chain([self.manifest.path()]);
        files
            .filter_map(|file| file.metadata().ok().map(|it| (file, (it.modified().ok(), it.len()))))
            .collect()
    }

    /// Returns the files as they were before the build read them. A mistake in them is only logged.
    fn rerun(&mut self) -> Result<Stamps> {
        self.stop();
        let path = self.manifest.path();
        let manifest = self.stamps().remove_entry(&path);
        if let Some(components) = components(self.manifest) {
            self.components = components;
        }
        let mut stamps = self.stamps();
        stamps.extend(manifest);
        let projects: BTreeSet<_> =
            self.components.iter().filter_map(|it| project::of_component(it)).collect();
        let built = projects.iter().try_for_each(|folder| project::build(folder, false, &REGISTRY));
        match built.and_then(|()| self.manifest.load()) {
            Ok(pipeline) => self.claim(pipeline)?,
            Err(error) => {
                log_error(&error);
                info!("waiting for a change");
                return Ok(stamps);
            }
        }
        // The run reads the manifest again, and would overwrite folders that have not been claimed.
        if self.stamps().get(&path) != stamps.get(&path) {
            return Ok(stamps);
        }
        let is_replaced = |argument: &OsString| {
            ["--watch", "--fresh", "--overwrite", "--overwrite-all"].iter().any(|it| argument == it)
        };
        let mut arguments: Vec<_> = std::env::args_os().skip(1).filter(|it| !is_replaced(it)).collect();
        // The folders that a plain `--overwrite` leaves are not the watcher's to discard.
        let keeps_folders = self.options.overwrite && !self.options.overwrite_all;
        let overwrite = if keeps_folders { "--overwrite" } else { "--overwrite-all" };
        let added = [overwrite].into_iter().chain(self.options.from.is_none().then_some("--fresh"));
        arguments.splice(1..1, added.map(OsString::from));
        let run = Command::new(std::env::current_exe()?).args(arguments).env(WATCHED, "1").spawn();
        self.run = Some(run.context("cannot start the job")?);
        Ok(stamps)
    }

    /// Each run discards what the one before it left, so what was there earlier needs the user's consent.
    fn claim(&mut self, pipeline: Pipeline) -> Result<()> {
        let StartOptions { fresh, from, overwrite, .. } = self.options;
        if let Some(storage) = &pipeline.settings.checkpoint.storage
            && self.owned.insert(storage.locate(""))
            && !fresh
            && from.is_none()
            && Saved::newest(storage)?.is_some()
        {
            let place = storage.locate("");
            let fix = "add `--fresh --overwrite` to give up those and their output";
            bail_usage!("`--watch` starts over at every change, and {place} has checkpoints; {fix}");
        }
        for (id, sink) in pipeline.sinks() {
            let node = &pipeline.plan.nodes[id];
            // Only such a sink's output is discarded. Each run checks the servers of the others.
            if sink.exclusive_target().is_some_and(|target| self.owned.insert(target)) {
                let log = &WriteAheadLog::default();
                let start = Start {
                    run: "watch",
                    branch: "",
                    overwrite_all: false,
                    checkpoint: 0,
                    anew: true,
                    overwrite: *overwrite,
                    log,
                };
                sink.check(start).with_context(|| node.to_string())?;
            }
        }
        Ok(())
    }

    fn stop(&mut self) {
        if let Some(mut run) = self.run.take() {
            // It may have ended by itself.
            let _ = kill_process(Pid::from_child(&run), Signal::TERM);
            let _ = run.wait();
        }
    }
}

impl Drop for Watcher<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The components that the manifest names, whether they exist or not, unless it cannot be parsed.
fn components(manifest: &ManifestArgs) -> Option<Vec<PathBuf>> {
    let document = manifest.document().ok()?;
    let root = document.root();
    let Some(operators) = root.table("operators") else { return Some(Vec::new()) };
    let named = |name| {
        let operator = operators.table(name)?;
        let functions =
            || operator.optional("functions").or_else(|| operator.at("functions").optional("component"));
        operator.optional("component").or_else(functions)
    };
    Some(operators.keys().filter_map(named).collect())
}
