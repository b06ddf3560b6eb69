//! A manifest as a tree that remembers where each part was written.

use std::any::Any;
use std::env::VarError;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::Spanned;
use toml::de::{DeInteger, DeTable, DeValue};

use super::{Keys, Location, Problems, Table};
use crate::error::Mark;

/// A TOML value. Dates and times are read as text.
#[derive(Clone, Debug)]
pub enum Value {
    /// A string, with `${VAR}` replaced.
    Text(String),
    /// An integer.
    Int(i64),
    /// A float.
    Float(f64),
    /// A boolean.
    Bool(bool),
    /// An array.
    List(Vec<Item>),
    /// A table, in the order of writing.
    Table(Vec<Item>),
    /// What a planner made and TOML cannot spell, such as a SQL expression.
    Planned(Arc<dyn Any + Send + Sync>),
}

/// A value, its key, and where both were written.
#[derive(Clone, Debug)]
pub struct Item {
    /// Empty for an element of an array.
    pub key: String,
    /// Where the key was written.
    pub key_location: Location,
    /// The value.
    pub value: Value,
    /// Where the value was written.
    pub location: Location,
    /// How `--set` spelled a number or a boolean. A key that takes text reads this, since a shell leaves
    /// no quotes to tell the two apart.
    pub(super) spelling: Option<String>,
}

impl Item {
    /// A key and a value that stand for what was written at `location`.
    pub fn new(key: &str, value: Value, location: Location) -> Self {
        Self { key: key.to_owned(), key_location: location.clone(), value, location, spelling: None }
    }
}

/// A SQL statement that nodes were planned from.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Statement {
    /// As it was written, less what may be secret.
    pub text: String,
    /// The names of those nodes.
    pub nodes: Vec<String>,
}

/// A parsed manifest, with its `--set` arguments applied.
#[derive(Debug)]
pub struct Document {
    root: Item,
    folder: PathBuf,
    /// The mistakes that readers of this manifest have found.
    pub problems: Problems,
    /// The SQL that its nodes come from, in the order of writing.
    pub statements: Vec<Statement>,
}

impl Document {
    /// Reads the manifest at `path`.
    pub fn load(path: &Path, settings: &[String]) -> Result<Self> {
        Self::parse(path, &Self::read(path, "manifest")?, settings)
    }

    /// The text of a file that holds a job, which messages call `what`.
    pub fn read(path: &Path, what: &str) -> Result<String> {
        let cannot_read = || format!("cannot read the {what} {}", path.display());
        let bytes = std::fs::read(path).with_context(cannot_read).usage()?;
        // Windows editors add a byte-order mark, and some save UTF-16.
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            return Err(anyhow!("it is not UTF-8 text")).with_context(cannot_read).usage();
        }
        Ok(text.into_owned())
    }

    /// Reads `text` as if it were the file at `path`.
    pub fn parse(path: &Path, text: &str, settings: &[String]) -> Result<Self> {
        let problems = Problems::new(path.display().to_string(), text.to_owned());
        let table = DeTable::parse(text).map(Spanned::into_inner).unwrap_or_else(|error| {
            let span = error.span().unwrap_or(0..0);
            let message = format!("{}{}", error.message(), look_alike(text, span.start));
            problems.add(&Location::File(span), message);
            DeTable::default()
        });
        problems.check()?;
        let table = Spanned::new(0..0, DeValue::Table(table));
        let root = convert(Spanned::new(0..0, ""), &table, &Location::File, &problems);
        Ok(Self::with_settings(path, root, settings, problems))
    }

    /// The manifest of these `items`, which were planned from `text`, the file at `path`.
    pub fn planned(path: &Path, text: &str, items: Vec<Item>, settings: &[String]) -> Self {
        let root = Item::new("", Value::Table(items), Location::File(0..0));
        Self::with_settings(path, root, settings, Problems::new(path.display().to_string(), text.to_owned()))
    }

    fn with_settings(path: &Path, mut root: Item, settings: &[String], problems: Problems) -> Self {
        for setting in settings {
            let here = Location::Setting(setting.clone());
            apply(&mut root, setting, &here, &problems).unwrap_or_else(|error| problems.add(&here, error));
        }
        expand_all(&mut root, &problems);
        Self {
            root,
            folder: path.parent().unwrap_or(Path::new("")).to_owned(),
            problems,
            statements: Vec::new(),
        }
    }

    /// The same manifest with no problems yet, whose top level is `root`.
    pub(super) fn with_root(&self, root: Item) -> Self {
        Self { root, folder: self.folder.clone(), problems: self.problems.emptied(), statements: Vec::new() }
    }

    /// The top-level table.
    pub fn root(&self) -> Table<'_> {
        Table::new(self, &self.root, String::new())
    }

    /// The items of the top-level table, for a planner to change.
    pub fn items_mut(&mut self) -> &mut Vec<Item> {
        let Value::Table(items) = &mut self.root.value else { unreachable!("a manifest is a table") };
        items
    }

    /// The folder that relative paths start from.
    pub fn folder(&self) -> &Path {
        &self.folder
    }
}

/// The settings that an empty table gives.
pub fn defaults<K: Keys>() -> K {
    K::from_table(&Document::parse(Path::new(""), "", &[]).expect("an empty manifest parses").root())
}

