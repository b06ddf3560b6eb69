//! Holds files on the local disk until they are uploaded.
//!
//! They share a few temporary files that have no names, so any number of them can be in the making,
//! and a killed job leaves nothing behind.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// A run of a file's bytes.
pub struct Extent {
    shared: Arc<File>,
    start: u64,
    length: usize,
}

impl Extent {
    pub fn copy_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut bytes = vec![0; self.length];
        self.shared.read_exact_at(&mut bytes, self.start)?;
        out.write_all(&bytes)
    }
}

#[derive(Default)]
pub struct Spool {
    /// The temporary file that is being added to, and its length.
    current: Option<(Arc<File>, u64)>,
    files: HashMap<String, Vec<Extent>>,
}

impl Spool {
    pub fn append(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let (shared, end) = match &mut self.current {
            Some(current) => current,
            none => none.insert((Arc::new(tempfile::tempfile()?), 0)),
        };
        shared.write_all_at(bytes, *end)?;
        let extent = Extent { shared: shared.clone(), start: *end, length: bytes.len() };
        *end += bytes.len() as u64;
        self.files.entry(name.to_owned()).or_default().push(extent);
        Ok(())
    }

    /// Hands over a file. Later bytes go elsewhere, so that its room is free once its neighbours have gone.
    pub fn take(&mut self, name: &str) -> Option<Vec<Extent>> {
        self.current = None;
        self.files.remove(name)
    }
}
