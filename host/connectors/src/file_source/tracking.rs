//! Keeps track of a source's files as they appear, grow, are renamed, are compressed and go.
//!
//! A file is known by its inode and by what was read of it, never by its name alone. One whose name no longer
//! leads to it is looked for by its inode, and then by its text among the files that are new. A file in S3 or HDFS has
//! only its URL for an inode.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use wasmill_core::message::excerpt;
use wasmill_core::warn;
use wasmill_formats::read::Progress;

use super::copies::{NewFileKind, Originals};
use super::entry::{Entry, FileStatus};
use super::files::Files;
use super::heads::Heads;
use super::names::{Rotated, may_rotate, unpacked};
use super::stamp::Stamp;

/// A followed file that has gone is remembered for this long, in case it is on its way to another name.
const MOVING: Duration = Duration::from_secs(5);
const SECOND: u64 = 1_000_000_000;

/// What one look at the file system came to.
#[derive(Default)]
pub struct Changes {
    /// Whether a file is new or has a new name.
    pub has_new_names: bool,
    /// The places that no row will be given any more.
    pub released: Vec<u32>,
}

/// Brings `entries` up to date with the file system. At the start, files may have come and gone unseen. After it,
/// only a followed source takes new files. An error leaves every entry in the list.
pub fn scan(files: &Files, entries: &mut Vec<Entry>, is_start: bool) -> Result<Changes> {
    let listed = files.paths.list()?.into_iter().collect();
    let changes = Changes::default();
    let mut scan = Scan { files, entries, is_start, listed, unclaimed: BTreeMap::new(), changes };
    let (mut displaced, changed) = scan.claim()?;
    let watched = scan.watched();
    scan.look_around(&displaced, &watched);
    if !scan.unclaimed.is_empty() {
        scan.find_rewritten(changed, &mut displaced);
    }
    let lost = scan.relocate(displaced)?;
    let mut forgotten = HashSet::new();
    for number in lost {
        forgotten.extend(scan.give_up(number)?.then_some(number));
    }
    let mut numbers = 0..;
    let dropped = scan.entries.extract_if(.., |_| numbers.next().is_some_and(|it| forgotten.contains(&it)));
    scan.changes
        .released
        .extend(dropped.inspect(|entry| files.note_lost(entry)).filter_map(|entry| entry.place));
    if is_start || files.follow {
        scan.admit(&watched);
    }
    Ok(scan.changes)
}

struct Scan<'a> {
    files: &'a Files,
    entries: &'a mut Vec<Entry>,
    is_start: bool,
    /// The files of `path`.
    listed: HashMap<String, Stamp>,
    /// Those of them, and of their neighbours, that belong to no entry yet.
    unclaimed: BTreeMap<String, Stamp>,
    changes: Changes,
}

