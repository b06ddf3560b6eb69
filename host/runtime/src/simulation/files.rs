//! A file system in memory that promises no more than POSIX does.
//!
//! A file's content is durable once the file is synced, and a change of names once the folder is. A
//! power loss keeps any part of the rest: changes of names in no particular order, and content that is
//! cut short or ends in zeros.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;

#[derive(Default)]
pub struct Content {
    pub bytes: Vec<u8>,
    durable: Vec<u8>,
}

#[derive(Clone)]
pub enum Node {
    Folder,
    File(Rc<RefCell<Content>>),
    /// An extended attribute, which is named and synced as if it were in its folder.
    Attribute(Vec<u8>),
}

/// It happens whole or not at all. A rename has both parts.
pub struct Change {
    pub remove: Option<String>,
    pub add: Option<(String, Node)>,
}

/// By path. The root is always there, and its path is empty.
type Names = BTreeMap<String, Node>;

#[derive(Default)]
pub struct Files {
    names: Names,
    durable: Names,
    /// What leads from the durable names to the present ones.
    unsynced: Vec<Change>,
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Content {
    pub fn sync(&mut self) {
        self.durable.clone_from(&self.bytes);
    }

    fn lose_power(&mut self, rng: &mut Rng) {
        let shared = self.bytes.iter().zip(&self.durable).take_while(|(a, b)| a == b).count();
        let torn_at = rng.usize(shared..=self.bytes.len());
        match rng.u8(..4) {
            0 => self.bytes.clone_from(&self.durable),
            1 => self.bytes.truncate(torn_at),
            2 => self.bytes[torn_at..].fill(0),
            _ => {}
        }
        self.sync();
    }
}

impl Change {
    fn paths(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.remove.iter().chain(self.add.iter().map(|(path, _)| path)).map(String::as_str)
    }

    fn apply(&self, names: &mut Names) {
        if let Some(path) = &self.remove
            && let Some(Node::Folder) = names.remove(path)
        {
            names.retain(|name, _| !is_within(name, path));
        }
        names.extend(self.add.clone());
    }
}

impl Files {
    pub fn get(&self, path: &str) -> Option<&Node> {
        if path.is_empty() { Some(&Node::Folder) } else { self.names.get(path) }
    }

    /// All that is in a folder, at any depth, with its path from there.
    pub fn under(&self, folder: &str) -> impl Iterator<Item = (&str, &Node)> {
        let start = folder.len() + 1;
        self.names
            .range(format!("{folder}/")..format!("{folder}0"))
            .map(move |(path, node)| (&path[start..], node))
    }

    pub fn change(&mut self, change: Change) {
        change.apply(&mut self.names);
        self.unsynced.push(change);
    }

    pub fn sync_names(&mut self, folder: &str) {
        self.make_durable(|change| change.paths().next_back().is_some_and(|path| parent(path) == folder));
    }

    /// Makes the chosen changes durable, and the earlier ones of the same names that they build on.
    fn make_durable(&mut self, mut is_chosen: impl FnMut(&Change) -> bool) {
        let (mut chosen, mut left): (Vec<Change>, _) = Default::default();
        for change in std::mem::take(&mut self.unsynced).into_iter().rev() {
            let builds_on = |later: &Change| {
                change.paths().any(|path| {
                    later.paths().any(|other| other == path)
                        || later.remove.as_ref().is_some_and(|removed| is_within(path, removed))
                })
            };
            if is_chosen(&change) || chosen.iter().any(builds_on) { &mut chosen } else { &mut left }
                .push(change);
        }
        chosen.iter().rev().for_each(|change| change.apply(&mut self.durable));
        left.reverse();
        self.unsynced = left;
    }

    pub fn lose_power(&mut self, rng: &mut Rng) {
        let share_kept = [0.0, 0.5, 0.9][rng.usize(..3)];
        self.make_durable(|_| rng.f64() < share_kept);
        self.unsynced.clear();
        self.names.clear();
        for (path, node) in std::mem::take(&mut self.durable) {
            if let Node::File(content) = &node {
                content.borrow_mut().lose_power(rng);
            }
            if self.get(parent(&path)).is_some() {
                self.names.insert(path, node);
            }
        }
        self.durable = self.names.clone();
    }
}

#[test]
fn a_power_loss_keeps_what_was_synced_and_may_tear_the_rest() {
    let outcomes = (0..200).map(|seed| {
        let mut files = Files::default();
        let content = Rc::<RefCell<Content>>::default();
        files.change(Change { remove: None, add: Some(("/a".into(), Node::File(content.clone()))) });
        files.sync_names("");
        content.borrow_mut().bytes.push(b'1');
        content.borrow_mut().sync();
        content.borrow_mut().bytes.push(b'2');
        files.change(Change {
            remove: Some("/a".into()),
            add: Some(("/b".into(), Node::File(content.clone()))),
        });
        files.lose_power(&mut Rng::with_seed(seed));
        let names: String = files.under("").map(|(name, _)| name).collect();
        format!("{names} {}", content.borrow().bytes.escape_ascii())
    });
    let outcomes: std::collections::BTreeSet<_> = outcomes.collect();
    assert_eq!(Vec::from_iter(outcomes), ["a 1", "a 12", "a 1\\x00", "b 1", "b 12", "b 1\\x00"]);
}
