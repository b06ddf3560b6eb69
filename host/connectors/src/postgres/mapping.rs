//! Maps a record's fields to a table's columns, and builds the statements that write them.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use anyhow::anyhow;
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use wasmill_core::batch::{Row, RowKind};
use wasmill_core::json::{Scanner, members, missing_field};
use wasmill_core::message::{excerpt, suggestion};
use wasmill_core::plan::Upstream;
use wasmill_core::retry::Failure;
use wasmill_core::warn;

use super::catalog::{Column, ColumnPaths, Place, Relation, list, quoted};
use super::server::Session;
use super::values::Zones;

/// Records may have any number of names, and the log must not fill with them.
const MOST_WARNINGS: usize = 20;

/// For each column of a [`Mapping`], the JSON text of a record's field, if it has that field.
pub type Values<'a> = Vec<Option<&'a [u8]>>;

/// The numbers of the columns for which a record has fields.
pub fn given(values: &Values<'_>) -> Vec<usize> {
    (0..values.len()).filter(|&number| values[number].is_some()).collect()
}

/// The table that a sink writes to.
pub struct Destination {
    pub place: Place,
    sink: String,
    /// Each column and its field. Left out, fields go to the columns of their names.
    columns: Option<ColumnPaths>,
    key: Vec<String>,
    zones: OnceLock<Arc<Zones>>,
    /// As the latest connection found it.
    mapping: RwLock<Option<Arc<Mapping>>>,
    /// The fields with no column that the user has been told of.
    ignored: RwLock<BTreeSet<String>>,
}

/// The columns that are written.
pub struct Mapping {
    pub relation: Relation,
    /// The table's other columns, which no record can fill.
    pub unmapped: Vec<Column>,
    zones: Arc<Zones>,
    /// The numbers of the key's columns.
    pub key: Vec<usize>,
    /// The path of each column's field.
    paths: Vec<String>,
    finder: Finder,
}

enum Finder {
    ByName(HashMap<String, usize>),
    ByPath(Mutex<Scanner>),
}

impl Destination {
    pub fn new(place: Place, sink: &str, columns: Option<ColumnPaths>, key: Vec<String>) -> Self {
        let (zones, mapping, ignored) = Default::default();
        Self { place, sink: sink.to_owned(), columns, key, zones, mapping, ignored }
    }

    /// Notes the zones in which the job reads the records.
    pub fn note_upstream(&self, upstream: &Upstream) {
        self.zones.get_or_init(|| Arc::new(Zones::new(upstream)));
    }

    /// Connects, and reads the table's columns anew.
    pub fn open(&self) -> Result<(Session, Arc<Mapping>), Failure> {
        let (session, mut relation) = self.place.connect()?;
        let mut unmapped = relation.columns.clone();
        let (paths, finder);
        if let Some(ColumnPaths(pairs)) = &self.columns {
            let chosen =
                pairs.iter().map(|(name, _)| Ok(relation.columns[relation.find(name, "columns")?].clone()));
            relation.columns = chosen.collect::<Result<_, Failure>>()?;
            paths = pairs.iter().map(|(_, path)| path.clone()).collect::<Vec<_>>();
            finder = Finder::ByPath(Mutex::new(Scanner::new(&paths)));
        } else {
            relation.columns.retain(|column| !column.is_generated || self.key.contains(&column.name));
            paths = relation.columns.iter().map(|column| column.name.clone()).collect();
            finder = Finder::ByName(paths.iter().cloned().zip(0..).collect());
        }
        if paths.is_empty() {
            return Err(Failure::Fatal(anyhow!("the table has no column that can be written")));
        }
        let key = self.key.iter().map(|name| relation.find(name, "key")).collect::<Result<_, _>>()?;
        unmapped.retain(|column| relation.columns.iter().all(|mapped| mapped.name != column.name));
        let zones = self.zones.get().cloned().unwrap_or_default();
        let mapping = Arc::new(Mapping { relation, unmapped, zones, key, paths, finder });
        *self.mapping.write() = Some(mapping.clone());
        Ok((session, mapping))
    }

    /// Says why the table will never take `row`, as far as can be told without the server.
    pub fn check_record(&self, row: Row<'_>) -> Result<(), String> {
        let record = row.value;
        let mapping = self.mapping.read().clone().ok_or("the sink has not connected")?;
        let is_deletion = row.header.kind == RowKind::Retract;
        let values = mapping.values(record, |name| {
            if !is_deletion {
                self.note_ignored(name, &mapping);
            }
        })?;
        if values.iter().all(Option::is_none) {
            let lack = missing_field(&mapping.paths[0], record);
            return Err(format!("none of its fields has a column ({lack}); pair them in `columns`"));
        }
        for (number, (column, value)) in mapping.relation.columns.iter().zip(values).enumerate() {
            let Column { name, full_type, .. } = column;
            let path = &mapping.paths[number];
            let is_key = mapping.key.contains(&number);
            match value {
                // A deletion needs only the key.
                _ if is_deletion && !is_key => {}
                None if is_key || !(column.is_nullable || column.has_default) => {
                    return Err(format!("column `{name}` needs a value: {}", missing_field(path, record)));
                }
                Some(b"null") if is_key || !column.is_nullable => {
                    return Err(format!("column `{name}` needs a value, and `{path}` is null"));
                }
                None | Some(b"null") => {}
                Some(value) => {
                    column.kind.check(value, &mapping.zones, row.header.origin).map_err(|expected| {
                        format!(
                            "`{path}` does not fit column `{name}`, which is {full_type}: expected {expected}"
                        )
                    })?
                }
            }
        }
        Ok(())
    }

