//! The schema of a node's values or keys: the manifest's own, or one from a registry.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::message::alternatives;
use wasmill_core::plan::Upstream;

use super::{Codec, Definition, Language, WriterSchema};
use crate::write::times::TimeParser;
use crate::{avro, protobuf};

/// The keys that give a schema.
#[derive(Debug, Default, Setting)]
pub struct SchemaKeys {
    /// For Avro or Protobuf: the path of an `.avsc` or a `.proto` file, or the text of one.
    pub schema: Option<String>,
    /// For Protobuf: the message type. Default the first of its file.
    pub message: Option<String>,
    /// For Protobuf: where imports are looked for, before the file's folder and those above it.
    pub import_paths: Vec<PathBuf>,
}

/// The schema of a node's values, or of its keys.
pub struct DeclaredSchema {
    /// What it is written in.
    pub language: Language,
    /// The manifest's own.
    given: Option<WriterSchema>,
    definitions: Vec<Definition>,
    message: Option<String>,
    options: protobuf::Options,
    has_registry: bool,
    /// What a sink writes with once its registry has answered, and the schema's id there.
    adopted: OnceLock<(u32, WriterSchema)>,
}

impl SchemaKeys {
    /// Loads the schema, if the format has one, and reports the keys that do not apply. Their names start with `prefix`.
    pub fn load(self, language: Option<Language>, prefix: &str, table: &Table<'_>) -> Option<DeclaredSchema> {
        let [format_key, schema_key, message_key] =
            ["format", "schema", "message"].map(|key| format!("{prefix}{key}"));
        let has_imports = !self.import_paths.is_empty();
        for (key, is_given) in [(&*message_key, self.message.is_some()), ("import_paths", has_imports)] {
            if is_given && language != Some(Language::Protobuf) {
                table.problem(key, format!("it applies only to `{format_key} = \"protobuf\"`"));
            }
        }
        if self.schema.is_some() && language.is_none() {
            table.problem(
                &schema_key,
                format!("it applies only to `{format_key} = \"avro\"` or `\"protobuf\"`"),
            );
        }
        let columns = table.planned::<String>(&format!("{prefix}schema_fields"));
        let language = language?;
        let (mut given, mut definitions) = (None, Vec::new());
        if let Some(schema) = &self.schema {
            let mut codec;
            (codec, definitions) = table.report(&schema_key, self.read(language, schema, table.folder()))?;
            let key = if self.message.is_some() { &message_key } else { &schema_key };
            table.report(key, codec.choose(self.message.as_deref()))?;
            // A script names its table's columns, each on a line.
            for column in columns.iter().flat_map(|columns| columns.lines()) {
                let fields = codec.fields().unwrap_or_default();
                if !fields.contains(&column) {
                    table.problem(
                        &schema_key,
                        format!("it has no field `{column}`{}", alternatives(column, &fields)),
                    );
                }
            }
            given = Some(WriterSchema { name: format!("`{schema_key}`"), codec, is_registered: false });
        }
        Some(DeclaredSchema {
            language,
            given,
            definitions,
            message: self.message,
            options: protobuf::Options::default(),
            has_registry: table.keys().any(|key| key == "schema_registry"),
            adopted: OnceLock::new(),
        })
    }

    fn read(&self, language: Language, schema: &str, folder: &Path) -> Result<(Codec, Vec<Definition>)> {
        let is_text = schema.contains('{') || schema.starts_with(['"', '[']);
        let path = folder.join(if is_text { "schema.proto" } else { schema });
        let text = match is_text {
            true => schema.to_owned(),
            false => std::fs::read_to_string(&path).with_context(|| format!("cannot read {schema}"))?,
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let root =
            Definition { name, text: text.trim_start_matches('\u{feff}').to_owned(), imports: Vec::new() };
        if language == Language::Avro {
            let definitions = vec![root];
            return Ok((Codec::Avro(Box::new(avro::Schema::parse(&definitions)?)), definitions));
        }
        let path = std::path::absolute(path)?;
        let folders = self.import_paths.iter().cloned().chain(path.ancestors().skip(1).map(Path::to_owned));
        let (types, definitions) = protobuf::compile_file(root, folders.collect())?;
        Ok((Codec::Protobuf(types), definitions))
    }
}

impl Codec {
    /// The names of a datum's fields, if it has fields.
    fn fields(&self) -> Option<Vec<&str>> {
        match self {
            Self::Avro(schema) => schema.fields(),
            Self::Protobuf(types) => types.fields(),
        }
    }

