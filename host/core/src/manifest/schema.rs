//! The pieces of a manifest's JSON Schema.

use serde_json::{Map, Value, json};

use super::Setting;

/// Text with a `${VAR}` in it may stand for any text.
const VARIABLE: &str = r"\$\{";

/// A key of a table.
pub struct Key {
    name: &'static str,
    schema: Value,
    meaning: String,
    is_required: bool,
}

impl Key {
    /// A key whose value has this schema.
    pub fn new(name: &'static str, schema: Value, meaning: &str, is_required: bool) -> Self {
        Self { name, schema, meaning: meaning.to_owned(), is_required }
    }

    /// A key that is read as a `T`.
    pub fn of<T: Setting>(name: &'static str, meaning: &str, is_required: bool) -> Self {
        Self::new(name, T::schema(), meaning, is_required)
    }

    /// Says what stands in for it.
    pub fn with_default(mut self, default: impl Into<Value>) -> Self {
        let default = default.into();
        self.meaning += &format!(" Default `{}`.", default.to_string().trim_matches('"'));
        self.schema["default"] = default;
        self
    }

    /// Makes it optional unless `condition` holds.
    pub fn required_only_if(self, condition: bool) -> Self {
        Self { is_required: self.is_required && condition, ..self }
    }
}

/// A table with these keys and no others.
pub fn table(keys: Vec<Key>) -> Value {
    let required: Vec<_> = keys.iter().filter(|key| key.is_required).map(|key| key.name).collect();
    let described = |key: Key| (key.name.to_owned(), with(key.schema, "description", key.meaning));
    let properties: Map<_, _> = keys.into_iter().map(described).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

/// A table whose `type` is `name`.
pub fn typed(name: &str, meaning: &str, mut keys: Vec<Key>) -> Value {
    keys.insert(0, Key::new("type", json!({ "type": "string", "enum": [name] }), meaning, true));
    table(keys)
}

/// A table whose keys the user chooses.
pub fn any_table(values: Value) -> Value {
    json!({ "type": "object", "additionalProperties": values })
}

/// A value of any of these forms.
pub fn any_of(forms: impl IntoIterator<Item = Value>) -> Value {
    json!({ "anyOf": Vec::from_iter(forms) })
}

/// `schema` with one more keyword.
pub fn with(mut schema: Value, keyword: &str, value: impl Into<Value>) -> Value {
    schema[keyword] = value.into();
    schema
}

/// One of these words.
pub fn words(words: &[&str]) -> Value {
    any_of([json!({ "type": "string", "enum": words }), json!({ "type": "string", "pattern": VARIABLE })])
}

/// Text that matches `pattern`.
pub fn matching(pattern: &str, examples: &[&str]) -> Value {
    json!({ "type": "string", "pattern": format!("^{pattern}$|{VARIABLE}"), "examples": examples })
}
