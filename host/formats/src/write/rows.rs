//! Stages records as the rows of a table.

use std::collections::HashSet;

use wasmill_core::batch::{Row, RowKind};
use wasmill_core::column::{Column, ColumnType};
use wasmill_core::json::members;
use wasmill_core::message::excerpt;
use wasmill_core::{retraction, warn};

use super::Settings;
use super::cells::Cells;
use super::schema::{DataType, Schema};
use super::times::Times;
use crate::JsonLines;

/// Does the checks that all tables share.
pub struct RowStager {
    sink: String,
    json: JsonLines,
    times: Times,
    /// Finds the columns, if the manifest lists them.
    pub declared: Option<Cells>,
    /// The fields that those use. A path such as `user.id` uses the field `user`.
    used: HashSet<String>,
    has_warned: bool,
}

impl RowStager {
    /// `other_times` hold times although `columns` does not say so.
    pub fn new<'a>(settings: &'a Settings, other_times: impl Iterator<Item = &'a Column>) -> Self {
        let names: Vec<_> = settings.columns.iter().map(|column| column.name.clone()).collect();
        let used = names.iter().flat_map(|name| [Some(name.as_str()), name.split('.').next()]);
        let times =
            settings.columns.iter().filter(|it| matches!(it.kind, ColumnType::Time | ColumnType::Date));
        Self {
            sink: settings.sink.clone(),
            json: JsonLines::of(settings.upstream()),
            times: Times::new(times.chain(other_times).cloned().collect(), settings.upstream()),
            used: used.flatten().map(str::to_owned).collect(),
            declared: (!names.is_empty()).then(|| Cells::new(names, true)),
            has_warned: false,
        }
    }

    /// Appends `row` as a line of JSON, provided that `admit` finds room for it in the columns. That sees its times
    /// in RFC 3339, and with `normalises_times` they are staged so too.
    pub fn stage(
        &mut self,
        row: Row<'_>,
        staged: &mut Vec<u8>,
        normalises_times: bool,
        admit: impl FnOnce(&[u8], Option<&mut Cells>) -> Result<(), String>,
    ) -> Result<(), String> {
        let start = staged.len();
        self.json.write(row, staged)?;
        let admitted = self.check(&staged[start..]).and_then(|()| {
            let normalised = self.times.rewrite(&staged[start..], row.header.time)?;
            if let Some(record) = normalised.filter(|_| normalises_times) {
                staged.truncate(start);
                staged.extend_from_slice(record);
            }
            admit(normalised.unwrap_or(&staged[start..]), self.declared.as_mut())
        });
        admitted.inspect_err(|_| staged.truncate(start))
    }

    /// Whether a row that fits `schema` exactly needs nothing else from [`RowStager::stage`], given that it is an
    /// [object](RowStager::is_object).
    pub fn is_idle_under(&self, schema: &Schema) -> bool {
        let is_time = |path| matches!(schema.type_at(path), Some(DataType::Timestamp(_)));
        self.declared.is_none() && self.times.paths().all(is_time)
    }

    /// Whether `row` is a record that starts with a member, and is valid.
    #[inline]
    pub fn is_object(&mut self, row: Row<'_>) -> bool {
        row.header.kind != RowKind::Retract
            && row.value.starts_with(b"{\"")
            && self.json.check(row.value).is_ok()
    }

    /// Refuses what is no row, and a retraction that would lose its mark. It warns of the first other field that
    /// `columns` leaves out.
    fn check(&mut self, record: &[u8]) -> Result<(), String> {
        if !record.starts_with(b"{") || record[1..].trim_ascii_start().starts_with(b"}") {
            return Err("a row of a table must be a JSON object with at least one field".to_owned());
        }
        if self.declared.is_some() && retraction::is_marked(record) && !self.used.contains(retraction::FIELD)
        {
            return Err(format!("it is a retraction, which needs `{}` in `columns`", retraction::FIELD));
        }
        if self.declared.is_some() && !self.has_warned {
            _ = members(record, |name, _| {
                if !self.used.contains(&*name) && !std::mem::replace(&mut self.has_warned, true) {
                    let name = excerpt(name.as_bytes());
                    warn!(
                        "sink `{}`: fields that `columns` lacks, such as `{name}`, are not written",
                        self.sink
                    );
                }
            });
        }
        Ok(())
    }
}
