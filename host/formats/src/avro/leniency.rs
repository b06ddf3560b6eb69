//! Takes the schemas that Confluent's reader takes. It checks neither names nor defaults, and registries hold many
//! schemas that rely on that.

use apache_avro::AvroResult;
use apache_avro::validator::{
    self, EnumSymbolNameValidator, RecordFieldNameValidator, SchemaNameValidator, SchemaNamespaceValidator,
};
use serde_json::Value;

/// The attribute that has the JSON text of a field's default, where the library does not check it.
pub(super) const DEFAULT: &str = "uncheckedDefault";

struct AnyName;

impl SchemaNameValidator for AnyName {
    /// Returns where the name starts, after its namespace.
    fn validate(&self, full_name: &str) -> AvroResult<usize> {
        Ok(full_name.rfind('.').map_or(0, |dot| dot + 1))
    }
}

impl SchemaNamespaceValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl EnumSymbolNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl RecordFieldNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

/// Turns the library's checks of names off, for the whole process. Only the first call has an effect.
pub(super) fn allow_any_name() {
    let _ = validator::set_schema_name_validator(Box::new(AnyName));
    let _ = validator::set_schema_namespace_validator(Box::new(AnyName));
    let _ = validator::set_enum_symbol_name_validator(Box::new(AnyName));
    let _ = validator::set_record_field_name_validator(Box::new(AnyName));
}

/// Removes what the library would check in a schema or a field, though it has no bearing on a writer's bytes.
pub(super) fn simplify(schema: &mut Value) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(simplify),
        Value::Object(members) => {
            let is_text = members.get("type").is_some_and(|kind| kind == "string");
            if let Some(default) = members.remove("default") {
                members.insert(DEFAULT.to_owned(), default.to_string().into());
            }
            members.retain(|name, value| match name.as_str() {
                "aliases" | "doc" | "order" => false,
                // A `uuid` is passed on as the text that it is.
                "logicalType" => value.is_string() && !is_text,
                _ => true,
            });
            if members.contains_key("fields") && members.get("type").is_some_and(|kind| kind == "error") {
                members.insert("type".to_owned(), "record".into());
            }
            let nested = ["type", "fields", "items", "values"];
            let members = members.iter_mut().filter(|(name, _)| nested.contains(&name.as_str()));
            members.for_each(|(_, inner)| simplify(inner));
        }
        _ => {}
    }
}
