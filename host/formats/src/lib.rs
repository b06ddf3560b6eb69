//! The formats of records, apart from where their bytes come from or go.
//!
//! A format is one module and one line of `FORMATS`. It is read by a `Decoder` of [`read`] and written by an
//! `Encoder` of [`write`](mod@write), which also hold what all formats share. A connector only says how its
//! transport frames the bytes: as [`FILES`], [`STREAMS`] or [`MESSAGES`].

mod avro;
mod csv;
mod debezium;
mod format;
#[cfg(test)]
mod fuzz;
mod json;
mod json_lines;
mod lines;
mod parquet;
mod pattern;
mod protobuf;
pub mod read;
pub mod schema;
mod values;
pub mod write;

pub use self::format::{Content, FILES, Format, Framing, MESSAGES, STREAMS};
pub use self::json::JsonLines;
pub use self::lines::LINES;
pub use self::parquet::{SharedSchema, encode_segment, join_segments, read_schema};

/// Every format that `format` can name.
static FORMATS: &[&Format] = &[
    &json::JSON,
    &csv::CSV,
    &csv::TSV,
    &lines::LINES,
    &lines::RAW,
    &debezium::DEBEZIUM,
    &avro::AVRO,
    &protobuf::PROTOBUF,
    &parquet::PARQUET,
];
