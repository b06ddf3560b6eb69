//! The files that a `path` stands for. They are named as the manifest would name them, so that the
//! names stay the same when the pipeline's folder is moved.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use wasmill_core::storage::Access;

use super::local::{self, LocalPattern};
use super::pattern::{Pattern, is_url};
use super::remote::Store;
use super::stamp::Stamp;
use super::url::UrlPattern;

/// A source's `path`.
pub struct Paths {
    patterns: Vec<Box<dyn Pattern>>,
    /// Where relative names start.
    folder: PathBuf,
    text: String,
}

impl Paths {
    /// It asks no server yet.
    pub fn new(folder: &Path, texts: Vec<String>, access: &Access) -> Result<Self> {
        let folder = std::path::absolute(folder.join("."))?.components().collect::<PathBuf>();
        let text = texts.join(", ");
        let pattern = |text: String| -> Result<Box<dyn Pattern>> {
            Ok(match is_url(&text) {
                true => Box::new(UrlPattern::new(text, access)?),
                false => Box::new(LocalPattern::new(folder.clone(), text)?),
            })
        };
        Ok(Self { patterns: texts.into_iter().map(pattern).collect::<Result<_>>()?, folder, text })
    }

    pub fn patterns(&self) -> &[Box<dyn Pattern>] {
        &self.patterns
    }

    /// Whether it names only local folders.
    pub fn are_folders(&self) -> bool {
        self.patterns.iter().all(|pattern| pattern.is_folder())
    }

    /// Whether any of its files are in S3 or HDFS.
    pub fn are_remote(&self) -> bool {
        self.patterns.iter().any(|pattern| pattern.store().is_some())
    }

    /// As it was written, with commas between the items of a list.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The whole path or URL of the file of this name.
    pub fn path(&self, name: &str) -> PathBuf {
        if is_url(name) { name.into() } else { self.folder.join(name) }
    }

    /// The store of the file `name` and its path there, if it is in one of those of `path`.
    pub fn store_of<'a>(&self, name: &'a str) -> Option<(&Store, &'a str)> {
        self.patterns.iter().filter_map(|it| it.store()).find_map(|store| Some((store, store.path_of(name)?)))
    }

    /// The number of the first pattern that would have a file of this name.
    pub fn place_of(&self, name: &str) -> Option<usize> {
        self.patterns.iter().position(|pattern| pattern.covers(name))
    }

    /// What orders a file before its name does.
    pub fn rank(&self, name: &str) -> Option<usize> {
        (self.patterns.len() > 1).then(|| self.place_of(name))?
    }

    /// The name that a listing now gives a file that an earlier `path` named so.
    pub fn respell(&self, name: &str) -> String {
        let pattern = &self.patterns[self.rank(name).unwrap_or(0)];
        pattern.respell(name).filter(|_| !is_url(name)).unwrap_or_else(|| name.to_owned())
    }

    /// Its files, each once, in no order.
    pub fn list(&self) -> Result<Vec<(String, Stamp)>> {
        list(&self.patterns)
    }

    /// The names of everything in the folder of the file `name`, if that is local.
    pub fn neighbours(&self, name: &str) -> Vec<String> {
        if is_url(name) { Vec::new() } else { local::neighbours(&self.folder, name) }
    }
}

/// The files of `patterns`, each under one name: the first that is no symbolic link, or else the first.
pub fn list(patterns: &[Box<dyn Pattern>]) -> Result<Vec<(String, Stamp)>> {
    let mut found = Vec::new();
    for pattern in patterns {
        found.append(&mut pattern.find()?);
    }
    found.sort_by_key(|file| file.is_link);
    let mut inodes = HashSet::new();
    found.retain(|file| inodes.insert(file.stamp.inode()));
    Ok(found.into_iter().map(|file| (file.name, file.stamp)).collect())
}
