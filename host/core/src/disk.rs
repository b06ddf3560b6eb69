//! The only way to the local files that must outlast a power loss, so that a test can replace it.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use rustix::fs::Mode;

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// A folder.
    Folder,
    /// A file of this length.
    File(u64),
}

/// How a file is opened for writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// It is made for its owner alone, or emptied if it exists.
    Replace,
    /// It must not exist, and is made for its owner alone.
    New,
    /// It must exist, and is added to.
    Append,
}

/// A file that is open for writing.
pub trait DiskFile: Write {
    /// Makes its content durable, but not its name.
    fn sync(&mut self) -> io::Result<()>;

    /// Cuts it to `length`.
    fn truncate(&mut self, length: u64) -> io::Result<()>;
}

/// Keeps other processes out until it is dropped.
pub type Lock = Box<dyn Send + Sync>;

/// A file system. A change of names is durable only once its folder has been synced.
pub trait Disk: Sync {
    /// What is at `path`, if anything.
    fn find(&self, path: &Path) -> io::Result<Option<Found>>;
    /// The names in a folder, each with whether it is a folder itself.
    fn list(&self, folder: &Path) -> io::Result<Vec<(String, bool)>>;
    /// Opens a file for reading.
    fn read(&self, path: &Path) -> io::Result<Box<dyn Read>>;
    /// Opens a file for writing.
    fn write(&self, path: &Path, opening: Opening) -> io::Result<Box<dyn DiskFile>>;
    /// Gives a file the mode that the umask leaves to a new one.
    fn share(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }
    /// Moves a file, whole or not at all.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file.
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    /// Makes a folder inside one that exists, unless it is there.
    fn make_folder(&self, path: &Path) -> io::Result<()>;
    /// Removes an empty folder.
    fn remove_folder(&self, path: &Path) -> io::Result<()>;
    /// Takes from everyone but its owner all access to a file or folder.
    fn make_private(&self, path: &Path) -> io::Result<()>;
    /// Makes the names in a folder durable, and its attributes.
    fn sync_names(&self, folder: &Path) -> io::Result<()>;
    /// Locks a folder, or a file that is made if need be.
    fn try_lock(&self, path: &Path) -> io::Result<Result<Lock, TryLockError>>;
    /// A short extended attribute, where it is set and can be read.
    fn attribute(&self, path: &Path, name: &str) -> Option<Vec<u8>>;
    /// Sets or removes an extended attribute.
    fn set_attribute(&self, path: &Path, name: &str, value: Option<&[u8]>) -> io::Result<()>;
    /// The time that a new file gets.
    fn now(&self) -> SystemTime;
}

thread_local! {
    /// What the simulator gives this thread in place of the machine's file system.
    pub static STAND_IN: std::cell::Cell<Option<&'static dyn Disk>> = const { std::cell::Cell::new(None) };
}

/// The machine's file system.
pub fn disk() -> &'static dyn Disk {
    STAND_IN.get().unwrap_or(&Local)
}

fn or_current(folder: &Path) -> &Path {
    if folder.as_os_str().is_empty() { Path::new(".") } else { folder }
}

/// Makes the names in `folder` durable.
pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    disk()
        .sync_names(or_current(folder))
        .with_context(|| format!("cannot sync the folder {}", folder.display()))
}

fn is_not_ours(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::InvalidInput
    )
}

/// Makes sure of a folder that only this user can open, in a place where others may write too.
pub fn private_folder(folder: &Path) -> Result<()> {
    let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.with_context(|| format!("cannot create {}", folder.display()))?;
    let found = std::fs::symlink_metadata(folder)?;
    anyhow::ensure!(
        found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o077 == 0,
        "{} is not private to this user",
        folder.display()
    );
    Ok(())
}

/// Makes a folder and those that lead to it, durably.
pub fn create_folder(path: &Path) -> Result<()> {
    create_missing(path).map(drop)
}

/// Like [`create_folder`], but a folder that is new is for its owner alone. One that exists may have other uses.
pub fn create_private_folder(path: &Path) -> Result<()> {
    if create_missing(path)? {
        // Some file systems have no modes. Elsewhere the files in it are private by themselves.
        let _ = disk().make_private(path);
    }
    Ok(())
}

