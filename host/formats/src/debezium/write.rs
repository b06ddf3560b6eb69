//! Writes each record as an event that creates its row, and each retraction as one that deletes it.

use std::borrow::Cow;
use std::io::Write;

use serde_json::{Value, json};
use wasmill_core::batch::{Header, Row, RowKind};
use wasmill_core::column::{Column, ColumnType};
use wasmill_core::json::{write_name, write_string};
use wasmill_core::manifest::Table;

use crate::values::{any_text, unscaled, write_bytes};
use crate::write::rows::RowStager;
use crate::write::schema::{DataType, Misfit};
use crate::write::times::date;
use crate::write::{Encoder, Settings};

pub struct Writer {
    rows: RowStager,
    columns: Vec<Column>,
    /// What comes before an event, if `columns` give it a schema.
    envelope: Option<String>,
    /// The record in hand, as a line.
    line: Vec<u8>,
}

/// How Kafka Connect describes a column of this type, if that is definite.
fn connect_schema(kind: ColumnType) -> Option<Value> {
    Some(match kind {
        ColumnType::Any | ColumnType::Decimal(None) => return None,
        ColumnType::Text => json!({"type": "string"}),
        ColumnType::Integer => json!({"type": "int64"}),
        ColumnType::Number => json!({"type": "double"}),
        ColumnType::Boolean => json!({"type": "boolean"}),
        ColumnType::Date => json!({"type": "int32", "name": "io.debezium.time.Date", "version": 1}),
        ColumnType::Time => {
            json!({"type": "string", "name": "io.debezium.time.ZonedTimestamp", "version": 1})
        }
        ColumnType::Json => json!({"type": "string", "name": "io.debezium.data.Json", "version": 1}),
        ColumnType::Decimal(Some((precision, scale))) => json!({
            "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "version": 1,
            "parameters": {"scale": scale.to_string(), "connect.decimal.precision": precision.to_string()},
        }),
    })
}

/// Reports a column whose type a schema cannot describe.
pub fn check_columns(columns: &[Column], table: &Table<'_>) {
    if let Some(Column { name, .. }) = columns.iter().find(|column| connect_schema(column.kind).is_none()) {
        let example = r#"such as "text" or "decimal(12, 2)""#;
        table.problem("columns", format!("an event's schema needs the whole type of `{name}`, {example}"));
    }
}

fn envelope(settings: &Settings) -> String {
    let describe = |column: &Column| {
        let mut schema = connect_schema(column.kind).unwrap_or_default();
        (schema["optional"], schema["field"]) = (true.into(), column.name.as_str().into());
        schema
    };
    let (sink, columns) = (&settings.sink, Vec::from_iter(settings.columns.iter().map(describe)));
    let row = |field: &str| json!({"type": "struct", "fields": columns, "optional": true, "name": format!("{sink}.Value"), "field": field});
    let fields = [row("before"), row("after"), json!({"type": "string", "optional": false, "field": "op"})];
    let schema =
        json!({"type": "struct", "fields": fields, "optional": false, "name": format!("{sink}.Envelope")});
    format!(r#"{{"schema":{schema},"payload":"#)
}

/// Appends a value as [`connect_schema`] describes it.
fn write_value(kind: ColumnType, value: &[u8], out: &mut Vec<u8>) -> Result<(), Misfit> {
    DataType::declared(kind).map_or(Ok(()), |declared| declared.check(value))?;
    match kind {
        ColumnType::Text => write_string(&any_text(value), out),
        ColumnType::Json => write_string(&String::from_utf8_lossy(value), out),
        ColumnType::Date => _ = write!(out, "{}", date(value).unwrap_or_default()),
        ColumnType::Decimal(Some((precision, scale))) => {
            let digits = unscaled(value, precision.into(), scale.into());
            write_bytes(&digits.ok_or_else(|| Misfit::new("has too many digits".to_owned()))?, out);
        }
        _ => out.extend_from_slice(value),
    }
    Ok(())
}

impl Writer {
    pub fn new(settings: &Settings) -> Self {
        Self {
            rows: RowStager::new(settings, [].iter()),
            columns: settings.columns.clone(),
            envelope: (!settings.columns.is_empty()).then(|| envelope(settings)),
            line: Vec::new(),
        }
    }

    /// Appends the event of `row`. An error may leave a part of it.
    fn write(&mut self, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let (start, end) = match row.header.kind {
            RowKind::Retract => (r#"{"before":"#, r#","after":null,"op":"d"}"#),
            _ => (r#"{"before":null,"after":"#, r#","op":"c"}"#),
        };
        out.extend(self.envelope.iter().map(String::as_str).chain([start]).flat_map(str::bytes));
        // The event says what a mark would.
        let row = Row { header: &Header { kind: RowKind::Insert, ..*row.header }, ..row };
        self.line.clear();
        self.rows.stage(row, &mut self.line, true, |record, cells| {
            let Some(cells) = cells else {
                out.extend_from_slice(record.trim_ascii_end());
                return Ok(());
            };
            out.push(b'{');
            for (column, (name, value)) in self.columns.iter().zip(cells.split(record)) {
                write_name(name, out);
                match value {
                    Some(value) => {
                        write_value(column.kind, value, out).map_err(|it| it.within(name).with_advice())?
                    }
                    None => out.extend_from_slice(b"null"),
                }
            }
            out.push(b'}');
            Ok(())
        })?;
        out.extend(end.bytes().chain(self.envelope.as_ref().map(|_| b'}')));
        Ok(())
    }
}

impl Encoder for Writer {
    fn encode_message<'a>(&mut self, row: Row<'a>) -> Result<Cow<'a, [u8]>, String> {
        let mut event = Vec::with_capacity(row.value.len() + 64);
        self.write(row, &mut event).map(|()| event.into())
    }

    fn stage(&mut self, row: Row<'_>, staged: &mut Vec<u8>) -> Result<(), String> {
        let start = staged.len();
        self.write(row, staged).map(|()| staged.push(b'\n')).inspect_err(|_| staged.truncate(start))
    }
}
