//! Compiles `.proto` text, and finds what it imports.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use prost_reflect::FileDescriptor;
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

use super::Types;
use crate::schema::Definition;

/// Besides Google's well-known types, these are imported with no reference to a registry's subject.
const BUILT_IN: [(&str, &str); 9] = [
    (
        "confluent/meta.proto",
        "package confluent; import 'google/protobuf/descriptor.proto';
         message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
         message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4; }
         extend google.protobuf.FileOptions { Meta file_meta = 1088; }
         extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
         extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
         extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
         extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }",
    ),
    (
        "confluent/type/decimal.proto",
        "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    (
        "google/type/date.proto",
        "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    ),
    (
        "google/type/dayofweek.proto",
        "package google.type;
         enum DayOfWeek {
           DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2; WEDNESDAY = 3; THURSDAY = 4; FRIDAY = 5;
           SATURDAY = 6; SUNDAY = 7;
         }",
    ),
    ("google/type/decimal.proto", "package google.type; message Decimal { string value = 1; }"),
    (
        "google/type/interval.proto",
        "package google.type; import 'google/protobuf/timestamp.proto';
         message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }",
    ),
    (
        "google/type/latlng.proto",
        "package google.type; message LatLng { double latitude = 1; double longitude = 2; }",
    ),
    (
        "google/type/money.proto",
        "package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        "package google.type;
         message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

/// The texts of files by their names.
type Texts = Rc<RefCell<HashMap<String, String>>>;

/// Looks among the files that are built in, then in `texts`, and then in `folders`, whose files it adds to `texts`.
struct Resolver {
    texts: Texts,
    folders: Vec<PathBuf>,
}

/// The file `name`, if it is built in.
fn built_in(name: &str) -> Result<File, Error> {
    match BUILT_IN.iter().find(|(known, _)| *known == name) {
        Some((_, text)) => File::from_source(name, &format!("syntax = 'proto3'; {text}")),
        None => GoogleFileResolver::new().open_file(name),
    }
}

/// Whether the file `name` is ours, so that its types are known to have their usual fields.
pub fn is_built_in(name: &str) -> bool {
    built_in(name).is_ok()
}

impl FileResolver for Resolver {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        if let Ok(file) = built_in(name) {
            return Ok(file);
        }
        let mut texts = self.texts.borrow_mut();
        if !texts.contains_key(name) {
            let path = self.folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
            let text = std::fs::read_to_string(path.ok_or_else(|| Error::file_not_found(name))?)?;
            texts.insert(name.to_owned(), text.trim_start_matches('\u{feff}').to_owned());
        }
        // A registry also holds a file as the Base64 of its descriptor, which no `.proto` text can be.
        let Ok(descriptor) = base64::prelude::BASE64_STANDARD.decode(&texts[name]) else {
            return File::from_source(name, &texts[name]);
        };
        let file = File::decode_file_descriptor_proto(&descriptor[..]).map_err(Error::new)?;
        let mut descriptor = file.file_descriptor_proto().clone();
        descriptor.name = Some(name.to_owned());
        Ok(File::from_file_descriptor_proto(descriptor))
    }
}

/// Compiles the last of `definitions`, and gives the texts of all files that are not built in.
fn compile(definitions: &[Definition], folders: Vec<PathBuf>) -> Result<(FileDescriptor, Texts)> {
    let root = &definitions.last().context("there is no schema")?.name;
    let texts = Texts::default();
    texts.borrow_mut().extend(definitions.iter().map(|it| (it.name.clone(), it.text.clone())));
    let mut compiler = Compiler::with_file_resolver(Resolver { texts: texts.clone(), folders });
    // Only this form of an error has its line.
    compiler.open_file(root).map_err(|error| anyhow!("{error:?}"))?;
    Ok((compiler.descriptor_pool().get_file_by_name(root).context("it was not compiled")?, texts))
}

/// The types of a registry's schema, which is the last of `definitions`.
pub fn compile_definitions(definitions: &[Definition]) -> Result<Types> {
    Ok(Types::of(&compile(definitions, Vec::new())?.0))
}

/// The types of a file whose imports are in `folders`, and the texts that a registry needs, each after its imports.
pub fn compile_file(root: Definition, folders: Vec<PathBuf>) -> Result<(Types, Vec<Definition>)> {
    let (root, texts) = compile(&[root], folders)?;
    let texts = texts.borrow();
    let definition = |file: FileDescriptor| {
        let imports = file.file_descriptor_proto().dependency.iter().filter(|name| texts.contains_key(*name));
        let text = texts.get(file.name())?.clone();
        Some(Definition { name: file.name().to_owned(), text, imports: imports.cloned().collect() })
    };
    let definitions = root.parent_pool().files().filter_map(definition).collect();
    Ok((Types::of(&root), definitions))
}
