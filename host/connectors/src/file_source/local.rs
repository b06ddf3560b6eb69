//! The items of `path` that name files of this machine.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use wasmill_core::message::{excerpt, suggestion};

use super::pattern::{Found, GLOB_OPTIONS, Pattern, WAIT, glob, has_fixed_ending, is_data, is_glob, is_url};
use super::stamp::Stamp;

/// The names of everything in the folder of the file `name`, which starts from `folder`.
pub fn neighbours(folder: &Path, name: &str) -> Vec<String> {
    let parent = Path::new(name).parent().unwrap_or(Path::new(""));
    let entries = fs::read_dir(folder.join(parent)).into_iter().flatten().flatten();
    entries.filter_map(|entry| parent.join(entry.file_name()).into_os_string().into_string().ok()).collect()
}

/// A file, a folder or a glob.
pub struct LocalPattern {
    /// Where relative names start.
    folder: PathBuf,
    text: String,
    /// The absolute form of `text`, if that is a glob.
    glob: Option<glob::Pattern>,
}

impl LocalPattern {
    pub fn new(folder: PathBuf, text: String) -> Result<Self> {
        ensure!(!text.is_empty(), "the path is empty");

        let glob = if is_glob(&text) && !folder.join(&text).exists() {
            let start = glob::Pattern::escape(&folder.to_string_lossy());
            let whole: PathBuf = Path::new(&start).join(&text).components().collect();
            Some(glob(&whole.to_string_lossy())?)
        } else {
            None
        };
        Ok(Self { folder, text, glob })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// The name of the file at the absolute `path`.
    fn name(&self, path: &Path) -> Result<String> {
        let is_absolute = Path::new(&self.text).is_absolute();
        let name = path.strip_prefix(&self.folder).ok().filter(|_| !is_absolute).unwrap_or(path).to_str();
        name.map(str::to_owned).with_context(|| format!("the name of {path:?} is not UTF-8; rename the file"))
    }
}

impl Pattern for LocalPattern {
    fn text(&self) -> &str {
        &self.text
    }

    fn is_folder(&self) -> bool {
        self.path(&self.text).is_dir()
    }

    fn fixes_ending(&self) -> bool {
        has_fixed_ending(&self.text) && !self.is_folder()
    }

    fn respell(&self, name: &str) -> Option<String> {
        self.name(&self.path(name).components().collect::<PathBuf>()).ok()
    }

    fn covers(&self, name: &str) -> bool {
        let path = self.path(name);
        match &self.glob {
            _ if is_url(name) => false,
            Some(glob) => {
                name != self.text && path.ancestors().any(|path| glob.matches_path_with(path, GLOB_OPTIONS))
            }
            None => path.starts_with(self.path(&self.text)),
        }
    }

    fn find(&self) -> Result<Vec<Found>> {
        let mut found = Vec::new();
        let mut folders = HashSet::new();
        match &self.glob {
            Some(glob) => {
                for path in glob::glob(glob.as_str())? {
                    let path = path?;
                    if glob.matches_path_with(&path, GLOB_OPTIONS) {
                        walk(path, &mut found, &mut folders)?;
                    }
                }
            }
            None => match metadata(&self.path(&self.text))? {
                Some(kind) if !kind.is_dir() && !kind.is_file() => {
                    bail!(
                        "{} is not a regular file; pipe it into a source with `type = \"stdin\"`",
                        self.text
                    )
                }
                _ => walk(self.path(&self.text).components().collect(), &mut found, &mut folders)?,
            },
        }
        let named =
            |(path, stamp, is_link): (PathBuf, _, _)| Ok(Found { name: self.name(&path)?, stamp, is_link });
        found.into_iter().map(named).collect()
    }

    fn why_empty(&self) -> String {
        let text = &self.text;

        if self.glob.is_some() {
            return format!("no file matches {text} in {}; {WAIT}", self.folder.display());
        }
        if self.path(text).is_dir() {
            return format!("the folder {text} has no files; {WAIT}");
        }
        let nearest = excerpt(suggestion(text, neighbours(&self.folder, text)).as_bytes());
        format!("{} does not exist{nearest}", self.path(text).display())
    }
}

/// What is at `path`, if anything is.
pub fn metadata(path: &Path) -> Result<Option<Metadata>> {
    match fs::metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Adds the file at `path`, or those under it, each with whether it is a symbolic link.
fn walk(
    path: PathBuf,
    found: &mut Vec<(PathBuf, Stamp, bool)>,
    folders: &mut HashSet<(u64, u64)>,
) -> Result<()> {
    let own = fs::symlink_metadata(&path).ok().filter(|kind| !kind.is_symlink());
    let is_link = own.is_none();
    match own.map_or_else(|| metadata(&path), |kind| Ok(Some(kind)))? {
        Some(kind) if kind.is_file() => found.push((path, Stamp::of(&kind), is_link)),
        // Links may lead to one folder twice, or in a circle.
        Some(kind) if kind.is_dir() && folders.insert((kind.dev(), kind.ino())) => {
            let entries = match fs::read_dir(&path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
                Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
                other => other.with_context(|| format!("cannot list the folder {}", path.display()))?,
            };
            let mut names: Vec<_> = entries.iter().map(fs::DirEntry::file_name).collect();
            names.sort_unstable();
            for name in names.iter().filter(|name| is_data(name.as_encoded_bytes())) {
                walk(path.join(name), found, folders)?;
            }
        }
        _ => {}
    }
    Ok(())
}
