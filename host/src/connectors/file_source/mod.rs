//! The `file` source: a file, a folder or a glob, read once or followed.

mod entry;
mod listing;
mod open;
mod sequence;
mod tracking;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::listing::{Pattern, live_name};
use self::sequence::Sequence;
use crate::format::read::{Format, Settings};
use crate::log::excerpt;
use crate::manifest::Table;
use crate::plan::Shape;
use crate::source::{SourceFactory, Split, SplitContext};

/// Reads a `file` source's table.
pub fn define(table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SourceFactory>> {
    let path = table.required::<String>("path");
    let follow = table.optional("follow").unwrap_or(false);
    let any_order = table.choice("order", &[("name", false), ("any", true)]).unwrap_or(false);
    let implied = path.as_deref().and_then(Format::of_file);
    let settings = Arc::new(Settings::from_manifest(table, implied));
    let pattern = Pattern::new(table.folder(), path?).map_err(|error| table.problem("path", error)).ok()?;
    // Only a glob's own ending holds for all the files that it matches.
    let format = settings.format.or(implied.filter(|_| pattern.fixes_ending()));
    shape.validates_json = format.is_none_or(|format| format == Format::Json);
    shape.summary = pattern.text().to_owned();
    let files = Files { pattern, follow, any_order, settings, groups: Mutex::default() };
    files.check(table.has("format")).map_err(|error| table.problem("path", error)).ok()?;
    Some(Box::new(Arc::new(files)))
}

/// What a source's splits share.
struct Files {
    pattern: Pattern,
    follow: bool,
    any_order: bool,
    settings: Arc<Settings>,
    /// With `order = "any"`, each split's files: one, and the copies that rotation has made of it.
    groups: Mutex<BTreeMap<String, Vec<String>>>,
}

impl Files {
    fn check(&self, has_format: bool) -> Result<()> {
        let mut names = self.pattern.list()?;
        if names.is_empty() {
            ensure!(self.follow, "{}", self.pattern.why_empty());
            names.extend(self.pattern.fixes_ending().then(|| self.pattern.text().to_owned()));
        }
        names.iter().filter(|_| !has_format).try_for_each(|name| self.format_of(name).map(drop))
    }

    fn format_of(&self, name: &str) -> Result<Format> {
        self.settings.format.or_else(|| Format::of_file(name)).with_context(|| {
            format!(
                "the name of {} does not give its format; set `format` to \"jsonl\", \"csv\" or \"lines\", or leave \
                 the file out of `path`",
                excerpt(name.as_bytes())
            )
        })
    }

    /// The files of a split, in name order.
    fn list(&self, split: &str) -> Result<Vec<String>> {
        if self.any_order {
            Ok(self.groups.lock().get(split).cloned().unwrap_or_default())
        } else {
            self.pattern.list()
        }
    }
}

impl SourceFactory for Arc<Files> {
    fn splits(&self, unfinished: &[String]) -> Result<Vec<String>> {
        if !self.any_order {
            return Ok(vec![self.pattern.text().to_owned()]);
        }
        let names = self.pattern.list()?;
        // A split that is missing here stops the job, as it must after a change of `path` or `order`.
        let mut known: BTreeSet<_> =
            unfinished.iter().filter(|name| self.pattern.covers(name)).cloned().collect();
        known.extend(self.groups.lock().keys().cloned());
        let mut groups: BTreeMap<_, _> =
            known.iter().map(|name| (name.clone(), vec![name.clone()])).collect();
        for name in names.into_iter().filter(|name| !known.contains(name)) {
            // A file's name sorts before those of its copies.
            let split = live_name(&name).filter(|live| groups.contains_key(*live)).unwrap_or(&name);
            groups.entry(split.to_owned()).or_default().push(name);
        }
        let splits = groups.keys().cloned().collect();
        *self.groups.lock() = groups;
        Ok(splits)
    }

    fn rediscover_every(&self) -> Option<Duration> {
        (self.follow && self.any_order).then_some(Duration::from_millis(500))
    }

    fn open(&self, split: &str, position: Option<&[u8]>, cx: &SplitContext) -> Result<Box<dyn Split>> {
        if self.follow {
            // Followed files stay open. If this fails, so does the open that meets the limit.
            let limit = getrlimit(Resource::Nofile);
            let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        }
        Ok(Box::new(Sequence::new(self.clone(), split, position, cx)?))
    }
}
