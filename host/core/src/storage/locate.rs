//! Turns a path or URL into a store. Nothing is touched until the store is used.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use url::Url;

use super::{FileStore, FolderStorage, Remote, Storage, hdfs, s3};
use crate::manifest::{self, Setting, Table};
use crate::message::excerpt;

/// The store at `location`, where a relative path starts from `folder`.
pub fn at(location: &str, folder: &Path) -> Result<Arc<dyn Storage>> {
    manifest::defaults::<Access>().owned_by(CHECKPOINT).find(location, folder).map(Place::into_storage)
}

/// The keys of `[checkpoint]` that say where checkpoints go.
#[derive(Setting)]
pub struct CheckpointDir {
    #[setting(flatten)]
    access: Access,
    /// A folder, or an s3:// or hdfs:// URL. Left out, each run starts anew.
    dir: Option<String>,
}

impl CheckpointDir {
    /// The store that `dir` names, if it names one.
    pub fn check(self, table: &Table<'_>) -> Option<Arc<dyn Storage>> {
        let place = self.access.owned_by(CHECKPOINT).find(&self.dir?, table.folder());
        table.report("dir", place).map(Place::into_storage)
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
    /// The store of objects there.
    pub fn into_storage(self) -> Arc<dyn Storage> {
        match self {
            Self::Local(folder) => Arc::new(FolderStorage::new(folder)),
            Self::Remote(store) => store,
        }
    }
}

/// How to reach the stores that URLs name.
#[derive(Setting)]
pub struct Access {
    #[setting(skip)]
    owner: String,
    /// How to reach an s3:// URL.
    #[setting(table)]
    s3: s3::Settings,
    /// How to reach an hdfs:// URL.
    #[setting(table)]
    hdfs: hdfs::Settings,
}

impl Access {
    /// Has messages name `owner` as the table with these keys.
    pub fn owned_by(self, owner: &str) -> Self {
        Self { owner: owner.to_owned(), ..self }
    }

    /// The store of the URLs that start with `scheme` and `authority`, which is a bucket or a NameNode.
    pub fn file_store(&self, scheme: &str, authority: &str) -> Result<Arc<dyn FileStore>> {
        Ok(match scheme {
            "s3" => Arc::new(self.s3.open(authority, &self.owner)?),
            "hdfs" => Arc::new(self.hdfs.connect(authority, "", &self.owner)?),
            _ => {
                bail!("cannot read {}:// URLs; expected a path, s3:// or hdfs://", excerpt(scheme.as_bytes()))
            }
        })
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
