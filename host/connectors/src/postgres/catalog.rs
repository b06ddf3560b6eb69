//! Reads a table's name and columns from PostgreSQL's catalog.

use std::sync::Arc;

use anyhow::anyhow;
use itertools::Itertools;
use wasmill_core::manifest::{Json, Named, Setting, Table, ValueOr, schema};
use wasmill_core::message::{alternatives, excerpt, suggestion};
use wasmill_core::retry::Failure;

use super::server::{Endpoint, Session};
use super::values::Kind;
use crate::base::remote::Login;

/// `name` as an SQL identifier, whatever it holds.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The items, with commas between them.
pub fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().join(", ")
}

/// Columns, each with the path of its field. A manifest gives names, or a table of names and paths.
pub struct ColumnPaths(pub Vec<(String, String)>);

impl Setting for ColumnPaths {
    fn schema() -> Json {
        schema::any_of([Vec::<String>::schema(), schema::with(Named::<String>::schema(), "minProperties", 1)])
    }

    fn read(table: &Table<'_>, key: &str) -> Option<Self> {
        match ValueOr::<Vec<String>, Named<String>>::read(table, key)? {
            ValueOr::Value(names) => {
                Some(Self(names.into_iter().unique().map(|name| (name.clone(), name)).collect()))
            }
            ValueOr::Table(Named(pairs)) => {
                if pairs.is_empty() {
                    table.problem(key, "the table is empty");
                }
                pairs.into_iter().map(|(name, path)| Some((name, path?))).collect::<Option<_>>().map(Self)
            }
        }
    }
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    /// Its type as SQL, such as `character varying(8)`.
    pub full_type: String,
    /// The same with no limit on length or precision.
    pub bare_type: String,
    pub kind: Kind,
    pub is_nullable: bool,
    /// Whether the server may fill it in when a row leaves it out.
    pub has_default: bool,
    pub is_generated: bool,
    /// Its default as SQL, if it has one that is no identity.
    pub default: Option<String>,
    /// Whether its default may use up a value of a sequence.
    pub is_serial: bool,
    /// Whether it is computed from other columns.
    pub is_computed: bool,
}

/// A table as it was when a connection was made.
pub struct Relation {
    pub schema: String,
    /// Its name and its schema's, as SQL.
    pub name: String,
    pub columns: Vec<Column>,
}

impl Relation {
    /// The number of the column that the manifest names under `key`.
    pub fn find(&self, name: &str, key: &str) -> Result<usize, Failure> {
        let names: Vec<_> = self.columns.iter().map(|column| &column.name).collect();
        names.iter().position(|known| *known == name).ok_or_else(|| {
            let message = format!("`{key}`: the table has no column `{name}`{}", alternatives(name, &names));
            Failure::Fatal(anyhow!(excerpt(message.as_bytes())))
        })
    }
}

/// The keys that say what is read of a row.
#[derive(Setting)]
pub struct Selection {
    /// The only columns of `table` to fetch.
    pub columns: Vec<String>,
    /// Gives a `bytea` among `columns` in Base64, and not as `\x` and hexadecimal digits.
    pub base64: bool,
}

impl Selection {
    /// The list of a `SELECT` from `relation`, which is called `t`.
    pub fn to_sql(&self, relation: &Relation) -> Result<String, Failure> {
        let item = |name: &String| {
            let (column, name) = (&relation.columns[relation.find(name, "columns")?], quoted(name));
            Ok(match self.base64 && column.bare_type == "bytea" {
                true => format!("translate(encode(t.{name}, 'base64'), chr(10), '') AS {name}"),
                false => format!("t.{name}"),
            })
        };
        let items: Vec<_> = self.columns.iter().map(item).collect::<Result<_, Failure>>()?;
        Ok(if items.is_empty() { "t.*".to_owned() } else { list(items) })
    }
}

#[derive(Setting)]
pub struct PlaceSettings {
    #[setting(flatten)]
    login: Login,
    /// With this, `table` is taken whole, dots and all.
    schema: Option<String>,
    /// A table of PostgreSQL, such as `orders` or `sales.orders`. It must exist.
    #[setting(required)]
    table: Option<String>,
}

impl PlaceSettings {
    pub fn check(self, table: &Table<'_>) -> Option<Place> {
        let endpoint = Endpoint::new(self.login, table);
        Place::new(endpoint.map(Arc::new), self.schema, self.table?, table)
    }
}

/// A table, and its server.
pub struct Place {
    pub endpoint: Arc<Endpoint>,
    schema: Option<String>,
    table: String,
}