    fn note_ignored(&self, field: &str, mapping: &Mapping) {
        let is_new = |ignored: &BTreeSet<String>| ignored.len() < MOST_WARNINGS && !ignored.contains(field);
        // A changelog's own field says nothing that the table does not.
        if field == "change"
            || !is_new(&self.ignored.read())
            || !self.ignored.write().insert(field.to_owned())
        {
            return;
        }
        let message = format!(
            "sink `{}` leaves out the field `{field}`, which has no column{} (with `columns` set, this is not \
             reported)",
            self.sink,
            suggestion(field, &mapping.paths)
        );
        warn!("{}", excerpt(message.as_bytes()));
    }
}

impl Mapping {
    /// Finds the fields of a record. `ignored` is told of those that have no column.
    pub fn values<'a>(&self, record: &'a [u8], mut ignored: impl FnMut(&str)) -> Result<Values<'a>, String> {
        let numbers = match &self.finder {
            Finder::ByName(numbers) => numbers,
            Finder::ByPath(scanner) => {
                let scanner = &mut *scanner.lock();
                let spans = scanner.scan(record).map_err(|error| error.to_string())?;
                return Ok(spans.iter().map(|span| span.of(record)).collect());
            }
        };
        let mut values = vec![None; self.paths.len()];
        members(record, |name, value| {
            if let Some(&number) = numbers.get(&*name) {
                values[number] = Some(value);
                return;
            }
            // PostgreSQL turns a name to lower case unless it was quoted.
            match numbers.get(&name.to_ascii_lowercase()) {
                Some(&number) if values[number].is_none() => values[number] = Some(value),
                _ => ignored(&name),
            }
        })
        .map_err(|_| "the record is not a JSON object")?;
        Ok(values)
    }

    /// Like [`Mapping::values`], for a record that has been checked.
    pub fn read<'a>(&self, record: &'a [u8]) -> Result<Values<'a>, Failure> {
        self.values(record, |_| {}).map_err(|cause| Failure::Refused(anyhow!(cause)))
    }

    pub fn column_name(&self, number: usize) -> String {
        quoted(&self.relation.columns[number].name)
    }

    /// The columns that the server fills when a row is inserted with only the columns of these numbers.
    pub fn left_out<'a>(&'a self, numbers: &'a [usize]) -> impl Iterator<Item = &'a Column> {
        let mapped = self.relation.columns.iter().enumerate().filter(|(number, _)| !numbers.contains(number));
        mapped.map(|(_, column)| column).chain(&self.unmapped)
    }

    /// The rows in the parameter `$1` as a table `r`, with the columns of these numbers.
    pub fn unpacking(&self, numbers: &[usize]) -> String {
        let types =
            numbers.iter().map(|&number| format!("c{number} {}", self.relation.columns[number].full_type));
        format!("json_to_recordset($1::json) AS r({})", list(types))
    }

    /// The statement that inserts those columns of those rows.
    pub fn insertion(&self, numbers: &[usize]) -> String {
        let names = list(numbers.iter().map(|&number| self.column_name(number)));
        format!("INSERT INTO {} ({names}) SELECT * FROM {}", self.relation.name, self.unpacking(numbers))
    }

    /// The parameter that holds the columns of these numbers of `rows`.
    pub fn pack<'a>(&self, numbers: &[usize], rows: impl IntoIterator<Item = &'a Values<'a>>) -> String {
        let mut json = vec![b'['];
        let mut digits = itoa::Buffer::new();
        for values in rows {
            json.push(b'{');
            for (number, value) in numbers.iter().filter_map(|&number| Some((number, values[number]?))) {
                json.extend_from_slice(b"\"c");
                json.extend_from_slice(digits.format(number).as_bytes());
                json.extend_from_slice(b"\":");
                let kind = &self.relation.columns[number].kind;
                kind.write(value, self.key.contains(&number), &self.zones, &mut json);
                json.push(b',');
            }
            json.pop_if(|last| *last == b',');
            json.extend_from_slice(b"},");
        }
        json.pop_if(|last| *last == b',');
        json.push(b']');
        String::from_utf8_lossy(&json).into_owned()
    }
}
