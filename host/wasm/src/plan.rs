//! Lays out the events of one call: rows, with the timers that are due between them.

use std::ops::Range;

use anyhow::Result;
use wasmill_core::batch::{Batch, Header, Row};
use wasmill_core::json;
use wasmill_core::key::Key;
use wasmill_core::operator::Output;
use wasmill_core::plan::MAIN;
use wasmill_core::state::{State, Timer, Times};
use wasmill_core::time::{END_OF_TIME, NO_TIME, TimeDomain, Timestamp};
use wasmill_core::values::{Item, Kind, Values};

use crate::command::pack;
use crate::declared::{Declared, Interface};
use crate::owner::Owner;

/// The slot of an event that has no key.
pub const NO_SLOT: u32 = u32::MAX;

/// What an event is, by its number in the WIT.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    Record,
    EventTimer,
    ProcessingTimer,
    Broadcast,
}

/// A record or timer of a call.
#[derive(Clone, Copy)]
pub struct Event {
    /// The header of what it emits.
    pub cause: Header,
    /// Its time, as the guest is told.
    pub time: Timestamp,
    pub slot: u32,
    pub input: u16,
    pub kind: EventKind,
}

/// A key of a call, with the times of its first event.
#[derive(Clone, Copy)]
struct Slot {
    hash: u64,
    /// Where its text is in the column of keys.
    start: u32,
    len: u32,
    time: Timestamp,
    watermark: Timestamp,
}

/// The events of one call, and the buffers that the batch and column interfaces take.
#[derive(Clone, Default)]
pub struct Plan {
    pub events: Vec<Event>,
    /// The timers among the events, in order. They have been taken out of the state.
    pub timers: Vec<(TimeDomain, Timer)>,
    /// The event and the slot of each.
    pub timer_slots: Vec<(u32, u32)>,
    pub encoded_events: Vec<u8>,
    /// The slots' keys, as JSON.
    pub keys: Values,
    pub values: Vec<u8>,
    /// On the column interface, each selected field of the records.
    pub fields: Vec<Values>,
    /// The number of their rows.
    field_rows: u32,
    /// The wall clock.
    pub now: Timestamp,
    /// Whether its events are timers that the end of input fires. Those can set no others.
    pub is_ending: bool,
    slots: Vec<Slot>,
}

/// Which of an operator's inputs are what.
#[derive(Clone, Copy)]
pub struct Wiring {
    pub is_keyed: bool,
    pub broadcast_port: Option<u16>,
}

/// Where in a batch the next call starts.
pub struct Cursor<'a> {
    pub batch: &'a Batch,
    pub row: usize,
    /// Processing-time timers up to this time are due.
    pub due_by: Timestamp,
}

/// Makes the plans of one instance of an operator.
pub struct Planner {
    wiring: Wiring,
    /// For each selected field, the text before its value: `,"name":`.
    field_labels: Option<Vec<Vec<u8>>>,
    /// On the column interface, the number of selected fields instead.
    columns: Option<usize>,
    /// A guest holds one value for each slot, so all of a slot's events must agree on what expired.
    slot_has_one_time: bool,
    /// An open-addressed table of the plan's slots.
    slot_table: Vec<u16>,
}

impl EventKind {
    /// The clock of a timer.
    #[inline]
    pub fn domain(self) -> Option<TimeDomain> {
        match self {
            Self::EventTimer => Some(TimeDomain::Event),
            Self::ProcessingTimer => Some(TimeDomain::Processing),
            Self::Record | Self::Broadcast => None,
        }
    }
}

impl Event {
    /// The watermark as the guest is told it.
    #[inline]
    pub fn watermark(&self) -> Timestamp {
        if self.kind == EventKind::EventTimer { self.time } else { self.cause.watermark }
    }
}

