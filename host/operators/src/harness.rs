//! Drives one operator as a task would, with seeded batch sizes, pauses, snapshots and restores.
//!
//! In some runs it is restored at every pause, and the new instance is given only the rest of the batch.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};
use wasmill_core::batch::{Batch, Header, Origin};
use wasmill_core::json::Scanner;
use wasmill_core::key::{Key, KeyGroups};
use wasmill_core::manifest::Document;
use wasmill_core::operator::{Context, Instance, Operator, OperatorFactory, Output, Progress};
use wasmill_core::plan::{Input, LATE, Routing, Shape};
use wasmill_core::registry::{Define, Described, StoredCell};
use wasmill_core::state::{
    Backend, Cell, Entry, Restore, Snapshot, State, Stored, StoredFile, StoredSnapshot, Timer, Times,
};
use wasmill_core::storage::MemoryStorage;
use wasmill_core::time::{END_OF_TIME, NO_TIME, TimeDomain, Timestamp};

/// A record as an operator meets it.
#[derive(Clone, Debug)]
pub struct Event {
    pub side: usize,
    pub time: Timestamp,
    pub watermark: Timestamp,
    pub text: String,
    pub record: Value,
}

impl Event {
    /// A record of the first input that no watermark has passed.
    pub fn new(time: Timestamp, text: &str) -> Self {
        Self {
            side: 0,
            time,
            watermark: NO_TIME,
            text: text.to_owned(),
            record: serde_json::from_str(text).unwrap(),
        }
    }

    pub fn has_key_of(&self, other: &Self) -> bool {
        self.record["k"] == other.record["k"]
    }
}

/// Records `{id, k, v}` whose times drift upwards through 1970, with ties, gaps and stragglers.
pub fn random_events(rng: &mut Rng, sides: usize) -> Vec<Event> {
    let keys = rng.u8(1..4);
    let max_delay = rng.i64(0..12);
    let pace = [1, 2, 6, 40][rng.usize(..4)];
    let mut clock = -rng.i64(0..60);
    let mut watermark = NO_TIME;
    let event = |id| {
        clock += rng.i64(0..pace);
        let time = clock - if rng.u8(..4) == 0 { rng.i64(0..30) } else { 0 };
        let v = if rng.u8(..8) == 0 { Value::Null } else { rng.i64(-3..9).into() };
        let text = json!({ "id": id, "k": rng.u8(..keys), "v": v }).to_string();
        let event = Event { side: rng.usize(..sides), watermark, ..Event::new(time, &text) };
        watermark = watermark.max(time - max_delay - 1);
        event
    };
    (0..if pace == 1 { 200 } else { 120 }).map(event).collect()
}

/// What an operator emitted, in order.
#[derive(Debug, Default)]
pub struct Emitted {
    pub main: Vec<(Header, String)>,
    pub late: Vec<String>,
    pub bad: Vec<String>,
    /// The most rows that one call gave.
    pub largest_call: usize,
    /// The most cells and timers that a snapshot held.
    pub most_entries: usize,
    /// How many cells were read, by address or in scans.
    pub cells_read: usize,
    /// How often it was restored in the middle of a batch.
    pub restores_at_pauses: usize,
}

impl Emitted {
    pub fn texts(&self) -> Vec<&str> {
        self.main.iter().map(|(_, text)| text.as_str()).collect()
    }
}

/// An operator, as the keys of its table define it.
pub struct Harness {
    pub shape: Shape,
    pub factory: Box<dyn OperatorFactory>,
    describe_cell: fn(StoredCell<'_>) -> Option<Described>,
    /// What stands for the sending side of the shuffle.
    pub combine: Option<fn(&Self, &Batch) -> Batch>,
}

impl Harness {
    /// Reads the table, or gives all that is wrong with it.
    pub fn define<S: Define<Factory = dyn OperatorFactory>>(table: &str) -> Result<Self, String> {
        let document = Document::parse(Path::new("pipeline.toml"), table, &[]).unwrap();
        let mut shape = Shape::default();
        let root = document.root();
        let factory = S::from_table(&root).define(&root, &mut shape);
        drop(root);
        document.problems.check().map_err(|problems| problems.to_string())?;
        Ok(Self { shape, factory: factory.unwrap(), combine: None, describe_cell: S::describe_cell })
    }

    /// Gives it `events` and then lets time pass, after which it must have no state left.
    pub fn run(&self, events: &[Event], rng: &mut Rng) -> Emitted {
        let most_out = [1, 7, 1024][rng.usize(..3)];
        let one_pause_in = [10, 50, usize::MAX][rng.usize(..3)];
        self.run_with(events, most_out, one_pause_in, rng)
    }