impl Scan<'_> {
    /// Gives each entry the file of its name, and returns the numbers of those that are no longer there and of
    /// those that have changed.
    fn claim(&mut self) -> Result<(Vec<usize>, Vec<usize>)> {
        let mut displaced = Vec::new();
        let mut changed = Vec::new();
        let mut inodes = HashSet::new();
        for (number, entry) in self.entries.iter_mut().enumerate() {
            let now = match (entry.status, self.listed.get(&entry.name)) {
                (FileStatus::Gone(_) | FileStatus::Rewritten, _) => None,
                (_, Some(now)) => Some(*now),
                (_, None) => self.files.stamp(&entry.name)?,
            };
            if entry.status == FileStatus::Copy
                && now.is_some_and(|now| now.id == entry.stamp.id && now.len != entry.stamp.len)
            {
                // It is judged anew.
                entry.status = FileStatus::Rewritten;
                entry.progress = Progress::default();
                displaced.push(number);
                continue;
            }
            let Some(now) = now.filter(|now| now.id == entry.stamp.id) else {
                if let Some(open) = entry.open.as_ref().filter(|_| entry.is_gone()) {
                    entry.drained &= open.stamp()?.len == entry.stamp.len;
                }
                displaced.push(number);
                continue;
            };
            entry.stamp.device = now.device;
            inodes.insert(now.inode());
            if !now.has_text_of(&entry.stamp) && entry.status != FileStatus::Copy {
                entry.drained = false;
                changed.push(number);
                // It was written to and has not grown, so opening it anew must check what was read.
                if now.len <= entry.stamp.len && now.modified_ns != entry.stamp.modified_ns {
                    entry.close();
                }
            }
        }
        let new = self.listed.iter().filter(|(_, stamp)| !inodes.contains(&stamp.inode()));
        self.unclaimed = new.map(|(name, stamp)| (name.clone(), *stamp)).collect();
        Ok((displaced, changed))
    }

    /// Displaces the `changed` entries whose files start otherwise by now. A new file may be the copy of one that was
    /// then truncated, and must not be read as new.
    fn find_rewritten(&mut self, changed: Vec<usize>, displaced: &mut Vec<usize>) {
        for number in changed {
            let entry = &mut self.entries[number];
            if self.files.is_known_by_text(&entry.name)
                && !entry.progress().starts(&self.files.head(&entry.name))
            {
                entry.close();
                entry.status = FileStatus::Rewritten;
                self.unclaimed.extend(self.listed.get(&entry.name).map(|now| (entry.name.clone(), *now)));
                displaced.push(number);
            }
        }
    }

    /// The followed names from which rotation may take files unseen, each with the time after which such a file
    /// has not been read unless it has an entry.
    fn watched(&self) -> HashMap<String, u64> {
        let mut watched = HashMap::new();
        for entry in self.entries.iter().filter(|_| self.files.follow) {
            let since = watched.entry(entry.first_name().to_owned()).or_insert(u64::MAX);
            *since = entry.watched_since_ns.min(*since);
        }
        watched
    }

    /// Adds the neighbours that a displaced file may have become, and those that were rotated away unread.
    fn look_around(&mut self, displaced: &[usize], watched: &HashMap<String, u64>) {
        fn folder(name: &str) -> Option<&Path> {
            Path::new(name).parent()
        }
        let moved = displaced.iter().map(|&number| &self.entries[number]).filter(|entry| !entry.is_gone());
        let disturbed: HashMap<_, _> = moved.map(|entry| (folder(&entry.name), &entry.name)).collect();
        let mut folders = disturbed.clone();
        // In a folder that is listed whole, nothing is rotated out of sight.
        if !self.files.paths.are_folders() {
            folders.extend(watched.keys().map(|name| (folder(name), name)));
        }
        if folders.is_empty() {
            return;
        }
        let displaced: HashSet<_> = displaced.iter().collect();
        let in_place = self.entries.iter().enumerate().filter(|(number, _)| !displaced.contains(number));
        let mut inodes: HashSet<_> =
            in_place.map(|(_, entry)| &entry.stamp).chain(self.listed.values()).map(Stamp::inode).collect();
        for (folder, near) in folders {
            for name in
                self.files.paths.neighbours(near).into_iter().filter(|name| !self.listed.contains_key(name))
            {
                let since = Rotated::of(&name).and_then(|rotated| watched.get(&rotated.live));
                let is_disturbed = disturbed.contains_key(&folder);
                if (is_disturbed || since.is_some())
                    && let Ok(Some(stamp)) = self.files.stamp(&name)
                    && (is_disturbed || since.is_some_and(|&since| stamp.modified_ns > since))
                    && inodes.insert(stamp.inode())
                {
                    self.unclaimed.insert(name, stamp);
                }
            }
        }
    }

    /// Finds the files of displaced entries, and returns the entries that have none.
    fn relocate(&mut self, displaced: Vec<usize>) -> Result<Vec<usize>> {
        if displaced.is_empty() || self.unclaimed.is_empty() {
            return Ok(displaced);
        }
        // Inodes go first, so that no entry takes another's file for its own copy.
        let by_inode: HashMap<_, _> = self.unclaimed.iter().map(|(name, it)| (it.id, name.clone())).collect();
        let mut copied = Vec::new();
        for number in displaced {
            let entry = &self.entries[number];
            let renamed = by_inode.get(&entry.stamp.id).filter(|_| entry.status != FileStatus::Rewritten);
            match renamed.filter(|name| self.may_take(entry, name)) {
                Some(name) => self.rename(number, name),
                None => copied.push(number),
            }
        }
        let mut by_time: HashMap<_, Vec<_>> = HashMap::new();
        for (name, stamp) in self.unclaimed.iter().filter(|(name, _)| unpacked(name) != *name) {
            by_time.entry(stamp.modified_ns / SECOND).or_default().push(name.clone());
        }
        let mut lost = BTreeSet::new();
        for number in copied {
            let entry = &self.entries[number];
            let own = entry.name.clone();
            let mut names = vec![format!("{own}.gz"), format!("{own}.zst"), unpacked(&own).to_owned()];
            names.retain(|name| *name != own && self.is_recent_enough(entry, name));
            if entry.progress().offset() == 0 && entry.status != FileStatus::Rewritten {
                // With no text to know it by, the time that compression keeps has to do.
                let alike = by_time.get(&(entry.stamp.modified_ns / SECOND)).into_iter().flatten();
                names.extend(alike.filter(|name| may_rotate(entry.first_name(), name)).cloned());
            }
            if matches!(entry.status, FileStatus::Listed | FileStatus::Known) {
                names.insert(0, own);
            }
            if !self.take_first_copy(number, &names)? {
                lost.insert(number);
            }
        }
        let mut heads = Heads::of(self.entries, lost.iter().copied());
        let is_candidate = |name: &&String| self.listed.contains_key(*name) || Rotated::of(name).is_some();
        let candidates: Vec<_> = self.unclaimed.keys().filter(is_candidate).cloned().collect();
        for name in candidates {
            if lost.is_empty() || heads.is_empty() {
                break;
            }
            for number in heads.matching(&self.files.head(&name)) {
                let head = self.entries[number].progress().head();
                if self.may_be_moved_text(&self.entries[number], &name)
                    && (self.take_first_copy(number, std::slice::from_ref(&name))?
                        || self.take_short_copy(number, &name))
                {
                    heads.remove(number, head);
                    lost.remove(&number);
                    break;
                }
            }
        }
        Ok(lost.into_iter().collect())
    }

    fn is_replaced(&self, entry: &Entry) -> bool {
        self.listed.contains_key(&entry.name) || self.unclaimed.contains_key(&entry.name)
    }

    /// Unless files are followed, one that stands in the place of another must be the same, or leave it listed.
    fn may_take(&self, entry: &Entry, name: &str) -> bool {
        self.unclaimed.contains_key(name)
            && (self.files.follow || self.listed.contains_key(name) || !self.is_replaced(entry))
    }

    /// An older copy may start the same. Some tools keep only the whole seconds.
    fn is_recent_enough(&self, entry: &Entry, name: &str) -> bool {
        let seconds = |stamp: &Stamp| stamp.modified_ns / SECOND;
        self.unclaimed.get(name).is_some_and(|stamp| seconds(stamp) >= seconds(&entry.stamp))
    }

    /// Whether the file `name` is a lost entry's, if it holds that entry's text. A few lines alone do not say so:
    /// the next file of a folder may well have the same.
    fn may_be_moved_text(&self, entry: &Entry, name: &str) -> bool {
        let is_rotated = may_rotate(entry.first_name(), name) || may_rotate(&entry.name, name);
        let is_moved = entry.progress().has_whole_head()
            || (entry.progress().is_plain() && unpacked(name) != name)
            || self.unclaimed[name].modified_ns == entry.stamp.modified_ns
            || (self.is_start && Path::new(name).file_name() == Path::new(&entry.name).file_name());
        name != entry.name
            && self.is_recent_enough(entry, name)
            && (is_rotated || (is_moved && self.listed.contains_key(name)))
    }

    /// Gives an entry the first of the files `names` that holds all that was read of it, if any does.
    fn take_first_copy(&mut self, number: usize, names: &[String]) -> Result<bool> {
        for name in names {
            if !self.may_take(&self.entries[number], name) {
                continue;
            }
            let entry = &mut self.entries[number];
            let Some(open) = self.files.resume(entry, name)? else { continue };
            let stamp = open.stamp()?;
            // Thousands of files may be found like this at once, so none stays open.
            entry.close();
            entry.drained &= stamp.len == entry.stamp.len && *name == entry.name;
            entry.stamp = stamp;
            self.rename(number, name);
            return Ok(true);
        }
        Ok(false)
    }

    /// Gives a truncated entry the copy `name` if that starts alike and is shorter than what was read. It is, when
    /// lines were written and read between the copying and the truncation.
    fn take_short_copy(&mut self, number: usize, name: &str) -> bool {
        let entry = &self.entries[number];
        let is_likely = self.files.follow
            && entry.status == FileStatus::Rewritten
            && may_rotate(entry.first_name(), name);
        let text = is_likely.then(|| self.files.text(name)?.skim().ok()).flatten();
        let Some(text) = text.filter(|text| text.offset() < entry.progress().offset()) else { return false };
        let entry = &mut self.entries[number];
        self.files.note_lost(entry);
        entry.progress = text;
        entry.stamp = self.unclaimed[name];
        entry.status = FileStatus::Copy;
        self.rename(number, name);
        true
    }

    fn rename(&mut self, number: usize, name: &str) {
        let Some((name, now)) = self.unclaimed.remove_entry(name) else { return };
        let entry = &mut self.entries[number];
        if name != entry.name || entry.is_gone() {
            let is_rotated = Rotated::of(&name).is_some_and(|rotated| rotated.live == entry.first_name());
            let stays_live = self.listed.contains_key(&name) && !is_rotated;
            entry.rotated_from = (!stays_live).then(|| entry.first_name().to_owned());
            self.changes.released.extend(entry.place.take());
            self.changes.has_new_names = true;
        }
        // A rename changes the inode's time, and not the text.
        entry.stamp = Stamp { changed_ns: now.changed_ns, device: now.device, ..entry.stamp };
        entry.drained &= now.has_text_of(&entry.stamp) && !entry.is_gone();
        entry.name = name;
        if entry.status == FileStatus::Copy {
            entry.drained = true;
        } else {
            entry.status = FileStatus::Known;
        }
    }

    /// Deals with an entry whose file is nowhere to be found, and returns whether to forget it.
    fn give_up(&mut self, number: usize) -> Result<bool> {
        let is_replaced = self.is_replaced(&self.entries[number]);
        let entry = &self.entries[number];
        let holds_all = |other: &Entry| {
            other.status == FileStatus::Copy
                && (other.progress.offset(), other.progress.head())
                    == (entry.progress().offset(), entry.progress().head())
        };
        let is_kept = entry.status == FileStatus::Rewritten && self.entries.iter().any(holds_all);
        let is_outgrown_copy = entry.status == FileStatus::Rewritten && entry.progress().offset() == 0;
        if (entry.status == FileStatus::Copy || is_outgrown_copy || (self.files.follow && is_kept))
            && entry.waiting.first().is_none()
        {
            return Ok(true);
        }
        let entry = &mut self.entries[number];
        if let FileStatus::Gone(since) = entry.status {
            return Ok(entry.open.is_none() && entry.is_finished() && since.elapsed() >= MOVING);
        }
        let name = excerpt(entry.name.as_bytes());
        let line = entry.progress().line();
        match (self.files.follow, is_replaced) {
            (true, _) if entry.open.is_some() => {}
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
            (true, true) if entry.rotated_from.is_none() => warn!(
                "{name} was truncated or replaced, and is read again from its start; no copy of the old text was \
                 found, so anything in it from line {line} on is not read"
            ),
            (true, _) if entry.drained => {}
            (true, _) => {
                warn!("{name} is gone, so anything in it from line {line} on is not read")
            }
        }
        let may_turn_up = self.files.follow && !self.is_start && entry.status != FileStatus::Rewritten;
        if entry.status == FileStatus::Rewritten {
            // The inode is another file's now.
            entry.stamp.id = (0, 0);
        }
        entry.rotated_from = Some(entry.first_name().to_owned());
        entry.status = FileStatus::Gone(Instant::now());
        entry.drained = entry.open.is_none();
        Ok(entry.is_finished() && !may_turn_up)
    }

    /// Makes entries of the files that are listed, or were rotated away unread.
    fn admit(&mut self, watched: &HashMap<String, u64>) {
        let originals = OnceCell::new();
        let mut new = Vec::new();
        for (name, stamp) in &self.unclaimed {
            let is_listed = self.listed.contains_key(name);
            let is_unread = |live: &String| watched.get(live).is_some_and(|&since| stamp.modified_ns > since);
            let missed = Rotated::of(name).map(|rotated| rotated.live).filter(is_unread);
            if missed.is_none() && !is_listed {
                continue;
            }
            let mut entry = Entry { rotated_from: missed, ..Entry::new(name.clone(), *stamp) };
            entry.watched_since_ns = watched.get(entry.first_name()).copied().unwrap_or(stamp.modified_ns);
            match originals
                .get_or_init(|| Originals::new(self.files, self.entries, &self.listed))
                .classify(name, stamp)
            {
                NewFileKind::Original => new.push(entry),
                NewFileKind::Copy(progress) => {
                    new.push(Entry { progress, drained: true, status: FileStatus::Copy, ..entry })
                }
                NewFileKind::Undecided => {}
            }
        }
        self.changes.has_new_names |= !new.is_empty();
        self.entries.append(&mut new);
    }
}
