//! Keeps compiled components on disk. An entry is native code, so only its user may write it.

use std::fs::{self, File, Metadata};
use std::hash::{Hash, Hasher};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tracing::info;
use wasmill_core::warn;
use wasmtime::Engine;
use wasmtime::component::Component;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

/// Past this size the entries that were written longest ago are removed.
const MOST_BYTES: u64 = 1 << 30;
/// A component of this size takes long enough to compile that the user is told.
const SLOW_TO_COMPILE: usize = 4 << 20;

/// Compiles `wasm`, which was read from `path` and has this `hash`, unless that was done before.
pub fn compile(engine: &Engine, path: &Path, wasm: &[u8], hash: &str) -> Result<Component> {
    let unusable = |error| warn!("compiled code is not kept: {error:#}; set WASMILL_CACHE");
    let mut compiler = Xxh3::new();
    engine.precompile_compatibility_hash().hash(&mut compiler);
    let name = format!("{hash}-{:016x}", compiler.finish());
    let folder = private_folder("compiled").map_err(unusable).ok();
    if let Some(component) = folder.as_ref().and_then(|folder| read(engine, &folder.join(&name))) {
        return Ok(component);
    }
    if wasm.len() > SLOW_TO_COMPILE {
        info!("compiling {}; later runs reuse the result", path.display());
    }
    let component = Component::from_binary(engine, wasm)?;
    if let Some(folder) = folder {
        write(&folder, &name, &component)
            .with_context(|| format!("cannot write to {}", folder.display()))
            .unwrap_or_else(unusable);
    }
    Ok(component)
}

/// A folder of the cache that no other user can open.
pub fn private_folder(name: &str) -> Result<PathBuf> {
    let folder = wasmill_core::cache::root()?.join(name);
    let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    let metadata = made.and_then(|()| fs::metadata(&folder));
    let metadata = metadata.with_context(|| format!("cannot create {}", folder.display()))?;
    ensure!(is_private(&metadata), "{} is open to other users", folder.display());
    Ok(folder)
}

fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o077 == 0
}

/// An entry is the code and then its checksum. One that fails any check counts as missing.
fn read(engine: &Engine, path: &Path) -> Option<Component> {
    let mut file = File::open(path).ok().filter(|file| file.metadata().is_ok_and(|it| is_private(&it)))?;
    let mut entry = Vec::new();
    file.read_to_end(&mut entry).ok()?;
    let (code, _) = entry.split_last_chunk().filter(|(code, sum)| xxh3_128(code).to_le_bytes() == **sum)?;
    #[expect(unsafe_code, reason = "wasmtime has no safe way to load compiled code")]
    // SAFETY: these are the bytes that `write` got from `Component::serialize`: no other user can
    // write the file, and its checksum holds.
    unsafe { Component::deserialize(engine, code) }.ok()
}

fn write(folder: &Path, name: &str, component: &Component) -> Result<()> {
    let code = component.serialize()?;
    put(folder, name, &[&code, &xxh3_128(&code).to_le_bytes()])
}

/// Adds a file of these `parts` to a folder of the cache, whole or not at all.
pub fn put(folder: &Path, name: &str, parts: &[&[u8]]) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    parts.iter().try_for_each(|part| file.write_all(part))?;
    file.persist(folder.join(name))?;
    prune(folder, MOST_BYTES)
}

fn prune(folder: &Path, most_bytes: u64) -> Result<()> {
    let found = fs::read_dir(folder)?.flatten();
    let mut entries: Vec<_> =
        found.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
    entries.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
    let mut total = 0;
    for (metadata, path) in entries {
        total += metadata.len();
        if total > most_bytes {
            // Another process may have removed it first.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::{Duration, SystemTime};

    #[test]
    fn the_oldest_entries_go_first() {
        let folder = tempfile::tempdir().unwrap();
        for (name, seconds) in [("middle", 2), ("old", 1), ("new", 3)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        }
        prune(folder.path(), 25).unwrap();
        assert_eq!(
            ["old", "middle", "new"].map(|name| folder.path().join(name).exists()),
            [false, true, true]
        );
    }
}
