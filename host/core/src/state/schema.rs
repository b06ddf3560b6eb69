//! The schema of a node's stored state, by which a restore refuses a change that would misread it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Table, WarmUp};

/// The setting that a node has if it applies retractions, and its values.
const INPUT: &str = "input";
const CHANGELOG: &str = "a changelog";
const CHANGELOG_ON_PLAIN_STATE: &str = "a changelog, after plain records";

/// What the settings that define a node's figures start with.
const FIGURES: [&str; 2] = ["aggregate.", "lag."];
/// Starts a setting that says what a field which figures read stands for. SQL has them, since it names such fields.
const ARGUMENT: &str = "argument.";

/// One named state of a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableInfo {
    /// The name that users see.
    pub name: String,
    /// What it holds, such as `value`, `map` or `windows`. It cannot change.
    pub kind: String,
    /// Where its cells are. `None` for state that is kept as operator state under this name.
    pub table: Option<Table>,
    /// The version in which values are written.
    pub version: u16,
    /// As declared, the oldest version that can be migrated. As stored, the oldest that may be there.
    pub oldest: u16,
}

impl TableInfo {
    /// A state with no versions.
    pub fn new(name: &str, kind: &str, table: Option<Table>) -> Self {
        Self { name: name.to_owned(), kind: kind.to_owned(), table, version: 0, oldest: 0 }
    }
}

/// The settings and states that give a node's stored bytes their meaning.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    /// By manifest key, the settings that may not change while there is state: `key`, `window` and
    /// the like. Each value is in one normal form, so that `60m` and `1h` are the same.
    pub settings: BTreeMap<String, String>,
    /// Its states.
    pub tables: Vec<TableInfo>,
    /// A hash of the node's component. It may change, and the user is told when it has.
    pub code: Option<String>,
    /// What its figures lack of the input.
    #[serde(default, skip_serializing_if = "WarmUp::is_none")]
    pub warm_up: WarmUp,
    /// For a node with a `time`, how many milliseconds its stored watermarks are behind its records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delay: Option<i64>,
}

impl Schema {
    /// Records a setting that may not change.
    pub fn fix(&mut self, key: &str, value: impl ToString) {
        self.settings.insert(key.to_owned(), value.to_string());
    }

    /// Records that the input is a changelog, and whether that is applied to plain state, which lacks what it takes
    /// to retract from every aggregate.
    pub fn fix_changelog(&mut self, has_plain_state: bool) {
        self.fix(INPUT, if has_plain_state { CHANGELOG_ON_PLAIN_STATE } else { CHANGELOG });
    }

    /// Whether the state has the form that it takes where no retractions arrive.
    pub fn is_plain(&self) -> bool {
        self.settings.get(INPUT).is_none_or(|input| input != CHANGELOG)
    }

    /// The state of this name.
    pub fn table(&self, name: &str) -> Option<&TableInfo> {
        self.tables.iter().find(|table| table.name == name)
    }

    /// Records what a `field` that figures read stands for.
    pub fn fix_argument(&mut self, field: &str, meaning: &str) {
        self.fix(&format!("{ARGUMENT}{field}"), meaning);
    }

    /// What those stand for that the `definition` of a figure names.
    pub fn arguments_in<'a>(&'a self, definition: &'a str) -> impl Iterator<Item = &'a str> {
        words(definition).filter_map(|word| Some(self.settings.get(&format!("{ARGUMENT}{word}"))?.as_str()))
    }

    /// The name and the definition of each of its figures.
    pub fn figures(&self) -> impl Iterator<Item = (&str, &str)> {
        let name_in = |key| FIGURES.iter().find_map(|prefix| str::strip_prefix(key, prefix));
        self.settings.iter().filter_map(move |(key, text)| Some((name_in(key)?, text.as_str())))
    }

    /// Whether the `definition` of one of its figures names `field`, itself or by an argument.
    pub fn names(&self, definition: &str, field: &str) -> bool {
        self.arguments_in(definition).chain([definition]).flat_map(words).any(|word| word == field)
    }

    /// The same with no figures.
    pub fn without_figures(&self) -> Self {
        let mut schema = self.clone();
        schema.settings.retain(|key, _| !FIGURES.iter().chain([&ARGUMENT]).any(|it| key.starts_with(it)));
        schema
    }

    /// Whether its figures are not those of `stored`.
    pub fn has_other_figures(&self, stored: &Self) -> bool {
        self.changed_settings(stored) != self.without_figures().changed_settings(&stored.without_figures())
    }

    /// How each setting differs from what `stored` was written under.
    pub fn changed_settings(&self, stored: &Self) -> Vec<String> {
        let keys: std::collections::BTreeSet<_> =
            self.settings.keys().chain(stored.settings.keys()).collect();
        let shown =
            |schema: &Self, key| schema.settings.get(key).cloned().unwrap_or_else(|| "not set".to_owned());
        keys.into_iter()
            .filter(|&key| self.settings.get(key) != stored.settings.get(key))
            // 0.1.0 did not store the zone of a window of an hour or less.
            .filter(|&key| key != "window.timezone" || stored.settings.contains_key(key))
            .filter(|&key| {
                key != INPUT || !(self.settings.contains_key(key) && self.is_plain() && stored.is_plain())
            })
            .map(|key| format!("its `{key}` changed from {} to {}", shown(stored, key), shown(self, key)))
            .collect()
    }

    /// Why this schema cannot take over the `stored` state, if it cannot.
    pub fn objection_to(&self, stored: &TableInfo) -> Option<String> {
        let name = &stored.name;
        let Some(declared) = self.table(name) else {
            return Some(format!("it no longer declares the state `{name}`"));
        };
        if declared.kind != stored.kind {
            Some(format!("the kind of its state `{name}` changed from {} to {}", stored.kind, declared.kind))
        } else if declared.version < stored.version {
            Some(format!(
                "its state `{name}` is at version {}, older than the stored {}",
                declared.version, stored.version
            ))
        } else if declared.oldest > stored.oldest {
            Some(format!(
                "its state `{name}` is at version {} and has no migration from the stored version {}",
                declared.version, stored.oldest
            ))
        } else {
            None
        }
    }

    /// The schema to store, once this one has taken over `kept`: values of their versions may remain.
    pub fn succeeding(&self, kept: &[TableInfo]) -> Self {
        let mut schema = self.clone();
        for table in &mut schema.tables {
            table.oldest =
                kept.iter().find(|old| old.name == table.name).map_or(table.version, |old| old.oldest);
        }
        schema
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}