impl Plan {
    /// The number of distinct keys.
    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    fn key(&self, slot: &Slot) -> Key<'_> {
        Key { bytes: &self.keys.parts().text[slot.start as usize..][..slot.len as usize], hash: slot.hash }
    }

    /// The size of a slot's key.
    #[inline]
    pub fn key_len(&self, slot: u32) -> usize {
        self.slots.get(slot as usize).map_or(0, |slot| slot.len as usize)
    }

    /// Whose state the events of a slot use. With [`NO_SLOT`] it is the instance's own.
    #[inline]
    pub fn owner(&self, slot: u32) -> Owner<'_> {
        let Some(slot) = self.slots.get(slot as usize) else { return Owner::INSTANCE };
        let now = Times { event: slot.watermark, processing: self.now };
        Owner { key: self.key(slot), time: slot.time, now }
    }

    /// Makes it a plan of one event that has no key, for a window function's output.
    pub fn set_to_window(&mut self, cause: Header, now: Timestamp) {
        self.clear();
        self.now = now;
        self.events.push(Event { cause, time: cause.time, slot: NO_SLOT, input: 0, kind: EventKind::Record });
    }

    /// The slots' keys as a packed list.
    pub fn packed_keys(&self) -> Vec<u8> {
        let mut list = Vec::with_capacity(self.keys.byte_len() + 4 * self.slots.len());
        self.slots.iter().for_each(|slot| pack(Some(self.key(slot).bytes), &mut list));
        list
    }

    /// A selected field of an event, if that is a record whose fields are in columns.
    #[inline]
    pub fn field(&self, event: usize, number: usize) -> Item<'_> {
        let [_, _, _, _, _, row, ..] = self.encoded_events.as_chunks::<4>().0[8 * event..] else {
            return Item::Missing;
        };
        let is_record = self.events[event].kind == EventKind::Record;
        if is_record { self.fields[number].get(u32::from_le_bytes(row) as usize) } else { Item::Missing }
    }

    /// The record of an event, unless that is a timer.
    pub fn record<'a>(&self, event: usize, cursor: &Cursor<'a>) -> Option<&'a [u8]> {
        let row = cursor.row + event - self.timers_among(event);
        self.events[event].kind.domain().is_none().then(|| cursor.batch.row(row).value)
    }

    /// A number that the first event decides, the same in every run.
    pub fn fingerprint(&self, cursor: &Cursor<'_>) -> u64 {
        let Some(first) = self.events.first() else { return 0 };
        let bytes = self.record(0, cursor).unwrap_or_else(|| self.owner(0).key.bytes);
        // A record's time may be that of its arrival, so its place in the input is the better mark.
        let position = first.cause.origin.position;
        let place = if position == 0 { first.time.cast_unsigned() } else { position };
        xxhash_rust::xxh3::xxh3_64_with_seed(bytes, place)
    }

    /// The number of timers among the first `handled` events.
    pub fn timers_among(&self, handled: usize) -> usize {
        self.timer_slots.partition_point(|&(event, _)| (event as usize) < handled)
    }

    /// Puts the timers that are not among the first `handled` events back, and returns the number of
    /// rows that are.
    pub fn put_back(&self, handled: usize, state: &mut dyn State) -> Result<usize> {
        let fired = self.timers_among(handled);
        self.timers[fired..]
            .iter()
            .try_for_each(|(domain, timer)| state.set_timer(*domain, timer.clone()))?;
        Ok(handled - fired)
    }

    fn clear(&mut self) {
        self.events.clear();
        self.timers.clear();
        self.timer_slots.clear();
        self.encoded_events.clear();
        self.keys.reset(Kind::Json);
        self.fields.iter_mut().for_each(|column| column.reset(Kind::Integer));
        self.field_rows = 0;
        self.values.clear();
        self.values.shrink_to(2 * wasmill_core::limits::BATCH_BYTES);
        self.slots.clear();
    }

    /// Adds an event, with the start and the length of its record.
    #[inline(always)]
    fn push(&mut self, event: Event, start: usize, len: usize) {
        let mut bytes = [0; 32];
        bytes[..8].copy_from_slice(&event.time.to_le_bytes());
        bytes[8..16].copy_from_slice(&event.watermark().to_le_bytes());
        bytes[16..20].copy_from_slice(&event.slot.to_le_bytes());
        bytes[20..24].copy_from_slice(&(start as u32).to_le_bytes());
        bytes[24..28].copy_from_slice(&(len as u32).to_le_bytes());
        bytes[28..30].copy_from_slice(&(event.kind as u16).to_le_bytes());
        bytes[30..].copy_from_slice(&event.input.to_le_bytes());
        self.encoded_events.extend_from_slice(&bytes);
        self.events.push(event);
    }
}

