//! The fields that `over` adds, and what a record contributes to them.

use wasmill_core::batch::Row;
use wasmill_core::column::ColumnType;
use wasmill_core::json::label;
use wasmill_core::manifest::{Named, Setting, Table, ValueOr};
use wasmill_core::plan::{Input, Shape};

use crate::aggregate::codec::put_bytes;
use crate::aggregate::{Accumulators, Aggregate, AggregateTable, Aggregates, ArgumentReader};
use crate::key_state::record::NewFields;

/// A key stores all the values that its lags reach back over in one cell.
const MOST_LAG: usize = 1000;

/// The value that a field had some records ago.
#[derive(Setting)]
pub struct LagKeys {
    /// A field path.
    #[setting(required)]
    field: String,
    /// How many records ago.
    #[setting(default = 1)]
    by: usize,
}

pub struct Lag {
    pub name: String,
    pub path: String,
    /// Its place in [`Outputs::list`].
    pub place: usize,
    /// Its number for `Row::field`.
    field: usize,
    pub by: u64,
}

/// Where an added field's value comes from: its place in one of the lists of [`Outputs`].
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Plain(usize),
    Set(usize),
    Lag(usize),
}

/// One added field.
pub struct Added {
    pub name: String,
    pub label: Vec<u8>,
    pub source: Source,
    column_type: ColumnType,
    /// Its key in the manifest, and its value in a normal form.
    setting: (String, String),
}

/// The added fields. The stored forms do not depend on their order.
pub struct Outputs {
    pub list: Vec<Added>,
    /// The aggregates that have accumulators.
    pub plain: Aggregates,
    /// The exact distinct counts, each alone. Their values have a cell each, since merging sets would be slow.
    pub sets: Vec<Aggregates>,
    pub lags: Vec<Lag>,
    pub new_fields: NewFields,
}

impl Outputs {
    /// Compiles what a node's `table` has under `aggregate` and `lag`, and asks `input` for the fields.
    pub fn compile(
        aggregates: Option<Named<ValueOr<String, AggregateTable>>>,
        Named(lag_keys): Named<LagKeys>,
        table: &Table<'_>,
        input: &mut Input,
    ) -> Option<Self> {
        let aggregates = match aggregates.filter(|named| !named.0.is_empty()) {
            Some(named) => Aggregates::compile(named, table, input, false)?.list().to_vec(),
            None => Vec::new(),
        };
        let mut lags = Vec::new();
        for (name, keys) in lag_keys {
            let LagKeys { field, by } = keys?;
            if by > MOST_LAG {
                table.at("lag").problem(&name, "`by` must be at most 1,000");
            } else if aggregates.iter().any(|aggregate| aggregate.name == name) {
                table.at("lag").problem(&name, "an aggregate has the same name");
            }
            lags.push((name, field, by as u64));
        }
        if aggregates.is_empty() && lags.is_empty() {
            table.problem("aggregate", "give an aggregate, such as { n = \"count()\" }, or a `lag`");
            return None;
        }
        Some(Self::new(&aggregates, &lags, input))
    }

    /// Each of `lags` is a name, a field's path and a number of records.
    pub fn new(aggregates: &[Aggregate], lags: &[(String, String, u64)], input: &mut Input) -> Self {
        let alone = |aggregate: &Aggregate| Aggregates::new(vec![aggregate.clone()], false);
        let (mut sets, plain): (Vec<_>, Vec<_>) =
            aggregates.iter().cloned().partition(|it| alone(it).are_all_sets());
        sets.sort_by(|a, b| a.name.cmp(&b.name));
        let mut list = Vec::new();
        for aggregate in aggregates {
            let place_in = |list: &[Aggregate]| list.iter().position(|it| it.name == aggregate.name);
            let source = place_in(&sets).map(Source::Set).or(place_in(&plain).map(Source::Plain));
            list.extend(source.map(|source| Added {
                name: aggregate.name.clone(),
                label: label(&aggregate.name),
                source,
                column_type: aggregate.column_type(),
                setting: (format!("aggregate.{}", aggregate.name), aggregate.to_string()),
            }));
        }
        list.extend(lags.iter().map(|(name, path, by)| Added {
            name: name.clone(),
            label: label(name),
            source: Source::Lag(lags.iter().filter(|(other, ..)| other < name).count()),
            column_type: ColumnType::Any,
            setting: (format!("lag.{name}"), format!("{path} by {by}")),
        }));
        let lag = |(place, (name, path, by)): (_, (_, String, _))| Lag {
            field: input.field(&path),
            name,
            path,
            place,
            by,
        };
        let mut lags = Vec::from_iter((aggregates.len()..).zip(lags.iter().cloned()).map(lag));
        lags.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            plain: Aggregates::new(plain, false),
            sets: sets.iter().map(alone).collect(),
            lags,
            new_fields: NewFields::new(list.iter().map(|added| added.name.clone()).collect(), input),
            list,
        }
    }

    /// Tells the plan of the fields, and fixes the settings that the stored forms depend on.
    pub fn record_in(&self, shape: &mut Shape) {
        for Added { name, column_type, setting: (key, value), .. } in &self.list {
            shape.results.set(name, *column_type);
            shape.schema.fix(key, value);
        }
    }

    /// Whether they call a user's function.
    pub fn call_user(&self) -> bool {
        self.sets.iter().chain([&self.plain]).any(Aggregates::call_user)
    }
}

/// Reads what a record contributes to a frame: its accumulators, its value for each set, and for each lag. A record
/// is read when it arrives, so that a bad one never waits.
pub struct Contribution {
    /// That of the plain aggregates, and then those of the sets.
    pub readers: Vec<ArgumentReader>,
    accumulators: Accumulators,
    /// The stored form.
    pub bytes: Vec<u8>,
}

impl Contribution {
    pub fn new(outputs: &Outputs) -> Self {
        let readers = [&outputs.plain].into_iter().chain(&outputs.sets).map(Aggregates::reader).collect();
        Self { readers, accumulators: outputs.plain.accumulators(), bytes: Vec::new() }
    }

    #[inline]
    pub fn read(&mut self, row: Row<'_>, outputs: &Outputs) -> Result<(), String> {
        self.readers.iter_mut().try_for_each(|reader| reader.read(row))?;
        self.accumulators.clear();
        self.accumulators.add(&self.readers[0]);
        self.bytes.clear();
        self.accumulators.encode(&mut self.bytes);
        for member in self.readers[1..].iter().map(ArgumentReader::member) {
            put_bytes(member.as_ref().map_or(&[], |member| member.unpadded()), &mut self.bytes);
        }
        for lag in &outputs.lags {
            put_bytes(row.field(lag.field).unwrap_or(b"null"), &mut self.bytes);
        }
        Ok(())
    }
}
