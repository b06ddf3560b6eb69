//! Gives each column of a source one type, and writes cells as values of it.
//!
//! A column is a column of a table, a group of a `pattern` or a key of logfmt, and is known by its
//! name. Its type is declared in `columns`, or else settled once from a sample of its cells. Messages give no
//! sample that all hosts and runs would agree on, so there it follows from how the pipeline uses the column.

mod copied;
mod field;
mod inference;
mod number;

use std::sync::OnceLock;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use copied::{Copied, ROOM, WINDOW};
pub use field::{Fault, Field, NULLS, RecordBuilder};
pub use inference::{TypeInference, is_time};
pub use number::{Marks, Number, Role};

use wasmill_core::column::{Column, ColumnType, DeclaredColumns};
use wasmill_core::manifest::{MaybeEmpty, Setting};
use wasmill_core::plan::Wanted;

use self::number::Spelling;

/// The keys of a source that concern its cells.
pub const KEYS: [&str; 3] = ["decimal", "null", "columns"];
/// The most columns that a header may have, and that a source remembers. Further ones are text.
pub const MAX_COLUMNS: usize = 100_000;
/// The form of what is stored.
const VERSION: u8 = 1;

/// What a column holds, besides nulls. Checkpoints store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Type {
    Text,
    /// Never inferred, since no sample shows that a fraction will not follow.
    Integer,
    /// A decimal number with the digits that were written.
    Number,
    Boolean,
    /// A date or a time, kept as text.
    Time,
    /// Never inferred.
    Json,
}

impl Type {
    fn declared(kind: ColumnType) -> Option<Self> {
        Some(match kind {
            ColumnType::Any => return None,
            ColumnType::Text => Self::Text,
            ColumnType::Integer => Self::Integer,
            ColumnType::Number | ColumnType::Decimal(_) => Self::Number,
            ColumnType::Boolean => Self::Boolean,
            ColumnType::Time | ColumnType::Date => Self::Time,
            ColumnType::Json => Self::Json,
        })
    }

    /// Its name in a manifest.
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::Time => "time",
            Self::Json => "json",
        }
    }
}

/// A column's type, and the loosest spelling that counts as a number in it.
type Typing = (Type, Spelling);

/// What samples have shown. Nothing in it changes once it is known.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Settled {
    /// In the order in which they were met. A column that has had no value has no type.
    columns: IndexMap<String, Option<Typing>>,
    /// See [`crate::pattern::Dates::horizon`].
    horizon: Option<i64>,
    #[serde(skip)]
    stored: Vec<u8>,
}

impl Settled {
    fn add(&mut self, name: &str, typing: Option<Typing>) {
        if self.columns.len() < MAX_COLUMNS || self.columns.contains_key(name) {
            let known = self.columns.entry(name.to_owned()).or_default();
            *known = known.or(typing);
        }
        self.stored.clear();
    }
}

#[derive(Clone, Copy, Debug, Setting)]
enum DecimalMark {
    #[setting(name = ".")]
    Point,
    #[setting(name = ",")]
    Comma,
}

/// The columns of one source, which all its readers share.
#[derive(Debug, Default, Setting)]
pub struct Columns {
    /// CSV and `pattern`: the decimal mark. Left out, it is detected.
    decimal: Option<DecimalMark>,
    /// CSV and `pattern`: the cells that stand for null.
    null: Option<MaybeEmpty<String>>,
    /// CSV and `pattern`: the names that a guest reads, or a table of names and their types.
    #[setting(name = "columns", via = DeclaredColumns)]
    pub declared: Vec<Column>,
    /// Whether they are those of messages.
    #[setting(skip)]
    pub has_no_sample: bool,
    #[setting(skip)]
    wanted: OnceLock<Wanted>,
    #[setting(skip)]
    settled: Mutex<Settled>,
    #[setting(skip)]
    warned_of_commas: OnceLock<()>,
}

impl Columns {
    /// The marks that `decimal` gives.
    pub fn marks(&self) -> Option<Marks> {
        self.decimal.map(|mark| Marks::grouped(if let DecimalMark::Point = mark { b'.' } else { b',' }))
    }

    pub fn want(&self, wanted: Wanted) {
        self.wanted.get_or_init(|| wanted);
    }

