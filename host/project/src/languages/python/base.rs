//! Keeps snapshots that hold the SDK, a project's packages and its imports, and none of its own files.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};
use tracing::info;

use super::snapshot::{COMPONENTIZE_VERSION, PYTZ_VERSION, Snapshotter, python};
use crate::build::Build;
use crate::languages::matches_any;
use crate::{tools, tree};

/// Where the SDK's `_bundle.py` looks for the names of the modules to import.
const IMPORTS: &str = ".wasmill/build/imports.txt";
/// Past this size the bases that were used longest ago are removed.
const MOST_BYTES: u64 = 512 << 20;

/// The base of a project, which is made unless the cache has it.
pub fn of(build: &Build, snapshotter: &Snapshotter<'_>) -> Result<Vec<u8>> {
    let packages = snapshotter.packages();
    let imports =
        tools::output(python()?.arg(build.sdk.join("list_imports.py")).arg(&build.folder).arg(&packages))?;
    let folder = tools::folder()?.join("python-bases");
    let path = folder.join(format!("{}.wasm", key(&imports, [&build.sdk, &packages])?));
    if let Some(base) = read(&path) {
        return Ok(base);
    }
    let _lock = tools::lock(&folder.with_extension("lock"), "another build that prepares the interpreter")
        .context("set WASMILL_CACHE")?;
    if let Some(base) = read(&path) {
        return Ok(base);
    }
    info!("preparing the interpreter; later builds with the same packages and imports reuse it");
    // An empty project stands in, so nothing of the real one can reach a base that others will use.
    let empty = tempfile::tempdir_in(&build.work)?;
    tree::write(&empty.path().join(IMPORTS), imports.as_bytes())?;
    let base = snapshotter.snapshot(empty.path())?;
    write(&folder, &path, &base)
        .with_context(|| format!("cannot write to {}; set WASMILL_CACHE", folder.display()))?;
    Ok(base)
}

/// A hash of all that goes into a base. Only projects with the very same packages share one.
fn key(imports: &str, folders: [&Path; 2]) -> Result<blake3::Hash> {
    let mut hasher = blake3::Hasher::new();
    let mut add = |part: &[u8]| _ = hasher.update(blake3::hash(part).as_bytes());
    for text in [env!("CARGO_PKG_VERSION"), COMPONENTIZE_VERSION, PYTZ_VERSION, imports] {
        add(text.as_bytes());
    }
    for folder in folders {
        for file in tree::walk(folder, |folder| !matches_any(folder, &["__pycache__"])) {
            add(file.strip_prefix(folder)?.as_os_str().as_encoded_bytes());
            add(&fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?);
        }
        add(b"");
    }
    Ok(hasher.finalize())
}

/// An entry is the base and then its hash. One that is damaged counts as missing.
fn read(path: &Path) -> Option<Vec<u8>> {
    let mut base = fs::read(path).ok()?;
    let hash = base.split_off(base.len().checked_sub(blake3::OUT_LEN)?);
    // A cache that is read-only is still of use.
    let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    (blake3::hash(&base) == hash[..]).then_some(base)
}

/// Only its owner can read an entry, since packages may be private.
fn write(folder: &Path, path: &Path, base: &[u8]) -> Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(base)?;
    file.write_all(blake3::hash(base).as_bytes())?;
    file.persist(path)?;
    prune(folder, MOST_BYTES)
}

/// The newest entry stays, whatever its size.
fn prune(folder: &Path, most_bytes: u64) -> Result<()> {
    let found = fs::read_dir(folder)?.flatten();
    let mut entries: Vec<_> =
        found.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
    entries.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
    let mut total = 0;
    for (place, (metadata, path)) in entries.into_iter().enumerate() {
        total += metadata.len();
        if place > 0 && total > most_bytes {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_that_was_used_longest_ago_goes_first_and_a_damaged_one_is_missing() {
        let folder = tempfile::tempdir().unwrap();
        let [used, unused] = ["used", "unused"].map(|name| folder.path().join(name));
        for path in [&used, &unused] {
            write(folder.path(), path, b"base").unwrap();
            File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        assert_eq!(read(&used).unwrap(), b"base");
        prune(folder.path(), 1).unwrap();
        assert_eq!([used.exists(), unused.exists()], [true, false]);
        fs::write(&used, [0; 40]).unwrap();
        assert_eq!(read(&used), None);
    }
}
