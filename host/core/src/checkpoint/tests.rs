//! Tests the checkpoint store on storage that fails at the worst moment.

use std::io::{self, Read};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use super::{Checkpoint, Saved, Store};
use crate::key::KeyGroups;
use crate::storage::{Content, MemoryStorage, Storage};

/// Has no locks, and fails once on a name that starts as it was told.
#[derive(Default)]
struct Flaky {
    inner: MemoryStorage,
    fails_on: Mutex<Option<&'static str>>,
}

impl Flaky {
    fn check(&self, name: &str) -> Result<()> {
        let fails = self.fails_on.lock().take_if(|start| name.starts_with(*start)).is_some();
        if fails { Err(io::Error::other("a fault").into()) } else { Ok(()) }
    }
}

impl Storage for Flaky {
    fn put(&self, name: &str, content: Content<'_>) -> Result<()> {
        // A file is emptied when it is opened.
        self.inner.put(name, &mut |_| Ok(())).and_then(|()| self.inner.put(name, content))
    }

    fn publish(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        self.check(name).and_then(|()| self.inner.publish(name, bytes))
    }

    fn open(&self, name: &str) -> Result<Option<Box<dyn Read + '_>>> {
        self.check(name).and_then(|()| self.inner.open(name))
    }

    fn list(&self) -> Result<Vec<String>> {
        self.inner.list()
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.inner.delete(name)
    }

    fn lock(&self) -> Result<bool> {
        Ok(false)
    }

    fn locate(&self, name: &str) -> String {
        name.to_owned()
    }
}

fn owner(storage: &Arc<Flaky>, name: &str) -> Result<Store> {
    let mut store = Store::open(storage.clone(), name.to_owned(), 1)?;
    store.take_over().map(|()| store)
}

fn checkpoint(store: &mut Store, barrier: u64) -> Result<Saved> {
    let operator_state = store.put(&format!("state-{barrier}"), &mut |out| Ok(out.write_all(b"shares")?))?;
    let (run, taken_at, nodes) = Default::default();
    let key_groups = KeyGroups::DEFAULT;
    store.publish(Checkpoint {
        run,
        branch: String::new(),
        barrier,
        taken_at,
        finished: false,
        key_groups,
        nodes,
        operator_state,
    })
}

/// A store that keeps one checkpoint, and has it.
fn with_one() -> (Arc<Flaky>, Store, Saved) {
    let storage = Arc::default();
    let mut store = owner(&storage, "first").unwrap();
    let saved = checkpoint(&mut store, 1).unwrap();
    (storage, store, saved)
}

#[test]
fn a_checkpoint_that_failed_does_not_count_as_retained() {
    let (storage, mut store, saved) = with_one();
    *storage.fails_on.lock() = Some("checkpoint-");
    assert!(checkpoint(&mut store, 2).is_err());
    store.clean();
    assert_eq!(store.newest().unwrap().unwrap().checkpoint, saved.checkpoint);
    saved.verify().unwrap();
}

#[test]
fn metadata_that_cannot_be_read_for_now_keeps_its_files() {
    let (storage, _, saved) = with_one();
    *storage.fails_on.lock() = Some("checkpoint-0000000002");
    owner(&storage, "second").into_iter().for_each(|mut store| store.clean());
    saved.verify().unwrap();
}

#[test]
fn going_back_never_copies_a_file_onto_itself() {
    let (storage, mut store, saved) = with_one();
    *storage.fails_on.lock() = Some("state-");
    assert!(store.import(&saved).is_err());
    saved.verify().unwrap();
}

#[test]
fn a_job_learns_of_its_successor_without_writing() {
    let (storage, old, _) = with_one();
    old.confirm_owner().unwrap();
    owner(&storage, "second").unwrap().confirm_owner().unwrap();
    assert!(old.confirm_owner().unwrap_err().to_string().contains("another job has taken over"));
}
