//! The schemas of Avro and Protobuf, as a manifest declares them and as a schema registry has them.

mod codec;
mod declared;

use anyhow::{Result, ensure};
use wasmill_core::limits::MAX_RECORD_BYTES;

pub(crate) use self::codec::{Datums, decode_message};
pub use self::declared::{DeclaredSchema, SchemaKeys};
use crate::read::oversized;
use crate::write::times::TimeParser;
use crate::{avro, protobuf};

/// A format whose values need a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// Apache Avro.
    Avro,
    /// Protocol Buffers.
    Protobuf,
}

impl Language {
    /// Its name in messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Avro => "Avro",
            Self::Protobuf => "Protobuf",
        }
    }

    /// Its `schemaType` in a schema registry.
    pub fn schema_type(self) -> &'static str {
        match self {
            Self::Avro => "AVRO",
            Self::Protobuf => "PROTOBUF",
        }
    }
}

/// The text of a schema, or of one that it imports.
#[derive(Clone, Debug)]
pub struct Definition {
    /// The name by which others import it.
    pub name: String,
    /// What its file holds.
    pub text: String,
    /// The names of those that it imports, but for those that every registry knows.
    pub imports: Vec<String>,
}

/// The schema that values are written with.
pub struct WriterSchema {
    /// What messages call it.
    name: String,
    codec: Codec,
    /// Whether its datums have a registry's form, which differs from the plain one in small ways.
    is_registered: bool,
}

enum Codec {
    Avro(Box<avro::Schema>),
    Protobuf(protobuf::Types),
}

impl WriterSchema {
    /// The schema that a registry has under `id`. It is the last of `definitions`, where each follows its imports.
    pub fn registered(id: &str, language: Language, definitions: &[Definition]) -> Result<Self> {
        let codec = match language {
            Language::Avro => Codec::Avro(Box::new(avro::Schema::parse(definitions)?)),
            Language::Protobuf => Codec::Protobuf(protobuf::compile_definitions(definitions)?),
        };
        Ok(Self { name: format!("schema {id}"), codec, is_registered: true })
    }

    fn language(&self) -> Language {
        if let Codec::Avro(_) = self.codec { Language::Avro } else { Language::Protobuf }
    }

    /// Appends the JSON of `datum`. `message` names its Protobuf type, or the only one that is allowed.
    fn decode(
        &self,
        mut datum: &[u8],
        message: Option<&str>,
        options: &protobuf::Options,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        ensure!(datum.len() <= MAX_RECORD_BYTES, oversized());
        match &self.codec {
            Codec::Avro(schema) if self.is_registered && schema.is_bytes() => {
                crate::values::write_bytes(datum, out)
            }
            Codec::Avro(schema) => {
                schema.decode(&mut datum, out)?;
                ensure!(datum.is_empty(), "{} bytes are left over", datum.len());
            }
            Codec::Protobuf(types) if self.is_registered => {
                let root = types.take_indexes(&mut datum)?;
                let found = &types.messages[root];
                let is_wanted = message.is_none_or(|name| found.is_called(name));
                ensure!(is_wanted, "it is a `{}`, and `message` names another type", found.name);
                protobuf::decode(types, root, options, datum, out)?;
            }
            Codec::Protobuf(types) => protobuf::decode(types, types.root, options, datum, out)?,
        }
        Ok(())
    }

    /// Appends the datum of a JSON value.
    fn encode(&self, value: &[u8], times: &mut TimeParser, out: &mut Vec<u8>) -> Result<(), String> {
        let encoded = match &self.codec {
            Codec::Avro(schema) if self.is_registered && schema.is_bytes() => {
                out.extend(crate::values::bytes(value).ok_or("the schema `bytes` takes only Base64")?);
                Ok(())
            }
            Codec::Avro(schema) => schema.encode(value, times, out),
            Codec::Protobuf(types) => {
                if self.is_registered {
                    types.write_indexes(out);
                }
                protobuf::encode(types, value, times, out)
            }
        };
        encoded.map_err(|misfit| format!("it does not fit {}: {}", self.name, misfit.of_field()))
    }
}
