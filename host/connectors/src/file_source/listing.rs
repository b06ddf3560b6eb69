//! The files that a `path` stands for. They are named as the manifest would name them, so that the
//! names stay the same when the pipeline's folder is moved.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use wasmill_core::message::{excerpt, suggestion};

use super::open::Stamp;

/// A source's `path`.
pub struct Paths {
    patterns: Vec<Pattern>,
    /// Where relative names start.
    folder: PathBuf,
    text: String,
}

impl Paths {
    pub fn new(folder: &Path, texts: Vec<String>) -> Result<Self> {
        let folder = std::path::absolute(folder.join("."))?.components().collect::<PathBuf>();
        let text = texts.join(", ");
        let patterns =
            texts.into_iter().map(|text| Pattern::new(folder.clone(), text)).collect::<Result<_>>()?;
        Ok(Self { patterns, folder, text })
    }

    pub fn patterns(&self) -> &[Pattern] {
        &self.patterns
    }

    /// Whether it names only folders.
    pub fn are_folders(&self) -> bool {
        self.patterns.iter().all(|pattern| pattern.path(&pattern.text).is_dir())
    }

    /// As it was written, with commas between the items of a list.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Where the file of this name is.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// The number of the first pattern that would have a file of this name.
    pub fn place_of(&self, name: &str) -> Option<usize> {
        self.patterns.iter().position(|pattern| pattern.covers(name))
    }

    /// What orders a file before its name does.
    pub fn rank(&self, name: &str) -> Option<usize> {
        (self.patterns.len() > 1).then(|| self.place_of(name))?
    }

    /// The name that a listing now gives a file that an earlier `path` named so.
    pub fn respell(&self, name: &str) -> String {
        let pattern = &self.patterns[self.rank(name).unwrap_or(0)];
        pattern.name(&self.path(name).components().collect::<PathBuf>()).unwrap_or_else(|_| name.to_owned())
    }

    /// Its files, each once, in no order.
    pub fn list(&self) -> Result<Vec<(String, Stamp)>> {
        list(&self.patterns)
    }

    /// The names of everything in the folder of the file `name`.
    pub fn neighbours(&self, name: &str) -> Vec<String> {
        neighbours(&self.folder, name)
    }
}

/// The files of `patterns`, each under one name: the first that is no symbolic link, or else the first.
pub fn list(patterns: &[Pattern]) -> Result<Vec<(String, Stamp)>> {
    let mut found = Vec::new();
    for pattern in patterns {
        found.extend(pattern.find()?.into_iter().map(|file| (pattern, file)));
    }
    found.sort_by_key(|(_, file)| file.is_link);
    let mut inodes = HashSet::new();
    found.retain(|(_, file)| inodes.insert(file.stamp.inode()));
    found.into_iter().map(|(pattern, file)| Ok((pattern.name(&file.path)?, file.stamp))).collect()
}

struct Found {
    path: PathBuf,
    stamp: Stamp,
    is_link: bool,
}

fn neighbours(folder: &Path, name: &str) -> Vec<String> {
    let parent = Path::new(name).parent().unwrap_or(Path::new(""));
    let entries = fs::read_dir(folder.join(parent)).into_iter().flatten().flatten();
    entries.filter_map(|entry| parent.join(entry.file_name()).into_os_string().into_string().ok()).collect()
}

/// A file, a folder or a glob.
pub struct Pattern {
    /// Where relative names start.
    folder: PathBuf,
    text: String,
    /// The absolute form of `text`, if that is a glob.
    glob: Option<glob::Pattern>,
}

const GLOB_OPTIONS: glob::MatchOptions = glob::MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

impl Pattern {
    fn new(folder: PathBuf, text: String) -> Result<Self> {
        ensure!(!text.is_empty(), "the path is empty");
        ensure!(!text.contains("://"), "expected a local file, folder or glob");
        let glob = if text.contains(['*', '?', '[']) && !folder.join(&text).exists() {
            let start = glob::Pattern::escape(&folder.to_string_lossy());
            let whole: PathBuf = Path::new(&start).join(&text).components().collect();
            Some(
                glob::Pattern::new(&whole.to_string_lossy())
                    .map_err(|error| anyhow::anyhow!("not a glob: {}", error.msg))?,
            )
        } else {
            None
        };
        Ok(Self { folder, text, glob })
    }

    /// As it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Whether all its files end as its own text does.
    pub fn fixes_ending(&self) -> bool {
        let ending = Path::new(&self.text).extension().and_then(|ending| ending.to_str());
        ending.is_some_and(|ending| !ending.contains(['*', '?', ']'])) && !self.path(&self.text).is_dir()
    }

    /// Whether a file of this name would be one of its files.
    fn covers(&self, name: &str) -> bool {
        let path = self.path(name);
        match &self.glob {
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
        Ok(found)
    }

    /// The name of the file at the absolute `path`.
    fn name(&self, path: &Path) -> Result<String> {
        let is_absolute = Path::new(&self.text).is_absolute();
        let name = path.strip_prefix(&self.folder).ok().filter(|_| !is_absolute).unwrap_or(path).to_str();
        name.map(str::to_owned).with_context(|| format!("the name of {path:?} is not UTF-8; rename the file"))
    }

    /// Says why it has no files.
    pub fn why_empty(&self) -> String {
        let text = &self.text;
        let wait = "`follow = true` waits for files to appear";
        if self.glob.is_some() {
            return format!("no file matches {text} in {}; {wait}", self.folder.display());
        }
        if self.path(text).is_dir() {
            return format!("the folder {text} has no files; {wait}");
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

/// Whether a name in a folder is not, by custom, that of work in progress or of a note about the data.
fn is_data(name: &[u8]) -> bool {
    let endings = [".tmp", ".part", ".partial", ".filepart", ".crdownload", "~"];
    !matches!(name, [b'.' | b'_', ..]) && !endings.iter().any(|ending| name.ends_with(ending.as_bytes()))
}

/// Adds the file at `path`, or those under it.
fn walk(path: PathBuf, found: &mut Vec<Found>, folders: &mut HashSet<(u64, u64)>) -> Result<()> {
    let own = fs::symlink_metadata(&path).ok().filter(|kind| !kind.is_symlink());
    let is_link = own.is_none();
    match own.map_or_else(|| metadata(&path), |kind| Ok(Some(kind)))? {
        Some(kind) if kind.is_file() => found.push(Found { path, stamp: Stamp::of(&kind), is_link }),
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
