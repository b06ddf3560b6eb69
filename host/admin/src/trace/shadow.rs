//! An instance of an operator that has only one key, and tells what each event does to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;
use wasmill_core::bail_usage;
use wasmill_core::batch::{Batch, Row, RowKind};
use wasmill_core::checkpoint::{IN_FLIGHT, NodeRecord, Saved};
use wasmill_core::error::Mark;
use wasmill_core::key::Key;
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::operator::{Harness, Instance, OperatorFactory};
use wasmill_core::plan::{Node, Routing};
use wasmill_core::registry::Registry;
use wasmill_core::source::Places;
use wasmill_core::state::memory::MemoryState;
use wasmill_core::state::{Backend, Redistribution, Restore, Stamp, State, Stored, Table, Timer, Times};
use wasmill_core::time::{END_OF_TIME, NO_TIME, TimeDomain, Timestamp};

use super::event::Event;
use crate::inspect::{describe_cell, describe_entry};

/// The operator that is traced.
pub struct Subject<'a> {
    pub node: &'a Node,
    pub factory: &'a dyn OperatorFactory,
    pub backend: &'a Backend,
    pub registry: &'static Registry,
}

/// Accepts the input rows that reach `key`: its own, and those of a broadcast.
pub fn is_of_key(node: &Node, key: Vec<u8>) -> impl Fn(Row<'_>) -> bool + Send + Sync + use<> {
    let is_keyed = Vec::from_iter(node.shape.inputs.iter().map(|it| matches!(it.routing, Routing::Keyed(_))));
    move |row| !is_keyed[usize::from(row.header.port)] || row.key.bytes == key
}

/// All that a key has at one moment.
#[derive(Default)]
struct Holdings {
    cells: BTreeMap<(Table, Vec<u8>), (Vec<u8>, Stamp)>,
    /// By name, the lines for what a guest keeps of the key in its own memory.
    entries: BTreeMap<String, Value>,
    /// Each with whether it goes by event time.
    timers: BTreeSet<(Timer, bool)>,
}

pub struct Shadow {
    node: Node,
    record: NodeRecord,
    registry: &'static Registry,
    places: Arc<Places>,
    key: Vec<u8>,
    is_wanted: Box<dyn Fn(Row<'_>) -> bool + Send>,
    harness: Harness,
    holdings: Holdings,
    events: Vec<Event>,
}

impl Shadow {
    /// Starts with what `key` has in `saved`, which its first lines show.
    pub fn open(subject: &Subject<'_>, key: Vec<u8>, saved: &Saved, places: Arc<Places>) -> Result<Self> {
        let &Subject { node, factory, backend, registry } = subject;
        let missing = || format!("{} has nothing of {node}", saved.place());
        let record = saved.checkpoint.nodes.get(&node.name).with_context(missing).usage()?.clone();
        if node.shape.schema_after(&record.schema).has_other_figures(&record.schema) {
            bail_usage!(
                "{node} has other aggregates than {}; trace the pipeline as it was then",
                saved.place()
            );
        }
        let key_groups = saved.checkpoint.key_groups;
        let group = key_groups.of(Key::new(&key));
        let owner = record.keyed.iter().position(|it| it.groups.contains(&group)).with_context(missing)?;
        let snapshots = vec![&record.keyed[owner]];
        let restore = Restore {
            storage: &*saved.storage,
            snapshots,
            key_groups,
            groups: group..group + 1,
            dropped: &[],
        };
        let mut state: Box<dyn State> = Box::new(MemoryState::default());
        backend.read_entries(&restore, &mut |it| {
            if it.cell.key.bytes == key { state.load(it) } else { Ok(()) }
        })?;
        let instances = saved.operator_state()?.remove(&node.name).unwrap_or_default().instances;
        let mut operator_state = instances.into_iter().nth(owner).unwrap_or_default();
        operator_state.retain(|entry| match &entry.redistribution {
            _ if entry.name == IN_FLIGHT => false,
            Redistribution::ByKey(own) => *own == key,
            _ => true,
        });
        let operator = factory.open_shadow(Instance {
            name: node.name.clone(),
            metrics: Arc::new(NodeMetrics::of_first_pass()),
            operator_state,
            warm_up: record.schema.warm_up.clone(),
            has_plain_state: node.shape.keeps_plain(&record.schema),
        })?;
        let now = Times { event: record.watermarks[owner], processing: NO_TIME };
        let mut shadow = Self {
            node: node.clone(),
            record,
            registry,
            places,
            is_wanted: Box::new(is_of_key(node, key.clone())),
            key,
            harness: Harness::new(operator, factory.cached(state), now),
            holdings: Holdings::default(),
            events: Vec::new(),
        };
        shadow.compare("stored", "stored-timer").map(|()| shadow)
    }

    /// The lines for what has happened since the last call.
    pub fn take_lines(&mut self) -> Vec<String> {
        self.events.drain(..).map(|event| event.line(&self.key)).collect()
    }

