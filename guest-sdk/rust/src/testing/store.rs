//! The host's side of the column interface, in memory.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::columns::{binary, select};
use super::plan::{KeyedTimer, Step};
use crate::bytes::bytes_at;
use crate::column::{Column, Kind};
use crate::error::Result;
use crate::guest::Guest;
use crate::packed;
use crate::state::{Declaration, Domain};
use crate::time::{NO_TIME, Timer, Timestamp};
use crate::wire::{Command, Commands, Event, Failure, Host, NO_SLOT, Page, Request, code, kind};

/// For how many slots or events a read gives something.
const READ_AHEAD: usize = 3;

/// The JSON of what the SDK has packed.
pub(super) fn unpacked(value: &[u8]) -> Vec<u8> {
    packed::to_json(value).expect("the SDK has packed it")
}

/// A packed value, list element or map value.
#[derive(Clone)]
struct Cell {
    value: Vec<u8>,
    version: u16,
    expiry: Option<(Domain, Timestamp)>,
}

impl Cell {
    fn is_live(&self, watermark: Timestamp, now: Timestamp) -> bool {
        match self.expiry {
            Some((Domain::Event, expiry)) => watermark < expiry,
            Some((Domain::Processing, expiry)) => now < expiry,
            None => true,
        }
    }

    fn read(&self, state: &Declaration) -> Result<Vec<u8>> {
        if self.version == state.version {
            return Ok(self.value.clone());
        }
        let mut migrated = Vec::new();
        packed::wrap(&mut migrated, &state.migrate(self.version.into(), &unpacked(&self.value))?);
        Ok(migrated)
    }
}

/// All the states of an operator.
#[derive(Clone, Default)]
pub(super) struct Store {
    /// By state name and key, then by map key or list position. A single value's is empty.
    cells: BTreeMap<(String, String), BTreeMap<Vec<u8>, Cell>>,
    next_position: u64,
}

/// Where the cells of a state and key are.
fn place(state: &Declaration, key: Option<&str>) -> (String, String) {
    (state.name.clone(), key.filter(|_| state.kind.is_keyed()).unwrap_or_default().to_owned())
}

impl Store {
    /// The cells of a state and key that have not expired, in the state's version.
    pub fn live(
        &self,
        state: &Declaration,
        key: Option<&str>,
        watermark: Timestamp,
        now: Timestamp,
    ) -> Vec<(Vec<u8>, Vec<u8>)> {
        let cells = self.cells.get(&place(state, key)).into_iter().flatten();
        let live = cells.filter(|(_, cell)| cell.is_live(watermark, now));
        live.map(|(key, cell)| (key.clone(), cell.read(state).expect("the upgrade has tried it"))).collect()
    }

    /// Checks that every live value of a state can be read. As in a job, it is migrated at each read.
    pub fn try_migration(&self, state: &Declaration, watermark: Timestamp, now: Timestamp) -> Result {
        let owned = self.cells.iter().filter(|((name, _), _)| *name == state.name);
        let mut live =
            owned.flat_map(|(_, cells)| cells.values()).filter(|cell| cell.is_live(watermark, now));
        live.try_for_each(|cell| cell.read(state).map(drop))
    }

    /// Makes one `on-columns` call, which changes nothing if it fails. Returns how many steps it handled.
    pub fn call(
        &mut self,
        guest: &Guest,
        steps: &[Step],
        now: Timestamp,
    ) -> Result<(usize, Vec<Effect>), Failure> {
        let mut events = Vec::new();
        let mut records = Vec::<u8>::new();
        let mut rows = Vec::new();
        let mut firsts = Vec::<&Step>::new();
        for step in steps {
            let slot = step.key.as_ref().map_or(NO_SLOT, |_| {
                let slot = firsts.iter().position(|first| first.key == step.key).unwrap_or(firsts.len());
                firsts.extend((slot == firsts.len()).then_some(step));
                slot as u32
            });
            let (start, length) = if guest.setup.fields.is_some() && step.event.kind == kind::RECORD {
                rows.push(&step.value[..]);
                (rows.len() - 1, 0)
            } else {
                records.extend(&step.value);
                (records.len() - step.value.len(), step.value.len())
            };
            events.extend(encode(Event { slot, start: start as u32, length: length as u32, ..step.event }));
        }
        let fields = &select(guest.setup.fields.as_deref().unwrap_or_default(), &rows)?;
        let mut keys = Column { kind: Kind::Json, ..Column::default() };
        firsts.iter().for_each(|first| keys.push_text(first.key.as_deref()));
        let store = self.clone().into();
        let effects = RefCell::default();
        let host = Transaction { states: &guest.setup.states, steps, firsts, now, store, effects };
        let request = Request { events: events.as_chunks().0, keys: &keys, fields, records: &records, now };
        let (handled, buffers) = guest.on_columns(&host, request)?;
        buffers.iter().for_each(|commands| host.apply(&commands.0));
        *self = host.store.into_inner();
        Ok((handled as usize, host.effects.into_inner()))
    }
}

/// What a call does beside changing state.
pub(super) enum Effect {
    Emit { output: u16, record: Vec<u8> },
    EmitWatermark(Timestamp),
    SetTimer(KeyedTimer),
    CancelTimer(KeyedTimer),
    Fail(String),
}

