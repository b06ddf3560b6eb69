//! What one `on-batch` call has done so far, and the two timer rules that follow from it.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use crate::input::Key;
use crate::time::{Timer, Timestamp};
use crate::wire::{Batch, Commands, Event, Host, next_item};

pub(crate) struct Call<'a> {
    pub host: &'a dyn Host,
    pub batch: Batch<'a>,
    pub commands: RefCell<Commands>,
    /// Room in which to encode a map key.
    pub scratch: RefCell<Vec<u8>>,
    /// Where each slot's key is in `batch.keys`.
    keys: Vec<Range<usize>>,
    /// For each state and slot, the round of its last write. A round ends when commands are applied.
    written: RefCell<Vec<u32>>,
    round: Cell<u32>,
    earliest_event_timer: Cell<Option<Timestamp>>,
    processing_timer_due: Cell<bool>,
    /// `None` if the batch holds no timer that could be cancelled.
    cancelled: Option<RefCell<TimerSet>>,
}

type TimerSet = HashSet<(u32, Timer), BuildHasherDefault<DefaultHasher>>;

impl<'a> Call<'a> {
    /// `room` is the expected size of the command buffer.
    pub fn new(host: &'a dyn Host, batch: Batch<'a>, room: usize) -> Self {
        let mut keys = Vec::with_capacity(batch.events().size_hint().0);
        let mut offset = 0;
        keys.extend(std::iter::from_fn(|| next_item(batch.keys, &mut offset)?));
        Self {
            host,
            batch,
            commands: RefCell::new(Commands(Vec::with_capacity(room))),
            scratch: RefCell::default(),
            keys,
            written: RefCell::default(),
            round: Cell::new(1),
            earliest_event_timer: Cell::new(None),
            processing_timer_due: Cell::new(false),
            cancelled: batch.events().any(|event| event.timer().is_some()).then(RefCell::default),
        }
    }

    #[inline]
    pub fn slots(&self) -> usize {
        self.keys.len()
    }

    #[inline]
    pub fn key(&self, slot: u32) -> Key<'a> {
        Key(self.keys.get(slot as usize).map_or(&[], |range| &self.batch.keys[range.clone()]))
    }

    /// Notes a write to a map or list. State that has no key passes slot 0.
    pub fn note_write(&self, state: u16, slot: u32) {
        let mut written = self.written.borrow_mut();
        let place = self.place(state, slot);
        if written.len() <= place {
            written.resize(self.place(state + 1, 0), 0);
        }
        written[place] = self.round.get();
    }

    /// Makes sure that the host has seen this call's writes to a map or list.
    pub fn before_read(&self, state: u16, slot: u32) {
        if self.written.borrow().get(self.place(state, slot)) == Some(&self.round.get()) {
            let commands = &mut self.commands.borrow_mut().0;
            self.host.apply(commands);
            commands.clear();
            self.round.set(self.round.get() + 1);
        }
    }

    fn place(&self, state: u16, slot: u32) -> usize {
        usize::from(state) * self.slots().max(1) + slot as usize
    }

    #[inline]
    pub fn note_set(&self, timer: Timer) {
        match timer {
            Timer::Event(time) => {
                self.earliest_event_timer.update(|earliest| Some(earliest.map_or(time, |old| old.min(time))));
            }
            Timer::Processing(time) => self.processing_timer_due.update(|due| due || time <= self.batch.now),
        }
    }

    #[inline]
    pub fn note_cancel(&self, slot: u32, timer: Timer) {
        if let Some(cancelled) = &self.cancelled {
            cancelled.borrow_mut().insert((slot, timer));
        }
    }

    /// Rule 1: whether a timer that this call has set is due before the event.
    #[inline]
    pub fn must_stop_before(&self, event: &Event) -> bool {
        self.processing_timer_due.get()
            || self.earliest_event_timer.get().is_some_and(|time| time <= event.watermark)
    }

    /// Rule 2. A timer that was cancelled and then set again never gets here, because of rule 1.
    pub fn has_cancelled(&self, slot: u32, timer: Timer) -> bool {
        self.cancelled.as_ref().is_some_and(|cancelled| cancelled.borrow().contains(&(slot, timer)))
    }
}
