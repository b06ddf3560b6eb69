//! A checked manifest, and the ways to start it.

use std::fmt;
use std::path::Path;

use wasmill_core::log;
use wasmill_core::manifest::Document;
use wasmill_runtime as runtime;
use wasmill_runtime::StartOptions;

use super::{Error, Job, Summary};
use crate::registry::REGISTRY;

/// A manifest in which no mistake was found, with its components compiled.
pub struct Pipeline(runtime::Pipeline);

impl Pipeline {
    /// Reads the manifest or the SQL script at `path`. Each of `settings` is a `KEY=VALUE`, as `--set` takes it.
    ///
    /// The error lists every mistake that it has.
    pub fn load(path: impl AsRef<Path>, settings: &[&str]) -> Result<Self, Error> {
        let settings: Vec<_> = settings.iter().map(|&setting| setting.to_owned()).collect();
        Self::check((REGISTRY.load)(path.as_ref(), &settings))
    }

    /// Reads the text of a manifest, whose relative paths start at `folder`.
    pub fn parse(manifest: &str, folder: impl AsRef<Path>) -> Result<Self, Error> {
        Self::check(
            Document::parse(&folder.as_ref().join("pipeline.toml"), manifest, &[])
                .and_then(|document| wasmill_sql::expand(document, &REGISTRY)),
        )
    }

    fn check(document: anyhow::Result<Document>) -> Result<Self, Error> {
        log::Format::Text.install();
        let pipeline = document.and_then(|document| runtime::Pipeline::from_document(&document, &REGISTRY));
        pipeline.map(Self).map_err(|error| Error::of(&error))
    }

    /// Starts it on threads of its own. Whatever keeps it from starting is the error of [`Job::wait`].
    pub fn start(self, options: RunOptions) -> Job {
        Job::start(self.0, options.0)
    }

    /// Resumes it from its newest checkpoint, if it has one, and blocks until it ends.
    pub fn run(self) -> Result<Summary, Error> {
        self.start(RunOptions::default()).wait()
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("name", &self.0.settings.name).finish_non_exhaustive()
    }
}

/// The flags of `wasmill run`. By default a job resumes from its newest checkpoint.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RunOptions(StartOptions);

impl RunOptions {
    /// Discards the job's checkpoints and starts over. It replaces an earlier [`Self::restore_from`].
    pub fn fresh(mut self) -> Self {
        self.0.fresh = true;
        self.0.from = None;
        self
    }

    /// Starts from the savepoint at this path or URL. It replaces an earlier [`Self::fresh`].
    pub fn restore_from(mut self, location: impl Into<String>) -> Self {
        self.0.fresh = false;
        self.0.from = Some(location.into());
        self
    }

    /// Replaces output that another run wrote, or that this run would write again. A file sink keeps the subfolders
    /// that the run does not write to.
    pub fn overwrite(mut self) -> Self {
        self.0.overwrite = true;
        self
    }

    /// Like [`Self::overwrite`], but removes that output from every subfolder at the start.
    pub fn overwrite_all(mut self) -> Self {
        self.0.overwrite_all = true;
        self.overwrite()
    }

    /// Builds the state of a node again from the input, before the job goes on. Call it once for each.
    pub fn rebuild(mut self, node: impl Into<String>) -> Self {
        self.0.rebuild.push(node.into());
        self
    }

    /// Gives up the stored state of a `NODE`, or one `NODE.STATE`. Call it once for each.
    pub fn drop_state(mut self, name: impl Into<String>) -> Self {
        self.0.drop_state.push(name.into());
        self
    }
}
