//! The schemas of a sink's keys and values, and their subjects in a registry.

use std::sync::Arc;

use anyhow::anyhow;
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::retry::Failure;
use wasmill_formats::schema::{DeclaredSchema, Language, SchemaKeys};

use crate::kafka::registry::{Registry, RegistrySettings};

/// The keys that give a sink's schemas, besides those of its values' format.
#[derive(Setting)]
pub(super) struct SchemaSettings {
    #[setting(flatten)]
    registry: RegistrySettings,
    /// The registry's subject for values. Default `TOPIC-value`.
    subject: Option<String>,
    /// Writes keys in a binary format. Left out, text is sent as it is, and anything else as JSON.
    key_format: Option<KeyFormat>,
    /// As `schema` is for values.
    key_schema: Option<String>,
    /// As `message` is for values.
    key_message: Option<String>,
    /// The registry's subject for keys. Default `TOPIC-key`.
    key_subject: Option<String>,
}

#[derive(Clone, Copy, Setting)]
enum KeyFormat {
    Avro,
    Protobuf,
}

/// The schema of keys or of values, and the subject that the manifest gives it.
type Part = Option<(Arc<DeclaredSchema>, Option<String>)>;

pub(super) struct Schemas {
    registry: Option<Registry>,
    keys: Part,
    values: Part,
}

impl SchemaSettings {
    /// Reports the keys that do not go together. `values` is the schema of the sink's format.
    pub fn define(self, values: Option<Arc<DeclaredSchema>>, table: &Table<'_>) -> Schemas {
        let Self { registry, subject, key_format, key_schema, key_message, key_subject } = self;
        let language = key_format.map(|format| match format {
            KeyFormat::Avro => Language::Avro,
            KeyFormat::Protobuf => Language::Protobuf,
        });
        let given = SchemaKeys { schema: key_schema, message: key_message, ..SchemaKeys::default() };
        let keys = given.load(language, "key_", table).map(Arc::new);
        keys.iter().for_each(|keys| keys.require("key_", true, table));
        let is_binary = values.is_some() || table.has("schema");
        for (key, is_binary) in [("subject", is_binary), ("key_subject", language.is_some())] {
            if table.has(key) && !(is_binary && table.has("schema_registry")) {
                table.problem(key, "it applies only to Avro or Protobuf with a `schema_registry`");
            }
        }
        Schemas {
            registry: registry.define(is_binary || language.is_some(), table),
            keys: keys.map(|schema| (schema, key_subject)),
            values: values.map(|schema| (schema, subject)),
        }
    }
}

impl Schemas {
    /// That of keys, if they have one.
    pub fn keys(&self) -> Option<Arc<DeclaredSchema>> {
        self.keys.as_ref().map(|(schema, _)| schema.clone())
    }

    /// Registers the manifest's schemas, and takes the newest of its subject where it has none. Once that has
    /// succeeded, the registry is not asked again.
    pub fn register(&self, topic: &str) -> Result<(), Failure> {
        let Some(registry) = &self.registry else { return Ok(()) };
        for (part, role) in [(&self.keys, "key"), (&self.values, "value")] {
            let Some((schema, subject)) = part.as_ref().filter(|(schema, _)| !schema.is_adopted()) else {
                continue;
            };
            let subject = subject.clone().unwrap_or_else(|| format!("{topic}-{role}"));
            adopt(schema, &subject, registry).map_err(|failure| {
                failure.context(format!(
                    "cannot use the subject `{subject}` of the `schema_registry` at {registry}"
                ))
            })?;
        }
        Ok(())
    }
}

fn adopt(schema: &DeclaredSchema, subject: &str, registry: &Registry) -> Result<(), Failure> {
    if !schema.needs_registry() {
        let id = registry.register(subject, schema.language, schema.definitions())?;
        return Ok(schema.adopt(id, schema.definitions())?);
    }
    match registry.latest(subject)? {
        Some((id, (language, definitions))) if language == schema.language => {
            Ok(schema.adopt(id, &definitions)?)
        }
        Some((_, (other, _))) => {
            Err(anyhow!("it is {}, not {}", other.name(), schema.language.name()).into())
        }
        None => Err(anyhow!("it has no schema; register one there, or give the sink its own").into()),
    }
}
