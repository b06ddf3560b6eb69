//! What a split knows of one of its files.

use super::listing::live_name;
use super::open::{Handle, Stamp};
use crate::format::read::{Progress, Reader};

/// One file. A split's position is the list of those that it has started.
pub struct Entry {
    pub name: String,
    /// The name that it had, if it was rotated away from that.
    pub rotated_from: Option<String>,
    /// The file as it was when it was opened, or last ran dry.
    pub stamp: Stamp,
    /// Whether all that it held then was read.
    pub drained: bool,
    /// Out of date while it is open.
    pub progress: Progress,
    pub open: Option<Box<(Handle, Reader)>>,
    pub standing: Standing,
    /// The number of its name in origins, once it has one.
    pub place: Option<u32>,
}

/// What a checkpoint holds of an entry: its first five fields.
type Stored<Name, Place> = (Name, Option<Name>, Stamp, bool, Place);

/// What is known of a file's whereabouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It was listed, and nothing else.
    Listed,
    Known,
    /// Its inode holds other text now.
    Rewritten,
    /// It is open, but has no name within reach.
    Gone,
}

impl Entry {
    pub fn new(name: String, stamp: Stamp) -> Self {
        Self { standing: Standing::Listed, ..Self::restored((name, None, stamp, false, Progress::default())) }
    }

    pub fn restored((name, rotated_from, stamp, drained, progress): Stored<String, Progress>) -> Self {
        Self {
            name,
            rotated_from,
            stamp,
            drained,
            progress,
            open: None,
            standing: Standing::Known,
            place: None,
        }
    }

    pub fn stored(&self) -> Stored<&str, &Progress> {
        (&self.name, self.rotated_from.as_deref(), self.stamp, self.drained, self.progress())
    }

    pub fn progress(&self) -> &Progress {
        self.open.as_ref().map_or(&self.progress, |open| open.1.progress())
    }

    /// How many of the file's bytes have been read.
    pub fn done(&self) -> u64 {
        match &self.open {
            _ if self.drained => self.stamp.len,
            _ if self.progress().is_plain() => self.progress().offset().min(self.stamp.len),
            open => open.as_ref().map_or(0, |open| open.0.reached().min(self.stamp.len)),
        }
    }

    pub fn close(&mut self) {
        self.progress = self.progress().clone();
        self.open = None;
    }

    /// The name that gives its format and its place in the order.
    pub fn first_name(&self) -> &str {
        self.rotated_from.as_ref().unwrap_or(&self.name)
    }

    /// Whether rotation could give it the name `name`.
    pub fn may_rotate_to(&self, name: &str) -> bool {
        let own = self.first_name();
        live_name(name).is_some_and(|live| live == own || Some(live) == live_name(own))
    }
}
