//! `debezium-json`: the types of a table's encoded columns, and the metadata of its events.

use super::{Format, Kind};
use crate::error::{At, Error, Result};
use crate::graph::{self, Node};
use crate::scalar::{Decoding, Type};
use crate::tables::connectors::{Changes, Field};
use crate::tables::{Column, Table, names};

/// The field that holds the rest of an event beside the columns of its row.
const EVENT: &str = "_debezium";

impl Format<'_> {
    /// Tells a source what the numbers and the Base64 in events with no schema stand for.
    pub(super) fn set_encodings(&self, node: &mut Node, columns: &[&Column]) -> Result<()> {
        // Events are read with or without a schema, whatever this says.
        self.properties.flag(&self.key("schema-include"))?;
        let types = columns.iter().filter_map(|column| Some((&*column.name, encoding(&column.ty)?.into())));
        node.set("debezium.types", graph::table(types));
        let modes = [("double", None), ("precise", Some("precise")), ("string", Some("string"))];
        let mode = self.properties.word(&self.key("decimal.handling.mode"), &modes)?;
        mode.into_iter().for_each(|mode| node.set("debezium.decimals", mode));
        Ok(())
    }

    /// How the rows of a `table` in this format change.
    ///
    /// With a primary key the old row of an event comes from state, so that it may be missing, and the event may come
    /// twice.
    pub fn changes(&self, table: &Table, source: &mut Node) -> Result<Changes> {
        if self.kind != Kind::Debezium {
            return table.changes(source);
        } else if let Some(changelog) = self.properties.get("changelog") {
            return Err(changelog.mistake("`debezium-json` is always a changelog"));
        }
        let key = names(&table.columns_at(&table.key));
        if key.is_empty() {
            return Ok(Changes::Retractions);
        }
        source.set("debezium.primary_key", key.clone());
        Ok(Changes::Upserts(key))
    }

    /// How the `column` of the format's own metadata `key` is read.
    pub fn metadata(&self, key: &str, column: &Column, source: &mut Node) -> Result<Field> {
        if self.kind != Kind::Debezium {
            return Err(Error::new(column.span, "only the format `debezium-json` has this metadata"));
        }
        let time = if column.ty.is_timestamp() { column.ty.clone() } else { Type::TimestampLtz(3) };
        let (path, ty) = match key {
            "ingestion-timestamp" => ("ts_ms", time),
            "source.timestamp" => ("source.ts_ms", time),
            "source.database" => ("source.db", Type::STRING),
            "source.properties" => ("source", Type::map(Type::STRING, Type::STRING)),
            path => (path, Type::STRING),
        };
        source.set("debezium.event", EVENT);
        let Field { value, path } = Field::new(&format!("{EVENT}.{path}"), &ty, Decoding::default());
        Ok(Field { value: value.cast(&column.ty).at(column.span)?, path: path.filter(|_| ty == column.ty) })
    }
}

fn encoding(ty: &Type) -> Option<String> {
    Some(match ty {
        Type::Array(element) => return encoding(element),
        Type::Decimal(precision, scale) => format!("decimal({precision}, {scale})"),
        Type::Date => "date".to_owned(),
        Type::Time(digits) => format!("time({digits})"),
        Type::Timestamp(digits) => format!("timestamp({digits})"),
        _ => return None,
    })
}