/// Names a character on the line at `offset` that web pages and word processors put in place of TOML's own.
fn look_alike(text: &str, offset: usize) -> &'static str {
    let start = text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1);
    match text[start..].lines().next().unwrap_or_default() {
        line if line.contains('\u{a0}') => "; this line has a no-break space, where TOML needs a plain one",
        line if line.contains(['“', '”', '‘', '’']) => {
            "; this line has curly quotes, where TOML needs straight ones"
        }
        _ => "",
    }
}

fn convert(
    key: Spanned<&str>,
    value: &Spanned<DeValue<'_>>,
    locate: &dyn Fn(Range<usize>) -> Location,
    problems: &Problems,
) -> Item {
    let location = locate(value.span());
    let inner = |key, value| convert(key, value, locate, problems);
    let value = match value.get_ref() {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Datetime(time) => Value::Text(time.to_string()),
        DeValue::Boolean(flag) => Value::Bool(*flag),
        DeValue::Float(number) => Value::Float(number.as_str().parse().unwrap_or(f64::NAN)),
        DeValue::Integer(number) => Value::Int(integer(number).unwrap_or_else(|| {
            problems.add_unreadable(&location, "this integer does not fit 64 bits");
            1
        })),
        DeValue::Array(items) => {
            Value::List(items.iter().map(|item| inner(Spanned::new(item.span(), ""), item)).collect())
        }
        DeValue::Table(table) => Value::Table(
            table
                .iter()
                .map(|(key, value)| inner(Spanned::new(key.span(), key.get_ref().as_ref()), value))
                .collect(),
        ),
    };
    let key_location = locate(key.span());
    let key = (*key.get_ref()).to_owned();
    Item { key, key_location, value, location, spelling: None }
}

fn integer(number: &DeInteger<'_>) -> Option<i64> {
    i64::from_str_radix(number.as_str(), number.radix()).ok()
}

/// Applies `dotted.key=value`. The value is TOML if it parses as such, and a string otherwise.
fn apply(root: &mut Item, setting: &str, here: &Location, problems: &Problems) -> Result<()> {
    let (keys, text) = split_setting(setting).context("expected dotted.key=value")?;
    let new = |key: &str, value| convert(Spanned::new(0..0, key), &value, &|_| here.clone(), problems);
    let mut item = root;
    for key in keys {
        let Value::Table(items) = &mut item.value else { bail!("`{}` is not a table", item.key) };
        let index = items.iter().position(|item| item.key == key).unwrap_or_else(|| {
            items.push(new(key, Spanned::new(0..0, DeValue::Table(DeTable::default()))));
            items.len() - 1
        });
        item = &mut items[index];
    }
    let parsed = DeValue::parse(text.trim()).ok().filter(|value| match value.get_ref() {
        DeValue::Datetime(_) => false,
        DeValue::Integer(number) => integer(number).is_some(),
        _ => true,
    });
    *item = new(&item.key, parsed.unwrap_or_else(|| Spanned::new(0..0, DeValue::String(text.into()))));
    if let Value::Int(_) | Value::Float(_) | Value::Bool(_) = item.value {
        item.spelling = Some(text.to_owned());
    }
    Ok(())
}

/// The keys and the value of `a.b.c=value`. A key in quotes may hold dots and `=`.
fn split_setting(mut rest: &str) -> Option<(Vec<&str>, &str)> {
    let mut keys = Vec::new();
    loop {
        rest = rest.trim_start();
        let (key, after) = match rest.chars().next()? {
            '.' | '=' => return None,
            quote @ ('"' | '\'') => rest[1..].split_once(quote)?,
            _ => rest.split_at(rest[..rest.find(['.', '='])?].trim_end().len()),
        };
        keys.push(key);
        match after.trim_start().split_at_checked(1)? {
            (".", more) => rest = more,
            ("=", value) => return Some((keys, value)),
            _ => return None,
        }
    }
}

fn expand_all(item: &mut Item, problems: &Problems) {
    match &mut item.value {
        Value::Text(text) => match expand(text) {
            Ok(expanded) => *text = expanded,
            Err(error) => problems.add_unreadable(&item.location, error),
        },
        Value::List(items) | Value::Table(items) => {
            items.iter_mut().for_each(|item| expand_all(item, problems))
        }
        _ => {}
    }
}

/// Replaces `${VAR}` by the environment's value, and `$${` by `${`.
fn expand(mut text: &str) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            text = after;
            continue;
        }
        let (name, rest) =
            after.split_once('}').context("`${` has no closing `}`; write `$${` for a plain `${`")?;
        // Other forms, such as a shell's `${VAR:-default}`, are left free to get a meaning.
        ensure!(
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
            "expected letters, digits and `_` between `${{` and `}}`; write `$${{` for a plain `${{`"
        );
        match std::env::var(name) {
            Ok(value) => expanded.push_str(&value),
            Err(VarError::NotPresent) => bail!("the environment variable `{name}` is not set"),
            Err(VarError::NotUnicode(_)) => bail!("the environment variable `{name}` is not UTF-8 text"),
        }
        text = rest;
    }
    Ok(expanded + text)
}
