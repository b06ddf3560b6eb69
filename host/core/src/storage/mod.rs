//! Where checkpoints are kept: a flat set of named objects that never change once written.

mod file_store;
mod folder;
mod hdfs;
mod locate;
mod memory;
mod object;
mod remote;
mod s3;
mod s3_copy;

use std::io::{Read, Write};
use std::sync::Arc;

use anyhow::Result;

use crate::warn;

pub use file_store::{FileStore, RemoteFile};
pub use folder::FolderStorage;
pub use locate::{Access, CheckpointDir, Place, at};
pub use memory::MemoryStorage;
pub use remote::{RENAME_NOTE, Remote, through_outage};

/// Starts the name of a file that a store renames in order to publish an object.
pub const DRAFT: &str = ".draft";

/// Writes an object's bytes.
pub type Content<'a> = &'a mut dyn FnMut(&mut dyn Write) -> Result<()>;

/// A store of objects. Names are single path segments. Errors name the object and the store.
///
/// Where a store has file modes, only an object's owner can read it.
pub trait Storage: Send + Sync {
    /// Writes an object, in place of any of that name. A crash may leave part of it, so nothing may
    /// refer to it before a later [`Storage::publish`].
    fn put(&self, name: &str, content: Content<'_>) -> Result<()>;

    /// Makes every earlier `put` durable, and then creates a small object, whole or not at all.
    /// Returns `false` if the name is taken. After an error the object may or may not exist.
    fn publish(&self, name: &str, bytes: &[u8]) -> Result<bool>;

    /// Fails if the store lets [`Storage::publish`] replace an object, as some that speak S3 do. `name` is an
    /// object that exists, and `bytes` are its content, so that nothing changes either way.
    fn check_conditional_writes(&self, _name: &str, _bytes: &[u8]) -> Result<()> {
        Ok(())
    }

    /// Opens an object, unless it does not exist.
    fn open(&self, name: &str) -> Result<Option<Box<dyn Read + '_>>>;

    /// The name of every object, in any order.
    fn list(&self) -> Result<Vec<String>>;

    /// Removes an object, if it exists.
    fn delete(&self, name: &str) -> Result<()>;

    /// Removes the folder itself, where the store has folders and nothing is left in it.
    fn remove_if_empty(&self) {}

    /// Makes durable what has been published and removed, also by a process that died halfway.
    fn sync(&self) -> Result<()> {
        Ok(())
    }

    /// Makes durable an object that reads as whole, though its writer may have died before the end of its `put`.
    fn sync_object(&self, _name: &str) -> Result<()> {
        Ok(())
    }

    /// Keeps other jobs out until this store is dropped, and fails if one is in. Returns `false`
    /// where there are no locks, and a new job must fence the old one out instead.
    fn lock(&self) -> Result<bool>;

    /// Closes to other users the objects and subfolders that `is_ours` accepts, which 0.1.0 left open.
    fn make_private(&self, _is_ours: &dyn Fn(&str) -> bool) -> Result<()> {
        Ok(())
    }

    /// The store in a subfolder, where a cluster can use one.
    fn within(&self, _name: &str) -> Option<Arc<dyn Storage>> {
        None
    }

    /// The path or URL of an object, or of the store for an empty name, for messages.
    fn locate(&self, name: &str) -> String;
}

/// Calls [`Storage::make_private`]. A job can go on without that, so a failure is only a warning.
pub fn close_to_others(storage: &dyn Storage, is_ours: &dyn Fn(&str) -> bool) {
    if let Err(error) = storage.make_private(is_ours) {
        warn!("other users may be able to read older checkpoints: {error:#}");
    }
}
