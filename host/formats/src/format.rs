//! What the table of formats says of each.

use std::path::Path;
use std::sync::Arc;

use wasmill_core::manifest::{FromManifest, Item, Json, Value, choose, schema};
use wasmill_core::plan::Emits;

use crate::read::{self, Decoder};
use crate::schema::Language;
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
    /// Events in JSON, each of which changes a row.
    Changes,
    /// Binary datums, which need the schema that they were written with.
    Binary(Language),
    /// Typed columns, which the file describes.
    Typed,
}

impl Content {
    /// What its schema is written in, if it needs one.
    pub fn language(self) -> Option<Language> {
        if let Self::Binary(language) = self { Some(language) } else { None }
    }

    /// The form of the records that a source reads in such a format.
    pub fn emits(self) -> Emits {
        match self {
            Self::Json => Emits::UncheckedJson,
            Self::Cells | Self::Text | Self::Changes | Self::Binary(_) | Self::Typed => Emits::Json,
            Self::Bytes => Emits::Bytes,
        }
    }
}

type NewDecoder = fn(&read::Settings) -> Box<dyn Decoder>;
type NewEncoder = fn(&write::Settings, Option<Arc<SharedSchema>>) -> Box<dyn Encoder>;

/// A line of the table of formats.
#[derive(Debug)]
pub struct Format {
    /// The words for it in a manifest.
    pub(crate) names: &'static [&'static str],
    /// The endings of the files that a source takes to have it.
    pub(crate) endings: &'static [&'static str],
    /// The ending of a sink's files.
    pub extension: &'static str,
    /// What its bytes hold.
    pub content: Content,
    /// Where it is read, and by what.
    pub(crate) read: Option<(Framing, NewDecoder)>,
    /// Where it is written, and by what.
    pub(crate) write: Option<(Framing, NewEncoder)>,
    /// Why it is refused anywhere else.
    pub(crate) limits: &'static str,
}

impl Format {
    /// The format that a file's name implies. Endings such as `.gz`, `.1` and `-20240101` are looked past.
    pub fn of_file(name: &str) -> Option<&'static Self> {
        let name = name.rsplit('/').next()?.to_ascii_lowercase();
        let (_, endings) = name.split_once('.')?;
        let with = |ending| FORMATS.iter().copied().find(|format| format.endings.contains(&ending));
        endings.rsplit(['.', '-', '_']).find_map(with)
    }

    /// Whether it is Parquet, which is not read from start to end.
    pub fn is_parquet(&self) -> bool {
        self.content == Content::Typed
    }

    /// Whether a sink may give its files this ending.
    pub fn is_extension(ending: &str) -> bool {
        FORMATS.iter().any(|format| format.write.is_some() && format.extension == ending)
    }

    pub(crate) fn decoder(&self, settings: &read::Settings) -> Box<dyn Decoder> {
        self.read.expect("a source can name only a format that is read").1(settings)
    }
}

/// The value of `format`, for a source that `READS` this framing or a sink that `WRITES` it.
pub struct Chosen<const READS: Framing, const WRITES: Framing>(pub &'static Format);

impl<const READS: Framing, const WRITES: Framing> Chosen<READS, WRITES> {
    fn options() -> impl Iterator<Item = (&'static str, &'static Format)> {
        let fits = |it: &&Format| {
            it.read.is_some_and(|it| it.0 & READS != 0) || it.write.is_some_and(|it| it.0 & WRITES != 0)
        };
        FORMATS.iter().copied().filter(fits).flat_map(|it| it.names.iter().map(move |&name| (name, it)))
    }
}

impl<const READS: Framing, const WRITES: Framing> FromManifest for Chosen<READS, WRITES> {
    fn schema() -> Json {
        schema::words(&Vec::from_iter(Self::options().map(|(name, _)| name)))
    }

    fn from_manifest(item: &Item, _: &Path) -> Result<Self, String> {
        let name = if let Value::Text(name) = &item.value { name.as_str() } else { "" };
        let known = FORMATS.iter().find(|format| format.names.contains(&name));
        choose(item, Self::options()).map(Self).map_err(|error| known.map_or(error, |it| it.limits.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_known_ending_gives_the_format() {
        let format = |name| Format::of_file(name).map(|format| format.names[0]);
        assert_eq!(format("in/A.CSV.gz"), Some("csv"));
        assert_eq!(format("app.log.2.zst"), Some("lines"));
        assert_eq!(format("app.log.jsonl-20240101"), Some("jsonl"));
        assert_eq!(format("x.csv/log"), None);
    }
}
