//! A schema's messages and enums, as tables that refer to each other by number.

use anyhow::{Context, Result, anyhow, ensure};
use foldhash::HashMap;
use prost::Message as _;
use prost::encoding::{WireType, decode_key};
use prost_reflect::{self as reflect, DynamicMessage, FieldDescriptor, FileDescriptor, MessageDescriptor};
use wasmill_core::json::label;
use wasmill_core::message::alternatives;

use super::compile::is_built_in;
use super::wire::take_value;
use crate::values::{put_signed, take_signed};

/// The type of a field's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Double,
    Float,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
    Bool,
    String,
    Bytes,
    Enum(usize),
    Message(usize),
}

/// How many values a field has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Count {
    /// One, which is not sent if it is zero or empty.
    Implicit,
    Optional,
    Required,
    List,
    PackedList,
    /// A list of messages, each with a key and a value.
    Map,
}

pub struct Field {
    pub name: String,
    /// Its name as JSON, with the colon.
    pub label: Vec<u8>,
    pub number: u32,
    pub kind: Kind,
    /// That of one value.
    pub wire: WireType,
    pub count: Count,
    /// The number of the `oneof` that it is in.
    pub oneof: Option<i32>,
    /// Its default as it would be on the wire, where no bytes stand for zero.
    pub default: Vec<u8>,
}

/// What a message is in JSON.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// An object with a member for each field.
    Fields,
    /// The value of its only field.
    Wrapper,
    /// Any JSON value, by which of its fields is set.
    Value,
    Timestamp,
    Duration,
    Decimal,
    Any,
}

pub struct Message {
    /// With its package.
    pub name: String,
    /// Without its package.
    local_name: String,
    pub form: Form,
    /// In the order of their numbers.
    pub fields: Vec<Field>,
    /// The place of each field, by its name and by its name in lower camel case.
    pub places: HashMap<String, usize>,
    nested: Vec<usize>,
}

pub struct Enum {
    pub name: String,
    pub names: HashMap<i32, String>,
    pub numbers: HashMap<String, i32>,
}

/// The types of a file and of those that it imports.
pub struct Types {
    pub messages: Vec<Message>,
    pub enums: Vec<Enum>,
    /// The number of each message and enum, by its full name.
    numbers: HashMap<String, usize>,
    /// The messages at the top of the file.
    top: Vec<usize>,
    /// The message that a datum is, unless that says otherwise.
    pub root: usize,
    /// Its place among the messages at the top, and then among those nested in each.
    root_indexes: Vec<usize>,
}

impl Types {
    pub fn of(file: &FileDescriptor) -> Self {
        let pool = file.parent_pool();
        let messages = pool.all_messages().map(|it| it.full_name().to_owned()).zip(0..);
        let enums = pool.all_enums().map(|it| it.full_name().to_owned()).zip(0..);
        let numbers: HashMap<_, _> = messages.chain(enums).collect();
        let enums = pool.all_enums().map(|it| Enum {
            name: it.full_name().to_owned(),
            // Of several names for one number, the first counts.
            names: (it.enum_descriptor_proto().value.iter().rev())
                .map(|value| (value.number(), value.name().to_owned()))
                .collect(),
            numbers: it.values().map(|value| (value.name().to_owned(), value.number())).collect(),
        });
        Self {
            messages: pool.all_messages().map(|it| Message::of(&it, &numbers)).collect(),
            enums: enums.collect(),
            top: file.messages().map(|it| numbers[it.full_name()]).collect(),
            numbers,
            root: 0,
            root_indexes: Vec::new(),
        }
    }

    /// The message that the URL of an `Any` names, if the schema has it.
    pub fn named_by(&self, url: &str) -> Option<usize> {
        let name = url.rsplit('/').next()?;
        self.numbers.get(name).copied().filter(|&it| self.messages.get(it).is_some_and(|it| it.name == name))
    }

    /// Makes the root the file's message that has this name, or else its first.
    pub fn choose_root(&mut self, name: Option<&str>) -> Result<()> {
        let mut all: Vec<_> =
            self.top.iter().zip(0..).map(|(&number, index)| (number, vec![index])).collect();
        let mut next = 0;
        while let Some((number, indexes)) = all.get(next).cloned() {
            let nested = self.messages[number].nested.iter().zip(0..);
            all.extend(nested.map(|(&number, index)| (number, [&indexes[..], &[index]].concat())));
            next += 1;
        }
        let chosen = match name {
            None => all.first().context("it defines no message")?,
            // `Order.Line` is not the `Line` at the top, though its name ends in that.
            Some(name) => {
                all.iter().rfind(|(it, _)| self.messages[*it].is_called(name)).ok_or_else(|| {
                    let names = Vec::from_iter(all.iter().map(|(number, _)| &self.messages[*number].name));
                    anyhow!("the schema defines no message `{name}`{}", alternatives(name, &names))
                })?
            }
        };
        (self.root, self.root_indexes) = chosen.clone();
        Ok(())
    }

    /// Takes the indexes that a registry's datum starts with, and returns the message that they lead to.
    pub fn take_indexes(&self, datum: &mut &[u8]) -> Result<usize> {
        let unknown = "its message indexes lead to no type";
        let count = take_signed(datum).context(unknown)?;
        ensure!(count >= 0, unknown);
        let (mut among, mut found) = (&self.top, 0);
        // No indexes stand for the first message.
        for _ in 0..count.max(1) {
            let index = if count == 0 { Some(0) } else { take_signed(datum) };
            found = *index.and_then(|index| among.get(usize::try_from(index).ok()?)).context(unknown)?;
            among = &self.messages[found].nested;
        }
        Ok(found)
    }