    /// Sets the type of Protobuf's datums.
    fn choose(&mut self, message: Option<&str>) -> Result<()> {
        if let Self::Protobuf(types) = self { types.choose_root(message) } else { Ok(()) }
    }
}

impl DeclaredSchema {
    /// The same, for a source that reads Protobuf with these `options`.
    pub(crate) fn with_options(self, options: protobuf::Options) -> Self {
        Self { options, ..self }
    }

    /// The texts of the manifest's schema, each after its imports. There are none if it is left to a registry.
    pub fn definitions(&self) -> &[Definition] {
        &self.definitions
    }

    /// Whether the manifest leaves it to a registry.
    pub fn needs_registry(&self) -> bool {
        self.given.is_none()
    }

    /// Reports a schema that is neither given nor in a registry. Only a node of messages `may_have_registry`.
    pub fn require(&self, prefix: &str, may_have_registry: bool, table: &Table<'_>) {
        if self.given.is_none() && !self.has_registry {
            let name = self.language.name();
            let registry = if may_have_registry { "`schema_registry`, or " } else { "" };
            let ending = if self.language == Language::Avro { "avsc" } else { "proto" };
            let message = format!("{name} needs {registry}`{prefix}schema = \"FILE.{ending}\"`");
            table.problem(&format!("{prefix}format"), message);
        }
    }

    /// Appends the JSON of `datum`, or says why that does not fit. `named` is the schema that its message names.
    pub fn decode(
        &self,
        named: Option<&WriterSchema>,
        datum: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let schema = named.or(self.given.as_ref()).ok_or("the message names no schema")?;
        let name = self.language.name();
        if schema.language() != self.language {
            return Err(format!(
                "cannot use {}: it is {}, not {name}",
                schema.name,
                schema.language().schema_type()
            ));
        }
        schema.decode(datum, self.message.as_deref(), &self.options, out).map_err(|error| {
            let is_framed = named.is_none() && datum.len() >= 5 && datum.starts_with(&[0, 0]);
            let hint =
                if is_framed { "; if it is from a schema registry, set `schema_registry`" } else { "" };
            format!("the {name} does not fit {}: {error:#}{hint}", schema.name)
        })
    }

    /// Makes a sink write with the schema that its registry has under `id`.
    pub fn adopt(&self, id: u32, definitions: &[Definition]) -> Result<()> {
        let mut schema = WriterSchema::registered(&id.to_string(), self.language, definitions)?;
        schema.codec.choose(self.message.as_deref())?;
        self.adopted.get_or_init(|| (id, schema));
        Ok(())
    }

    /// Whether [`DeclaredSchema::adopt`] has succeeded.
    pub fn is_adopted(&self) -> bool {
        self.adopted.get().is_some()
    }

    fn written(&self) -> Option<&WriterSchema> {
        if self.has_registry { self.adopted.get().map(|(_, schema)| schema) } else { self.given.as_ref() }
    }

    /// Whether a sink's datums are made of JSON objects.
    pub fn has_fields(&self) -> bool {
        self.written().is_some_and(|schema| schema.codec.fields().is_some())
    }

    /// Appends the datum of a JSON value, after its schema's id if it has one. An error may leave a part of it.
    pub(crate) fn encode(
        &self,
        value: &[u8],
        times: &mut TimeParser,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        if let Some((id, _)) = self.adopted.get() {
            out.push(0);
            out.extend(id.to_be_bytes());
        }
        self.written().expect("a sink connects before it writes").encode(value.trim_ascii(), times, out)
    }

    /// The datum of a valid JSON value that has its times in their usual forms, such as a message's key.
    pub fn encode_json(&self, value: &[u8]) -> Result<Vec<u8>, String> {
        let mut datum = Vec::new();
        self.encode(value, &mut TimeParser::new(&Upstream::default()), &mut datum).map(|()| datum)
    }
}

impl fmt::Debug for DeclaredSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.definitions).finish()
    }
}
