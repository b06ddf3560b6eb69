//! The languages that a project can be written in.

mod c;
mod go;
mod js;
mod python;
mod rust;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;
use wasmill_core::message::alternatives;

use crate::build::Build;

/// A folder is in the first language that one of its files marks.
const ALL: &[Language] = &[
    rust::LANGUAGE,
    python::LANGUAGE,
    js::LANGUAGE,
    go::LANGUAGE,
    // A project in another language may have a C file too.
    c::LANGUAGE,
];

/// How projects of one language are recognised and built.
pub struct Language {
    /// Its name after `--lang`, and its folder in `guest-sdk`.
    pub(super) name: &'static str,
    /// Other names that `--lang` takes.
    pub(super) aliases: &'static [&'static str],
    /// Patterns of file names at the top of a project, any one of which shows that it is in this language.
    pub(super) markers: &'static [&'static str],
    /// Patterns of the names of the files that go into the component, at any depth.
    pub(super) sources: &'static [&'static str],
    /// Lists the other files of a project's folder that go into the component.
    pub(super) data: Option<fn(&Path) -> Vec<PathBuf>>,
    /// Whether its tool is quick when nothing has changed. It then runs every time, since it also sees
    /// changes outside the project.
    pub(super) tracks_changes: bool,
    /// Returns the component's bytes.
    pub(super) build: fn(&Build) -> Result<Vec<u8>>,
}

impl Language {
    /// The language that `--lang` names.
    pub fn named(name: &str) -> Result<&'static Self> {
        let lower = name.to_lowercase();
        let found = ALL.iter().find(|language| language.name == lower || language.aliases.contains(&&*lower));
        found.with_context(|| format!("unknown language{}", alternatives(name, &Self::names())))
    }

    /// The name of each language.
    pub fn names() -> Vec<&'static str> {
        ALL.iter().map(|language| language.name).collect()
    }

    /// The language of the project in `folder`.
    pub fn of(folder: &Path) -> Result<&'static Self> {
        let entries =
            std::fs::read_dir(folder).with_context(|| format!("cannot open {}", folder.display()))?;
        let files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        let found = ALL.iter().find(|language| files.iter().any(|file| matches_any(file, language.markers)));
        found.with_context(|| {
            let markers = ALL.iter().flat_map(|language| language.markers).join(", ");
            let folder = folder.display();
            format!("{folder} is not an operator project: it has none of {markers}; `wasmill new` makes one")
        })
    }
}

/// Whether the last part of `path` matches one of the glob `patterns`.
pub fn matches_any(path: &Path, patterns: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    patterns.iter().any(|pattern| glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(&name)))
}