    /// The same, with calls of up to `most_out` rows, and a restore at one pause in `one_pause_in`.
    pub fn run_with(
        &self,
        mut events: &[Event],
        most_out: usize,
        one_pause_in: usize,
        rng: &mut Rng,
    ) -> Emitted {
        let storage = MemoryStorage::default();
        let mut task = Task::open(self, &storage, None, 0);
        let mut emitted = Emitted::default();
        let most_in = rng.usize(1..40);
        let end = if rng.bool() { END_OF_TIME } else { 1 << 50 };
        while !events.is_empty() {
            let these;
            (these, events) = events.split_at(rng.usize(1..=most_in).min(events.len()));
            let mut batch = Batch::default();
            these.iter().for_each(|event| push(&mut batch, &self.shape.inputs[event.side], event));
            batch.watermark = events.first().map_or(end, |next| next.watermark);
            if let Some(combine) = self.combine {
                batch = combine(self, &batch);
            }
            let mut from = 0;
            while let Progress::Paused(next) = task.call(&batch, from, rng.usize(1..=most_out), &mut emitted)
            {
                from = next;
                if !task.operator.is_mid_event() && rng.usize(..one_pause_in) == 0 {
                    task.restart(self, &storage);
                    let mut rest = Batch::default();
                    batch.rows().skip(std::mem::take(&mut from)).for_each(|row| rest.push_row(row));
                    rest.watermark = batch.watermark;
                    batch = rest;
                    emitted.restores_at_pauses += 1;
                }
            }
            if rng.u8(..4) == 0 {
                let snapshot = task.restart(self, &storage);
                emitted.most_entries = emitted.most_entries.max(entries(&storage, &snapshot, task.now));
            }
        }
        assert_eq!(task.state.next_timer(TimeDomain::Event), None, "a timer is left");
        assert_eq!(entries(&storage, &task.snapshot(&storage), task.now), 0, "state is left");
        emitted
    }

    /// Asserts that it emits the same, in the same order, with small calls and a restore at every pause.
    #[track_caller]
    pub fn assert_survives_pauses(&self, events: impl Fn(&mut Rng) -> Vec<Event>) {
        let mut restores = 0;
        for seed in 0..4 {
            let mut events = events(&mut Rng::with_seed(seed));
            events.truncate(80);
            let [plain, restored] = [(usize::MAX, usize::MAX), (3, 1)].map(|(most_out, one_pause_in)| {
                self.run_with(&events, most_out, one_pause_in, &mut Rng::with_seed(seed))
            });
            let rows = |emitted: &Emitted| {
                let main = emitted.main.iter().map(|(header, text)| (header.time, header.kind, text.clone()));
                (main.collect::<Vec<_>>(), emitted.late.clone(), emitted.bad.clone())
            };
            assert_eq!(rows(&restored), rows(&plain), "seed {seed}");
            restores += restored.restores_at_pauses;
        }
        assert!(restores > 0);
    }

    /// How `describe` shows the cells of `table` that `events` leave, in the order of their `sub`.
    pub fn describe(&self, events: &[Event], table: &str) -> Vec<Value> {
        let storage = MemoryStorage::default();
        let mut batch = Batch::default();
        let mut cells = BTreeMap::new();
        let mut task = Task::open(self, &storage, None, 0);
        events.iter().for_each(|event| push(&mut batch, &self.shape.inputs[event.side], event));
        assert_eq!(task.call(&batch, 0, 1024, &mut Emitted::default()), Progress::Done);
        let schema = &self.shape.schema;
        let snapshot = task.snapshot(&storage);
        let mut visit = |Entry { cell, stored }: Entry<'_>| {
            let table = schema.table(table).unwrap();
            if Some(cell.table) == table.table {
                let stored = StoredCell { schema, table, sub: cell.sub, value: stored.unwrap().value };
                cells.insert(cell.sub.to_vec(), (self.describe_cell)(stored).unwrap().value);
            }
            Ok(())
        };
        Backend::Memory.read_entries(&restore(&storage, Some(&snapshot)), &mut visit).unwrap();
        cells.into_values().collect()
    }
}

fn push(batch: &mut Batch, input: &Input, event: &Event) {
    let record = event.text.as_bytes();
    let mut key = Vec::new();
    if let Routing::Keyed(paths) = &input.routing {
        let spans = Scanner::new(paths).scan(record).unwrap().to_vec();
        let fields = paths.iter().zip(spans).map(|(path, span)| (path.as_str(), span.of(record)));
        input.null_key.write_key(fields, record, &mut key).unwrap();
    }
    let time = event.time;
    let watermark = event.watermark;
    let port = event.side as u16;
    let header = Header { time, watermark, port, ..Header::new(Origin::NONE) };
    let spans = Scanner::new(&input.fields).scan(record).unwrap().to_vec();
    batch.push_with(header, Key::new(&key), spans, |bytes| bytes.extend_from_slice(record));
}

fn restore<'a>(storage: &'a MemoryStorage, snapshot: Option<&'a StoredSnapshot>) -> Restore<'a> {
    let key_groups = KeyGroups::DEFAULT;
    Restore {
        storage,
        snapshots: snapshot.into_iter().collect(),
        key_groups,
        groups: 0..key_groups.0,
        dropped: &[],
    }
}

