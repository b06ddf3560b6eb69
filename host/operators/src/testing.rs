//! Runs an operator in the harness, with seeded batch sizes, pauses, snapshots and restores.
//!
//! In some runs it is restored at every pause, and the new instance is given only the rest of the batch.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};
use wasmill_core::batch::{Batch, Header, Origin, RowKind};
use wasmill_core::manifest::Document;
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::operator::{Harness, OperatorFactory, Progress};
use wasmill_core::plan::{GraphContext, LATE, Shape, TimeUse};
use wasmill_core::registry::{Define, Described, StoredCell};
use wasmill_core::state::memory::MemoryState;
use wasmill_core::state::{Cell, OperatorStateEntry, Snapshot, State, Stored, Timer, Times, Visit};
use wasmill_core::time::{END_OF_TIME, NO_TIME, TimeDomain, Timestamp};

const START: Times = Times { event: NO_TIME, processing: 0 };

/// A record as an operator meets it.
#[derive(Clone, Debug)]
pub struct Event {
    pub side: usize,
    pub kind: RowKind,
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
            kind: RowKind::Insert,
            time,
            watermark: NO_TIME,
            text: text.to_owned(),
            record: serde_json::from_str(text).unwrap(),
        }
    }

    /// The row that withdraws it.
    pub fn retraction(&self) -> Self {
        Self { kind: RowKind::Retract, ..self.clone() }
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

/// Makes a changelog of `events`. Some are repeated, and some are retracted later on.
pub fn with_retractions(events: Vec<Event>, rng: &mut Rng) -> Vec<Event> {
    let share = rng.u8(1..6);
    let mut live = Vec::<Event>::new();
    let mut changelog = Vec::new();
    for event in events {
        let watermark = event.watermark;
        while !live.is_empty() && rng.u8(..10) < share {
            changelog.push(Event { watermark, ..live.swap_remove(rng.usize(..live.len())).retraction() });
        }
        let repeated = rng.choice(&live).filter(|_| rng.u8(..8) == 0).cloned();
        live.push(Event { watermark, ..repeated.unwrap_or(event) });
        changelog.extend(live.last().cloned());
    }
    changelog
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
    /// How often a snapshot had to wait for changes that were held.
    pub releases: usize,
}

impl Emitted {
    fn add(&mut self, call: &Batch) {
        self.largest_call = self.largest_call.max(call.len());
        self.bad.extend(call.bad.iter().map(|bad| bad.cause.clone()));
        for row in call.rows() {
            let text = String::from_utf8(row.value.to_vec()).unwrap();
            match row.header.port {
                LATE => self.late.push(text),
                _ => self.main.push((*row.header, text)),
            }
        }
    }

    /// As before a barrier.
    fn add_held(&mut self, harness: &mut Harness) {
        while harness.release().unwrap() {
            self.releases += 1;
            self.add(&harness.out.batch);
        }
    }

    /// The rows, each after a `+` or a `-`.
    pub fn changes(&self) -> Vec<String> {
        let sign = |header: &Header| if header.kind == RowKind::Retract { '-' } else { '+' };
        self.main.iter().map(|(header, text)| format!("{}{text}", sign(header))).collect()
    }

    pub fn texts(&self) -> Vec<&str> {
        self.main.iter().map(|(_, text)| text.as_str()).collect()
    }
}

/// An operator, as the keys of its table define it.
pub struct Subject {
    pub shape: Shape,
    pub factory: Box<dyn OperatorFactory>,
    pub describe_cell: fn(StoredCell<'_>) -> Option<Described>,
    /// Whether its input always ends, where other operators may get a watermark that is merely far ahead.
    pub always_ends: bool,
    /// Whether the combiner in front of it is told of no watermark.
    pub is_sender_idle: bool,
    /// Whether its wall clock reads each row's time.
    pub follows_clock: bool,
    /// Whether it may have state left after its input.
    pub keeps_state: bool,
    pub most_in_a_batch: usize,
}

impl Subject {
    /// Reads the table, or gives all that is wrong with it.
    pub fn define<S: Define<Factory = dyn OperatorFactory>>(table: &str) -> Result<Self, String> {
        let document = Document::parse(Path::new("pipeline.toml"), table, &[]).unwrap();
        let mut shape = Shape::default();
        let root = document.root();
        let factory = S::from_table(&root).define(&root, &mut shape);
        drop(root);
        document.problems.check().map_err(|problems| problems.to_string())?;
        Ok(Self {
            follows_clock: shape.time == TimeUse::Drops,
            keeps_state: shape.is_unbounded || shape.is_unbounded_over_changelog,
            shape,
            factory: factory.unwrap(),
            describe_cell: S::describe_cell,
            always_ends: false,
            is_sender_idle: false,
            most_in_a_batch: 40,
        })
    }

    /// Tells it that its input has retractions, as the plan would.
    pub fn over_changelog(self) -> Self {
        self.shape.graph_context.get_or_init(|| GraphContext { has_retractions: true, ..Default::default() });
        self
    }

    /// Tells it that it may hold its changes back, as the plan would. Its batches are then long enough for that.
    pub fn holding(self, has_retractions: bool) -> Self {
        let context = GraphContext { has_retractions, may_hold_results: true, ..Default::default() };
        self.shape.graph_context.set(context).unwrap();
        Self { most_in_a_batch: 150, ..self }
    }

    /// Gives it `events` and then lets time pass, after which it must have no state left, unless it keeps some.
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
        let mut emitted = Emitted::default();
        let mut harness = self.open(Default::default(), START);
        let follows_clock = self.follows_clock;
        let (most_in, one_batch_in) =
            if follows_clock { (1, 40) } else { (rng.usize(1..self.most_in_a_batch), 4) };
        let end = if rng.bool() || self.always_ends { END_OF_TIME } else { 1 << 50 };
        CELLS_READ.set(0);
        while let Some(these) = events.split_off(..rng.usize(1..=most_in).min(events.len().max(1))) {
            if follows_clock {
                harness.now.processing = these[0].time;
            }
            let mut batch =
                self.combine(self.batch(these, events.first().map_or(end, |next| next.watermark)));
            let mut progress = Progress::Paused(0);
            while let Progress::Paused(from) = progress {
                harness.out.max_rows = rng.usize(1..=most_out);
                progress = harness.call(&batch, from).unwrap();
                emitted.add(&harness.out.batch);
                if let Progress::Paused(next) = progress
                    && !harness.operator.is_mid_event()
                    && rng.usize(..one_pause_in) == 0
                {
                    emitted.add_held(&mut harness);
                    harness = self.open(harness.snapshot().unwrap(), harness.now);
                    batch = batch.rest(next);
                    progress = Progress::Paused(0);
                    emitted.restores_at_pauses += 1;
                }
            }
            if rng.u8(..one_batch_in) == 0 {
                emitted.add_held(&mut harness);
                let snapshot = harness.snapshot().unwrap();
                emitted.most_entries = emitted.most_entries.max(live_entries(&snapshot.0, harness.now));
                harness = self.open(snapshot, harness.now);
            }
        }
        assert_eq!(harness.operator.holds_until(), None, "a change is left");
        assert_eq!(harness.state.next_timer(TimeDomain::Event), None, "a timer is left");
        let left = live_entries(&harness.snapshot().unwrap().0, harness.now);
        assert!(self.keeps_state || left == 0, "state is left");
        Emitted { cells_read: CELLS_READ.get(), ..emitted }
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

    /// How it shows the cells of `table` that `events` leave, in the order of their `sub`.
    pub fn describe(&self, events: &[Event], table: &str) -> Vec<Value> {
        let mut harness = self.open(Default::default(), START);
        assert_eq!(harness.call(&self.batch(events, NO_TIME), 0).unwrap(), Progress::Done);
        let schema = &self.shape.schema;
        let table = schema.table(table).unwrap();
        let (keyed, _) = harness.snapshot().unwrap();
        let cells = keyed.entries().filter(|entry| Some(entry.cell.table) == table.table);
        let cells = BTreeMap::from_iter(cells.map(|entry| (entry.cell.sub, entry.stored.unwrap().value)));
        let describe =
            |(sub, value)| (self.describe_cell)(StoredCell { schema, table, sub, value, is_packed: false });
        cells.into_iter().map(|cell| describe(cell).unwrap().value).collect()
    }

    fn open(&self, snapshot: (MemoryState, Vec<OperatorStateEntry>), now: Times) -> Harness {
        let harness = Harness::open(&*self.factory, "op", snapshot, now).unwrap();
        Harness { state: Box::new(Counting(harness.state)), ..harness }
    }

    fn batch(&self, events: &[Event], watermark: Timestamp) -> Batch {
        let mut batch = Batch::at(watermark);
        for &Event { side, kind, time, watermark, ref text, .. } in events {
            let header = Header { time, watermark, kind, port: side as u16, ..Header::new(Origin::NONE) };
            Harness::push(&mut batch, &self.shape.inputs[side], header, text.as_bytes()).unwrap();
        }
        batch
    }

    /// Stands for the shuffle: its sender's combiner, and the watermarks that the gate gives.
    fn combine(&self, mut sent: Batch) -> Batch {
        let Some(mut combiner) = self.factory.combiner(2, &NodeMetrics::default()) else { return sent };
        let mut combined = Batch::at(sent.watermark);
        let mut floor = sent.row(0).header.watermark;
        sent.headers_mut()
            .iter_mut()
            .filter(|_| self.is_sender_idle)
            .for_each(|header| header.watermark = NO_TIME);
        combiner.combine(&sent, &mut combined);
        for header in combined.headers_mut() {
            assert!(self.is_sender_idle || header.watermark >= floor, "a watermark fell");
            assert!(header.kind != RowKind::Partial || header.watermark <= floor);
            floor = floor.max(header.watermark);
            header.watermark = floor;
        }
        combined
    }
}

/// How many cells and timers of a snapshot have not expired by `now`.
fn live_entries(state: &MemoryState, now: Times) -> usize {
    state.entries().filter_map(|entry| entry.stored).filter(|stored| !now.has_expired(stored.stamp)).count()
}

thread_local!(static CELLS_READ: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

/// A state that counts the cells which are read from it.
struct Counting(Box<dyn State>);

impl State for Counting {
    fn get(&mut self, cell: Cell<'_>) -> Result<Option<Stored<'_>>> {
        CELLS_READ.set(CELLS_READ.get() + 1);
        self.0.get(cell)
    }

    fn put(&mut self, cell: Cell<'_>, stored: Stored<'_>) -> Result<()> {
        self.0.put(cell, stored)
    }

    fn delete(&mut self, cell: Cell<'_>) -> Result<()> {
        self.0.delete(cell)
    }

    fn scan(&mut self, from: Cell<'_>, visit: Visit<'_>) -> Result<()> {
        self.0.scan(from, &mut |sub, stored| {
            CELLS_READ.set(CELLS_READ.get() + 1);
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
