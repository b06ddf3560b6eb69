//! What a pipeline does with a source's fields.

use std::collections::{BTreeMap, BTreeSet};

use crate::column::covers;

/// The field paths that a source's `time` and the nodes downstream name. They give a table's columns
/// their spelling, and decide the type of a column whose cells can be read in two ways.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// All of them.
    pub fields: BTreeSet<String>,
    /// Those that are keys.
    pub keys: BTreeSet<String>,
    /// Those whose distinct values are counted.
    pub distinct: BTreeSet<String>,
    /// Those that give a record its time.
    pub times: BTreeSet<String>,
    /// Those that can only be numbers, such as what is summed.
    pub numbers: BTreeSet<String>,
    /// Those that are put in order or joined by `+`, which for digits depends on their type.
    pub ranked: BTreeSet<String>,
    /// Paths with the aggregates that take them as numbers, for messages.
    pub aggregates: BTreeSet<(String, String)>,
    /// Unless a node sees whole records: the only paths that are read, each with whether the source should have it.
    pub only: Option<BTreeMap<String, bool>>,
}

impl Wanted {
    /// Whether the field at `path`, or any inside it, is read.
    pub fn reads(&self, path: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only.keys().any(|read| covers(read, path) || covers(path, read)))
    }
}
