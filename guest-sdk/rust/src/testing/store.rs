//! The host's side of the batch door, in memory.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use crate::setup::Setup;
use crate::state::{Domain, Kind};
use crate::time::{NO_TIME, Timer, Timestamp};
use crate::wire::{ABSENT, EVENT_BYTES, Event, HEADER_BYTES, Host, bytes_at, code};

/// A value, a list element or a map value.
#[derive(Clone)]
pub(super) struct Cell {
    pub value: Vec<u8>,
    pub version: u16,
    expiry: Option<(Domain, Timestamp)>,
}

/// Everything that a failed call must leave as it was.
#[derive(Clone, Default)]
pub(super) struct Store {
    /// By state name and key, then by map key or list position. A single value's is empty.
    pub cells: BTreeMap<(String, String), BTreeMap<Vec<u8>, Cell>>,
    pub timers: BTreeSet<(Timer, String)>,
    /// By the output's name, which is empty for the main one.
    pub outputs: BTreeMap<String, Vec<Vec<u8>>>,
    pub emitted_watermark: Option<Timestamp>,
    next_position: u64,
}

impl Store {
    /// The cells of a state and key that have not expired.
    pub fn live(
        &self,
        place: &(String, String),
        watermark: Timestamp,
        now: Timestamp,
    ) -> Vec<(Vec<u8>, Vec<u8>)> {
        let cells = self.cells.get(place).into_iter().flatten();
        let live = cells.filter(|(_, cell)| match cell.expiry {
            Some((Domain::Event, expiry)) => watermark < expiry,
            Some((Domain::Processing, expiry)) => now < expiry,
            None => true,
        });
        live.map(|(key, cell)| (key.clone(), cell.value.clone())).collect()
    }
}

/// One `on-batch` call, which works on a copy of the store.
pub(super) struct Transaction<'a> {
    pub setup: &'a Setup,
    pub events: &'a [Event],
    pub keys: &'a [&'a str],
    pub now: Timestamp,
    pub store: RefCell<Store>,
    pub cancelled: RefCell<BTreeSet<(Timer, String)>>,
}

pub(super) fn pack<T: AsRef<[u8]>>(items: impl IntoIterator<Item = Option<T>>) -> Vec<u8> {
    let mut list = Vec::new();
    for item in items {
        let item = item.as_ref().map(AsRef::as_ref);
        list.extend(item.map_or(ABSENT, |item| item.len() as u32).to_le_bytes());
        list.extend(item.unwrap_or_default());
    }
    list
}

pub(super) fn encode_event(event: &Event) -> [u8; EVENT_BYTES] {
    let times = [event.time, event.watermark].map(i64::to_le_bytes).concat();
    let places = [event.slot, event.start, event.length].map(u32::to_le_bytes).concat();
    let kinds = [event.kind, event.input].map(u16::to_le_bytes).concat();
    bytes_at(&[times, places, kinds].concat(), 0)
}

impl Transaction<'_> {
    fn key(&self, event: &Event) -> String {
        self.keys[event.slot as usize].to_owned()
    }

    fn place(&self, state: u16, event: &Event) -> (String, String) {
        let state = &self.setup.states[usize::from(state)];
        (state.name.clone(), if state.kind.is_keyed() { self.key(event) } else { String::new() })
    }

    fn live(&self, state: u16, event: &Event) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        self.store.borrow().live(&self.place(state, event), event.watermark, self.now).into_iter()
    }

    fn put(&self, state: u16, event: &Event, key: &[u8], value: &[u8]) {
        let declared = &self.setup.states[usize::from(state)];
        let expiry = declared.ttl.map(|(millis, domain)| {
            let start = if domain == Domain::Event { event.time.max(event.watermark) } else { self.now };
            assert!(
                start != NO_TIME,
                "the state `{}` expires in event time, so records need a time",
                declared.name
            );
            (domain, start.saturating_add_unsigned(millis))
        });
        let mut store = self.store.borrow_mut();
        store.next_position += 1;
        let in_list = matches!(declared.kind, Kind::List | Kind::SplitList | Kind::UnionList);
        let key = if in_list { store.next_position.to_be_bytes().to_vec() } else { key.to_vec() };
        let cell = Cell { value: value.to_vec(), version: declared.version, expiry };
        store.cells.entry(self.place(state, event)).or_default().insert(key, cell);
    }

    fn command(&self, code: u16, target: u16, event: &Event, a: &[u8], b: &[u8]) {
        let time = || i64::from_le_bytes(bytes_at(a, 0));
        let timer =
            || (if target == 0 { Timer::Event(time()) } else { Timer::Processing(time()) }, self.key(event));
        let store = || self.store.borrow_mut();
        match code {
            code::EMIT => {
                let name = target.checked_sub(1).map_or("", |side| &self.setup.outputs[usize::from(side)]);
                store().outputs.entry(name.to_owned()).or_default().push(a.to_vec());
            }
            code::SET_VALUE | code::LIST_APPEND => self.put(target, event, &[], a),
            code::MAP_PUT => self.put(target, event, a, b),
            code::CLEAR => drop(store().cells.remove(&self.place(target, event))),
            code::MAP_REMOVE => drop(store().cells.entry(self.place(target, event)).or_default().remove(a)),
            code::SET_TIMER => drop(store().timers.insert(timer())),
            code::CANCEL_TIMER => {
                store().timers.remove(&timer());
                self.cancelled.borrow_mut().insert(timer());
            }
            code::EMIT_WATERMARK => {
                let highest = &mut store().emitted_watermark;
                *highest = Some(time()).max(*highest);
            }
            _ => unreachable!("the SDK gives no command {code}"),
        }
    }
}

impl Host for Transaction<'_> {
    fn read_values(&self, state: u16, slot: u32) -> Vec<u8> {
        const READ_AHEAD: u32 = 3;
        let firsts =
            (slot..slot + READ_AHEAD).map_while(|slot| self.events.iter().find(|event| event.slot == slot));
        pack(firsts.map(|event| self.live(state, event).next().map(|(_, value)| value)))
    }

    fn map_get(&self, state: u16, event: u32, key: &[u8]) -> Option<Vec<u8>> {
        self.live(state, &self.events[event as usize]).find(|entry| entry.0 == key).map(|(_, value)| value)
    }

    fn map_page(&self, state: u16, event: u32, start: &[u8], limit: u32) -> Vec<u8> {
        let entries = self.live(state, &self.events[event as usize]).filter(|(key, _)| **key >= *start);
        pack(entries.take(limit as usize).flat_map(|(key, value)| [Some(key), Some(value)]))
    }

    fn list_page(&self, state: u16, event: u32, cursor: u64, limit: u32) -> (Vec<u8>, Option<u64>) {
        let mut elements = self.live(state, &self.events[event as usize]).skip(cursor as usize);
        let page = pack(elements.by_ref().take(limit as usize).map(|(_, value)| Some(value)));
        (page, elements.next().map(|_| cursor + u64::from(limit)))
    }

    fn apply(&self, mut commands: &[u8]) {
        while let Some((header, rest)) = commands.split_first_chunk::<HEADER_BYTES>() {
            let [code, target] = [0, 2].map(|offset| u16::from_le_bytes(bytes_at(header, offset)));
            let [event, a, b] =
                [4, 8, 12].map(|offset| u32::from_le_bytes(bytes_at(header, offset)) as usize);
            self.command(code, target, &self.events[event], &rest[..a], &rest[a..a + b]);
            commands = &rest[a + b..];
        }
    }
}
