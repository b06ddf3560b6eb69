//! Reads a complete checkpoint or savepoint.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::metadata::Slot;
use super::{Checkpoint, NodeOperatorState, is_state_file};
use crate::error::Mark;
use crate::state::StoredFile;
use crate::storage::{self, DRAFT, Storage};

/// The metadata of a savepoint, which has a folder to itself.
pub(super) const SAVEPOINT: &str = "savepoint.json";

pub(super) fn slot_name(number: u64) -> String {
    format!("checkpoint-{number:010}.json")
}

/// An empty file that outlasts the loss of a checkpoint's metadata, and so shows that loss.
pub(super) fn witness_name(number: u64) -> String {
    format!("latest-{number:010}")
}

/// The numbers of those `names` that `name_of` could have made, in rising order.
pub(super) fn numbers(names: &[String], name_of: fn(u64) -> String) -> Vec<u64> {
    let number = |name: &String| {
        let number = name.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok()?;
        (name_of(number) == *name).then_some(number)
    };
    names.iter().filter_map(number).sorted_unstable().collect()
}

pub(super) fn read_slot(storage: &dyn Storage, name: &str) -> Result<Slot> {
    let place = storage.locate(name);
    let mut bytes = Vec::new();
    let mut file = storage.open(name)?.with_context(|| format!("the checkpoint file {place} is missing"))?;
    file.read_to_end(&mut bytes).with_context(|| format!("cannot read {place}"))?;
    Slot::decode(&bytes, &place)
}

/// A checkpoint, and where its files are.
#[derive(Clone)]
pub struct Saved {
    /// Where its files are.
    pub storage: Arc<dyn Storage>,
    /// The name of its metadata there.
    pub name: String,
    /// Its metadata.
    pub checkpoint: Checkpoint,
}

impl Saved {
    /// Opens a savepoint's folder, the newest checkpoint in a folder, or one metadata file. It takes
    /// no lock and changes nothing.
    pub fn open(location: &str) -> Result<Self> {
        let (folder, file) = location.rsplit_once('/').unwrap_or((".", location));
        let is_metadata = file == SAVEPOINT || !numbers(&[file.to_owned()], slot_name).is_empty();
        let storage = storage::at(if is_metadata { folder } else { location }, Path::new("")).usage()?;
        let saved = if is_metadata {
            Self::read(&storage, file.to_owned())?
        } else if Self::is_savepoint(&*storage)? {
            Self::read(&storage, SAVEPOINT.to_owned())?
        } else {
            Self::newest(&storage)?
        };
        let files = "savepoint.json or checkpoint-*.json";
        saved
            .with_context(|| format!("there is no checkpoint or savepoint at {location}: it has no {files}"))
            .usage()
    }

    /// Whether `storage` holds a complete savepoint.
    pub fn is_savepoint(storage: &dyn Storage) -> Result<bool> {
        Ok(storage.open(SAVEPOINT)?.is_some())
    }

    /// Removes a savepoint or what there is of it, and its folder unless that holds something else.
    pub fn remove_savepoint(storage: &dyn Storage) -> Result<()> {
        let names = storage.list()?;
        // What is left after a crash must not pass for a savepoint.
        if names.iter().any(|name| name == SAVEPOINT) {
            storage.delete(SAVEPOINT)?;
            storage.sync()?;
        }
        let mut own = names.iter().filter(|name| is_state_file(name) || name.starts_with(DRAFT));
        own.try_for_each(|name| storage.delete(name))?;
        storage.remove_if_empty();
        Ok(())
    }

    /// Opens the savepoint that `storage` must hold.
    pub fn savepoint_in(storage: Arc<dyn Storage>) -> Result<Self> {
        let saved = Self::read(&storage, SAVEPOINT.to_owned())?;
        saved.with_context(|| format!("{} holds no checkpoint", storage.locate(SAVEPOINT)))
    }

    fn read(storage: &Arc<dyn Storage>, name: String) -> Result<Option<Self>> {
        let slot = read_slot(&**storage, &name)?;
        Ok(slot.checkpoint.map(|checkpoint| Self { storage: storage.clone(), name, checkpoint }))
    }

    /// The newest checkpoint in a store. It never passes over one that is damaged or missing.
    pub fn newest(storage: &Arc<dyn Storage>) -> Result<Option<Self>> {
        let names = storage.list()?;
        let slots = numbers(&names, slot_name).into_iter().chain(numbers(&names, witness_name).pop());
        let mut newest_first = slots.sorted().rev().dedup();
        newest_first.find_map(|number| Self::read(storage, slot_name(number)).transpose()).transpose()
    }

    /// The path or URL of its metadata.
    pub fn place(&self) -> String {
        self.storage.locate(&self.name)
    }

    /// The operator state and pending work of each node, by name.
    pub fn operator_state(&self) -> Result<BTreeMap<String, NodeOperatorState>> {
        let file = &self.checkpoint.operator_state;
        postcard::from_bytes(&file.read(&*self.storage)?).with_context(|| {
            format!("{} is not a file that this version can read", self.storage.locate(&file.name))
        })
    }

    /// Fails, naming the file, unless every file is whole.
    pub fn verify(&self) -> Result<()> {
        self.checkpoint.files().try_for_each(|file| file.copy_to(&*self.storage, &mut std::io::sink()))
    }

    /// Copies one of its files, which must be whole.
    pub fn copy_file(&self, file: &StoredFile, target: &dyn Storage) -> Result<()> {
        target.put(&file.name, &mut |out| file.copy_to(&*self.storage, out))
    }

    /// Fails unless `target` can take a savepoint.
    pub fn check_savepoint_target(target: &dyn Storage) -> Result<()> {
        let place = target.locate("");
        ensure!(target.list()?.is_empty(), "{place} is not empty; a savepoint needs a folder of its own");
        Ok(())
    }

    /// Copies it to `target` as a savepoint, which needs nothing outside its folder.
    pub fn save_to(&self, target: &dyn Storage) -> Result<()> {
        Self::check_savepoint_target(target)?;
        self.checkpoint.files().try_for_each(|file| self.copy_file(file, target))?;
        Self::seal_savepoint(&self.checkpoint, target)
    }

    /// Makes a savepoint of `target`, which has all the files of `checkpoint`.
    pub fn seal_savepoint(checkpoint: &Checkpoint, target: &dyn Storage) -> Result<()> {
        let slot = Slot { writer: String::new(), checkpoint: Some(checkpoint.clone()) };
        if !target.publish(SAVEPOINT, &slot.encode()?)? {
            bail!("another savepoint was written to {} meanwhile", target.locate(""));
        }
        Ok(())
    }
}
