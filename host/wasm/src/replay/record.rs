//! Writes replay files.

use std::io::Write;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use wasmill_core::operator::hash_of;
use wasmill_core::values::Item;
use wasmill_core::warn;

use super::{Blob, FORMAT, Failed, FailedEvent, Saved, SavedCell, SavedEvent};
use crate::cells::{Cells, Value};
use crate::owner::Owner;
use crate::plan::{Cursor, NO_SLOT, Plan};
use crate::program::Program;

/// The most files of one operator in the folder.
const MOST_FILES: usize = 100;
/// How many cells of each state are saved though the guest did not read them, since a mended guest
/// may, and their size in all.
const UNREAD_CELLS: usize = 100;
const UNREAD_BYTES: usize = 256 << 10;

/// A call's plan, where that starts, and the guest's states.
type FailedCall<'a> = (&'a Plan, &'a Cursor<'a>, &'a mut Cells);

/// Saves one operator's failures.
pub struct Recorder {
    operator: String,
    folder: PathBuf,
    has_stopped: AtomicBool,
    /// Instances take turns, so that the count of files holds.
    turn: parking_lot::Mutex<()>,
}

impl Recorder {
    pub fn new(operator: &str, folder: PathBuf) -> Self {
        Self { operator: operator.to_owned(), folder, has_stopped: false.into(), turn: Default::default() }
    }

    /// Whether it still saves failures.
    pub fn has_room(&self) -> bool {
        !self.has_stopped.load(Relaxed)
    }

    /// Saves the plan's only event, whose call has been undone, and adds where to its `cause`.
    pub fn save_event(&self, program: &Program, (plan, cursor, cells): FailedCall<'_>, cause: &mut String) {
        self.save(program, plan.fingerprint(cursor), cause, || {
            let event = &plan.events[0];
            let owner = plan.owner(event.slot);
            let (state, state_is_whole) = gather_state(cells, &owner, event.slot != NO_SLOT)?;
            let event = SavedEvent {
                kind: event.kind,
                key: (event.slot != NO_SLOT).then(|| String::from_utf8_lossy(owner.key.bytes).into_owned()),
                record: Blob::new(plan.record(0, cursor).unwrap_or_default()),
                input: event.input,
                position: event.cause.origin.position,
                time: event.time,
                watermark: event.cause.watermark,
                wall_clock: plan.now,
            };
            Ok(Failed::Event(FailedEvent { event, state, state_is_whole }))
        });
    }

    /// The same for one row of a call of a `function`.
    pub fn save_call<'a>(
        &self,
        program: &Program,
        function: &str,
        arguments: impl Iterator<Item = Item<'a>>,
        cause: &mut String,
    ) {
        let text = |item: Item<'_>| {
            let mut json = Vec::new();
            item.write(&mut json);
            String::from_utf8_lossy(&json).into_owned()
        };
        let arguments: Vec<_> = arguments.map(text).collect();
        let fingerprint = xxhash_rust::xxh3::xxh3_64(format!("{function}{arguments:?}").as_bytes());
        self.save(program, fingerprint, cause, || {
            Ok(Failed::Call { function: function.to_owned(), arguments })
        });
    }

    /// If it cannot, the job goes on.
    fn save(
        &self,
        program: &Program,
        fingerprint: u64,
        cause: &mut String,
        failed: impl FnOnce() -> Result<Failed>,
    ) {
        let _turn = self.turn.lock();
        match self.has_room().then(|| self.write(program, fingerprint, cause, failed()?)) {
            Some(Ok(file)) => *cause += &format!("\n  to run it again: wasmill replay {}", file.display()),
            Some(Err(error)) => {
                self.has_stopped.store(true, Relaxed);
                let folder = self.folder.display();
                warn!("no more failures of `{}` are saved in {folder}: {error:#}", self.operator);
            }
            None => {}
        }
    }

    fn write(&self, program: &Program, fingerprint: u64, cause: &str, failed: Failed) -> Result<PathBuf> {
        wasmill_core::disk::create_private_folder(&self.folder)?;
        let is_ours = |name: &str| name.rsplit_once('-').is_some_and(|(owner, _)| owner == self.operator);
        let files = std::fs::read_dir(&self.folder)?.flatten();
        let count = files.filter(|file| is_ours(&file.file_name().to_string_lossy())).count();
        ensure!(count < MOST_FILES, "it holds {MOST_FILES} of them");
        let saved = Saved {
            format: FORMAT,
            operator: self.operator.clone(),
            cause: cause.to_owned(),
            component: self.copy_component(program)?,
            config: program.settings.config.clone(),
            limits: program.settings.limits,
            failed,
        };
        // A failure that comes again after a restart replaces its own file.
        let name = format!("{}-{fingerprint:016x}.json", self.operator);
        self.put(Path::new(&name), &serde_json::to_vec_pretty(&saved)?)
    }

    fn copy_component(&self, program: &Program) -> Result<PathBuf> {
        let name = PathBuf::from(format!("{}.wasm", program.hash));
        if !self.folder.join(&name).exists() {
            // If it has been rebuilt since the job started, the user has to name the old one.
            let wasm = std::fs::read(&program.settings.component).ok();
            wasm.filter(|wasm| hash_of(wasm) == program.hash)
                .map(|wasm| self.put(&name, &wasm))
                .transpose()?;
        }
        Ok(name)
    }

    /// Writes a whole file or none, which only its user can read: the config may hold secrets.
    fn put(&self, name: &Path, contents: &[u8]) -> Result<PathBuf> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        let path = self.folder.join(name);
        file.write_all(contents)?;
        file.persist(&path)?;
        Ok(path)
    }
}

/// The cells that the failed call read and a few more, and whether those are all there are.
fn gather_state(cells: &mut Cells, owner: &Owner<'_>, has_key: bool) -> Result<(Vec<SavedCell>, bool)> {
    let read = cells.note_reads(false);
    let mut wanted = read.clone();
    let mut room = UNREAD_BYTES;
    let mut is_whole = true;
    let declared = cells.declared.clone();
    for (id, _) in declared.states.iter().enumerate().filter(|(_, spec)| has_key || !spec.kind.is_keyed()) {
        let mut count = 0;
        cells.visit_stored(id, owner, &mut |sub, stored| {
            let address = (id, sub.to_vec());
            let size = sub.len() + stored.value.len();
            if !read.contains(&address) {
                if count == UNREAD_CELLS || size > room {
                    is_whole = false;
                    return ControlFlow::Break(());
                }
                count += 1;
                room -= size;
                wanted.insert(address);
            }
            ControlFlow::Continue(())
        })?;
    }
    let mut saved = Vec::new();
    for (id, sub) in wanted {
        let spec = &declared.states[id];
        let stored = cells.stores.of(spec).state.get(owner.cell(spec, &sub))?;
        saved.extend(stored.filter(|stored| !owner.now.has_expired(stored.stamp)).map(|stored| SavedCell {
            state: spec.name.clone(),
            kind: spec.kind.name().to_owned(),
            sub: Blob::new(&sub),
            value: Blob::new(&Value::of(stored).unpacked()),
            version: stored.stamp.version,
        }));
    }
    Ok((saved, is_whole))
}
