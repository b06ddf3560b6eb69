//! Makes the records and the ids of a table's rows.

use wasmill_core::json::{Scanner, label, write_string};
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_formats::read::oversized;
use xxhash_rust::xxh3::xxh3_128;

use super::change::{RowId, TableId};
use super::forms::Form;
use super::pgoutput::Value;
use super::spec::Spec;

/// A column that the records have.
struct Field {
    name: String,
    /// A comma, its name and a colon.
    label: Vec<u8>,
    /// Its place in a tuple.
    at: usize,
    form: Form,
}

/// Where the columns are in a table's tuples.
pub struct Layout {
    /// The place of the table in the source's list.
    pub table: usize,
    width: usize,
    fields: Vec<Field>,
    /// The places of the key's columns. `None` stands for one that the tuples lack.
    key: Vec<Option<usize>>,
    /// The member that names the table, if there is one.
    metadata: Vec<u8>,
    /// Checks the records, if they may nest.
    scanner: Option<Scanner>,
    hashed: Vec<u8>,
}

/// The id of the table at this place in the source's list.
pub fn table_id(table: usize) -> TableId {
    (table as u16).to_be_bytes()
}

/// A comma, and the start of a member.
pub fn next_label(name: &str) -> Vec<u8> {
    [&b","[..], &label(name)].concat()
}

impl Layout {
    /// For tuples that have these `columns`, of a table with this `key`.
    pub fn new(spec: &Spec, table: usize, key: &[String], columns: &[(String, Form)]) -> Self {
        let find = |name: &String| columns.iter().position(|(column, _)| column == name);
        let places: Vec<_> = match &spec.selection.columns[..] {
            [] => (0..columns.len()).collect(),
            names => names.iter().filter_map(find).collect(),
        };
        let field = |at: usize| {
            let (name, form) = columns[at].clone();
            Field { label: next_label(&name), name, at, form }
        };
        let fields = Vec::from_iter(places.into_iter().map(field));
        let mut metadata = Vec::new();
        if let Some(name) = &spec.metadata.table {
            metadata = next_label(name);
            write_string(&spec.places[table].name(), &mut metadata);
        }
        let scanner = fields.iter().any(|field| field.form.nests()).then(|| Scanner::new::<&str>(&[]));
        let key = key.iter().map(find).collect();
        Self { table, width: columns.len(), fields, key, metadata, scanner, hashed: Vec::new() }
    }

    /// Whether the table has a key.
    pub fn has_key(&self) -> bool {
        !self.key.is_empty()
    }

    /// The id of a row, unless the tuple lacks what that takes.
    pub fn id(&mut self, tuple: &[Value<'_>]) -> Option<RowId> {
        if tuple.len() != self.width {
            return None;
        }
        self.hashed.clear();
        let mut add = |text: &[u8]| [text, b"\0"].iter().for_each(|part| self.hashed.extend(*part));
        for &at in &self.key {
            add(tuple[at?].text()?);
        }
        // Nulls are left out, so that a row keeps its id when the table gains a column.
        for field in self.fields.iter().filter(|it| self.key.is_empty() && tuple[it.at] != Value::Null) {
            add(&field.label);
            add(tuple[field.at].text()?);
        }
        Some(RowId {
            table: table_id(self.table),
            hash: xxh3_128(&self.hashed).to_be_bytes(),
            is_key: self.has_key(),
        })
    }

    /// The fields that a tuple with an [id](Layout::id) leaves as they were.
    pub fn unchanged(&self, tuple: &[Value<'_>]) -> Vec<String> {
        let unchanged = self.fields.iter().filter(|field| tuple[field.at] == Value::Unchanged);
        unchanged.map(|field| field.name.clone()).collect()
    }

    /// Appends the members of such a tuple's record, each after a comma. An error makes it a bad record.
    pub fn write(&self, tuple: &[Value<'_>], out: &mut Vec<u8>) -> Result<(), String> {
        for Field { name, label, at, form } in &self.fields {
            out.extend(label);
            match tuple[*at].text().map(std::str::from_utf8) {
                None => out.extend(b"null"),
                // Base64 is shorter than the hexadecimal digits that it is made from.
                Some(Ok(text)) if text.len() > 2 * MAX_RECORD_BYTES => return Err(oversized()),
                Some(Ok(text)) => form.write(text, out),
                Some(Err(_)) => return Err(format!("the column `{name}` is not UTF-8 text")),
            }
            if out.len() >= MAX_RECORD_BYTES {
                return Err(oversized());
            }
        }
        out.extend(&self.metadata);
        Ok(())
    }

    /// Refuses a record whose JSON the server takes and the job does not.
    pub fn check(&mut self, record: &[u8]) -> Result<(), String> {
        self.scanner
            .as_mut()
            .map_or(Ok(()), |it| it.scan(record).map(drop).map_err(|error| error.to_string()))
    }
}
