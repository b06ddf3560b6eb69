//! The files that a `path` stands for. They are named as the manifest would name them, so that the
//! names stay the same when the pipeline's folder is moved.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::log::{excerpt, suggestion};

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
    pub fn new(folder: &Path, text: String) -> Result<Self> {
        ensure!(!text.is_empty(), "the path is empty");
        ensure!(!text.contains("://"), "expected a local file, folder or glob");
        let folder = std::path::absolute(folder.join("."))?.components().collect::<PathBuf>();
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

    /// Where the file of this name is.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Whether all its files end as its own text does.
    pub fn fixes_ending(&self) -> bool {
        let ending = Path::new(&self.text).extension().and_then(|ending| ending.to_str());
        ending.is_some_and(|ending| !ending.contains(['*', '?', ']'])) && !self.path(&self.text).is_dir()
    }

    /// Whether a file of this name would be one of its files.
    pub fn covers(&self, name: &str) -> bool {
        let path = self.path(name);
        match &self.glob {
            Some(glob) => {
                name != self.text && path.ancestors().any(|path| glob.matches_path_with(path, GLOB_OPTIONS))
            }
            None => path.starts_with(self.path(&self.text)) && !path.is_dir(),
        }
    }

    /// The names of its files, sorted.
    pub fn list(&self) -> Result<Vec<String>> {
        let (mut found, mut folders) = (Vec::new(), HashSet::new());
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
                Some(kind) if kind.is_file() => return Ok(vec![self.text.clone()]),
                Some(kind) if !kind.is_dir() => {
                    bail!(
                        "{} is not a regular file; pipe it into a source with `type = \"stdin\"`",
                        self.text
                    )
                }
                _ => walk(self.path(&self.text), &mut found, &mut folders)?,
            },
        }
        let is_absolute = Path::new(&self.text).is_absolute();
        let name = |path: &PathBuf| {
            let name = path.strip_prefix(&self.folder).ok().filter(|_| !is_absolute).unwrap_or(path).to_str();
            name.map(str::to_owned)
                .with_context(|| format!("the name of {path:?} is not UTF-8; rename the file"))
        };
        let mut names = found.iter().map(name).collect::<Result<Vec<_>>>()?;
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    /// The names of everything in the folder of the file `name`.
    pub fn neighbours(&self, name: &str) -> Vec<String> {
        let parent = Path::new(name).parent().unwrap_or(Path::new(""));
        let entries = fs::read_dir(self.folder.join(parent)).into_iter().flatten().flatten();
        entries
            .filter_map(|entry| parent.join(entry.file_name()).into_os_string().into_string().ok())
            .collect()
    }

    /// Says why it has no files.
    pub fn why_empty(&self) -> String {
        let (text, wait) = (&self.text, "`follow = true` waits for files to appear");
        if self.glob.is_some() {
            return format!("no file matches {text} in {}; {wait}", self.folder.display());
        }
        if self.path(text).is_dir() {
            return format!("the folder {text} has no files; {wait}");
        }
        let nearest = excerpt(suggestion(text, self.neighbours(text)).as_bytes());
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
fn walk(path: PathBuf, found: &mut Vec<PathBuf>, folders: &mut HashSet<(u64, u64)>) -> Result<()> {
    match metadata(&path)? {
        Some(kind) if kind.is_file() => found.push(path),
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

/// A file's name before it was compressed.
pub fn unpacked(name: &str) -> &str {
    name.strip_suffix(".gz").or_else(|| name.strip_suffix(".zst")).unwrap_or(name)
}

/// The name that rotation made this one from: `app.log` for `app.log.2.gz` or `app.log-20240101`.
pub fn live_name(name: &str) -> Option<&str> {
    let unpacked = unpacked(name);
    let stem = unpacked.trim_end_matches(|c: char| c.is_ascii_digit() || ".-_".contains(c));
    let live = match unpacked[stem.len()..].find(['.', '-', '_']) {
        Some(at) => &unpacked[..stem.len() + at],
        None => unpacked.strip_suffix(".old").unwrap_or(unpacked),
    };
    (live != name && !live.is_empty() && !live.ends_with('/')).then_some(live)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotated_names_lead_back_to_the_live_one() {
        for name in [
            "a1.log.1",
            "a1.log.12.gz",
            "a1.log-20240101.zst",
            "a1.log.2024-01-01_10",
            "a1.log.old",
            "a1.log.gz",
        ] {
            assert_eq!(live_name(name), Some("a1.log"), "{name}");
        }
        assert_eq!(live_name("web2.1"), Some("web2"));
        for name in ["a1.log", "2024-01-01.csv", "in/.1", "web2"] {
            assert_eq!(live_name(name), None, "{name}");
        }
    }
}