    /// Appends the indexes of the root.
    pub fn write_indexes(&self, out: &mut Vec<u8>) {
        let indexes = if self.root_indexes == [0] { &[] } else { &self.root_indexes[..] };
        [indexes.len()].iter().chain(indexes).for_each(|&number| put_signed(number as i64, out));
    }

    /// The names of the root's fields, if it is an object of those in JSON.
    pub fn fields(&self) -> Option<Vec<&str>> {
        let root = self.messages.get(self.root).filter(|root| root.form == Form::Fields)?;
        Some(root.fields.iter().map(|field| field.name.as_str()).collect())
    }

    /// What messages call a type.
    pub fn name_of(&self, kind: Kind) -> String {
        match kind {
            Kind::Enum(number) => self.enums[number].name.clone(),
            Kind::Message(number) => self.messages[number].name.clone(),
            scalar => format!("{scalar:?}").to_lowercase(),
        }
    }
}

impl Message {
    fn of(message: &MessageDescriptor, numbers: &HashMap<String, usize>) -> Self {
        let mut fields: Vec<_> = message.fields().collect();
        fields.sort_by_key(FieldDescriptor::number);
        let json_names = fields.iter().map(|field| field.json_name().to_owned()).zip(0..);
        let names = fields.iter().map(|field| field.name().to_owned()).zip(0..);
        let form = match message.full_name().strip_prefix("google.protobuf.") {
            Some("Value") => Form::Value,
            Some("Timestamp") => Form::Timestamp,
            Some("Duration") => Form::Duration,
            Some("Any") => Form::Any,
            Some("Struct" | "ListValue") => Form::Wrapper,
            Some(_) if message.parent_file().name() == "google/protobuf/wrappers.proto" => Form::Wrapper,
            None if message.full_name() == "confluent.type.Decimal" => Form::Decimal,
            _ => Form::Fields,
        };
        let is_plain = form == Form::Fields || !is_built_in(message.parent_file().name());
        Self {
            name: message.full_name().to_owned(),
            local_name: message.full_name()[message.package_name().len()..]
                .trim_start_matches('.')
                .to_owned(),
            form: if is_plain { Form::Fields } else { form },
            places: json_names.chain(names).collect(),
            fields: fields.iter().map(|field| Field::of(field, numbers)).collect(),
            nested: message.child_messages().map(|it| numbers[it.full_name()]).collect(),
        }
    }

    /// Whether `name` is its own, with or without a package, or that of its Java class.
    pub fn is_called(&self, name: &str) -> bool {
        let mut parts = name.rsplit(['.', '$']);
        self.local_name.rsplit('.').all(|own| parts.next() == Some(own))
    }

    /// The place of the field that has this number.
    #[inline]
    pub fn place_of(&self, number: u32) -> Option<usize> {
        let usual = number as usize - 1;
        match self.fields.get(usual) {
            Some(field) if field.number == number => Some(usual),
            _ => self.fields.binary_search_by_key(&number, |field| field.number).ok(),
        }
    }
}

impl Field {
    fn of(field: &FieldDescriptor, numbers: &HashMap<String, usize>) -> Self {
        let kind = match field.kind() {
            reflect::Kind::Double => Kind::Double,
            reflect::Kind::Float => Kind::Float,
            reflect::Kind::Int32 => Kind::Int32,
            reflect::Kind::Int64 => Kind::Int64,
            reflect::Kind::Uint32 => Kind::Uint32,
            reflect::Kind::Uint64 => Kind::Uint64,
            reflect::Kind::Sint32 => Kind::Sint32,
            reflect::Kind::Sint64 => Kind::Sint64,
            reflect::Kind::Fixed32 => Kind::Fixed32,
            reflect::Kind::Fixed64 => Kind::Fixed64,
            reflect::Kind::Sfixed32 => Kind::Sfixed32,
            reflect::Kind::Sfixed64 => Kind::Sfixed64,
            reflect::Kind::Bool => Kind::Bool,
            reflect::Kind::String => Kind::String,
            reflect::Kind::Bytes => Kind::Bytes,
            reflect::Kind::Enum(it) => Kind::Enum(numbers[it.full_name()]),
            reflect::Kind::Message(it) => Kind::Message(numbers[it.full_name()]),
        };
        let count = match field {
            _ if field.is_map() => Count::Map,
            _ if field.is_list() && field.is_packed() => Count::PackedList,
            _ if field.is_list() => Count::List,
            _ if field.is_required() => Count::Required,
            _ if field.supports_presence() => Count::Optional,
            _ => Count::Implicit,
        };
        Self {
            name: field.name().to_owned(),
            label: label(field.name()),
            number: field.number(),
            kind,
            wire: if field.is_group() { WireType::StartGroup } else { field.kind().wire_type() },
            count,
            oneof: field
                .field_descriptor_proto()
                .oneof_index
                .filter(|_| field.containing_oneof().is_some_and(|oneof| !oneof.is_synthetic())),
            default: default_of(field).unwrap_or_default(),
        }
    }
}

fn default_of(field: &FieldDescriptor) -> Option<Vec<u8>> {
    let mut holder = DynamicMessage::new(field.parent_message().clone());
    holder.try_set_field(field, field.default_value()).ok()?;
    let mut encoded = &holder.encode_to_vec()[..];
    let (number, wire) = decode_key(&mut encoded).ok()?;
    take_value(number, wire, &mut encoded, 0).ok().map(<[u8]>::to_vec)
}
