//! What the table of formats says of each.

use std::path::Path;
use std::sync::Arc;

use wasmill_core::manifest::{FromManifest, Item, Json, Value, choose, schema};

use crate::read::{self, Decoder};
use crate::write::{self, Encoder};
use crate::{FORMATS, SharedSchema};

/// How a transport frames its bytes. It is a set of bits, since an enum cannot be a type's parameter.
pub type Framing = u8;
/// Files, each of which has an end.
pub const FILES: Framing = 1;
/// Bytes that may never end: standard input and output, and sockets.
pub const STREAMS: Framing = 2;
/// One record at a time, as in a Kafka topic.
pub const MESSAGES: Framing = 4;
pub const ANY_FRAMING: Framing = FILES | STREAMS | MESSAGES;

/// What the bytes of a format hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// The records themselves. A decoder finds their ends, and leaves it to the task to check them.
    Json,
    /// Rows of cells in text, whose types `columns` gives.
    Cells,
    /// Text with no fields.
    Text,
    /// Anything. It passes through as it is, and need not be JSON.
    Bytes,
    /// Binary values, which need the schema that they were written with.
    Typed,
}

/// A line of the table of formats.
pub struct Format {
    /// The words for it in a manifest.
    pub names: &'static [&'static str],
    pub read: Option<&'static DecodingFormat>,
    pub write: Option<&'static EncodingFormat>,
    /// Why it is refused wherever it is neither read nor written.
    pub limits: &'static str,
}

/// How a format is read.
#[derive(Debug)]
pub struct DecodingFormat {
    /// What its bytes hold.
    pub content: Content,
    pub(crate) framings: Framing,
    /// The endings of the files that are taken to have it.
    pub(crate) endings: &'static [&'static str],
    pub(crate) decoder: fn(&read::Settings) -> Box<dyn Decoder>,
}

/// How a format is written.
pub struct EncodingFormat {
    /// What its bytes hold.
    pub content: Content,
    /// The ending of a sink's files.
    pub extension: &'static str,
    pub(crate) framings: Framing,
    pub(crate) encoder: fn(&write::Settings, Option<Arc<SharedSchema>>) -> Box<dyn Encoder>,
}

impl DecodingFormat {
    /// The format that a file's name implies. Endings such as `.gz`, `.1` and `-20240101` are looked past.
    pub fn of_file(name: &str) -> Option<&'static Self> {
        let name = name.rsplit('/').next()?.to_ascii_lowercase();
        let (_, endings) = name.split_once('.')?;
        let has = |ending| FORMATS.iter().find_map(|it| it.read.filter(|it| it.endings.contains(&ending)));
        endings.rsplit(['.', '-', '_']).find_map(has)
    }
}

impl EncodingFormat {
    /// Whether a sink may give its files this ending.
    pub fn is_extension(ending: &str) -> bool {
        FORMATS.iter().filter_map(|it| it.write).any(|it| it.extension == ending)
    }
}

/// A [`DecodingFormat`] or an [`EncodingFormat`].
pub trait Direction: 'static {
    /// That of `format`, if it has one for this framing.
    fn of(format: &Format, framing: Framing) -> Option<&'static Self>;
}

impl Direction for DecodingFormat {
    fn of(format: &Format, framing: Framing) -> Option<&'static Self> {
        format.read.filter(|it| it.framings & framing != 0)
    }
}

impl Direction for EncodingFormat {
    fn of(format: &Format, framing: Framing) -> Option<&'static Self> {
        format.write.filter(|it| it.framings & framing != 0)
    }
}

/// The value of `format`, for a transport with this framing.
pub struct Chosen<D: Direction, const FRAMING: Framing>(pub &'static D);

impl<D: Direction, const FRAMING: Framing> Chosen<D, FRAMING> {
    fn options() -> impl Iterator<Item = (&'static str, &'static D)> {
        FORMATS
            .iter()
            .flat_map(|format| format.names.iter().filter_map(|&name| Some((name, D::of(format, FRAMING)?))))
    }
}

impl<D: Direction, const FRAMING: Framing> FromManifest for Chosen<D, FRAMING> {
    fn schema() -> Json {
        schema::words(&Vec::from_iter(Self::options().map(|(name, _)| name)))
    }

    fn from_manifest(item: &Item, _: &Path) -> Result<Self, String> {
        let is_named =
            |it: &&&Format| matches!(&item.value, Value::Text(name) if it.names.contains(&name.as_str()));
        let refusal =
            |unknown| FORMATS.iter().find(is_named).map_or(unknown, |format| format.limits.to_owned());
        choose(item, Self::options()).map(Self).map_err(refusal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_known_ending_gives_the_format() {
        let format = |name| DecodingFormat::of_file(name).map(|format| format.endings[0]);
        assert_eq!(format("in/A.CSV.gz"), Some("csv"));
        assert_eq!(format("app.log.2.zst"), Some("txt"));
        assert_eq!(format("app.log.jsonl-20240101"), Some("jsonl"));
        assert_eq!(format("x.csv/log"), None);
    }
}
