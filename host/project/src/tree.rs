//! Lists and writes the files of a project's folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Files by their relative paths.
pub type Files = BTreeMap<&'static Path, &'static [u8]>;

/// Writes a file, and makes its folder.
pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::write(path, content)).with_context(|| format!("cannot write {}", path.display()))
}

/// Makes `folder` hold just `files`. Those that are right are not touched, so nothing rebuilds for them.
///
/// A link is replaced, since what it leads to is not ours to change.
pub fn mirror(files: &Files, folder: &Path) -> Result<()> {
    let found = if folder.is_symlink() { vec![folder.to_owned()] } else { walk(folder, |_| true) };
    for path in found {
        if path.is_symlink() || !path.strip_prefix(folder).is_ok_and(|name| files.contains_key(name)) {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
    }
    for (name, &content) in files {
        let path = folder.join(name);
        if !fs::read(&path).is_ok_and(|found| found == content) {
            write(&path, content)?;
        }
    }
    Ok(())
}

/// The files under `root` in order, from the folders that `enter` accepts. A link counts as a file.
pub fn walk(root: &Path, enter: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files.push(entry.path());
            } else if enter(&entry.path()) {
                folders.push(entry.path());
            }
        }
    }
    files.sort();
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_mends_what_differs_and_removes_what_is_left_over() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        for name in ["same", "changed", "old/gone"] {
            write(&path(name), b"1").unwrap();
        }
        fs::File::open(path("same")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        let files = [("same", b"1"), ("changed", b"2"), ("new/file", b"3")];
        mirror(&files.map(|(name, content)| (Path::new(name), &content[..])).into(), folder.path()).unwrap();
        assert_eq!(walk(folder.path(), |_| true), ["changed", "new/file", "same"].map(path));
        assert_eq!(fs::read(path("changed")).unwrap(), b"2");
        assert_eq!(path("same").metadata().unwrap().modified().unwrap(), std::time::UNIX_EPOCH);
    }

    #[test]
    fn a_mirror_changes_nothing_through_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let own = ["own/file", "own/other"].map(path);
        own.iter().for_each(|file| write(file, b"mine").unwrap());
        fs::create_dir(path("inner")).unwrap();
        std::os::unix::fs::symlink(path("own"), path("whole")).unwrap();
        std::os::unix::fs::symlink(&own[0], path("inner/file")).unwrap();
        for copy in ["whole", "inner"].map(path) {
            mirror(&[(Path::new("file"), &b"new"[..])].into(), &copy).unwrap();
            assert_eq!(fs::read(copy.join("file")).unwrap(), b"new");
            assert_eq!(own.each_ref().map(|file| fs::read(file).unwrap()), [b"mine"; 2]);
        }
    }
}
