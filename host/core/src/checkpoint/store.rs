//! The checkpoints of the one job that owns a folder.
//!
//! Metadata files fill numbered slots, one after another, and each is created only if it does not
//! exist. Where storage has no locks, a successor takes the next slot before it restores. The old
//! owner then finds that slot taken, and can complete nothing more.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};

use super::metadata::{FILE_PREFIX, Slot};
use super::saved::{SAVEPOINT, numbers, read_slot, slot_name, witness_name};
use super::{Checkpoint, Saved};
use crate::bail_usage;
use crate::error::{ErrorClass, Mark};
use crate::state::StoredFile;
use crate::storage::{self, Content, Storage};
use crate::warn;

/// A fence has to outlast the job that it keeps out, which may be frozen for any length of time.
const KEPT_FENCES: usize = 100;

fn highest_slot(names: &[String]) -> u64 {
    numbers(names, slot_name).into_iter().chain(numbers(names, witness_name)).max().unwrap_or(0)
}

/// Whether an error in reading a file shows that it is not whole. If not, it may well be.
fn is_damage(error: &anyhow::Error) -> bool {
    ErrorClass::of(error) == ErrorClass::Fatal && !error.chain().any(|cause| cause.is::<std::io::Error>())
}

/// Writes checkpoints, and removes the files that no kept checkpoint needs.
pub struct Store {
    storage: Arc<dyn Storage>,
    is_locked: bool,
    writer: String,
    retain: usize,
    next_slot: u64,
    /// By slot, the files of each checkpoint that may exist.
    kept: BTreeMap<u64, Vec<String>>,
    /// Every file that may exist, and what is known of it if it is whole.
    files: BTreeMap<String, Option<StoredFile>>,
    witnesses: Vec<u64>,
}

impl Store {
    /// Locks the storage where that can be done, and closes older checkpoints to other users. `writer` is
    /// unique to this process, and `retain` is how many checkpoints to keep.
    pub fn open(storage: Arc<dyn Storage>, writer: String, retain: usize) -> Result<Self> {
        if storage.open(SAVEPOINT).is_ok_and(|savepoint| savepoint.is_some()) {
            let place = storage.locate("");
            bail_usage!(
                "`checkpoint.dir` names the savepoint {place}; name another folder, and pass `--from {place}`"
            );
        }
        let is_locked = storage.lock()?;
        let is_ours = |name: &str| name.starts_with(FILE_PREFIX) || highest_slot(&[name.to_owned()]) > 0;
        storage::close_to_others(&*storage, &is_ours);
        let (kept, files, witnesses) = Default::default();
        Ok(Self { storage, is_locked, writer, retain, next_slot: 1, kept, files, witnesses })
    }

    /// Where the files are.
    pub fn storage(&self) -> &dyn Storage {
        &*self.storage
    }

    /// Whether an earlier job may still be writing here, until [`Store::take_over`].
    pub fn may_have_rival(&self) -> bool {
        !self.is_locked
    }

    /// The newest checkpoint. If it cannot be read, the error says what the user can do.
    pub fn newest(&self) -> Result<Option<Saved>> {
        // Its output is about to be committed, and whoever wrote it may not have lived to sync it.
        self.storage.sync().retryable()?;
        Saved::newest(&self.storage).map_err(|error| self.with_way_out(error))
    }

    /// Adds to the error of a damaged checkpoint how to start without it.
    pub fn with_way_out(&self, error: anyhow::Error) -> anyhow::Error {
        if ErrorClass::of(&error) != ErrorClass::Fatal {
            return error;
        }
        let names = self.storage.list().unwrap_or_default();
        let older = numbers(&names, slot_name).into_iter().rev().filter(|&slot| slot < highest_slot(&names));
        let is_whole = |place: &String| Saved::open(place).is_ok_and(|saved| saved.verify().is_ok());
        let go_back = older.map(|slot| self.storage.locate(&slot_name(slot))).find(is_whole).map(|older| {
            format!("go back to an earlier checkpoint with `--from {older} --overwrite`, which replaces later output, or ")
        });
        anyhow!(
            "{error:#}\n  Put the file back from a copy, or {}start over with `--fresh`.",
            go_back.unwrap_or_default()
        )
    }

    /// Takes the next slot, and returns the names that are stored from then on.
    fn fence(&self) -> Result<Vec<String>> {
        let fence = Slot { writer: self.writer.clone(), checkpoint: None }.encode()?;
        let mut names = self.storage.list()?;
        loop {
            let slot = highest_slot(&names) + 1;
            let is_taken = self.storage.publish(&slot_name(slot), &fence)?;
            names = self.storage.list()?;
            // A busy owner may have filled that slot and cleaned it away again since it was listed.
            if is_taken && highest_slot(&names) == slot {
                self.storage.check_conditional_writes(&slot_name(slot), &fence)?;
                return Ok(names);
            }
        }
    }

    /// Makes this job the only one that can complete checkpoints, and learns what is stored.
    pub fn take_over(&mut self) -> Result<()> {
        let names = if self.is_locked { self.storage.list()? } else { self.fence()? };
        self.next_slot = highest_slot(&names) + 1;
        self.witnesses = numbers(&names, witness_name);
        let files = names.iter().filter(|name| name.starts_with(FILE_PREFIX));
        self.files = files.map(|name| (name.clone(), None)).collect();
        let mut fences = Vec::new();
        for slot in numbers(&names, slot_name) {
            match read_slot(&*self.storage, &slot_name(slot)) {
                Ok(Slot { checkpoint: None, .. }) => fences.push(slot),
                Ok(Slot { checkpoint: Some(checkpoint), .. }) => self.keep(slot, &checkpoint),
                Err(error) if !is_damage(&error) => return Err(error),
                // A damaged one has been reported if it mattered, and goes when its turn comes.
                Err(_) => drop(self.kept.insert(slot, Vec::new())),
            }
        }
        fences.iter().rev().skip(KEPT_FENCES).try_for_each(|&slot| self.storage.delete(&slot_name(slot)))
    }

