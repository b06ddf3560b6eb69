//! Tells a new file from a copy of one that is still there.
//!
//! A copy has a compressed or rotated form of its original's name, and all its text is the start of the original's.
//! Two files whose names have nothing to do with each other are both read.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use wasmill_formats::read::Progress;

use super::entry::{Entry, FileStatus};
use super::files::Files;
use super::heads::Heads;
use super::names::{Rotated, unpacked};
use super::stamp::Stamp;

/// A new file that may be a copy in the making is left alone until it has rested for this long.
const COPYING: Duration = Duration::from_secs(1);

/// What a new file is.
pub enum NewFileKind {
    Original,
    /// A copy of this much text, all of which has been read from its original.
    Copy(Progress),
    /// It is to be looked at again. If it is a copy, it takes over should its original go.
    Undecided,
}

/// The files that are there, as new ones are held against them.
pub struct Originals<'a> {
    files: &'a Files,
    entries: &'a [Entry],
    /// Those of `path`, with or without an entry.
    listed: &'a HashMap<String, Stamp>,
    /// The entries by their names, and by those that they were rotated from.
    by_name: HashMap<&'a str, Vec<usize>>,
    heads: Heads,
}

impl<'a> Originals<'a> {
    pub fn new(files: &'a Files, entries: &'a [Entry], listed: &'a HashMap<String, Stamp>) -> Self {
        let is_there =
            |&number: &usize| matches!(entries[number].status, FileStatus::Listed | FileStatus::Known);
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for number in (0..entries.len()).filter(is_there) {
            for name in [&entries[number].name].into_iter().chain(&entries[number].rotated_from) {
                by_name.entry(&**name).or_default().push(number);
            }
        }
        Self {
            files,
            entries,
            listed,
            by_name,
            heads: Heads::of(entries, (0..entries.len()).filter(is_there)),
        }
    }

    pub fn classify(&self, name: &str, stamp: &Stamp) -> NewFileKind {
        if !self.files.is_known_by_text(name) {
            return NewFileKind::Original;
        }
        let head = OnceCell::new();
        let head = || &**head.get_or_init(|| self.files.head(name));
        let related = Rotated::of(name).map(|rotated| self.related(name, stamp, &rotated.live, head()));
        let related = related.unwrap_or_default();
        if self.files.follow
            && stamp.age() < COPYING
            && self.may_be_in_the_making(name, stamp, &related, head)
        {
            return NewFileKind::Undecided;
        }
        let text = OnceCell::new();
        for (original, entry) in related.into_iter().filter(|_| !head().is_empty()) {
            if !self.files.head(original).starts_with(head()) {
                continue;
            }
            // A followed original may yet be truncated, before it has given what the copy holds.
            if self.files.follow && entry.is_none_or(|entry| entry.done() < entry.stamp.len) {
                return NewFileKind::Undecided;
            }
            let Some(text) = text.get_or_init(|| self.files.text(name)?.skim().ok()) else { break };
            if self.files.text(original).is_some_and(|all| all.replay(text).is_ok_and(|same| same.is_some()))
            {
                let was_read = entry.is_some_and(|entry| entry.progress().offset() >= text.offset());
                return if was_read { NewFileKind::Copy(text.clone()) } else { NewFileKind::Undecided };
            }
        }
        NewFileKind::Original
    }

    /// The names of the files that `name`, which leads back to `live`, could be a copy of, with their entries.
    fn related(
        &self,
        name: &str,
        stamp: &Stamp,
        live: &str,
        head: &[u8],
    ) -> Vec<(&'a str, Option<&'a Entry>)> {
        let entries = self.entries;
        let mut related = Vec::new();
        let plain = Some(unpacked(name)).filter(|plain| *plain != name);
        for earlier in plain.into_iter().chain(Some(live).filter(|live| Some(*live) != plain)) {
            match (self.by_name.get(earlier), self.listed.get_key_value(earlier)) {
                (Some(numbers), _) => {
                    related.extend(numbers.iter().map(|&it| (&*entries[it].name, Some(&entries[it]))))
                }
                // What was renamed to make way for a file is older than that, however alike they are.
                (None, Some((name, original)))
                    if Some(earlier) == plain || stamp.modified_ns >= original.id.1 =>
                {
                    related.push((&**name, None));
                }
                (None, _) => {}
            }
        }
        let is_elsewhere = |entry: &&Entry| {
            entry.first_name() != live
                && Path::new(entry.first_name()).file_name() == Path::new(live).file_name()
        };
        let alike = self.heads.matching(head).into_iter().map(|number| &entries[number]);
        related.extend(alike.filter(is_elsewhere).map(|entry| (&*entry.name, Some(entry))));
        related
    }

    fn may_be_in_the_making<'h>(
        &self,
        name: &str,
        stamp: &Stamp,
        related: &[(&str, Option<&Entry>)],
        head: impl Fn() -> &'h [u8],
    ) -> bool {
        let is_part_of = |number: usize| {
            let entry = &self.entries[number];
            // That two files have the same header says nothing.
            entry.progress().line() > 2 && (unpacked(name) != name || stamp.len <= entry.stamp.len)
        };
        if related.is_empty() && (self.heads.is_empty() || self.by_name.contains_key(name)) {
            return false;
        }
        head().is_empty()
            || related.iter().any(|(original, _)| self.files.head(original).starts_with(head()))
            || self.heads.matching(head()).into_iter().any(is_part_of)
    }
}
