//! The fields that a record gets from its file: the name, the path and the partitions.

use std::ffi::OsStr;
use std::path::Path;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use wasmill_core::batch::{BadRecord, Batch};
use wasmill_core::json::{members, write_name};
use wasmill_core::manifest::Setting;
use wasmill_formats::read::Constant;

/// What Flink and Hive call the folder of a null.
pub const NULL_PARTITIONS: [&str; 2] = ["__DEFAULT_PARTITION__", "__HIVE_DEFAULT_PARTITION__"];

/// The fields that get what is known of a record's file.
#[derive(Setting)]
pub struct Metadata {
    /// The field that gets the file's name.
    name: Option<String>,
    /// The field that gets the file's whole path.
    path: Option<String>,
    /// The field that gets an object, with a member for each folder named `KEY=VALUE` in that path.
    partitions: Option<String>,
}

impl Metadata {
    /// Its fields for the file at the whole `path`.
    pub fn constants(&self, path: &Path) -> impl Iterator<Item = Constant> {
        let text = |text: &OsStr| Value::from(text.to_string_lossy());
        let fields = [
            self.name.clone().map(|field| (field, text(path.file_name().unwrap_or_default()))),
            self.path.clone().map(|field| (field, text(path.as_os_str()))),
            self.partitions.clone().map(|field| (field, partitions_in(path).into())),
        ];
        fields.into_iter().flatten().map(|(name, value)| Constant {
            name,
            value: value.to_string(),
            replaces: true,
        })
    }
}

/// A field for each folder named `KEY=VALUE` in `path`.
pub fn partitions(path: &Path) -> impl Iterator<Item = Constant> {
    partitions_in(path).into_iter().map(|(name, value)| Constant {
        name,
        value: value.to_string(),
        replaces: false,
    })
}

fn partitions_in(path: &Path) -> Map<String, Value> {
    let folders = path.parent().into_iter().flatten().filter_map(|folder| folder.to_str());
    let partition = |folder: &str| {
        let (key, value) = folder.split_once('=')?;
        let [key, value] = [key, value].map(|text| percent_decode_str(text).decode_utf8_lossy());
        Some((key.into_owned(), (!NULL_PARTITIONS.contains(&&*value)).then_some(value).into()))
    };
    folders.filter_map(partition).collect()
}

/// Gives the `constants` to the records of `batch`.
pub fn add_constants(constants: &[Constant], batch: &mut Batch) {
    if constants.is_empty() {
        return;
    }
    let mut read = std::mem::take(batch);
    batch.bad = std::mem::take(&mut read.bad);
    let mut record = Vec::new();
    let mut gives_way = vec![false; constants.len()];
    for row in read.rows() {
        record.clear();
        record.push(b'{');
        gives_way.fill(false);
        let copied = members(row.value.trim_ascii(), |name, value| {
            match constants.iter().position(|constant| constant.name == name) {
                Some(number) if constants[number].replaces => return,
                Some(number) => gives_way[number] = true,
                None => {}
            }
            write_name(&name, &mut record);
            record.extend_from_slice(value);
        });
        if let Err(error) = copied {
            batch.bad.push(BadRecord::of(row, format!("it is not a JSON object: {error}")));
            continue;
        }
        for (constant, _) in constants.iter().zip(&gives_way).filter(|(_, gives_way)| !**gives_way) {
            write_name(&constant.name, &mut record);
            record.extend_from_slice(constant.value.as_bytes());
        }
        record.push(b'}');
        batch.push(*row.header, &record);
    }
}
