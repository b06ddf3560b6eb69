//! What is kept of a reader between two records, so that another can take its place.

use serde::{Deserialize, Serialize};

use super::Settings;
use crate::{Format, avro, csv, debezium, json, lines, pattern, protobuf};

/// The start of the text has a checksum of its own, which tells inputs apart without reading them.
const HEAD: u64 = 4 << 10;

/// How far an input has been read. Checkpoints store it.
///
/// For Parquet, `offset` and `newlines` count rows, `crc` is that of the file's end, and `head_crc` stands for the
/// columns that are read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// Counts bytes of text, after unpacking.
    pub(super) offset: u64,
    pub(super) newlines: u64,
    pub(super) head_crc: u32,
    pub(super) crc: u32,
    pub(super) plain: bool,
    /// Whether lines end in a lone carriage return.
    pub(super) returns: bool,
    pub(super) skipping: bool,
    /// Whether the last record was taken without its line's end.
    pub(super) unterminated: bool,
    pub(super) layout: Option<Layout>,
}

/// How an input's text is cut into records. The stored form counts the variants, so a new one goes last.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Layout {
    Lines,
    JsonLines,
    JsonValues(json::Values),
    Csv(csv::Dialect),
    /// A table whose quotes are plain text.
    UnquotedCsv(csv::Dialect),
    /// Lines that a `pattern` cuts into fields.
    Log(pattern::Newest),
    Raw,
    /// Lines that are change events.
    Debezium,
    Avro(avro::Position),
    /// Messages that each follow their length.
    Protobuf {
        /// What is left of one that was refused for its size.
        skipping: u64,
    },
}

impl Layout {
    /// The format that reads on in it. An input that was begun keeps its layout even if `format` is changed.
    pub(super) fn format(&self) -> &'static Format {
        match self {
            Self::Lines | Self::Log(_) => &lines::LINES,
            Self::JsonLines | Self::JsonValues(_) => &json::JSON,
            Self::Csv(_) | Self::UnquotedCsv(_) => &csv::CSV,
            Self::Raw => &lines::RAW,
            Self::Debezium => &debezium::DEBEZIUM,
            Self::Avro(_) => &avro::AVRO,
            Self::Protobuf { .. } => &protobuf::PROTOBUF,
        }
    }
}

impl Progress {
    /// So much of the start of a text has a checksum of its own.
    pub const HEAD: usize = HEAD as usize;

    /// The length and the checksum of the start of what was taken.
    pub fn head(&self) -> (usize, u32) {
        (self.offset.min(HEAD) as usize, self.head_crc)
    }

    /// Whether as much was taken as that checksum covers.
    pub fn has_whole_head(&self) -> bool {
        self.offset >= HEAD
    }

    /// Whether `text` starts as the text that was taken does.
    pub fn starts(&self, text: &[u8]) -> bool {
        text.get(..self.head().0).is_some_and(|head| crc32fast::hash(head) == self.head_crc)
    }

    /// How many bytes of text were taken.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Orders the points of one input.
    pub fn rank(&self) -> (u64, u64) {
        (self.offset, if let Some(Layout::Avro(position)) = &self.layout { position.taken } else { 0 })
    }

    /// The last line of which all records were taken.
    pub fn whole_lines(&self) -> u64 {
        self.newlines + u64::from(self.unterminated)
    }

    /// Whether any number of records may be on one line.
    pub fn packs_lines(&self) -> bool {
        matches!(self.layout, Some(Layout::JsonValues(_)))
    }

    /// The line that is read next.
    pub fn line(&self) -> u64 {
        self.newlines + 1
    }

    /// Whether the input needs no unpacking, so that [`Progress::offset`] can be sought in it.
    pub fn is_plain(&self) -> bool {
        self.plain
    }

    /// The same place in a Parquet file whose end has this `checksum`, unless that is another file.
    pub(crate) fn in_table(&self, checksum: u32, projection: u32) -> Option<Self> {
        let same = Self {
            offset: self.offset,
            newlines: self.offset,
            crc: checksum,
            head_crc: projection,
            ..Self::default()
        };
        (self.offset == 0 || self.crc == checksum).then_some(same)
    }

    pub(crate) fn pass_rows(&mut self, rows: u64) {
        self.offset += rows;
        self.newlines += rows;
    }

    /// Goes back to the row `line` of a Parquet file, if the rows since then may lack a column that `settings` now
    /// need. Returns whether it did.
    pub fn rewind_for_columns(&mut self, line: u64, settings: &Settings) -> bool {
        let may_lack = ![0, settings.projection()].contains(&self.head_crc);
        if may_lack {
            (self.offset, self.newlines) = (line - 1, line - 1);
        }
        may_lack
    }

    pub(super) fn advance(&mut self, taken: &[u8]) {
        let extend = |crc, bytes| {
            let mut hasher = crc32fast::Hasher::new_with_initial(crc);
            hasher.update(bytes);
            hasher.finalize()
        };
        if self.offset < HEAD {
            self.head_crc = extend(self.head_crc, &taken[..taken.len().min((HEAD - self.offset) as usize)]);
        }
        self.crc = extend(self.crc, taken);
        self.offset += taken.len() as u64;
    }
}