/// How many cells and timers of a snapshot have not expired by `now`.
fn entries(storage: &MemoryStorage, snapshot: &StoredSnapshot, now: Times) -> usize {
    let mut live = BTreeMap::new();
    Backend::Memory
        .read_entries(&restore(storage, Some(snapshot)), &mut |entry| {
            let address = (entry.cell.table, entry.cell.key.bytes.to_vec(), entry.cell.sub.to_vec());
            live.insert(address, entry.stored.is_some_and(|stored| !now.has_expired(stored.stamp)));
            Ok(())
        })
        .unwrap();
    live.values().filter(|&&is_live| is_live).count()
}

/// A state that counts the cells which are read from it.
struct Counting(Box<dyn State>, Arc<AtomicUsize>);

impl State for Counting {
    fn get(&mut self, cell: Cell<'_>) -> Result<Option<Stored<'_>>> {
        self.1.fetch_add(1, Relaxed);
        self.0.get(cell)
    }

    fn put(&mut self, cell: Cell<'_>, stored: Stored<'_>) -> Result<()> {
        self.0.put(cell, stored)
    }

    fn delete(&mut self, cell: Cell<'_>) -> Result<()> {
        self.0.delete(cell)
    }

    fn scan(
        &mut self,
        from: Cell<'_>,
        visit: &mut dyn FnMut(&[u8], Stored<'_>) -> ControlFlow<()>,
    ) -> Result<()> {
        self.0.scan(from, &mut |sub, stored| {
            self.1.fetch_add(1, Relaxed);
            visit(sub, stored)
        })
    }

    fn set_timer(&mut self, domain: TimeDomain, timer: Timer) -> Result<()> {
        self.0.set_timer(domain, timer)
    }

    fn delete_timer(&mut self, domain: TimeDomain, timer: &Timer) -> Result<()> {
        self.0.delete_timer(domain, timer)
    }

    fn next_timer(&self, domain: TimeDomain) -> Option<Timestamp> {
        self.0.next_timer(domain)
    }

    fn pop_timer(&mut self, domain: TimeDomain) -> Result<Option<Timer>> {
        self.0.pop_timer(domain)
    }

    fn maintain(&mut self, now: Times) -> Result<()> {
        self.0.maintain(now)
    }

    fn snapshot(&mut self) -> Result<Snapshot> {
        self.0.snapshot()
    }
}

struct Task {
    operator: Box<dyn Operator>,
    state: Box<dyn State>,
    now: Times,
    run: usize,
    cells_read: Arc<AtomicUsize>,
}

impl Task {
    fn open(
        harness: &Harness,
        storage: &MemoryStorage,
        snapshot: Option<&StoredSnapshot>,
        run: usize,
    ) -> Self {
        let instance = Instance { name: "op".into(), metrics: Arc::default(), operator_state: Vec::new() };
        let state = Backend::Memory.open(format!("run{run}-"), &restore(storage, snapshot), 1).unwrap();
        let cells_read = Arc::<AtomicUsize>::default();
        Self {
            operator: harness.factory.open(instance).unwrap(),
            state: Box::new(Counting(state, cells_read.clone())),
            now: Times { event: NO_TIME, processing: 0 },
            run,
            cells_read,
        }
    }

    /// Becomes a new instance, from the snapshot that it returns.
    fn restart(&mut self, harness: &Harness, storage: &MemoryStorage) -> StoredSnapshot {
        let snapshot = self.snapshot(storage);
        *self = Self { now: self.now, ..Self::open(harness, storage, Some(&snapshot), self.run + 1) };
        snapshot
    }

    fn call(&mut self, batch: &Batch, from: usize, most_out: usize, emitted: &mut Emitted) -> Progress {
        let mut out = Output::new(most_out, Arc::default());
        let mut cx = Context { state: &mut self.state, out: &mut out, now: self.now };
        let progress = self.operator.process(batch, from, &mut cx).unwrap();
        self.now = cx.now;
        emitted.largest_call = emitted.largest_call.max(out.batch.len());
        emitted.cells_read += self.cells_read.swap(0, Relaxed);
        emitted.bad.extend(out.batch.bad.iter().map(|bad| bad.cause.clone()));
        for row in out.batch.rows() {
            let text = String::from_utf8(row.value.to_vec()).unwrap();
            match row.header.port {
                LATE => emitted.late.push(text),
                _ => emitted.main.push((*row.header, text)),
            }
        }
        self.state.maintain(self.now).unwrap();
        progress
    }

    fn snapshot(&mut self, storage: &MemoryStorage) -> StoredSnapshot {
        self.operator.settle(&mut *self.state).unwrap();
        let snapshot = self.state.snapshot().unwrap();
        let files = snapshot
            .files()
            .unwrap()
            .iter()
            .map(|file| StoredFile::store(storage, &file.name, &mut |out| (file.write)(out)));
        let files = files.collect::<Result<_, _>>().unwrap();
        StoredSnapshot { format: snapshot.format, groups: 0..KeyGroups::DEFAULT.0, files }
    }
}
