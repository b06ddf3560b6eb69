//! The simulated disk and object store.

use std::cell::RefCell;
use std::fs::TryLockError;
use std::io::{self, Cursor, ErrorKind, Read, Write};
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use wasmill_core::disk::{Disk, DiskFile, Found, Lock, Opening};
use wasmill_core::error::Mark;
use wasmill_core::storage::{self, Storage};

use super::bugs;
use super::files::{Change, Content, Files, Node, parent};
use super::world::{Moment, operate, world};

pub struct SimulatedDisk;

struct OpenFile {
    path: String,
    content: Rc<RefCell<Content>>,
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap().trim_end_matches('/')
}

fn file_at(files: &Files, path: &str) -> io::Result<Rc<RefCell<Content>>> {
    match files.get(path) {
        Some(Node::File(content)) => Ok(content.clone()),
        _ => Err(ErrorKind::NotFound.into()),
    }
}

fn require_folder(files: &Files, path: &str) -> io::Result<()> {
    if matches!(files.get(path), Some(Node::Folder)) { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
}

fn add(files: &mut Files, remove: Option<&str>, path: &str, node: Node) -> io::Result<()> {
    require_folder(files, parent(path))?;
    files.change(Change { remove: remove.map(str::to_owned), add: Some((path.to_owned(), node)) });
    Ok(())
}

fn remove(files: &mut Files, path: &str) {
    files.change(Change { remove: Some(path.to_owned()), add: None });
}

fn entries(files: &Files, folder: &str) -> io::Result<Vec<(String, bool)>> {
    require_folder(files, folder)?;
    let own =
        files.under(folder).filter(|(name, node)| !name.contains('/') && !matches!(node, Node::Attribute(_)));
    Ok(own.map(|(name, node)| (name.to_owned(), matches!(node, Node::Folder))).collect())
}

impl Write for OpenFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        operate(format_args!("write {} bytes to {}", bytes.len(), self.path), |world| {
            let is_short = world.faults.kill_after.is_some() && world.chance(0.1);
            let length = if is_short { bytes.len().div_ceil(2) } else { bytes.len() };
            self.content.borrow_mut().bytes.extend(&bytes[..length]);
            Ok(length)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl DiskFile for OpenFile {
    fn sync(&mut self) -> io::Result<()> {
        operate(format_args!("sync {}", self.path), |world| {
            if !bugs::skips_sync(world.bug, &self.path) {
                self.content.borrow_mut().sync();
            }
            Ok(())
        })
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        operate(format_args!("truncate {} to {length}", self.path), |_| {
            self.content.borrow_mut().bytes.resize(length as usize, 0);
            Ok(())
        })
    }
}

impl Disk for SimulatedDisk {
    fn find(&self, path: &Path) -> io::Result<Option<Found>> {
        operate(format_args!("find {}", path.display()), |world| {
            Ok(world.files.get(text(path)).map(|node| match node {
                Node::File(content) => Found::File(content.borrow().bytes.len() as u64),
                _ => Found::Folder,
            }))
        })
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(String, bool)>> {
        operate(format_args!("list {}", folder.display()), |world| {
            let mut entries = entries(&world.files, text(folder))?;
            world.rng.shuffle(&mut entries);
            Ok(entries)
        })
    }

    fn read(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        let content =
            operate(format_args!("read {}", path.display()), |world| file_at(&world.files, text(path)))?;
        Ok(Box::new(Cursor::new(content.borrow().bytes.clone())))
    }

    fn write(&self, path: &Path, opening: Opening) -> io::Result<Box<dyn DiskFile>> {
        let path = text(path);
        let content = operate(format_args!("open {path} ({opening:?})"), |world| {
            match (file_at(&world.files, path), opening) {
                (found, Opening::Append) => found,
                (Ok(_), Opening::New) => Err(ErrorKind::AlreadyExists.into()),
                (Ok(content), Opening::Replace) => {
                    content.borrow_mut().bytes.clear();
                    Ok(content)
                }
                (Err(_), _) => {
                    let content = Rc::<RefCell<Content>>::default();
                    add(&mut world.files, None, path, Node::File(content.clone())).map(|()| content)
                }
            }
        })?;
        Ok(Box::new(OpenFile { path: path.to_owned(), content }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        operate(format_args!("rename {} to {}", from.display(), to.display()), |world| {
            let file = Node::File(file_at(&world.files, text(from))?);
            add(&mut world.files, Some(text(from)), text(to), file)?;
            world.pass(Moment::Naming);
            Ok(())
        })
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        operate(format_args!("remove {}", path.display()), |world| {
            file_at(&world.files, text(path)).map(|_| remove(&mut world.files, text(path)))
        })
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        operate(format_args!("make {}", path.display()), |world| {
            require_folder(&world.files, text(path))
                .or_else(|_| add(&mut world.files, None, text(path), Node::Folder))
        })
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        operate(format_args!("remove {}", path.display()), |world| {
            match entries(&world.files, text(path))?[..] {
                [] => {
                    remove(&mut world.files, text(path));
                    Ok(())
                }
                _ => Err(ErrorKind::DirectoryNotEmpty.into()),
            }
        })
    }

    fn make_private(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_names(&self, folder: &Path) -> io::Result<()> {
        operate(format_args!("sync the names in {}", folder.display()), |world| {
            require_folder(&world.files, text(folder))?;
            if !bugs::skips_sync(world.bug, text(folder)) {
                world.files.sync_names(text(folder));
            }
            Ok(())
        })
    }

    /// One process lives at a time, so every lock is free.
    fn try_lock(&self, path: &Path) -> io::Result<Result<Lock, TryLockError>> {
        operate(format_args!("lock {}", path.display()), |_| Ok(Ok(Box::new(()) as Lock)))
    }

    fn attribute(&self, path: &Path, name: &str) -> Option<Vec<u8>> {
        world(|world| match world.files.get(&format!("{}/\0{name}", text(path))) {
            Some(Node::Attribute(value)) => Some(value.clone()),
            _ => None,
        })
    }

    fn set_attribute(&self, path: &Path, name: &str, value: Option<&[u8]>) -> io::Result<()> {
        let path = format!("{}/\0{name}", text(path));
        world(|world| {
            world.pass(Moment::Operation);
            world.note(format_args!("set {path:?} to {:?}", value.map(String::from_utf8_lossy)));
            match value {
                Some(value) => add(&mut world.files, None, &path, Node::Attribute(value.to_vec()))?,
                None => remove(&mut world.files, &path),
            }
            Ok(())
        })
    }

    fn now(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_micros(world(|world| world.micros()).unsigned_abs())
    }
}

/// An object store. It has no locks, and what it has acknowledged is durable.
pub struct Bucket;

impl Storage for Bucket {
    fn put(&self, name: &str, content: storage::Content<'_>) -> Result<()> {
        let mut bytes = Vec::new();
        content(&mut bytes)?;
        operate(format_args!("put {name}"), |world| Ok(world.objects.insert(name.to_owned(), bytes)))
            .map(drop)
            .retryable()
    }

    fn publish(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        let publish = operate(format_args!("publish {name}"), |world| {
            let is_free = !world.objects.contains_key(name);
            world.objects.entry(name.to_owned()).or_insert_with(|| bytes.to_vec());
            world.pass(Moment::Naming);
            Ok(is_free)
        });
        publish.retryable()
    }

    fn open(&self, name: &str) -> Result<Option<Box<dyn Read + '_>>> {
        let found = operate(format_args!("get {name}"), |world| Ok(world.objects.get(name).cloned()));
        Ok(found.retryable()?.map(|bytes| Box::new(Cursor::new(bytes)) as _))
    }

    fn list(&self) -> Result<Vec<String>> {
        operate(format_args!("list the bucket"), |world| Ok(world.objects.keys().cloned().collect()))
            .retryable()
    }

    fn delete(&self, name: &str) -> Result<()> {
        let delete = operate(format_args!("delete {name}"), |world| {
            let deleted = world.objects.remove(name).unwrap_or_default();
            bugs::after_deleting(world, &deleted);
            Ok(())
        });
        delete.retryable()
    }

    fn lock(&self) -> Result<bool> {
        Ok(false)
    }

    fn locate(&self, name: &str) -> String {
        format!("bucket://{name}")
    }
}
