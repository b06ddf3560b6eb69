//! Python: a component is a snapshot of CPython, which takes many seconds to make and to compile.
//!
//! So a project's files are attached to a [`base`] snapshot that has none of them, and each instance imports
//! `main` as it starts. A project whose top level is unfit for that gets a snapshot of its own.

mod base;
mod files;
mod requirements;
mod snapshot;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use tracing::info;
use wasmill_wasm::{attach, exported};

use self::requirements::REQUIREMENTS;
use self::snapshot::{CANNOT_IMPORT, Snapshotter};
use super::Language;
use crate::build::Build;
use crate::tree;

pub const LANGUAGE: Language = Language {
    name: "python",
    aliases: &["py"],
    markers: &["main.py"],
    sources: &["*.py", REQUIREMENTS],
    data: Some(files::data),
    tracks_changes: false,
    build,
};

/// Where the SDK's `_bundle.py` looks for the files of a project that gets its own snapshot.
const ARCHIVE: &str = "project.bin";
/// An attachment is a byte that says whether the guest is to check its top level, and then the archive.
const ON_TRIAL: u8 = 1;
const FOR_GOOD: u8 = 0;
/// Each instance copies the attachment, whereas all share a snapshot's memory.
const LARGEST_ATTACHMENT: usize = 16 << 20;
const LONGEST_START: Duration = Duration::from_millis(250);
/// A busy machine can make a start this many times slower, so such a start is timed again.
const MOST_NOISE: u32 = 4;
const MOST_TRIALS: usize = 3;

fn build(build: &Build) -> Result<Vec<u8>> {
    let snapshotter = Snapshotter::install(build)?;
    let archive = files::archive(build)?;
    let objection = if archive.len() > LARGEST_ATTACHMENT {
        format!("the project's files are over {} MiB", LARGEST_ATTACHMENT >> 20)
    } else {
        let base = base::of(build, &snapshotter)?;
        let attached = |mode: u8| attach(&base, &[&[mode], &archive[..]].concat());
        match objection(&attached(ON_TRIAL))? {
            Some(objection) => objection,
            None => return Ok(attached(FOR_GOOD)),
        }
    };
    info!("importing main.py during the build, which takes longer, since {objection}");
    tree::write(&build.work.join(ARCHIVE), &archive)?;
    snapshotter.snapshot(&build.folder)
}

/// Why each instance of `component` should not import `main`. An error is one that any import would meet.
fn objection(component: &[u8]) -> Result<Option<String>> {
    let mut quickest = Duration::MAX;
    for _ in 0..MOST_TRIALS {
        match exported(Path::new("the interpreter"), component) {
            Ok(started) => quickest = quickest.min(started.start_time),
            Err(error) => {
                // The host indents each of a guest's lines but the first.
                let cause = error.root_cause().to_string().replace("\n  ", "\n");
                if cause.starts_with(CANNOT_IMPORT) {
                    bail!(cause);
                }
                return Ok(Some(cause.lines().next().unwrap_or_default().to_owned()));
            }
        }
        if quickest <= LONGEST_START {
            return Ok(None);
        }
        if quickest > MOST_NOISE * LONGEST_START {
            break;
        }
    }
    Ok(Some(format!("its top level takes {} ms", quickest.as_millis())))
}
