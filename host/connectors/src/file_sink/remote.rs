//! A sink's folder on S3 or HDFS. A file is made on the local disk, and uploaded whole under its
//! hidden name before the checkpoint completes.

use std::io::Read;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use wasmill_core::error::Mark;
use wasmill_core::storage::{RENAME_NOTE, Remote, through_outage};

use super::folder::{Folder, Receipt};
use super::spool::Spool;

/// Names the job that started last. Query engines pass over names that start with an underscore.
const OWNER: &str = "_wasmill-owner";
const RECEIPT: &str = "_wasmill-receipt";

pub struct RemoteFolder {
    store: Arc<dyn Remote>,
    url: String,
    /// What this job wrote to [`OWNER`], once it has.
    token: OnceLock<String>,
    spool: Mutex<Spool>,
}

impl RemoteFolder {
    pub fn new(store: Arc<dyn Remote>) -> Self {
        Self { url: store.locate(""), store, token: OnceLock::new(), spool: Mutex::default() }
    }

    fn patiently<T>(&self, request: impl Fn() -> Result<T>) -> Result<T> {
        through_outage(self.token.get().is_some(), request)
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.patiently(|| {
            let Some(mut file) = self.store.open(name)? else { return Ok(None) };
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).retryable()?;
            Ok(Some(bytes))
        })
    }
}

impl Folder for RemoteFolder {
    fn place(&self) -> &str {
        &self.url
    }

    fn take_over(&self) -> Result<()> {
        *self.spool.lock() = Spool::default();
        if self.token.get().is_none() {
            let token = format!("{:032x}", fastrand::u128(..));
            self.put(OWNER, token.as_bytes())?;
            self.token.get_or_init(|| token);
        }
        Ok(())
    }

    fn confirm_owner(&self) -> Result<()> {
        let Some(token) = self.token.get() else { return Ok(()) };
        ensure!(
            self.read(OWNER)?.is_none_or(|owner| owner == token.as_bytes()),
            "another job has taken over {}, so this one stops",
            self.url
        );
        Ok(())
    }

    fn length(&self, name: &str) -> Result<Option<u64>> {
        self.patiently(|| self.store.length(name))
    }

    fn open(&self, name: &str) -> Result<Option<Box<dyn Read + '_>>> {
        self.patiently(|| self.store.open(name))
    }

    fn append(&self, name: &str, bytes: &[u8], _: bool) -> Result<()> {
        let cannot_write = || {
            format!("cannot write a file in {}; TMPDIR names another folder", std::env::temp_dir().display())
        };
        self.spool.lock().append(name, bytes).with_context(cannot_write).retryable()
    }

    fn sync(&self, name: &str) -> Result<()> {
        let extents = self.spool.lock().take(name);
        let extents =
            extents.with_context(|| format!("{name} was given up before it was uploaded")).retryable()?;
        self.patiently(|| {
            self.store.put(name, &mut |out| Ok(extents.iter().try_for_each(|extent| extent.copy_to(out))?))
        })
    }

    fn truncate(&self, name: &str, _: u64) -> Result<()> {
        bail!("{} is longer than it was when it was written", self.store.locate(name))
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        // No other file ever has the new name, so if it is in use, an earlier try got that far.
        self.patiently(|| match self.store.length(to)? {
            Some(_) => {
                self.store.delete(from).and_then(|()| self.store.delete(&format!("{from}{RENAME_NOTE}")))
            }
            None => self.store.rename(from, to),
        })
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.patiently(|| self.store.delete(name))
    }

    fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.patiently(|| self.store.put(name, &mut |out| Ok(out.write_all(bytes)?)))
    }

    fn files(&self, depth: usize) -> Result<Vec<String>> {
        let names = self.patiently(|| if depth == 0 { self.store.list() } else { self.store.list_all() })?;
        let others: Vec<_> = names
            .iter()
            .filter_map(|name| name.strip_suffix(OWNER))
            .filter(|folder| folder.ends_with('/'))
            .collect();
        let is_ours = |name: &&String| {
            let mut subfolders = name.rsplit('/').skip(1);
            subfolders.clone().count() <= depth
                && !subfolders.any(|subfolder| subfolder.starts_with('.'))
                && !others.iter().any(|other| name.starts_with(other))
        };
        Ok(names.iter().filter(is_ours).cloned().collect())
    }

    fn receipt(&self) -> Result<Option<Receipt>> {
        Ok(self.read(RECEIPT)?.and_then(|text| Receipt::decode(&text)))
    }

    fn set_receipt(&self, receipt: &Receipt) -> Result<()> {
        self.put(RECEIPT, receipt.encode().as_bytes())
    }
}
