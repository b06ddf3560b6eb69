//! Keeps track of a split's files as they appear, grow, are rotated and go.
//!
//! A file is known by what was read of it, not by its name. One whose name no longer leads to it is
//! looked for by its inode, then by its content under the old name, then among rotated copies.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::Files;
use super::entry::{Entry, Standing};
use super::listing::{live_name, metadata, unpacked};
use super::open::{Handle, Stamp};
use crate::format::read::{Bytes, Reader};
use crate::log::{self, excerpt};
use crate::source::SplitContext;

/// A new file with a rotated name is left alone for this long, as it may be a copy in the making.
const COPYING: Duration = Duration::from_secs(1);

/// The files of one split.
pub struct Tracker {
    pub files: Arc<Files>,
    pub split: String,
    pub cx: SplitContext,
    /// In reading order.
    pub entries: Vec<Entry>,
}

/// Files that belong to no entry yet.
type Unclaimed = BTreeMap<String, Stamp>;

impl Tracker {
    pub fn stamp(&self, name: &str) -> Result<Option<Stamp>> {
        Ok(metadata(&self.files.pattern.path(name))?
            .filter(|file| file.is_file())
            .map(|file| Stamp::of(&file)))
    }

    fn handle(&self, name: &str) -> Result<Option<Handle>> {
        match File::open(self.files.pattern.path(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => Ok(Some(Handle::new(other?, self.files.follow))),
        }
    }

    fn reader(&self, entry: &Entry, bytes: Bytes) -> Result<Reader> {
        let format = self.files.format_of(entry.first_name())?;
        Ok(Reader::new(bytes, format, self.files.settings.clone(), self.cx.fields.clone()))
    }

    /// Opens the file `name` where `entry` stopped, if it is there and holds what was read.
    pub fn resume(&self, entry: &Entry, name: &str) -> Result<Option<Box<(Handle, Reader)>>> {
        let resume = || -> Result<_> {
            let Some(handle) = self.handle(name)? else { return Ok(None) };
            let reader = handle.resume(entry.progress(), entry.stamp, |bytes| self.reader(entry, bytes))?;
            Ok(reader.map(|reader| Box::new((handle, reader))))
        };
        resume().with_context(|| format!("cannot read {}", excerpt(name.as_bytes())))
    }

    /// Brings the entries up to date with the file system. With `after_stop`, files may have come
    /// and gone unseen.
    pub fn scan(&mut self, after_stop: bool) -> Result<()> {
        let listed = self.files.list(&self.split)?;
        let mut displaced = Vec::new();
        for mut entry in std::mem::take(&mut self.entries) {
            match (entry.standing, self.stamp(&entry.name)?) {
                (Standing::Gone, _) => {
                    let Some(open) = &entry.open else { continue };
                    entry.drained &= open.0.stamp()? == entry.stamp;
                    self.entries.push(entry);
                }
                (Standing::Listed | Standing::Known, Some(now)) if now.id == entry.stamp.id => {
                    entry.drained &= now == entry.stamp;
                    self.entries.push(entry);
                }
                _ => displaced.push(entry),
            }
        }
        // Whatever was rotated away from a name after these moments has not been read.
        let watched = displaced.iter().chain(self.entries.iter().filter(|_| after_stop));
        let watched = watched.filter(|entry| self.files.follow && entry.rotated_from.is_none());
        let watched: BTreeMap<_, _> =
            watched.map(|entry| (entry.name.clone(), entry.stamp.modified_ns)).collect();
        let mut unclaimed =
            self.unclaimed(&listed, watched.keys().chain(displaced.iter().map(|entry| &entry.name)))?;
        // Those whose inodes are still in use go first, so that no other takes one for its copy.
        let inodes: BTreeMap<_, _> = unclaimed.iter().map(|(name, stamp)| (stamp.id, name.clone())).collect();
        displaced.sort_by_key(|entry| !inodes.contains_key(&entry.stamp.id));
        for entry in displaced {
            let renamed = inodes.get(&entry.stamp.id).filter(|_| entry.standing != Standing::Rewritten);
            self.relocate(entry, renamed, &listed, &mut unclaimed)?;
        }
        for (name, stamp) in unclaimed {
            let missed = live_name(&name)
                .filter(|live| watched.get(*live).is_some_and(|&since| stamp.modified_ns > since));
            let is_listed = listed.binary_search(&name).is_ok();
            if (missed.is_some() || is_listed)
                && !self.may_be_copy(&name, missed.is_none() && stamp.age() < COPYING)?
            {
                let standing = if missed.is_some() { Standing::Known } else { Standing::Listed };
                let rotated_from = missed.map(str::to_owned);
                self.entries.push(Entry { rotated_from, standing, ..Entry::new(name, stamp) });
            }
        }
        self.entries.sort_by(|a, b| {
            let rank = |entry: &Entry| (entry.rotated_from.is_none(), entry.stamp.modified_ns);
            a.first_name().cmp(b.first_name()).then(rank(a).cmp(&rank(b)))
        });
        Ok(())
    }

    /// The listed files, and the neighbours of the files `near`, that no entry has.
    fn unclaimed<'a>(&self, listed: &[String], near: impl Iterator<Item = &'a String>) -> Result<Unclaimed> {
        let one_a_folder: BTreeMap<_, _> =
            near.map(|name| (name.rsplit_once('/').map(|(folder, _)| folder), name)).collect();
        let neighbours: Vec<_> =
            one_a_folder.values().flat_map(|name| self.files.pattern.neighbours(name)).collect();
        let named = self.entries.iter().filter(|entry| entry.standing != Standing::Gone);
        let claimed: BTreeSet<_> = named.map(|entry| &entry.name).collect();
        let mut inodes: BTreeSet<_> = self.entries.iter().map(|entry| entry.stamp.id).collect();
        let mut unclaimed = Unclaimed::new();
        for name in listed.iter().chain(&neighbours).filter(|name| !claimed.contains(name)) {
            // A followed file may have been renamed since its entry was looked at, or have a link such as
            // `current.log` beside it.
            if let Some(stamp) =
                self.stamp(name)?.filter(|stamp| !self.files.follow || inodes.insert(stamp.id))
            {
                unclaimed.insert(name.clone(), stamp);
            }
        }
        Ok(unclaimed)
    }

