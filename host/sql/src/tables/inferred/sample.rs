//! Reads the first records of a source, with the source's own code.

use std::sync::Arc;
use std::task::Waker;

use anyhow::{Context, Result, bail, ensure};
use wasmill_core::batch::Batch;
use wasmill_core::json::is_json;
use wasmill_core::manifest::Table;
use wasmill_core::plan::{Shape, Wanted};
use wasmill_core::registry::{NodeType, Registry};
use wasmill_core::retraction;
use wasmill_core::source::{Remaining, SourceFactory, SplitContext};

use super::stored::sql_type;
use super::tally::Tally;
use crate::scalar::Type;

/// How much text is read.
const SAMPLE_BYTES: usize = 8 << 20;
const BATCH_ROWS: usize = 1024;

/// What the first records of a source show.
pub struct Sample {
    pub columns: Vec<(String, Type)>,
    /// For a format with cells, each column's type as the source's key `columns` spells it.
    pub cells: Vec<(String, String)>,
    /// Whether they are all of its records.
    pub is_whole: bool,
    /// Whether one of them is marked as a retraction.
    pub updates: bool,
}

impl Sample {
    pub fn read(table: &Table<'_>, registry: &Registry) -> Result<Self> {
        let source = define(table, registry)?;
        let mut tally = Tally::default();
        let is_whole = count_records(table.name(), &*source, &mut tally)?;
        let updates = tally.remove(retraction::FIELD);
        let mut columns = tally.columns()?;

        let stored = source.stored_columns();
        for (name, kind) in stored.iter().filter(|(name, _)| name != retraction::FIELD) {
            let place = columns.iter().position(|column| column.0 == *name);
            let ty = sql_type(kind).or(place.map(|at| columns[at].1.clone())).unwrap_or(Type::STRING);
            match place {
                Some(at) => columns[at].1 = ty,
                None => columns.push((name.clone(), ty)),
            }
        }
        let mut cells = Vec::new();
        for line in if stored.is_empty() { source.columns()? } else { Vec::new() } {
            let Some((name, kind)) = line.rsplit_once(": ").filter(|it| it.0 != retraction::FIELD) else {
                continue;
            };
            let ty = columns.iter().find(|column| column.0 == name).map(|column| column.1.clone());
            // A column that the settings name may be in no record.
            columns.extend(ty.is_none().then(|| (name.to_owned(), Type::STRING)));
            let is_settled = ["number", "integer", "boolean", "time", "json"].contains(&kind);
            cells.push((name.to_owned(), if is_settled { kind } else { "text" }.to_owned()));
        }
        ensure!(
            !columns.is_empty(),
            "`{}` has no records with fields, so its columns are not known",
            table.name()
        );
        Ok(Self { columns, cells, is_whole, updates })
    }
}

/// An instance of the source that no job uses.
fn define(table: &Table<'_>, registry: &Registry) -> Result<Box<dyn SourceFactory>> {
    let document = table.detached();
    let copy = document.root();
    let source =
        NodeType::named(registry.sources, &copy).and_then(|it| (it.define)(&copy, &mut Shape::default()));
    // The keys that every source has are checked with the job.
    copy.ignore_rest();
    document.problems.check()?;
    let source = source.context("the source was refused with no reason given")?;
    source.want(Wanted::default());
    Ok(source)
}

/// Returns whether it came to the end of the input. Bad records are left for the job to report, unless there are no others.
fn count_records(name: &str, source: &dyn SourceFactory, tally: &mut Tally) -> Result<bool> {
    let cx = SplitContext {
        places: Arc::default(),
        waker: Waker::noop().clone(),
        times: None,
        metrics: Arc::default(),
        may_move: false,
    };
    let mut batch = Batch::default();
    let mut first_bad = None;
    let mut length = 0;
    let mut is_whole = true;
    for split in source.resume(name, Vec::new())? {
        let mut split = source.preview(&split.name, &cx)?;
        let mut remaining = Remaining::More;
        while remaining == Remaining::More && length < SAMPLE_BYTES {
            remaining = split.read(&mut batch, BATCH_ROWS)?;
            for row in batch.rows() {
                length += row.value.len();
                if is_json(row.value) {
                    tally.count(row.value.trim_ascii());
                } else {
                    first_bad.get_or_insert_with(|| "it is not valid JSON".to_owned());
                }
            }
            for bad in std::mem::take(&mut batch.bad) {
                length += bad.raw.len();
                first_bad.get_or_insert(bad.cause);
            }
            batch.clear();
        }
        is_whole &= remaining == Remaining::End;
    }
    match first_bad {
        Some(cause) if tally.is_empty() => bail!("the first record of `{name}` cannot be read: {cause}"),
        _ => Ok(is_whole),
    }
}
