//! The types of a manifest's values, in JSON Schema.

use serde_json::{Map, Value, json};

/// Text with a `${VAR}` in it may stand for any text.
const VARIABLE: &str = r"\$\{";

/// A key of a table.
#[derive(Clone)]
pub struct Key {
    name: &'static str,
    schema: Value,
    is_required: bool,
}

pub fn key(name: &'static str, mut schema: Value, meaning: &str) -> Key {
    schema["description"] = meaning.into();
    Key { name, schema, is_required: false }
}

pub fn required(name: &'static str, schema: Value, meaning: &str) -> Key {
    Key { is_required: true, ..key(name, schema, meaning) }
}

/// A table with these keys and no others.
pub fn table(keys: Vec<Key>) -> Value {
    let required: Vec<_> = keys.iter().filter(|key| key.is_required).map(|key| key.name).collect();
    let properties: Map<_, _> = keys.into_iter().map(|key| (key.name.to_owned(), key.schema)).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

/// A table whose `type` is `name`.
pub fn typed(name: &str, meaning: &str, keys: Vec<Key>) -> Value {
    table([vec![required("type", json!({ "type": "string", "enum": [name] }), meaning)], keys].concat())
}

/// A table whose keys the user chooses.
pub fn any_table(values: Value) -> Value {
    json!({ "type": "object", "additionalProperties": values })
}

pub fn either<const N: usize>(forms: [Value; N]) -> Value {
    json!({ "anyOf": Vec::from(forms) })
}

pub fn merge(schema: &mut Value, more: Value) {
    if let (Value::Object(schema), Value::Object(more)) = (schema, more) {
        schema.extend(more);
    }
}

pub fn anything() -> Value {
    json!({})
}

pub fn text() -> Value {
    json!({ "type": "string" })
}

pub fn boolean() -> Value {
    json!({ "type": "boolean" })
}

pub fn integer() -> Value {
    json!({ "type": "integer" })
}

pub fn at_least(least: u64) -> Value {
    json!({ "type": "integer", "minimum": least })
}

pub fn count() -> Value {
    at_least(1)
}

/// A list of at least `least` texts.
pub fn texts(least: usize) -> Value {
    json!({ "type": "array", "items": text(), "minItems": least })
}

/// One text, or a list of them.
pub fn list() -> Value {
    either([text(), texts(1)])
}

pub fn word(words: &[&str]) -> Value {
    either([json!({ "type": "string", "enum": words }), json!({ "type": "string", "pattern": VARIABLE })])
}

pub fn matching(pattern: &str, examples: &[&str]) -> Value {
    json!({ "type": "string", "pattern": format!("^{pattern}$|{VARIABLE}"), "examples": examples })
}

pub fn duration() -> Value {
    matching("-?([0-9]+ *(ms|s|m|h|d) *)+", &["10s", "30m", "1h"])
}

/// Text such as `64MiB`, or a number of at least `least` bytes.
pub fn size(least: u64) -> Value {
    either([matching("[0-9]+ *(([kKmMgG][iI]?)?[bB])? *", &["64MiB", "2GB"]), at_least(least)])
}
