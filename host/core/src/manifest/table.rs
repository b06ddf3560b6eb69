//! Typed access to one table of a manifest.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt::Display;
use std::path::Path;

use super::{Document, Item, Keys, Location, Setting, Value, choose};
use crate::function::Functions;
use crate::message::alternatives;

/// One table. Getters report a wrong value and return `None`, so that reading can go on.
///
/// When it is dropped, the keys that nobody asked for are reported as unknown. So ask for every key
/// before giving up on any, or call [`Table::ignore_rest`].
pub struct Table<'a> {
    document: &'a Document,
    item: &'a Item,
    items: &'a [Item],
    path: String,
    asked: RefCell<Vec<String>>,
    ignore_rest: Cell<bool>,
    functions: OnceCell<Functions>,
}

impl<'a> Table<'a> {
    pub(super) fn new(document: &'a Document, item: &'a Item, path: String) -> Self {
        let items = if let Value::Table(items) = &item.value { &items[..] } else { &[] };
        let (asked, ignore_rest, functions) = Default::default();
        Self { document, item, items, path, asked, ignore_rest, functions }
    }

    fn find(&self, key: &str) -> Option<&'a Item> {
        self.items.iter().find(|item| item.key == key)
    }

    fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    /// The table's own key: for `[sinks.out]`, `out`.
    pub fn name(&self) -> &'a str {
        &self.item.key
    }

    /// The keys that lead to it, such as `sinks.out`.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The folder that relative paths start from.
    pub fn folder(&self) -> &'a Path {
        self.document.folder()
    }

    /// The top level of its manifest, to look at settings that are read and checked elsewhere.
    pub fn job(&self) -> Table<'a> {
        let root = self.document.root();
        root.ignore_rest();
        root
    }

    /// Lets the expressions of this node call `functions`.
    pub fn offer(&self, functions: Functions) {
        _ = self.functions.set(functions);
    }

    /// What was offered.
    pub fn functions(&self) -> Functions {
        self.functions.get().cloned().unwrap_or_default()
    }

    /// A copy, as the top level of a manifest of its own, to read again later.
    pub fn detached(&self) -> Document {
        self.document.with_root(self.item.clone())
    }

    /// The untyped value under `key`, for a key that takes several forms.
    pub fn item(&self, key: &str) -> Option<&'a Item> {
        let mut asked = self.asked.borrow_mut();
        if !asked.iter().any(|known| known == key) {
            asked.push(key.to_owned());
        }
        self.find(key)
    }

    /// What a planner has put under `key`. To a manifest that is no key.
    pub fn planned<T: 'static>(&self, key: &str) -> Option<&'a T> {
        let Value::Planned(planned) = &self.find(key)?.value else { return None };
        self.item(key).and(planned.downcast_ref())
    }

    /// Whether `key` is given.
    pub fn has(&self, key: &str) -> bool {
        self.item(key).is_some()
    }

    /// Every key, in the order of writing, for a table whose keys the user chooses.
    pub fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.items.iter().map(|item| item.key.as_str())
    }

    /// The value under `key`, which may be left out.
    pub fn optional<T: Setting>(&self, key: &str) -> Option<T> {
        T::read(self, key)
    }

    /// The value under `key`, which must be given.
    pub fn required<T: Setting>(&self, key: &str) -> Option<T> {
        self.require(key).then(|| self.optional(key))?
    }

    /// The settings in the table under `key`, or their defaults.
    pub fn keys_under<K: Keys>(&self, key: &str) -> K {
        K::from_table(&self.table(key).unwrap_or_else(|| self.at(key)))
    }

    /// Reports `key` if it is left out, and returns whether it is given.
    pub fn require(&self, key: &str) -> bool {
        let given = self.has(key);
        if !given {
            let owner =
                if self.path.is_empty() { "the manifest".to_owned() } else { format!("`{}`", self.path) };
            self.document.problems.add(&self.item.key_location, format!("{owner} needs `{key}`"));
        }
        given
    }

    /// The option that the text under `key` names. The key may be left out.
    pub fn choice<T: Clone>(&self, key: &str, options: &[(&str, T)]) -> Option<T> {
        self.report(key, choose(self.item(key)?, options.iter().cloned()))
    }

    /// The option that the table's `type` names. Without one the other keys mean nothing, so they
    /// are not reported.
    pub fn kind<T: Clone>(&self, options: impl IntoIterator<Item = (&'static str, T)>) -> Option<T> {
        let chosen = self.require("type").then(|| self.choice("type", &Vec::from_iter(options))).flatten();
        self.ignore_rest.set(chosen.is_none());
        chosen
    }

    /// The table under `key`, which may be left out.
    pub fn table(&self, key: &str) -> Option<Table<'a>> {
        let item = self.item(key)?;
        if !matches!(item.value, Value::Table(_)) {
            self.problem(key, "expected a table");
            return None;
        }
        Some(Self::new(self.document, item, self.path_of(key)))
    }

    /// The table under `key`, which has been read, to report its problems. It is empty if there is none.
    pub fn at(&self, key: &str) -> Table<'a> {
        let found = self.find(key);
        let mut table = Self::new(self.document, found.unwrap_or(self.item), self.path_of(key));
        table.items = found.map_or(&[], |_| table.items);
        table.ignore_rest();
        table
    }

    /// The tables in the array under `key`, which may be left out.
    pub fn tables(&self, key: &str) -> Vec<Table<'a>> {
        match self.item(key).map(|item| &item.value) {
            Some(Value::List(items)) if items.iter().all(|item| matches!(item.value, Value::Table(_))) => {
                items.iter().map(|item| Self::new(self.document, item, self.path_of(key))).collect()
            }
            Some(_) => {
                self.problem(key, "expected an array of tables");
                Vec::new()
            }
            None => Vec::new(),
        }
    }

    /// Where the value under `key` was written, or else the table's name.
    pub fn location(&self, key: &str) -> Location {
        self.find(key).map_or(&self.item.key_location, |item| &item.location).clone()
    }

    /// Reports a mistake in the value under `key`.
    pub fn problem(&self, key: &str, message: impl Display) {
        self.document.problems.add(&self.location(key), format!("`{}`: {message:#}", self.path_of(key)));
    }

    /// The value of `result`, or else `None` once its error is reported as a mistake under `key`.
    pub fn report<T>(&self, key: &str, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.problem(key, error)).ok()
    }

    /// Keeps the keys that nobody asked for from being reported.
    pub fn ignore_rest(&self) {
        self.ignore_rest.set(true);
    }
}

impl Drop for Table<'_> {
    fn drop(&mut self) {
        let asked = self.asked.borrow();
        for item in self.items.iter().filter(|item| !self.ignore_rest.get() && !asked.contains(&item.key)) {
            let message =
                format!("unknown key `{}`{}", self.path_of(&item.key), alternatives(&item.key, &asked));
            self.document.problems.add(&item.key_location, message);
        }
    }
}
