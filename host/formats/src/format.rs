//! What the table of formats says of each.

use std::sync::Arc;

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_known_ending_gives_the_format() {
        let content = |name| DecodingFormat::of_file(name).map(|format| format.content);
        assert_eq!(content("in/A.CSV.gz"), Some(Content::Cells));
        assert_eq!(content("app.log.2.zst"), Some(Content::Text));
        assert_eq!(content("app.log.jsonl-20240101"), Some(Content::Json));
        assert_eq!(content("x.csv/log"), None);
    }
}
