//! Closes a Parquet file that has stayed open across checkpoints.

use std::io::{self, BufReader, BufWriter, Write};

use anyhow::{Context, Result};
use wasmill_formats::join_segments;

use super::folder::Folder;
use super::part::Part;

const BUFFER_BYTES: usize = 1 << 20;

/// Replaces the hidden file of `part` with a whole one that has its first `rows` rows, and returns the new length.
/// It can be done again, also with fewer rows, so an earlier checkpoint can still be restored.
pub fn join(folder: &dyn Folder, part: &Part, rows: u64) -> Result<u64> {
    let (hidden, draft) = (part.hidden_name(), part.draft_name());
    let join = || {
        if folder.length(&draft)?.is_some() {
            folder.remove(&draft)?;
        }
        let mut input = BufReader::new(folder.open(&hidden)?.context("it is gone")?);
        let mut out = Draft { folder, name: &draft, length: 0, failure: None };
        let joined = join_segments(&mut input, rows, BufWriter::with_capacity(BUFFER_BYTES, &mut out));
        out.failure.map_or(joined, Err)?;
        folder.sync(&draft)?;
        folder.rename(&draft, &hidden).map(|()| out.length)
    };
    join().with_context(|| format!("cannot close {}/{hidden}", folder.place()))
}

struct Draft<'a> {
    folder: &'a dyn Folder,
    name: &'a str,
    length: u64,
    /// It is kept here, since the encoder would lose whether it may pass.
    failure: Option<anyhow::Error>,
}

impl Write for Draft<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Err(error) = self.folder.append(self.name, bytes, self.length == 0) {
            self.failure.get_or_insert(error);
            return Err(io::ErrorKind::Other.into());
        }
        self.length += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
