//! All the files of a source during one attempt, each assigned to one split.
//!
//! Every look at the file system is for the whole source, so a file is found again whichever split reads it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use wasmill_core::checkpoint::{SplitState, SplitStatus};
use wasmill_core::source::{Places, no_longer_read};

use super::entry::{Entry, Waiting};
use super::files::Files;
use super::names::{NameOrder, Rotated};
use super::position::{self, Position};
use super::tracking::scan;

/// How often followed files are looked at, unless there are too many for that.
const POLL: Duration = Duration::from_millis(100);
/// The wait after a look is this many times as long as the look took.
const REST: u32 = 30;
/// The same for S3 and HDFS, where a look is mostly waiting.
const REMOTE_REST: u32 = 5;

/// The files of one split.
#[derive(Default)]
pub struct Group {
    /// In reading order.
    pub entries: Vec<Entry>,
    /// Whether the entries were looked at, and perhaps moved, since the split last cleared this.
    pub was_scanned: bool,
}

type Groups = BTreeMap<Arc<str>, Arc<Mutex<Group>>>;

/// A split locks its own group while it reads. A look locks the catalog, and then every group.
pub struct Catalog {
    pub files: Arc<Files>,
    state: Mutex<State>,
    /// What numbers the files' names, once a split has been opened.
    pub places: OnceLock<Arc<Places>>,
}

struct State {
    groups: Groups,
    next_look: Instant,
    last_look_took: Duration,
}

impl Catalog {
    /// One that has these entries, each of which has a split.
    pub fn new(files: Arc<Files>, entries: Vec<Entry>) -> Self {
        let mut groups = Groups::new();
        if !files.any_order {
            groups.insert(files.paths.text().into(), Arc::default());
        }
        for entry in entries {
            let mut group = groups.entry(entry.split.clone().unwrap_or_default()).or_default().lock();
            group.entries.push(entry);
            group.was_scanned = true;
        }
        Self {
            files,
            state: Mutex::new(State { groups, next_look: Instant::now(), last_look_took: Duration::MAX }),
            places: OnceLock::new(),
        }
    }

    /// Matches the splits that a checkpoint holds of the source `name` to the files that are there now. The files
    /// are assigned anew, so `order` and the spelling of `path` may have changed.
    pub fn resume(files: Arc<Files>, name: &str, stored: &[SplitState]) -> Result<(Self, Vec<SplitState>)> {
        let mut entries = stored_entries(&files, name, stored)?;
        scan(&files, &mut entries, true)?;
        let stored_as: HashMap<_, _> = stored.iter().map(|split| (&*split.name, split)).collect();
        sort(&files, &mut entries);
        files.settle_columns(entries.iter().map(|entry| &*entry.name));
        let before: Vec<_> = entries.iter_mut().map(|entry| entry.split.take()).collect();
        assign(&files, &mut entries);
        let mut forebears: HashMap<_, Vec<_>> = HashMap::new();
        for (entry, before) in entries.iter().zip(&before) {
            forebears
                .entry(entry.split.clone())
                .or_default()
                .extend(before.as_ref().map(|it| stored_as[&**it]));
        }
        if !files.any_order {
            forebears.insert(Some(files.paths.text().into()), stored.iter().collect());
        }
        let catalog = Self::new(files, entries);
        let state_of = |(name, group): (&Arc<str>, &Arc<Mutex<Group>>)| {
            let entries = &group.lock().entries;
            let forebears = &forebears[&Some(name.clone())];
            let slowest =
                forebears.iter().min_by_key(|it| (it.status == SplitStatus::Ended, it.generator.watermark));
            let Some(&slowest) = slowest else { return Ok(SplitState::new(name.to_string())) };
            let has_ended = slowest.status == SplitStatus::Ended && entries.iter().all(Entry::is_finished);
            Ok(SplitState {
                name: name.to_string(),
                status: if has_ended { SplitStatus::Ended } else { SplitStatus::Reading },
                position: Some(catalog.position(entries)?),
                ..slowest.clone()
            })
        };
        let mut splits = catalog.state.lock().groups.iter().map(state_of).collect::<Result<Vec<_>>>()?;
        splits.sort_by_cached_key(|split| NameOrder::of(&split.name, |_| false));
        Ok((catalog, splits))
    }

    /// The position of a split that has these files.
    pub fn position(&self, entries: &[Entry]) -> Result<Vec<u8>> {
        position::encode(entries, &self.files)
    }

    pub fn splits(&self) -> Vec<String> {
        self.state.lock().groups.keys().map(|name| name.to_string()).collect()
    }

    /// Its files, in the order of their splits and of reading.
    pub fn into_entries(self) -> Vec<Entry> {
        let groups = self.state.into_inner().groups.into_values();
        groups.flat_map(|group| std::mem::take(&mut group.lock().entries)).collect()
    }

    /// The names of all the files.
    pub fn names(&self) -> Vec<String> {
        let names =
            |group: &Arc<Mutex<Group>>| Vec::from_iter(group.lock().entries.iter().map(|it| it.name.clone()));
        self.state.lock().groups.values().flat_map(names).collect()
    }

    /// The files of a split. There are none once it is gone.
    pub fn group(&self, split: &str) -> Arc<Mutex<Group>> {
        self.state.lock().groups.get(split).cloned().unwrap_or_default()
    }

