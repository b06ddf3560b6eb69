//! Where the control sockets of a user's jobs are.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::process::{Pid, geteuid, test_kill_process};
use wasmill_core::disk::private_folder;

/// The sockets of the jobs that run one manifest. Each is named by the manifest and its process id.
pub(super) struct Sockets {
    folder: PathBuf,
    manifest: String,
}

impl Sockets {
    /// Makes the folder if need be. No variable of the environment moves it, so a job that a service
    /// manager started is found from a login shell.
    pub fn of(manifest: &Path) -> Result<Self> {
        let folder = PathBuf::from(format!("/tmp/wasmill-{}", geteuid().as_raw()));
        private_folder(&folder)?;
        let manifest = manifest
            .canonicalize()
            .with_context(|| format!("cannot find the manifest {}", manifest.display()))?;
        let manifest =
            format!("{:016x}", xxhash_rust::xxh3::xxh3_64(manifest.as_os_str().as_encoded_bytes()));
        Ok(Self { folder, manifest })
    }

    pub fn path(&self, process: u32) -> PathBuf {
        self.folder.join(format!("{}-{process}.sock", self.manifest))
    }

    /// The processes that have one. The sockets of any job that was killed are removed on the way.
    pub fn processes(&self) -> Result<Vec<u32>> {
        let mut found = Vec::new();
        for path in fs::read_dir(&self.folder)?.filter_map(|entry| Some(entry.ok()?.path())) {
            let name =
                path.file_name().and_then(|name| name.to_str()?.strip_suffix(".sock")?.split_once('-'));
            let Some((manifest, Ok(process))) =
                name.map(|(manifest, process)| (manifest, process.parse::<u32>()))
            else {
                continue;
            };
            let is_alive = i32::try_from(process)
                .ok()
                .and_then(Pid::from_raw)
                .is_some_and(|pid| test_kill_process(pid).is_ok());
            if !is_alive {
                // Another job may be removing it too.
                let _ = fs::remove_file(&path);
            } else if manifest == self.manifest {
                found.push(process);
            }
        }
        found.sort_unstable();
        Ok(found)
    }
}
