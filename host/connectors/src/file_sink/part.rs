//! The names of a sink's files, and what a checkpoint stores about them.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wasmill_core::storage::RENAME_NOTE;
use wasmill_core::time::Timestamp;
use wasmill_formats::Format;

/// The form of pending work.
const VERSION: u8 = 1;
const HIDDEN_ENDING: &str = ".pending";
const DRAFT_ENDING: &str = ".draft";

/// One output file, from its first byte on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Part {
    /// `RUN-WRITER-SERIAL.EXTENSION`, which no other file has.
    id: String,
    /// The folder within the sink's that it is committed to, or nothing.
    pub subfolder: String,
}

impl Part {
    pub fn new(run: &str, writer: usize, serial: u64, extension: &str, subfolder: String) -> Self {
        Self { id: format!("{run}-{writer:03}-{serial:013x}.{extension}"), subfolder }
    }

    /// Its name until it is committed. Every such file lies at the top of the sink's folder.
    pub fn hidden_name(&self) -> String {
        format!(".{}{HIDDEN_ENDING}", self.id)
    }

    /// The name of a file that is being written to replace the hidden one.
    pub fn draft_name(&self) -> String {
        self.hidden_name() + DRAFT_ENDING
    }

    /// Whether it is in [segments](super::segments) while it is open across checkpoints.
    pub fn is_parquet(&self) -> bool {
        Format::of_file(&self.id).is_some_and(Format::is_parquet)
    }

    /// Its path within the sink's folder once `checkpoint` has committed it.
    pub fn committed_name(&self, checkpoint: u64) -> String {
        let slash = if self.subfolder.is_empty() { "" } else { "/" };
        format!("{}{slash}part-{checkpoint:012}-{}", self.subfolder, self.id)
    }

    pub fn run(&self) -> &str {
        self.id.split('-').next().unwrap_or_default()
    }

    /// When it was begun, since its serial is the clock's microsecond.
    pub fn started_at(&self) -> Option<Timestamp> {
        let micros = u64::from_str_radix(self.id.split(['-', '.']).nth(2)?, 16).ok()?;
        Some((micros / 1000) as Timestamp)
    }

    /// Whether a sink has given a file this name while writing or committing it.
    pub fn is_hidden_name(name: &str) -> bool {
        let name = name.strip_suffix(RENAME_NOTE).or(name.strip_suffix(DRAFT_ENDING)).unwrap_or(name);
        name.strip_prefix('.').and_then(|name| name.strip_suffix(HIDDEN_ENDING)).is_some_and(is_id)
    }

    /// The part and the checkpoint that a committed file's name stands for, if a sink gave it.
    pub fn from_committed_name(name: &str, subfolder: &str) -> Option<(Self, u64)> {
        let (checkpoint, id) = name.strip_prefix("part-")?.split_once('-')?;
        let checkpoint = checkpoint.parse().ok().filter(|_| checkpoint.len() >= 12 && is_id(id))?;
        Some((Self { id: id.to_owned(), subfolder: subfolder.to_owned() }, checkpoint))
    }
}

fn is_id(id: &str) -> bool {
    matches!(
        id.split(['-', '.']).collect::<Vec<_>>()[..],
        [_, writer, serial, extension]
            if Format::is_extension(extension) && writer.parse::<usize>().is_ok() && serial.len() >= 13 && u64::from_str_radix(serial, 16).is_ok()
    )
}

/// What one writer has made durable at a barrier.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pending {
    /// The path or URL of the sink's folder at the time.
    pub folder: String,
    pub checkpoint: u64,
    /// Files to commit, with their lengths.
    pub closed: Vec<(Part, u64)>,
    /// Files that are still being written, with the lengths that the checkpoint covers. For Parquet those count rows.
    pub open: Vec<(Part, u64)>,
    /// The schema of a Parquet sink in JSON, or nothing. It follows the rest, where 0.1.0 has nothing.
    #[serde(skip)]
    pub schema: Vec<u8>,
}

impl Pending {
    pub fn encode(&self) -> Result<Vec<u8>> {
        Ok([&postcard::to_extend(self, vec![VERSION])?[..], &self.schema].concat())
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let pending = bytes.strip_prefix(&[VERSION]).and_then(|bytes| postcard::take_from_bytes(bytes).ok());
        let pending = pending.map(|(pending, schema)| Self { schema: schema.to_vec(), ..pending });
        pending.context("the checkpoint's pending work is not that of a file sink in this release")
    }
}