const COLUMNS: &str = "\
    SELECT n.nspname::text, a.attname::text, format_type(a.atttypid, a.atttypmod), format_type(a.atttypid, -1), \
           coalesce(nullif(t.typbasetype, 0), t.oid), a.atttypmod, \
           (SELECT array_agg(e.enumlabel::text ORDER BY e.enumsortorder) FROM pg_enum e WHERE e.enumtypid = t.oid), \
           NOT a.attnotnull OR filled.by_trigger, \
           a.atthasdef OR a.attidentity <> '' OR t.typtype = 'd' OR c.relkind = 'v', \
           a.attgenerated <> '' OR a.attidentity = 'a', given.default_sql, \
           a.attidentity <> '' OR c.relkind = 'v' OR coalesce(given.default_sql LIKE '%nextval(%', false) \
               OR EXISTS (SELECT FROM pg_depend p WHERE p.classid = 'pg_attrdef'::regclass AND p.objid = d.oid \
                          AND p.refclassid = 'pg_proc'::regclass), \
           a.attgenerated <> '' \
    FROM pg_class c \
    JOIN pg_namespace n ON n.oid = c.relnamespace \
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped \
    JOIN pg_type t ON t.oid = a.atttypid \
    LEFT JOIN pg_attrdef d ON d.adrelid = c.oid AND d.adnum = a.attnum AND a.attgenerated = '', \
    LATERAL (SELECT coalesce(pg_get_expr(d.adbin, c.oid), pg_get_expr(t.typdefaultbin, 0))) given(default_sql), \
    LATERAL (SELECT EXISTS (SELECT FROM pg_trigger g WHERE g.tgrelid = c.oid AND NOT g.tgisinternal)) filled(by_trigger) \
    WHERE c.oid = to_regclass($1) ORDER BY a.attnum";

impl Place {
    /// The table `name`, which starts with its schema's unless that is given.
    pub fn new(
        endpoint: Option<Arc<Endpoint>>,
        schema: Option<String>,
        name: String,
        table: &Table<'_>,
    ) -> Option<Self> {
        let (schema, name) = match name.split_once('.').filter(|_| schema.is_none()) {
            Some((schema, name)) => (Some(schema.to_owned()), name.to_owned()),
            None => (schema, name),
        };
        if schema.iter().chain([&name]).any(|name| name.is_empty() || name.contains('\0')) {
            table.problem("table", "expected a name such as \"orders\" or \"sales.orders\"");
        }
        Some(Self { endpoint: endpoint?, schema, table: name })
    }

    /// Its name as the manifest has it, after its schema's if that is given.
    pub fn name(&self) -> String {
        self.schema.iter().chain([&self.table]).join(".")
    }

    /// The same as SQL.
    pub fn sql_name(&self) -> String {
        self.schema.iter().chain([&self.table]).map(|name| quoted(name)).join(".")
    }

    /// Names it in a message that names the server too.
    pub fn label(&self) -> String {
        format!("table `{}`", excerpt(self.name().as_bytes()))
    }

    pub fn describe(&self) -> String {
        format!("{} of PostgreSQL at {}", self.label(), self.endpoint.address())
    }

    /// The failure for a table that does not exist, with the nearest that does.
    pub fn missing(&self, session: &Session) -> Failure {
        let tables = "SELECT table_name::text FROM information_schema.tables \
                      WHERE table_schema NOT IN ('pg_catalog', 'information_schema') LIMIT 10000";
        let names = session.query(tables, &[]).unwrap_or_default();
        let names = names.iter().map(|row| row.get::<_, &str>(0)).filter(|name| *name != self.table);
        let near = excerpt(suggestion(&self.table, names).as_bytes());
        Failure::Fatal(anyhow!("there is no such table; create it, or correct `table`{near}"))
    }

    pub fn connect(&self) -> Result<(Session, Relation), Failure> {
        let session = self.endpoint.connect()?;
        let rows = session.query(COLUMNS, &[&self.sql_name()])?;
        let schema: String = rows.first().ok_or_else(|| self.missing(&session))?.get(0);
        let name = format!("{}.{}", quoted(&schema), quoted(&self.table));
        let column = |row: &tokio_postgres::Row| Column {
            name: row.get(1),
            full_type: row.get(2),
            bare_type: row.get(3),
            kind: Kind::of(row.get(4), row.get(5), row.get(6)),
            is_nullable: row.get(7),
            has_default: row.get(8),
            is_generated: row.get(9),
            default: row.get(10),
            is_serial: row.get(11),
            is_computed: row.get(12),
        };
        let relation = Relation { name, schema, columns: rows.iter().map(column).collect() };
        Ok((session, relation))
    }
}