    /// Looks at the files if that is due, and returns how long it is until the next look.
    pub fn poll(&self) -> Result<Duration> {
        let mut state = self.state.lock();
        if Instant::now() >= state.next_look {
            self.look(&mut state)?;
        }
        Ok(state.next_look.saturating_duration_since(Instant::now()))
    }

    /// Looks at the files now. The caller must not hold a group.
    pub fn rescan(&self) -> Result<()> {
        self.look(&mut self.state.lock())
    }

    fn look(&self, State { groups, next_look, last_look_took }: &mut State) -> Result<()> {
        let start = Instant::now();
        let files = &*self.files;
        let held = groups.clone();
        let mut locked: HashMap<_, _> = held.iter().map(|(name, group)| (name, group.lock())).collect();
        let mut entries = Vec::new();
        locked.values_mut().for_each(|group| entries.append(&mut group.entries));
        let changes = scan(files, &mut entries, false);
        if changes.as_ref().is_ok_and(|changes| changes.has_new_names) {
            sort(files, &mut entries);
            assign(files, &mut entries);
        }
        for entry in entries {
            let split = entry.split.clone().unwrap_or_default();
            match locked.get_mut(&split) {
                Some(group) => group.entries.push(entry),
                None => {
                    let mut group = groups.entry(split).or_default().lock();
                    group.entries.push(entry);
                    group.was_scanned = true;
                }
            }
        }
        for (name, group) in &mut locked {
            group.was_scanned = true;
            for (from_end, entry) in group.entries.iter_mut().rev().enumerate() {
                if entry.is_quiet(from_end == 0, &files.open) {
                    entry.close();
                }
            }
            if group.entries.is_empty() && files.any_order {
                groups.remove(*name);
            }
        }
        // One slow look, as through an outage, says nothing of the next.
        let took = start.elapsed().min(std::mem::replace(last_look_took, start.elapsed()));
        let (least, rest) =
            if files.paths.are_remote() { (files.list_interval, REMOTE_REST) } else { (POLL, REST) };
        *next_look = start + least.max(took * rest);
        let released = changes?.released;
        if let Some(places) = self.places.get() {
            released.into_iter().for_each(|place| places.release(place));
        }
        Ok(())
    }
}

/// The files in a checkpoint's splits, each with the name of its split there.
fn stored_entries(files: &Files, source: &str, stored: &[SplitState]) -> Result<Vec<Entry>> {
    let mut listed = None;
    let mut all = Vec::new();
    let mut restored = HashSet::new();
    for split in stored {
        let Some(position) = &split.position else { continue };
        let Position { entries, columns, lost } = position::decode(position).with_context(|| {
            format!("the stored position of {} is not that of a file in this release", split.name)
        })?;
        files.restore_lost(lost);
        if restored.insert(columns.clone()) {
            files.settings.restore(&columns)?;
        }
        let name = Arc::<str>::from(&*split.name);
        for mut entry in entries {
            entry.name = files.paths.respell(&entry.name);
            entry.rotated_from = entry.rotated_from.map(|name| files.paths.respell(&name));
            entry.split = Some(name.clone());
            if let Some(line) = entry.waiting.first().map(|row| row.header.origin.position)
                && files.is_parquet(entry.first_name())
                && entry.progress.rewind_for_columns(line, &files.settings)
            {
                (entry.waiting, entry.drained) = (Waiting::default(), false);
            }
            let is_covered =
                [entry.first_name(), &entry.name].iter().any(|it| files.paths.place_of(it).is_some());
            if !is_covered && files.stamp(&entry.name)?.is_some_and(|now| now.id == entry.stamp.id) {
                let listed: &HashSet<_> = match &mut listed {
                    Some(listed) => listed,
                    none => none.insert(files.paths.list()?.iter().map(|(_, stamp)| stamp.id).collect()),
                };
                match (listed.contains(&entry.stamp.id), split.status) {
                    (true, _) => {}
                    (false, SplitStatus::Reading) => return Err(no_longer_read(source, &entry.name)),
                    (false, _) => {
                        files.note_lost(&entry);
                        continue;
                    }
                }
            }
            all.push(entry);
        }
    }
    Ok(all)
}

/// Puts entries in the order of `path` and of their names. Of those that have had one name, the oldest is first.
fn sort(files: &Files, entries: &mut [Entry]) {
    let names: HashSet<_> = entries.iter().map(|entry| entry.first_name().to_owned()).collect();
    entries.sort_by_cached_key(|entry| {
        let name = entry.first_name();
        let by_name = NameOrder::of(name, |live| names.contains(live));
        (files.paths.rank(name), by_name, entry.rotated_from.is_none(), entry.stamp.modified_ns)
    });
}

/// Gives a split to each entry that has none.
fn assign(files: &Files, entries: &mut [Entry]) {
    let names: HashSet<_> = entries.iter().map(|entry| entry.first_name().to_owned()).collect();
    let only = Arc::<str>::from(files.paths.text());
    for entry in entries.iter_mut().filter(|entry| entry.split.is_none()) {
        let live = Rotated::of(entry.first_name()).map(|it| it.live).filter(|live| names.contains(live));
        let own = || live.as_deref().unwrap_or(entry.first_name()).into();
        entry.split = Some(if files.any_order { own() } else { only.clone() });
    }
}