    /// Handles the key's rows in `batch` and the timers that come due, while the wall clock reads `now`.
    pub fn play(&mut self, batch: &Batch, now: Timestamp) -> Result<()> {
        self.harness.now.processing = now;
        if self.harness.state.next_timer(TimeDomain::Processing).is_some_and(|time| time <= now) {
            self.step(&Batch::at(self.harness.now.event))?;
        }
        for row in batch.rows() {
            if (self.is_wanted)(row) {
                self.advance(row.header.watermark)?;
                self.events.push(Event::input(row, &self.node, &self.places));
                let mut only = Batch::at(self.harness.now.event);
                only.push_row(row);
                only.headers_mut()[0].watermark = only.watermark;
                self.step(&only)?;
            }
        }
        self.advance(batch.watermark)
    }

    /// Raises the watermark from timer to timer. The end of time is one step, since timers are set by other rules then.
    fn advance(&mut self, watermark: Timestamp) -> Result<()> {
        if watermark == END_OF_TIME && self.harness.now.event < watermark {
            return self.step(&Batch::at(watermark));
        }
        while let Some(due) = self.harness.state.next_timer(TimeDomain::Event).filter(|&due| due <= watermark)
        {
            self.step(&Batch::at(due.max(self.harness.now.event)))?;
            // A timer that sets itself again for the same time waits for the next event.
            if self.harness.state.next_timer(TimeDomain::Event) == Some(due) {
                break;
            }
        }
        self.harness.now.event = self.harness.now.event.max(watermark);
        Ok(())
    }

    fn step(&mut self, batch: &Batch) -> Result<()> {
        let (node, mut output) = (&self.node, Vec::new());
        let mut note = |batch: &mut Batch| {
            let rows = batch.rows().filter(|row| row.header.kind != RowKind::Watermark);
            output.extend(rows.map(|row| Event::output(row, node)));
            output.extend(batch.bad.drain(..).map(|bad| Event::error(&bad.cause)));
            Ok(())
        };
        self.harness.process(batch, &mut note)?;
        while self.harness.release()? {
            note(&mut self.harness.out.batch)?;
        }
        self.compare("state", "timer-set")?;
        self.events.append(&mut output);
        Ok(())
    }

    /// Adds the events for how the key's holdings differ from the last ones.
    fn compare(&mut self, changed: &str, timer_set: &str) -> Result<()> {
        let new = self.read_holdings()?;
        let old = std::mem::replace(&mut self.holdings, new);
        let Self { holdings: new, events, key, .. } = self;
        let (owner, now) = ((&self.record, self.registry), self.harness.now);
        let domain = |is_event: bool| if is_event { TimeDomain::Event } else { TimeDomain::Processing };
        for (timer, is_event) in old.timers.difference(&new.timers) {
            let has_fired = timer.time <= now.of(domain(*is_event)) || now.event == END_OF_TIME;
            events.push(Event::timer(
                if has_fired { "timer" } else { "timer-deleted" },
                domain(*is_event),
                timer,
            ));
        }
        for address @ (table, sub) in BTreeSet::from_iter(old.cells.keys().chain(new.cells.keys())) {
            let (old, new) = (old.cells.get(address), new.cells.get(address));
            let describe = |cell: Option<&(Vec<u8>, Stamp)>| {
                let Some((value, stamp)) = cell.filter(|_| old != new) else { return Ok(None) };
                describe_cell(owner, table.cell(Key::new(key), sub), Stored { value, stamp: *stamp })
            };
            let (old, new) = (describe(old)?, describe(new)?);
            events.extend((old != new).then(|| Event::state(changed, old.as_ref(), new.as_ref())));
        }
        for name in BTreeSet::from_iter(old.entries.keys().chain(new.entries.keys())) {
            let (old, new) = (old.entries.get(name), new.entries.get(name));
            events.extend((old != new).then(|| Event::state(changed, old, new)));
        }
        let set = new.timers.difference(&old.timers);
        events.extend(set.map(|(timer, is_event)| Event::timer(timer_set, domain(*is_event), timer)));
        Ok(())
    }

    fn read_holdings(&mut self) -> Result<Holdings> {
        let (state, operator_state) = self.harness.snapshot()?;
        let mut holdings = Holdings::default();
        for entry in state.entries() {
            let Some(stored) = entry.stored.filter(|it| !self.harness.now.has_expired(it.stamp)) else {
                continue;
            };
            if let Some((domain, timer)) = Timer::from_cell(entry.cell) {
                holdings.timers.insert((timer, domain == TimeDomain::Event));
            } else {
                holdings.cells.insert(
                    (entry.cell.table, entry.cell.sub.to_vec()),
                    (stored.value.to_vec(), stored.stamp),
                );
            }
        }
        for entry in operator_state.iter().filter(|it| matches!(it.redistribution, Redistribution::ByKey(_)))
        {
            let line = describe_entry((&self.record, self.registry), entry)?;
            holdings.entries.extend(line.map(|line| (entry.name.clone(), line)));
        }
        Ok(holdings)
    }
}
