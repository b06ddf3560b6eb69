//! The host's side of the batch interface, in memory.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::plan::{KeyedTimer, Step};
use crate::error::Result;
use crate::guest::Guest;
use crate::state::{Declaration, Domain};
use crate::time::{NO_TIME, Timer, Timestamp};
use crate::wire::{ABSENT, Batch, Event, HEADER_BYTES, Host, NO_SLOT, bytes_at, code};

/// A value, a list element or a map value.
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
        state.migrate(self.version.into(), &self.value)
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

    /// Makes one `on-batch` call, which changes nothing if it fails. Returns how many steps it handled.
    pub fn call(&mut self, guest: &Guest, steps: &[Step], now: Timestamp) -> Result<(usize, Vec<Effect>)> {
        let mut events = Vec::new();
        let mut values = Vec::<u8>::new();
        let mut firsts = Vec::<&Step>::new();
        for step in steps {
            let slot = step.key.as_ref().map_or(NO_SLOT, |_| {
                let slot = firsts.iter().position(|first| first.key == step.key).unwrap_or(firsts.len());
                firsts.extend((slot == firsts.len()).then_some(step));
                slot as u32
            });
            let start = values.len() as u32;
            let length = step.value.len() as u32;
            events.extend(encode(Event { slot, start, length, ..step.event }));
            values.extend(&step.value);
        }
        let keys = pack(firsts.iter().map(|first| first.key.as_ref()));
        let store = self.clone().into();
        let effects = RefCell::default();
        let host = Transaction { states: &guest.setup.states, steps, firsts, now, store, effects };
        let (handled, commands) =
            guest.on_batch(&host, Batch { events: &events, keys: &keys, values: &values, now })?;
        host.apply(&commands);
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
}

/// One `on-batch` call, which works on a copy of the store.
struct Transaction<'a> {
    states: &'a [Declaration],
    steps: &'a [Step],
    /// The first step of each slot.
    firsts: Vec<&'a Step>,
    now: Timestamp,
    store: RefCell<Store>,
    effects: RefCell<Vec<Effect>>,
}

fn pack<T: AsRef<[u8]>>(items: impl IntoIterator<Item = Option<T>>) -> Vec<u8> {
    let mut list = Vec::new();
    for item in items {
        let item = item.as_ref().map(AsRef::as_ref);
        list.extend(item.map_or(ABSENT, |item| item.len() as u32).to_le_bytes());
        list.extend(item.unwrap_or_default());
    }
    list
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

    fn command(&self, code: u16, target: u16, step: &Step, a: &[u8], b: &[u8]) {
        let time = || i64::from_le_bytes(bytes_at(a, 0));
        let timer = || {
            let timer = if target == 0 { Timer::Event(time()) } else { Timer::Processing(time()) };
            (timer, step.key.clone().expect("the SDK sets no timer without a key"))
        };
        let effect = match code {
            code::EMIT => Effect::Emit { output: target, record: a.to_vec() },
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
    fn read_values(&self, state: u16, slot: u32) -> Vec<u8> {
        const READ_AHEAD: usize = 3;
        let firsts = self.firsts[slot as usize..].iter().take(READ_AHEAD);
        pack(firsts.map(|step| self.live(state, step).next().map(|(_, value)| value)))
    }

    fn map_get(&self, state: u16, event: u32, key: &[u8]) -> Option<Vec<u8>> {
        self.live(state, &self.steps[event as usize]).find(|entry| entry.0 == key).map(|(_, value)| value)
    }

    fn map_page(&self, state: u16, event: u32, start: &[u8], limit: u32) -> Vec<u8> {
        let entries = self.live(state, &self.steps[event as usize]).filter(|(key, _)| **key >= *start);
        pack(entries.take(limit as usize).flat_map(|(key, value)| [Some(key), Some(value)]))
    }

    fn list_page(&self, state: u16, event: u32, cursor: u64, limit: u32) -> (Vec<u8>, Option<u64>) {
        let mut elements = self.live(state, &self.steps[event as usize]).skip(cursor as usize);
        let page = pack(elements.by_ref().take(limit as usize).map(|(_, value)| Some(value)));
        (page, elements.next().map(|_| cursor + u64::from(limit)))
    }

    fn apply(&self, mut commands: &[u8]) {
        while let Some((header, rest)) = commands.split_first_chunk::<HEADER_BYTES>() {
            let [code, target] = [0, 2].map(|offset| u16::from_le_bytes(bytes_at(header, offset)));
            let [event, a, b] =
                [4, 8, 12].map(|offset| u32::from_le_bytes(bytes_at(header, offset)) as usize);
            self.command(code, target, &self.steps[event], &rest[..a], &rest[a..a + b]);
            commands = &rest[a + b..];
        }
    }
}
