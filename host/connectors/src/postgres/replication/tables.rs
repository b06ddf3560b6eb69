//! Reads from the catalog what replication needs to know of the followed tables, and refuses those that it cannot follow.

use std::hash::{Hash, Hasher};

use tokio_postgres::types::{Oid, Type};
use wasmill_core::message::{alternatives, excerpt};
use wasmill_core::retry::Failure;
use xxhash_rust::xxh3::Xxh3;

use super::forms::Form;
use super::publication;
use super::spec::{Spec, refusal};
use crate::postgres::catalog::Place;
use crate::postgres::server::Session;

const TABLE: &str = "\
    SELECT c.oid, format('%I.%I', n.nspname, c.relname), c.relkind IN ('r', 'p') AND c.relpersistence = 'p', \
           c.relispartition, c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid), \
           ARRAY(SELECT a.attname::text FROM pg_index i JOIN pg_attribute a ON a.attrelid = c.oid \
                 WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid \
                 AND a.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1]) \
                 AND CASE WHEN c.relreplident = 'i' AND c.relkind = 'r' THEN i.indisreplident ELSE i.indisprimary END \
                 ORDER BY a.attnum) \
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass($1)";
/// The table itself, or its partitions. Unlike `pg_partition_tree`, this waits for no lock.
const LEAVES: &str = "\
    WITH RECURSIVE tree(oid) AS (SELECT $1::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = oid) \
    SELECT c.oid, format('%I.%I', n.nspname, c.relname), c.relreplident::text, c.relfilenode \
    FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace \
    WHERE c.relkind <> 'p' ORDER BY 1";
const COLUMNS: &str = "\
    SELECT attname::text, atttypid, attnum, attgenerated::text, xmin::text FROM pg_attribute \
    WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

/// A column of a table.
#[derive(Hash)]
pub struct Column {
    pub name: String,
    pub kind: Oid,
    pub number: i16,
    /// Empty, or `s` if it is generated and stored, or `v` if it is virtual.
    pub generated: String,
    /// Changes whenever the column is altered.
    version: String,
    pub form: Form,
}

/// A table that can be followed.
#[derive(Hash)]
pub struct Table {
    pub oid: Oid,
    /// Its name and its schema's, as SQL.
    pub name: String,
    /// The columns that tell its rows apart. With none, every change brings the whole old row.
    pub key: Vec<String>,
    /// In a [`Catalog`], those that are published and are selected or in the key.
    pub columns: Vec<Column>,
    /// The tables that hold its rows.
    pub leaves: Vec<Oid>,
    /// The files of its partitions. The stream says nothing when one is attached, dropped or truncated.
    partition_files: Vec<Oid>,
}

impl Table {
    /// Reads it, whether it is published or not.
    pub fn read(session: &Session, place: &Place, spec: &Spec) -> Result<Self, Failure> {
        let row = session.query(TABLE, &[&place.sql_name()])?.pop().ok_or_else(|| place.missing(session))?;
        let objections = [
            (
                !row.get::<_, bool>(2),
                "only a logged table has changes to follow, and no view or unlogged table",
            ),
            (row.get(3), "it is a partition; follow the partitioned table"),
            (row.get(4), "other tables inherit from it, and their changes would be missed"),
        ];
        if let Some((_, why)) = objections.iter().find(|(applies, _)| *applies) {
            return Err(refusal((*why).to_owned()));
        }
        let oid: Oid = row.get(0);
        let column = |row: &tokio_postgres::Row| {
            let (name, kind) = (row.get(0), row.get(1));
            let form = spec.form(session, kind)?;
            Ok(Column { name, kind, number: row.get(2), generated: row.get(3), version: row.get(4), form })
        };
        let columns = session.query(COLUMNS, &[&oid.to_string()])?;
        let columns = columns.iter().map(column).collect::<Result<_, Failure>>()?;
        let (leaves, partition_files) = Default::default();
        let mut table = Self { oid, name: row.get(1), key: row.get(5), columns, leaves, partition_files };
        for leaf in session.query(LEAVES, &[&oid.to_string()])? {
            let is_partition = leaf.get::<_, Oid>(0) != oid;
            table.check_identity(leaf.get(1), leaf.get(2), is_partition)?;
            table.leaves.push(leaf.get(0));
            table.partition_files.extend(is_partition.then(|| leaf.get::<_, Oid>(3)));
        }
        table.check_names(spec, "the table has no")?;
        Ok(table)
    }