/// Returns whether the folder is new.
fn create_missing(path: &Path) -> Result<bool> {
    let cannot_create = || format!("cannot create the folder {}", path.display());
    let mut missing = Vec::new();
    for folder in path.ancestors() {
        if disk().find(or_current(folder)).with_context(cannot_create)? == Some(Found::Folder) {
            // A process may have died just after it made this one. If its parent cannot be read, none has.
            match folder.parent().map(|parent| disk().sync_names(or_current(parent))) {
                Some(Err(error)) if !is_not_ours(&error) => return Err(error).with_context(cannot_create),
                _ => break,
            }
        }
        missing.push(folder);
    }
    for folder in missing.iter().rev() {
        disk().make_folder(folder).with_context(cannot_create)?;
        folder.parent().into_iter().try_for_each(sync_folder)?;
    }
    Ok(!missing.is_empty())
}

/// Like [`Disk::try_lock`], but a job that was killed a moment ago holds its lock until the kernel has
/// torn it down, so this waits a little.
pub fn lock(path: &Path) -> io::Result<Result<Lock, TryLockError>> {
    for _ in 0..50 {
        match disk().try_lock(path)? {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            other => return Ok(other),
        }
    }
    Ok(Err(TryLockError::WouldBlock))
}

struct Local;

impl DiskFile for File {
    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }
}

impl Disk for Local {
    fn find(&self, path: &Path) -> io::Result<Option<Found>> {
        match fs::metadata(path) {
            Ok(found) => Ok(Some(if found.is_dir() { Found::Folder } else { Found::File(found.len()) })),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(String, bool)>> {
        let entry = |entry: fs::DirEntry| {
            Ok((entry.file_name().to_string_lossy().into_owned(), entry.file_type()?.is_dir()))
        };
        fs::read_dir(folder)?.map(|found| entry(found?)).collect()
    }

    fn read(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        Ok(Box::new(File::open(path)?))
    }

    fn write(&self, path: &Path, opening: Opening) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(match opening {
            Opening::Replace => {
                File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?
            }
            Opening::New => File::options().write(true).create_new(true).mode(0o600).open(path)?,
            Opening::Append => File::options().append(true).open(path)?,
        }))
    }

    fn share(&self, path: &Path) -> io::Result<()> {
        // The umask is read by setting it. A file that another thread makes just then is only more private.
        static UMASK: LazyLock<Mode> = LazyLock::new(|| {
            let umask = rustix::process::umask(Mode::RWXG | Mode::RWXO);
            rustix::process::umask(umask);
            umask
        });
        Ok(rustix::fs::chmod(path, Mode::from_raw_mode(0o666) - *UMASK)?)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path).or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) })
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn make_private(&self, path: &Path) -> io::Result<()> {
        // What a link leads to is not ours to change.
        let found = fs::symlink_metadata(path)?;
        if found.is_symlink() || found.mode() & 0o077 == 0 {
            return Ok(());
        }
        fs::set_permissions(path, fs::Permissions::from_mode(found.mode() & !0o077))
    }

    fn sync_names(&self, folder: &Path) -> io::Result<()> {
        File::open(folder)?.sync_all()
    }

    fn try_lock(&self, path: &Path) -> io::Result<Result<Lock, TryLockError>> {
        let file = if path.is_dir() {
            File::open(path)?
        } else {
            File::options().create(true).append(true).open(path)?
        };
        Ok(file.try_lock().map(|()| Box::new(file) as Lock))
    }

    fn attribute(&self, path: &Path, name: &str) -> Option<Vec<u8>> {
        let mut value = [0; 200];
        let length = rustix::fs::getxattr(path, name, &mut value).ok()?;
        Some(value[..length].to_vec())
    }

    fn set_attribute(&self, path: &Path, name: &str, value: Option<&[u8]>) -> io::Result<()> {
        Ok(match value {
            Some(value) => rustix::fs::setxattr(path, name, value, rustix::fs::XattrFlags::empty()),
            None => rustix::fs::removexattr(path, name),
        }?)
    }

    fn now(&self) -> SystemTime {
        SystemTime::now()
    }
}
