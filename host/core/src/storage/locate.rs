//! Turns a path or URL into a store. Nothing is touched until the store is used.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use url::Url;

use super::{FolderStorage, Remote, Storage, hdfs, s3};
use crate::manifest::Table;
use crate::message::excerpt;

/// The store at `location`, where a relative path starts from `folder`.
pub fn at(location: &str, folder: &Path) -> Result<Arc<dyn Storage>> {
    let access = Access { owner: CHECKPOINT.to_owned(), s3: Default::default(), hdfs: Default::default() };
    access.find(location, folder).map(Place::into_storage)
}

/// The store that the `[checkpoint]` table's `dir` names, if it names one.
fn from_manifest(table: &Table<'_>) -> Option<Arc<dyn Storage>> {
    let access = Access::from_manifest(table, CHECKPOINT.to_owned());
    let location: String = table.optional("dir")?;
    access
        .find(&location, table.folder())
        .map_err(|error| table.problem("dir", error))
        .ok()
        .map(Place::into_storage)
}

/// The keys of `[checkpoint]` that say where checkpoints go.
pub struct CheckpointDir(Option<Arc<dyn Storage>>);

impl crate::manifest::Keys for CheckpointDir {
    fn keys() -> Vec<crate::manifest::Key> {
        Vec::new()
    }

    fn from_table(table: &Table<'_>) -> Self {
        Self(from_manifest(table))
    }
}

impl CheckpointDir {
    /// The store that `dir` names, if it names one.
    pub fn check(self, _: &Table<'_>) -> Option<Arc<dyn Storage>> {
        self.0
    }
}

const CHECKPOINT: &str = "checkpoint";

/// What a path or URL leads to.
pub enum Place {
    /// A folder of this machine.
    Local(PathBuf),
    /// A folder or prefix elsewhere.
    Remote(Arc<dyn Remote>),
}

impl Place {
    fn into_storage(self) -> Arc<dyn Storage> {
        match self {
            Self::Local(folder) => Arc::new(FolderStorage::new(folder)),
            Self::Remote(store) => store,
        }
    }
}

/// How to reach the stores that URLs name.
pub struct Access {
    owner: String,
    s3: s3::Settings,
    hdfs: hdfs::Settings,
}

impl Access {
    /// Reads the keys `s3` and `hdfs` of a table, which messages call `owner`.
    pub fn from_manifest(table: &Table<'_>, owner: String) -> Self {
        Self {
            owner,
            s3: table.table("s3").map(|s3| s3::Settings::from_manifest(&s3)).unwrap_or_default(),
            hdfs: table.table("hdfs").map(|hdfs| hdfs::Settings::from_manifest(&hdfs)).unwrap_or_default(),
        }
    }

    /// What is at `location`, where a relative path starts from `folder`.
    pub fn find(&self, location: &str, folder: &Path) -> Result<Place> {
        ensure!(!location.is_empty(), "expected the path of a folder, or a URL");
        Ok(match location.split_once("://") {
            None => Place::Local(folder.join(location)),
            Some(("file", _)) => {
                let url =
                    Url::parse(location).ok().filter(|url| url.query().is_none() && url.fragment().is_none());
                let path = url.and_then(|url| url.to_file_path().ok());
                Place::Local(path.context("expected file:///PATH, with an absolute path")?)
            }
            Some(("s3", place)) => Place::Remote(Arc::new(self.s3.open(place, &self.owner)?)),
            Some(("hdfs", place)) => Place::Remote(Arc::new(self.hdfs.open(place, &self.owner)?)),
            Some((scheme, _)) => bail!(
                "cannot use {}:// URLs; expected a path, file://, s3:// or hdfs://",
                excerpt(scheme.as_bytes())
            ),
        })
    }
}
