//! Builds a project into its component, unless that is up to date.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use tracing::info;
use wasmill_core::error::Mark;
use wasmill_core::message::grouped;
use wasmill_core::registry::Registry;

use crate::languages::{Language, matches_any};
use crate::{embedded, tools, tree};

/// What a build leaves in the project's folder.
const COMPONENT_FILE: &str = "operator.wasm";
/// A project refers to its copy of the SDK by this relative path, so it can be moved.
pub(super) const SDK_FOLDER: &str = ".wasmill/sdk";
const WORK_FOLDER: &str = ".wasmill/build";

/// What a language's build is given. Every path is absolute.
pub struct Build {
    /// The project's folder.
    pub folder: PathBuf,
    /// The project's copy of `guest-sdk/LANGUAGE`, with the WIT in its folder `wit`.
    pub sdk: PathBuf,
    /// A folder for intermediate files, which lasts between builds. No other build is using it.
    pub work: PathBuf,
    /// The project's files that match the language's `sources`, in order.
    pub sources: Vec<PathBuf>,
}

/// Brings `operator.wasm` in `folder` up to date, and says what it did. `force` builds in any case.
pub fn build(folder: &Path, force: bool, registry: &Registry) -> Result<()> {
    let shown = folder.join(COMPONENT_FILE);
    let absolute =
        folder.canonicalize().with_context(|| format!("cannot open {}", folder.display())).usage()?;
    let language = Language::of(folder).usage()?;
    let build = Build {
        sdk: absolute.join(SDK_FOLDER),
        work: absolute.join(WORK_FOLDER),
        sources: sources(&absolute, language),
        folder: absolute,
    };
    let _lock = tools::lock(&build.work.join("lock"), "another build of this project")?;
    let sdk = embedded::sdk(language.name, registry);
    tree::mirror(&sdk, &build.sdk)?;

    let target = build.folder.join(COMPONENT_FILE);
    let stamp = build.work.join("stamp");
    let inputs = fingerprint(&build, &sdk, language)?;
    let stamp_of = |component: &[u8]| format!("{inputs} {}\n", blake3::hash(component));
    let old = fs::read(&target).ok().filter(|_| !force);
    let is_current = |old: &Vec<u8>| fs::read_to_string(&stamp).is_ok_and(|found| found == stamp_of(old));
    if language.tracks_changes || !old.as_ref().is_some_and(is_current) {
        let new = (language.build)(&build)?;
        tree::write(&stamp, stamp_of(&new).as_bytes())?;
        if old.as_ref() != Some(&new) {
            replace(&target, &new, &build.work)
                .with_context(|| format!("cannot write {}", shown.display()))?;
            let size = grouped(new.len().div_ceil(1000) as u64);
            info!("built {} ({size} kB)", shown.display());
            return Ok(());
        }
    }
    // `run` goes by the files' times when it warns of an old component.
    let touched = File::open(&target).and_then(|file| file.set_modified(SystemTime::now()));
    touched.with_context(|| format!("cannot touch {}", shown.display()))?;
    info!("{} is up to date", shown.display());
    Ok(())
}

/// The folder of the project whose build makes `component`, if there is one.
pub fn of_component(component: &Path) -> Option<PathBuf> {
    let folder = std::path::absolute(component).ok()?.parent()?.to_owned();
    (component.ends_with(COMPONENT_FILE) && Language::of(&folder).is_ok()).then_some(folder)
}

/// The source files of the project in `folder`.
pub fn source_files(folder: &Path) -> Vec<PathBuf> {
    Language::of(folder).map(|language| sources(folder, language)).unwrap_or_default()
}

fn sources(folder: &Path, language: &Language) -> Vec<PathBuf> {
    own_files(folder).into_iter().filter(|path| matches_any(path, language.sources)).collect()
}

/// The files of a project in order, without the hidden ones and those that tools keep there.
pub(super) fn own_files(folder: &Path) -> Vec<PathBuf> {
    let is_foreign = |folder: &Path| {
        matches_any(folder, &[".*", "node_modules", "__pycache__"])
            || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|mark| folder.join(mark).exists())
    };
    let mut files = tree::walk(folder, |folder| !is_foreign(folder));
    files.retain(|path| !matches_any(path, &[".*"]) && path.is_file());
    files
}

/// A hash of all that goes into the component. The version stands for the pinned tools.
fn fingerprint(build: &Build, sdk: &tree::Files, language: &Language) -> Result<blake3::Hash> {
    let mut hasher = blake3::Hasher::new();
    let mut add = |name: &Path, content: &[u8]| {
        hasher.update(blake3::hash(name.as_os_str().as_encoded_bytes()).as_bytes());
        hasher.update(blake3::hash(content).as_bytes());
    };
    add(Path::new(""), env!("CARGO_PKG_VERSION").as_bytes());
    sdk.iter().for_each(|(name, content)| add(name, content));
    let data = language.data.map(|data| data(&build.folder)).unwrap_or_default();
    for source in build.sources.iter().chain(&data) {
        let content = fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
        add(source.strip_prefix(&build.folder)?, &content);
    }
    Ok(hasher.finalize())
}

/// A job that starts meanwhile reads the old component or the new one, never a part.
fn replace(target: &Path, content: &[u8], work: &Path) -> std::io::Result<()> {
    let draft = work.join("draft");
    let mut file = File::create(&draft)?;
    file.write_all(content)?;
    file.sync_data()?;
    fs::rename(draft, target)
}