    pub fn wanted(&self) -> &Wanted {
        self.wanted.get_or_init(Wanted::default)
    }

    /// The names that the manifest uses.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.wanted().fields.iter().chain(self.declared.iter().map(|column| &column.name))
    }

    /// The type that `columns` gives.
    pub fn declared_type(&self, name: &str) -> Option<Type> {
        Type::declared(self.declared.iter().find(|column| column.name == name)?.kind)
    }

    /// The settled type of a column, with the spellings that this pipeline can take for numbers.
    fn typing(&self, name: &str) -> Option<Typing> {
        let settled = self.settled.lock();
        let (kind, spelling) = match settled.columns.get(name) {
            None if self.has_no_sample => (self.type_by_use(name), Spelling::Signed),
            None if settled.columns.len() == MAX_COLUMNS => (Type::Text, Spelling::Any),
            typing => (*typing?)?,
        };
        Some((kind, self.spelling_by_use(name).unwrap_or(spelling)))
    }

    fn type_by_use(&self, name: &str) -> Type {
        let Wanted { times, numbers, ranked, .. } = self.wanted();
        match (times.contains(name), numbers.contains(name) || ranked.contains(name)) {
            (true, _) => Type::Time,
            (_, true) => Type::Number,
            _ => Type::Text,
        }
    }

    /// Anything that is summed is a number, but for a key with leading zeros. A value that is only told from
    /// others must come out as it went in.
    fn spelling_by_use(&self, name: &str) -> Option<Spelling> {
        let Wanted { keys, distinct, numbers, ranked, .. } = self.wanted();
        match (numbers.contains(name), ranked.contains(name), keys.contains(name)) {
            (true, _, false) => Some(Spelling::Any),
            (true, _, true) | (_, true, _) => Some(Spelling::Signed),
            (_, _, is_key) => (is_key || distinct.contains(name)).then_some(Spelling::Shortest),
        }
    }

    /// The latest time that a syslog line with no year is taken to have, once that is settled.
    pub fn horizon(&self) -> Option<i64> {
        self.settled.lock().horizon
    }

    /// Settles what `inference` has seen, but for what was settled before.
    pub fn settle(&self, inference: &TypeInference) {
        let mut settled = self.settled.lock();
        inference.typings(self).for_each(|(name, typing)| settled.add(name, typing));
        settled.horizon = settled.horizon.or_else(|| inference.dates.horizon());
        settled.stored.clear();
    }

    pub fn stored(&self) -> Vec<u8> {
        let mut settled = self.settled.lock();
        if settled.stored.is_empty() && !settled.columns.is_empty() {
            // Writing to a vector cannot fail.
            settled.stored = postcard::to_extend(&*settled, vec![VERSION]).unwrap_or_default();
        }
        settled.stored.clone()
    }

    /// What was stored goes before what was settled since.
    pub fn restore(&self, stored: &[u8]) -> Result<()> {
        let earlier: Settled = stored
            .strip_prefix(&[VERSION])
            .and_then(|stored| postcard::from_bytes(stored).ok())
            .context("the stored types of its columns are not those of this release")?;
        let mut settled = self.settled.lock();
        let later = std::mem::take(&mut *settled);
        for (name, typing) in earlier.columns.iter().chain(&later.columns) {
            settled.add(name, *typing);
        }
        settled.horizon = earlier.horizon.or(later.horizon);
        Ok(())
    }

    /// The type of each column that was sampled, is declared, or is among the `known` of its format.
    pub fn types(&self, known: Vec<(String, Option<Type>)>) -> IndexMap<String, Option<Type>> {
        let settled = self.settled.lock();
        let sampled =
            settled.columns.iter().map(|(name, typing)| (name.clone(), typing.map(|(kind, _)| kind)));
        let mut types: IndexMap<_, _> = sampled.collect();
        for (name, kind) in self.declared.iter().map(|column| (column.name.clone(), None)).chain(known) {
            types.entry(name).or_insert(kind);
        }
        for (name, kind) in &mut types {
            *kind = self.declared_type(name).or(*kind).or(self.has_no_sample.then(|| self.type_by_use(name)));
        }
        types
    }
}
