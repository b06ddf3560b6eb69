//! The Avro schema of a table's columns, as Flink derives it.

use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::scalar::Type;
use crate::tables::{Column, Origin};

const RECORD: &str = "org.apache.flink.avro.generated.record";

/// The schema of a record that has each column under the name beside it. With `is_legacy`, a `TIMESTAMP` is an instant.
pub fn schema(columns: &[(&Column, &str)], is_legacy: bool) -> Result<String> {
    let fields = columns.iter().map(|(column, name)| {
        let is_nullable = !matches!(column.origin, Origin::Physical { not_null: true });
        field(RECORD, name, &column.ty, is_nullable, is_legacy)
            .map_err(|cause| Error::new(column.span, cause))
    });
    Ok(json!({"type": "record", "name": RECORD, "fields": fields.collect::<Result<Vec<_>>>()?}).to_string())
}

fn field(record: &str, name: &str, ty: &Type, is_nullable: bool, is_legacy: bool) -> Result<Value, String> {
    let is_word = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if !is_word || name.starts_with(|first: char| first.is_ascii_digit()) {
        return Err(format!(
            "Avro cannot name a field `{name}`; it allows letters, `_`, and digits after those"
        ));
    }
    let kind = type_of(ty, &format!("{record}_{name}"), is_legacy)?;
    Ok(match is_nullable {
        true => json!({"name": name, "type": ["null", kind], "default": null}),
        false => json!({"name": name, "type": kind}),
    })
}

/// `name` is the one that a row gets.
fn type_of(ty: &Type, name: &str, is_legacy: bool) -> Result<Value, String> {
    let nullable = |inner| type_of(inner, name, is_legacy).map(|kind| json!(["null", kind]));
    let logical = |plain: &str, logical: &str| json!({"type": plain, "logicalType": logical});
    let unit = ["millis", "micros", "nanos"][usize::from(ty.fraction().saturating_sub(1) / 3)];
    Ok(match ty {
        Type::Boolean => "boolean".into(),
        Type::TinyInt | Type::SmallInt | Type::Int => "int".into(),
        Type::BigInt => "long".into(),
        Type::Float => "float".into(),
        Type::Double => "double".into(),
        Type::Decimal(precision, scale) => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        Type::Char(_) | Type::Varchar(_) => "string".into(),
        Type::Binary(_) | Type::Varbinary(_) => "bytes".into(),
        Type::Date => logical("int", "date"),
        Type::Time(..=3) => logical("int", "time-millis"),
        Type::Time(..=6) => logical("long", "time-micros"),
        Type::Timestamp(_) if !is_legacy => logical("long", &format!("local-timestamp-{unit}")),
        Type::Timestamp(_) | Type::TimestampLtz(_) => logical("long", &format!("timestamp-{unit}")),
        Type::Array(element) => json!({"type": "array", "items": nullable(element)?}),
        Type::Row(members) => {
            let fields = members.iter().map(|(member, ty)| field(name, member, ty, true, is_legacy));
            json!({"type": "record", "name": name, "fields": fields.collect::<Result<Vec<_>, _>>()?})
        }
        _ if let Some((_, value)) = ty.entry() => json!({"type": "map", "values": nullable(value)?}),
        _ => return Err(format!("Avro cannot hold {ty}")),
    })
}
