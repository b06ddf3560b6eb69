//! The one schema of a Parquet sink, which all its writers share.
//!
//! Until it is settled, each record widens a sample. From then on, each is checked against it.

use std::sync::{Arc, Once, OnceLock};

use parking_lot::Mutex;
use wasmill_core::column::{Column, ColumnType, ColumnTypes};
use wasmill_core::{retraction, warn};

use super::sample::{self, Seen};
use crate::write::Settings;
use crate::write::cells::{Cells, check_width};
use crate::write::schema::{DataType, Fields, Misfit, Schema, entry, try_members};

/// The schema of a sink's files, which its writers settle together.
pub struct SharedSchema {
    sink: String,
    sample: Mutex<Fields<Seen>>,
    settled: OnceLock<Arc<Schema>>,
    /// The fields that operators set and that `columns` gives no type.
    computed: Fields<ColumnType>,
    /// Whether a column must be added for the mark of retractions, which come only later.
    needs_mark: bool,
    source_types: Option<Arc<dyn ColumnTypes>>,
    warning: Once,
}

impl SharedSchema {
    /// `earlier` is the schema of the files that the sink has written, as [`Settings::continued`] gives it.
    pub fn new(settings: &Settings, earlier: Option<Schema>) -> Self {
        let upstream = settings.upstream();
        let computed = upstream.fields.iter().filter(|field| settings.infers(&field.name));
        let computed: Fields<_> = computed.map(|field| (field.name.clone(), field.kind)).collect();
        let seen = |Column { name, kind }: &Column| {
            (
                name.clone(),
                computed.get(name).map_or_else(|| Seen::declared(*kind), |&kind| Seen::computed(kind)),
            )
        };
        Self {
            sink: settings.sink.clone(),
            sample: Mutex::new(settings.columns.iter().map(seen).collect()),
            settled: earlier.map(Arc::new).map_or_else(OnceLock::new, OnceLock::from),
            computed,
            needs_mark: upstream.has_retractions && settings.columns.is_empty(),
            source_types: upstream.source_types.clone(),
            warning: Once::new(),
        }
    }

    /// The schema, once it is settled.
    pub fn get(&self) -> Option<&Arc<Schema>> {
        self.settled.get()
    }

    /// Settles the schema on the records so far, unless that has been done. If they `are_all`, it
    /// leaves no room for others.
    pub fn settle(&self, are_all: bool) -> &Arc<Schema> {
        let mut sample = self.sample.lock();
        self.settled.get_or_init(|| {
            for (name, seen) in sample.iter_mut() {
                // A source may have seen values further on in a column that has had only nulls here.
                if let (Seen::Nothing(_), Some(source)) = (&*seen, &self.source_types)
                    && let Some(kind) = source.plain_type(name)
                {
                    *seen = Seen::declared(kind);
                }
                if seen.is_rounded() {
                    self.warn_of_rounding(name);
                }
            }
            let mut schema = sample::schema(&sample, are_all);
            if self.needs_mark {
                entry(&mut schema.0, retraction::FIELD, || DataType::Boolean);
            }
            Arc::new(schema)
        })
    }

    /// Makes sure that the schema holds a JSON object, or says why it cannot. `declared` finds the
    /// columns, if the manifest lists them.
    pub(super) fn admit(&self, record: &[u8], declared: Option<&mut Cells>) -> Result<(), String> {
        if self.get().is_none() {
            let mut sample = self.sample.lock();
            // Another writer may have settled it while this one waited.
            if self.get().is_none() {
                return self.widen(&mut sample, record, declared);
            }
        }
        let schema = self.settled.wait();
        let check = |name: &str, value: &[u8]| {
            schema.check(name, value).or_else(|misfit| {
                // Exact arithmetic on doubles, and division, give digits without end.
                let kind = self.computed.get(name).and(schema.0.get(name));
                kind.filter(|kind| kind.approximates(value))
                    .map(|_| self.warn_of_rounding(name))
                    .ok_or(misfit)
            })
        };
        each_value(record, declared, check).map_err(|misfit| {
            format!("{misfit}; all files of a sink have one schema, so to change it, set `columns` and a new `path`")
        })
    }

    fn widen(
        &self,
        sample: &mut Fields<Seen>,
        record: &[u8],
        declared: Option<&mut Cells>,
    ) -> Result<(), String> {
        let known = sample.len();
        let first =
            |name: &str| self.computed.get(name).map_or_else(Seen::default, |&kind| Seen::computed(kind));
        each_value(record, declared, |name, value| entry(sample, name, || first(name)).add(value, 0))
            .map_err(Misfit::with_advice)
            .and_then(|()| if sample.len() > known { check_width(sample.len()) } else { Ok(()) })
            .inspect_err(|_| sample.truncate(known))
    }

    fn warn_of_rounding(&self, name: &str) {
        self.warning.call_once(|| {
            warn!("sink `{}`: some results, such as in `{name}`, have more digits than their column, and are rounded to \
                 fit; a type in `columns` never rounds",
                self.sink);
        });
    }
}

fn each_value(
    record: &[u8],
    declared: Option<&mut Cells>,
    visit: impl FnMut(&str, &[u8]) -> Result<(), Misfit>,
) -> Result<(), Misfit> {
    match declared {
        Some(cells) => cells.try_each(record, visit),
        None => try_members(record, visit),
    }
}
