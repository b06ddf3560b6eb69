//! Turns records into the bytes of files, streams and messages, and knows nothing of where those go.
//!
//! For a file or a stream, an [`Encoder`] first stages each record, mostly as a line, which is when a misfit is refused. A
//! [`FileEncoder`] later turns what is staged into the format, a run at a time. A message is encoded at once.

pub(crate) mod cells;
pub(crate) mod number;
mod omit;
pub(crate) mod packed;
pub(crate) mod rows;
pub(crate) mod schema;
mod settings;
pub(crate) mod slots;
pub(crate) mod times;

use std::borrow::Cow;

use anyhow::Result;
use wasmill_core::batch::Row;

pub use self::schema::Schema;
pub use self::settings::{FormatSettings, Settings};

/// Encodes the records of one writer. An error in text says why the format cannot hold a record.
///
/// By default, a file or stream has each record's message on a line of its own.
pub trait Encoder: Send {
    /// The value of a message that holds `row`.
    fn encode_message<'a>(&mut self, row: Row<'a>) -> Result<Cow<'a, [u8]>, String>;

    /// Appends `row` to `staged`. An error appends nothing.
    fn stage(&mut self, row: Row<'_>, staged: &mut Vec<u8>) -> Result<(), String> {
        let line = self.encode_message(row)?;
        if line.contains(&b'\n') {
            return Err("the record has a line break in it".to_owned());
        }
        staged.extend(line.iter().chain(b"\n"));
        Ok(())
    }

    /// Rises when the columns change. What was staged since needs a file that was started since.
    fn version(&self) -> usize {
        0
    }

    /// Starts a file that can hold all that was staged so far. A stream is one file after another.
    fn start_file(&mut self) -> Result<Box<dyn FileEncoder>> {
        Ok(Box::new(AsStaged))
    }
}

/// Makes the bytes of one file.
pub trait FileEncoder: Send {
    /// Replaces staged records with the file's next bytes.
    fn encode(&mut self, staged: &mut Vec<u8>) -> Result<()>;

    /// The file's last bytes.
    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

struct AsStaged;

impl FileEncoder for AsStaged {
    fn encode(&mut self, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }
}

pub(crate) fn lines(staged: &[u8]) -> impl Iterator<Item = &[u8]> {
    staged.split_inclusive(|&byte| byte == b'\n')
}