    /// Whether the file `name` may be what rotation is making of one that is being read.
    fn may_be_copy(&self, name: &str, is_recent: bool) -> Result<bool> {
        if !self.files.follow || live_name(name).is_none() {
            return Ok(false);
        }
        // One rotated file becomes another by a rename, which its inode shows, or by being compressed.
        let is_original = |entry: &&Entry| {
            entry.progress().offset() > 0
                && entry.may_rotate_to(name)
                && (live_name(name) == Some(entry.first_name()) || unpacked(name) != name)
        };
        for entry in self.entries.iter().filter(is_original) {
            let Some(handle) = self.handle(name)?.filter(|_| !is_recent) else { return Ok(true) };
            // That two files have the same header says nothing.
            if self.reader(entry, handle.bytes(0)?)?.starts_like(entry.progress())?
                && entry.progress().line() > 2
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Finds the file of an entry whose name no longer leads to it. `renamed` has its inode.
    fn relocate(
        &mut self,
        mut entry: Entry,
        renamed: Option<&String>,
        listed: &[String],
        unclaimed: &mut Unclaimed,
    ) -> Result<()> {
        let is_replaced = unclaimed.contains_key(&entry.name);
        let renamed = renamed.filter(|name| unclaimed.contains_key(*name));
        // Unless files are followed, one that stands in the place of another must be the same.
        let is_taken_for_same =
            !self.files.follow && is_replaced && !renamed.is_some_and(|name| listed.contains(name));
        let mut found = renamed.filter(|_| !is_taken_for_same).cloned();
        if found.is_none() {
            let is_copy = |name: &&String| {
                self.files.follow
                    && entry.progress().offset() > 0
                    && entry.may_rotate_to(name)
                    // An older copy may start the same. Some tools keep only the whole seconds.
                    && unclaimed[*name].modified_ns / 1_000_000_000 >= entry.stamp.modified_ns / 1_000_000_000
            };
            let same_name = is_replaced && entry.standing != Standing::Rewritten;
            for name in same_name.then_some(&entry.name).into_iter().chain(unclaimed.keys().filter(is_copy)) {
                if let Some(open) = self.resume(&entry, name)? {
                    found = Some(name.clone());
                    // Thousands of files may be found like this at once, and few are read next.
                    entry.drained &= unclaimed[name].len == entry.stamp.len && *name == entry.name;
                    entry.close();
                    (entry.stamp, entry.open) = (open.0.stamp()?, Some(open).filter(|_| !entry.drained));
                    break;
                }
            }
        }
        let Some((name, stamp)) = found.and_then(|name| unclaimed.remove_entry(&name)) else {
            return self.give_up(entry, is_replaced);
        };
        if name != entry.name {
            let stays_live =
                listed.binary_search(&name).is_ok() && live_name(&name) != Some(entry.first_name());
            entry.rotated_from = (!stays_live).then(|| entry.first_name().to_owned());
            entry.place = None;
        }
        let drained = entry.drained && stamp == entry.stamp;
        self.entries.push(Entry { name, drained, standing: Standing::Known, ..entry });
        Ok(())
    }

    fn give_up(&mut self, entry: Entry, is_replaced: bool) -> Result<()> {
        let (name, line) = (excerpt(entry.name.as_bytes()), entry.progress().line());
        if entry.open.is_some() && self.files.follow {
            let rotated_from = Some(entry.first_name().to_owned());
            self.entries.push(Entry { rotated_from, drained: false, standing: Standing::Gone, ..entry });
            return Ok(());
        }
        match (self.files.follow, is_replaced) {
            (_, false) if entry.drained => {}
            (false, true) => bail!(
                "{name} was replaced or changed after it had been read up to line {line}; put the old file back, or \
                 start over with --fresh"
            ),
            (false, false) => {
                bail!(
                    "{name} is gone, and was read only up to line {line}; put it back, or start over with --fresh"
                )
            }
            (true, true) if entry.rotated_from.is_none() => log::warn(format_args!(
                "{name} was truncated or replaced, and is read again from its start; no copy of the old text was \
                 found, so anything in it from line {line} on is not read"
            )),
            (true, _) if entry.drained => {}
            (true, _) => {
                log::warn(format_args!("{name} is gone, so anything in it from line {line} on is not read"))
            }
        }
        Ok(())
    }
}