/// One `on-columns` call, which works on a copy of the store.
struct Transaction<'a> {
    states: &'a [Declaration],
    steps: &'a [Step],
    /// The first step of each slot.
    firsts: Vec<&'a Step>,
    now: Timestamp,
    store: RefCell<Store>,
    effects: RefCell<Vec<Effect>>,
}

fn encode(event: Event) -> Vec<u8> {
    let times = [event.time, event.watermark].map(i64::to_le_bytes).concat();
    let places = [event.slot, event.start, event.length].map(u32::to_le_bytes).concat();
    let kinds = [event.kind, event.input].map(u16::to_le_bytes).concat();
    [times, places, kinds].concat()
}

impl Transaction<'_> {
    fn live(&self, state: u16, step: &Step) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        let state = &self.states[usize::from(state)];
        self.store.borrow().live(state, step.key.as_deref(), step.reads_at(), self.now).into_iter()
    }

    fn cell(&self, state: &Declaration, step: &Step, value: &[u8]) -> Cell {
        let expiry = state.ttl.map(|(millis, domain)| {
            let start = if domain == Domain::Event { step.writes_at() } else { self.now };
            assert!(
                start != NO_TIME,
                "the state `{}` expires in event time, so records need a time",
                state.name
            );
            (domain, start.saturating_add_unsigned(millis))
        });
        Cell { value: value.to_vec(), version: state.version, expiry }
    }

    fn write(&self, code: u16, state: &Declaration, step: &Step, a: &[u8], b: &[u8]) {
        let Store { cells, next_position } = &mut *self.store.borrow_mut();
        let cells = cells.entry(place(state, step.key.as_deref())).or_default();
        match code {
            code::SET_VALUE => drop(cells.insert(Vec::new(), self.cell(state, step, a))),
            code::MAP_SET => drop(cells.insert(a.to_vec(), self.cell(state, step, b))),
            code::MAP_REMOVE => drop(cells.remove(a)),
            code::LIST_APPEND => {
                *next_position += 1;
                cells.insert(next_position.to_be_bytes().to_vec(), self.cell(state, step, a));
            }
            code::CLEAR => cells.clear(),
            _ => unreachable!("the SDK gives no command {code}"),
        }
    }

    fn command(&self, Command { code, target, event, a, b }: Command<'_>) {
        let step = &self.steps[event as usize];
        let time = || i64::from_le_bytes(bytes_at(a, 0));
        let timer = || {
            let timer = if target == 0 { Timer::Event(time()) } else { Timer::Processing(time()) };
            (timer, step.key.clone().expect("the SDK sets no timer without a key"))
        };
        let effect = match code {
            code::EMIT => Effect::Emit { output: target, record: a.to_vec() },
            code::EMIT_PACKED => Effect::Emit { output: target, record: unpacked(a) },
            code::FAIL => Effect::Fail(String::from_utf8_lossy(a).into()),
            code::EMIT_WATERMARK => Effect::EmitWatermark(time()),
            code::SET_TIMER if step.is_ending => return,
            code::SET_TIMER => Effect::SetTimer(timer()),
            code::CANCEL_TIMER => Effect::CancelTimer(timer()),
            _ => return self.write(code, &self.states[usize::from(target)], step, a, b),
        };
        self.effects.borrow_mut().push(effect);
    }
}

impl Host for Transaction<'_> {
    fn read_values(&self, state: u16, slot: u32) -> Column {
        let firsts = self.firsts[slot as usize..].iter().take(READ_AHEAD);
        binary(firsts.map(|step| self.live(state, step).next().map(|(_, value)| value)))
    }

    /// It guesses that the next events want the same map key.
    fn read_entries(&self, state: u16, event: u32, key: &[u8]) -> (Column, Column) {
        let steps = self.steps[event as usize..].iter().take(READ_AHEAD);
        let value = |step| self.live(state, step).find(|entry| entry.0 == key).map(|(_, value)| value);
        (binary(steps.clone().map(|_| Some(key))), binary(steps.map(value)))
    }

    fn read_page(&self, state: u16, event: u32, start: &[u8], limit: u32) -> Page {
        let step = &self.steps[event as usize];
        let mut entries = Vec::from_iter(self.live(state, step).filter(|(key, _)| **key >= *start));
        let next = entries.get(limit as usize).map(|(key, _)| key.clone());
        entries.truncate(limit as usize);
        let slot =
            self.firsts.iter().position(|first| first.key == step.key).map_or(NO_SLOT, |slot| slot as u32);
        let mut groups = vec![slot, entries.len() as u32];
        let reads_ahead = start.is_empty() && self.states[usize::from(state)].kind.is_keyed();
        for (later, first) in
            (0..).zip(&self.firsts).filter(|&(later, _)| reads_ahead && later > slot).take(READ_AHEAD)
        {
            let whole = Vec::from_iter(self.live(state, first));
            if whole.len() <= limit as usize {
                groups.extend([later, whole.len() as u32]);
                entries.extend(whole);
            }
        }
        Page {
            groups: groups.into_iter().flat_map(u32::to_le_bytes).collect(),
            keys: binary(entries.iter().map(|(key, _)| Some(key))),
            values: binary(entries.iter().map(|(_, value)| Some(value))),
            next,
        }
    }

    fn apply(&self, commands: &[u8]) {
        Commands(commands.to_vec()).iter_from(0).for_each(|command| self.command(command));
    }
}