impl Cursor<'_> {
    /// The watermark up to which timers fire before `row`.
    #[inline]
    fn watermark_at(&self, row: usize) -> Timestamp {
        self.batch.headers().get(row).map_or(self.batch.watermark, |header| header.watermark)
    }

    /// Which of the `first` timers of the two domains fires before the watermark rises to `until`.
    #[inline]
    fn due(&self, first: [Option<Timestamp>; 2], until: Timestamp) -> Option<TimeDomain> {
        let [event, processing] = first;
        if processing.is_some_and(|time| time <= self.due_by || until == END_OF_TIME) {
            Some(TimeDomain::Processing)
        } else {
            event.is_some_and(|time| time <= until).then_some(TimeDomain::Event)
        }
    }

    /// Whether no row is left and no timer is due.
    pub fn is_done(&self, state: &dyn State) -> bool {
        self.row >= self.batch.len() && self.due(first_timers(state), self.batch.watermark).is_none()
    }
}

fn first_timers(state: &dyn State) -> [Option<Timestamp>; 2] {
    [TimeDomain::Event, TimeDomain::Processing].map(|domain| state.next_timer(domain))
}

impl Planner {
    pub fn new(wiring: Wiring, declared: &Declared) -> Self {
        let label = |name: &String| [b",", &json::label(name)[..]].concat();
        let columns =
            declared.fields.as_ref().filter(|_| declared.interface == Interface::Column).map(Vec::len);
        let field_labels = declared.fields.as_ref().map(|names| names.iter().map(label).collect());
        let slot_has_one_time = declared.expires_in_event_time();
        Self { wiring, field_labels, columns, slot_has_one_time, slot_table: Vec::new() }
    }

    /// Plans up to `most` events from `cursor` on, `most_timers` of them timers, and at least one unless the cursor is done.
    pub fn fill(
        &mut self,
        plan: &mut Plan,
        (most, most_timers): (usize, usize),
        cursor: &Cursor<'_>,
        now: Times,
        state: &mut dyn State,
        out: &mut Output,
    ) -> Result<()> {
        plan.clear();
        plan.now = now.processing;
        plan.is_ending = false;
        self.slot_table.clear();
        self.slot_table.resize((8 * most).next_power_of_two(), u16::MAX);
        let mut row = cursor.row;
        cursor.batch.prefetch_columns(row.min(cursor.batch.len())..cursor.batch.len().min(row + most));
        let mut watermark = now.event;
        let mut first = first_timers(state);
        while plan.events.len() < most {
            let until = cursor.watermark_at(row);
            let Some(domain) = cursor.due(first, until) else {
                if row >= cursor.batch.len() || plan.is_ending || !self.add_row(plan, cursor.batch, row) {
                    break;
                }
                row += 1;
                watermark = until;
                continue;
            };
            if plan.timers.len() == most_timers {
                break;
            }
            // A record before it may yet set a timer that fires earlier, unseen by the guest's rules.
            if until == END_OF_TIME && !plan.is_ending && !plan.events.is_empty() {
                break;
            }
            plan.is_ending = until == END_OF_TIME;
            let Some(timer) = state.pop_timer(domain)? else { break };
            watermark = out.caused_by_timer(domain, timer.time, watermark);
            if !self.add_timer(plan, domain, &timer, out.cause) {
                state.set_timer(domain, timer)?;
                break;
            }
            plan.timers.push((domain, timer));
            first = first_timers(state);
        }
        self.gather_fields(plan, cursor.batch, cursor.row..row);
        Ok(())
    }

    /// Fills the columns with the fields of those `rows` that are not broadcast.
    fn gather_fields(&self, plan: &mut Plan, batch: &Batch, rows: Range<usize>) {
        plan.fields.resize_with(self.columns.unwrap_or(0), Values::default);
        if !plan.fields.is_empty() && self.wiring.broadcast_port.is_none() {
            batch.prefetch_fields(rows.clone());
        }
        let headers = batch.headers();
        for (number, values) in plan.fields.iter_mut().enumerate() {
            let column = batch.column(number);
            for row in rows.clone().filter(|&row| Some(headers[row].port) != self.wiring.broadcast_port) {
                values.push_field(column.get(row), || column.text(row));
            }
        }
    }

