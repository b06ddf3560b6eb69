//! The publication, which tells the server whose changes to send.

use tokio_postgres::types::Oid;
use wasmill_core::message::excerpt;
use wasmill_core::retry::Failure;

use super::spec::{Spec, refusal};
use crate::postgres::catalog::quoted;
use crate::postgres::server::Session;

/// `pubgencols` is read through JSON, since servers before 18 lack it.
const PUBLISHED: &str = "\
    SELECT p.puballtables OR r.oid IS NOT NULL OR s.oid IS NOT NULL, \
           p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate, \
           p.pubviaroot OR c.relkind <> 'p', r.prqual IS NULL, \
           concat_ws(' ', p.oid, p.xmin, r.oid, s.oid), \
           CASE WHEN r.prattrs IS NOT NULL THEN ARRAY(SELECT unnest(r.prattrs::int2[])) END, \
           coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false) \
    FROM pg_publication p JOIN pg_class c ON c.oid = $2::oid \
    LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = c.oid \
    LEFT JOIN pg_publication_namespace s ON s.pnpubid = p.oid AND s.pnnspid = c.relnamespace \
    WHERE p.pubname = $1::name";

/// What is published of a table.
#[derive(Hash)]
pub struct Published {
    /// Changes if the table has been left out for a while.
    version: String,
    /// The numbers of the columns, if they are listed.
    columns: Option<Vec<i16>>,
    has_generated: bool,
}

impl Published {
    /// Whether the stream has the column of this number and this `attgenerated`.
    pub fn has(&self, number: i16, generated: &str) -> bool {
        match &self.columns {
            Some(listed) => listed.contains(&number),
            None => generated.is_empty() || (generated == "s" && self.has_generated),
        }
    }
}

/// Refuses a publication that would not bring every change of the table.
pub fn of_table(session: &Session, spec: &Spec, table: Oid) -> Result<Published, Failure> {
    let name = format!("the publication `{}`", excerpt(spec.publication.as_bytes()));
    let row = session.query(PUBLISHED, &[&spec.publication, &table.to_string()])?.pop();
    let Some(row) = row.filter(|row| row.get(0)) else {
        let why = format!("{name} is gone or lacks the table");
        return Err(if spec.owns_publication { spec.gap(&why) } else { refusal(why) });
    };
    let needs = [
        "must publish insert, update, delete and truncate",
        "needs `publish_via_partition_root = true` for a partitioned table",
        "has a row filter, which is not supported; use a `filter` operator",
    ];
    match (1..).zip(needs).find(|&(column, _)| !row.get::<usize, bool>(column)) {
        Some((_, why)) => Err(refusal(format!("{name} {why}"))),
        None => Ok(Published { version: row.get(4), columns: row.get(5), has_generated: row.get(6) }),
    }
}

/// Has the source's own publication include the `tables`, each with its name as SQL.
pub fn include<'a>(
    session: &Session,
    spec: &Spec,
    tables: impl Iterator<Item = (Oid, &'a str)>,
) -> Result<(), Failure> {
    let name = quoted(&spec.publication);
    let is_new = "SELECT WHERE current_setting('server_version_num')::int >= 180000";
    // Since 18, a replica identity must not have a generated column that is not published.
    let generated =
        if session.query(is_new, &[])?.is_empty() { "" } else { ", publish_generated_columns = stored" };
    for (oid, table) in tables {
        let statement = match session.query(PUBLISHED, &[&spec.publication, &oid.to_string()])?.pop() {
            Some(row) if row.get(0) => continue,
            Some(_) => format!("ALTER PUBLICATION {name} ADD TABLE {table}"),
            None => format!(
                "CREATE PUBLICATION {name} FOR TABLE {table} WITH (publish_via_partition_root = true{generated})"
            ),
        };
        session.transaction(|| session.query(&statement, &[])).map_err(|failure| match failure {
            Failure::Fatal(error) => {
                refusal(format!("cannot publish {table}: {error:#}\n  Have its owner run this: {statement}"))
            }
            // Another job has just done the same.
            other => Failure::Away(other.into_error()),
        })?;
    }
    Ok(())
}