    /// A table that fails this must never be published, since the server would then refuse its updates and deletes.
    fn check_identity(&self, leaf: &str, identity: &str, is_partition: bool) -> Result<(), Failure> {
        let leaf = excerpt(leaf.as_bytes());
        match identity {
            "f" if self.columns.iter().any(|column| column.generated == "v") => Err(refusal(format!(
                "{leaf} has a virtual column, so its replica identity cannot be FULL; give it a primary key, and run \
                 `ALTER TABLE {leaf} REPLICA IDENTITY DEFAULT`"
            ))),
            "f" => Ok(()),
            "d" if !self.key.is_empty() => Ok(()),
            "i" if !self.key.is_empty() && !is_partition => Ok(()),
            _ => Err(refusal(format!(
                "{leaf} has no replica identity by which its updates and deletes name a row; give it a primary key \
                 with `REPLICA IDENTITY DEFAULT`, or run `ALTER TABLE {leaf} REPLICA IDENTITY FULL`"
            ))),
        }
    }

    /// Checks that it has the columns that the source needs. `lacks` starts the message about one that it has not.
    fn check_names(&self, spec: &Spec, lacks: &str) -> Result<(), Failure> {
        let names = Vec::from_iter(self.columns.iter().map(|column| &column.name));
        let mut needed = spec.selection.columns.iter().chain(&spec.order).chain(&self.key);
        let why = if let Some(name) = needed.find(|name| !names.contains(name)) {
            format!("{lacks} column `{name}`{}", alternatives(name, &names))
        } else if let Some(name) = spec.metadata.fields().find(|it| spec.selects(it) && names.contains(it)) {
            format!("`metadata`: `{name}` is a column too")
        } else if self.key.is_empty() && spec.metadata.time.is_some() {
            "a row's commit time needs a primary key, to be found again".to_owned()
        } else {
            return Ok(());
        };
        Err(refusal(excerpt(why.as_bytes())))
    }
}

impl Spec {
    /// How the source writes a column of this type.
    pub fn form(&self, session: &Session, kind: Oid) -> Result<Form, Failure> {
        let is_base64 =
            self.selection.base64 && !self.selection.columns.is_empty() && kind == Type::BYTEA.oid();
        if is_base64 { Ok(Form::Base64) } else { Form::of(session, kind) }
    }

    /// What `read` gives for each table, with the table's name in a failure.
    pub fn each_table<T>(&self, read: impl Fn(&Place) -> Result<T, Failure>) -> Result<Vec<T>, Failure> {
        self.places
            .iter()
            .map(|place| read(place).map_err(|failure| failure.context(place.label())))
            .collect()
    }
}

/// The followed tables as they are now.
pub struct Catalog {
    /// In the order of the manifest.
    pub tables: Vec<Table>,
    /// Changes whenever rows may have changed with no word in the stream, as when a column is added with a default.
    pub version: u64,
}

impl Catalog {
    /// Reads the tables, which must be published.
    pub fn read(session: &Session, spec: &Spec) -> Result<Self, Failure> {
        let tables = spec.each_table(|place| {
            let mut table = Table::read(session, place, spec)?;
            let published = publication::of_table(session, spec, table.oid)?;
            table.columns.retain(|column| published.has(column.number, &column.generated));
            table.check_names(spec, "the server does not publish the")?;
            table.columns.retain(|column| spec.selects(&column.name) || table.key.contains(&column.name));
            Ok((table, published))
        })?;
        let mut hasher = Xxh3::new();
        (&tables, &spec.selection.columns, &spec.metadata).hash(&mut hasher);
        Ok(Self { version: hasher.finish(), tables: tables.into_iter().map(|(table, _)| table).collect() })
    }
}