    /// Returns whether the timer can be part of this call.
    fn add_timer(&mut self, plan: &mut Plan, domain: TimeDomain, timer: &Timer, cause: Header) -> bool {
        let (kind, watermark) = match domain {
            TimeDomain::Event => (EventKind::EventTimer, cause.watermark.max(timer.time)),
            TimeDomain::Processing => (EventKind::ProcessingTimer, cause.watermark),
        };
        let known_slots = plan.slots.len() as u32;
        let Some(slot) = self.slot(plan, timer.key(), cause.time, watermark) else { return false };
        // The guest cannot tell that this timer is gone for good once it was cancelled and set again.
        if plan.is_ending && domain == TimeDomain::Processing && slot < known_slots {
            return false;
        }
        plan.timer_slots.push((plan.events.len() as u32, slot));
        plan.push(Event { cause, time: timer.time, slot, input: 0, kind }, plan.values.len(), 0);
        true
    }

    /// Returns whether the row can be part of this call.
    #[inline(always)]
    fn add_row(&mut self, plan: &mut Plan, batch: &Batch, row: usize) -> bool {
        let header = &batch.headers()[row];
        let start = plan.values.len();
        let cause = Header { port: MAIN, ..*header };
        let mut event =
            Event { cause, time: header.time, slot: NO_SLOT, input: header.port, kind: EventKind::Record };
        if self.wiring.broadcast_port == Some(header.port) {
            event.kind = EventKind::Broadcast;
            event.input = 0;
            if header.time == NO_TIME {
                event.cause.time = wasmill_core::time::first_after(header.watermark);
            }
        } else if self.wiring.is_keyed {
            let Some(slot) = self.slot(plan, batch.key(row), header.time, header.watermark) else {
                return false;
            };
            event.slot = slot;
        }
        match &self.field_labels {
            _ if self.columns.is_some() && event.kind == EventKind::Record => {
                plan.push(event, plan.field_rows as usize, 0);
                plan.field_rows += 1;
                return true;
            }
            Some(labels) if event.kind == EventKind::Record => {
                write_fields(labels, batch.row(row), &mut plan.values)
            }
            _ => plan.values.extend_from_slice(batch.row(row).value),
        }
        plan.push(event, start, plan.values.len() - start);
        true
    }

    /// The key's slot, unless the call has to end before an event with these times.
    #[inline(always)]
    fn slot(&mut self, plan: &mut Plan, key: Key<'_>, time: Timestamp, watermark: Timestamp) -> Option<u32> {
        let mask = self.slot_table.len() - 1;
        let mut at = key.hash as usize & mask;
        while let Some(slot) = plan.slots.get(usize::from(self.slot_table[at])) {
            if slot.hash == key.hash && key.has_bytes(plan.key(slot).bytes) {
                let fits = !self.slot_has_one_time || (slot.time, slot.watermark) == (time, watermark);
                return fits.then_some(self.slot_table[at].into());
            }
            at = (at + 1) & mask;
        }
        self.slot_table[at] = plan.slots.len() as u16;
        plan.keys.push(Item::Json(key.bytes));
        let start = (plan.keys.byte_len() - key.bytes.len()) as u32;
        let len = key.bytes.len() as u32;
        plan.slots.push(Slot { hash: key.hash, start, len, time, watermark });
        Some(self.slot_table[at].into())
    }
}

/// Appends an object of the selected fields that the row has.
#[inline]
fn write_fields(labels: &[Vec<u8>], row: Row<'_>, out: &mut Vec<u8>) {
    let start = out.len();
    for (index, label) in labels.iter().enumerate() {
        if let Some(text) = row.field(index) {
            out.extend_from_slice(label);
            out.extend_from_slice(text);
        }
    }
    match out.get_mut(start) {
        Some(first_comma) => *first_comma = b'{',
        None => out.push(b'{'),
    }
    out.push(b'}');
}