    /// Fails if another job has taken over since this one did.
    pub fn confirm_owner(&self) -> Result<()> {
        if self.is_locked { Ok(()) } else { self.confirm_writer(highest_slot(&self.storage.list()?)) }
    }

    fn confirm_writer(&self, slot: u64) -> Result<()> {
        let place = self.storage.locate("");
        ensure!(
            read_slot(&*self.storage, &slot_name(slot)).retryable()?.writer == self.writer,
            "another job has taken over the checkpoints in {place}, so this one stops"
        );
        Ok(())
    }

    fn keep(&mut self, slot: u64, checkpoint: &Checkpoint) {
        self.kept.insert(slot, checkpoint.files().map(|file| file.name.clone()).collect());
    }

    /// Lets later checkpoints refer to the files of the one that was restored.
    pub fn build_on(&mut self, restored: &Checkpoint) {
        self.files.extend(restored.files().map(|file| (file.name.clone(), Some(file.clone()))));
    }

    /// Removes every checkpoint, the newest last, so that a crash leaves the old run or none.
    pub fn clear(&mut self) -> Result<()> {
        self.delete_witnesses(u64::MAX)?;
        for retain in [1, 0] {
            self.delete_slots(retain)?;
            self.storage.sync()?;
        }
        self.delete_unneeded(0)
    }

    /// Copies in a checkpoint from anywhere, as the newest.
    pub fn import(&mut self, saved: &Saved) -> Result<Saved> {
        for file in saved.checkpoint.files() {
            let known = self.files.insert(file.name.clone(), None);
            match known.map(|_| file.copy_to(&*self.storage, &mut std::io::sink())) {
                Some(Ok(())) => {
                    self.storage.sync_object(&file.name)?;
                    continue;
                }
                Some(Err(error)) if !is_damage(&error) => return Err(error),
                // This may be the very file that is damaged, so it is checked before it is written to.
                Some(Err(_)) => file.copy_to(&*saved.storage, &mut std::io::sink())?,
                None => {}
            }
            saved.copy_file(file, &*self.storage)?;
        }
        self.publish(saved.checkpoint.clone())
    }

    /// Stores a file, unless one of that name is stored already.
    pub fn put(&mut self, name: &str, content: Content<'_>) -> Result<StoredFile> {
        let known = self.files.entry(name.to_owned()).or_default();
        match known {
            Some(file) => Ok(file.clone()),
            None => Ok(known.insert(StoredFile::store(&*self.storage, name, content)?).clone()),
        }
    }

    /// Completes a checkpoint whose files are stored. An error that is not marked as retryable means
    /// that another job has taken over.
    pub fn publish(&mut self, checkpoint: Checkpoint) -> Result<Saved> {
        let bytes = Slot { writer: self.writer.clone(), checkpoint: Some(checkpoint.clone()) }.encode()?;
        loop {
            let slot = self.next_slot;
            let name = slot_name(self.next_slot);
            // A write that fails may have landed all the same, so its files are kept from here on.
            self.kept.entry(slot).or_default().extend(checkpoint.files().map(|file| file.name.clone()));
            if self.storage.publish(&name, &bytes).retryable()? {
                self.keep(slot, &checkpoint);
                self.next_slot += 1;
                return Ok(Saved { storage: self.storage.clone(), name, checkpoint });
            }
            self.confirm_writer(slot)?;
            // It is an earlier one of this job's, whose write failed before it was durable.
            self.storage.sync().retryable()?;
            self.next_slot += 1;
        }
    }

    /// Removes what the kept checkpoints do not need. What cannot go now is tried again next time.
    pub fn clean(&mut self) {
        if let Err(error) = self.delete_unneeded(self.retain) {
            warn!("cannot remove old checkpoint files: {error:#}");
        }
    }

    /// Leaves a sign that the checkpoint just published exists.
    pub fn witness(&mut self) -> Result<()> {
        let slot = self.next_slot - 1;
        self.witnesses.push(slot);
        self.storage.put(&witness_name(slot), &mut |_| Ok(()))?;
        self.delete_witnesses(slot)
    }

    fn delete_witnesses(&mut self, before: u64) -> Result<()> {
        while let Some(&slot) = self.witnesses.first().filter(|&&slot| slot < before) {
            self.storage.delete(&witness_name(slot))?;
            self.witnesses.remove(0);
        }
        Ok(())
    }

    fn delete_slots(&mut self, retain: usize) -> Result<()> {
        // A write to the next slot has failed if that is there, so it takes the place of none.
        while let Some(&slot) =
            self.kept.keys().next().filter(|_| self.kept.range(..self.next_slot).count() > retain)
        {
            self.storage.delete(&slot_name(slot))?;
            self.kept.remove(&slot);
        }
        Ok(())
    }

    fn delete_unneeded(&mut self, retain: usize) -> Result<()> {
        self.delete_slots(retain)?;
        let needed: HashSet<_> = self.kept.values().flatten().collect();
        let unneeded: Vec<_> = self.files.keys().filter(|name| !needed.contains(name)).cloned().collect();
        for name in unneeded {
            self.files.insert(name.clone(), None);
            self.storage.delete(&name)?;
            self.files.remove(&name);
        }
        Ok(())
    }
}
