//! What one `on-columns` call has done so far, and the two timer rules that follow from it.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashSet;
use std::hash::{BuildHasherDefault, DefaultHasher};

use crate::error::{Error, describe};
use crate::input::Key;
use crate::metrics::Metrics;
use crate::row::Row;
use crate::time::{Timer, Timestamp};
use crate::wire::{Commands, Event, Failure, Host, Request, code};

pub(crate) struct Call<'a> {
    pub host: &'a dyn Host,
    pub request: Request<'a>,
    /// The names of the request's columns, if fields are selected.
    names: Option<&'a [&'static str]>,
    metrics: &'a Metrics,
    /// What was emitted, and the events that failed.
    pub output: RefCell<Commands>,
    /// The commands for timers. Those for state join them at the end.
    pub writes: RefCell<Commands>,
    /// The last event to change state or timers, which cannot be taken back.
    last_writer: Cell<Option<u32>>,
    /// Whether a `BatchOperator` is at work.
    pub is_in_batch: Cell<bool>,
    /// The lowest watermark at which a timer that this call has set is due.
    due_at: Cell<Option<Timestamp>>,
    /// Filled at the first cancellation, with `None` if the call holds no timer.
    cancelled: OnceCell<Option<RefCell<TimerSet>>>,
}

type TimerSet = HashSet<(u32, Timer), BuildHasherDefault<DefaultHasher>>;

impl<'a> Call<'a> {
    /// `room` has the expected sizes of `output` and `writes`.
    pub fn new(
        host: &'a dyn Host,
        request: Request<'a>,
        names: Option<&'a [&'static str]>,
        metrics: &'a Metrics,
        room: [usize; 2],
    ) -> Self {
        let [output, writes] = room.map(|bytes| RefCell::new(Commands(Vec::with_capacity(bytes))));
        let (last_writer, is_in_batch, due_at, cancelled) = Default::default();
        Self { host, request, names, metrics, output, writes, last_writer, is_in_batch, due_at, cancelled }
    }

    #[inline]
    pub fn slots(&self) -> usize {
        self.request.keys.len()
    }

    #[inline]
    pub fn key(&self, slot: u32) -> Key<'a> {
        Key(if (slot as usize) < self.slots() { self.request.keys.text(slot as usize) } else { "" })
    }

    /// The selected fields of an event that is a record, if any are selected.
    #[inline]
    pub fn row(&self, event: &Event) -> Option<Row<'a>> {
        Some(Row { names: self.names?, columns: self.request.fields, index: event.start as usize })
    }

    /// The whole record of any other event.
    #[inline]
    pub fn record(&self, event: &Event) -> &'a [u8] {
        &self.request.records[event.start as usize..][..event.length as usize]
    }

    /// Starts an event, and returns the mark for [`Call::fail`].
    #[inline]
    pub fn begin_event(&self) -> usize {
        self.metrics.begin_event();
        self.output.borrow().0.len()
    }

    /// Takes back an event's output and metrics and sets it aside, unless it has written something.
    #[cold]
    pub fn fail(&self, event: u32, mark: usize, error: Error) -> Result<(), Failure> {
        if self.last_writer.get() == Some(event) {
            return Err(Failure { event: Some(event), error });
        }
        self.metrics.undo_event();
        let mut output = self.output.borrow_mut();
        output.0.truncate(mark);
        output.push_bytes((code::FAIL, 0, event), describe(error).as_bytes());
        Ok(())
    }

    #[inline]
    pub fn note_write(&self, event: u32) {
        self.last_writer.set(Some(event));
    }

    #[inline]
    pub fn note_set(&self, timer: Timer) {
        let due_at = match timer {
            Timer::Event(time) => time,
            Timer::Processing(time) if time <= self.request.now => Timestamp::MIN,
            Timer::Processing(_) => return,
        };
        self.due_at.update(|earliest| Some(earliest.map_or(due_at, |earliest| earliest.min(due_at))));
    }

    #[inline]
    pub fn note_cancel(&self, slot: u32, timer: Timer) {
        let first = || self.request.events().any(|event| event.timer().is_some()).then(RefCell::default);
        if let Some(cancelled) = self.cancelled.get_or_init(first) {
            cancelled.borrow_mut().insert((slot, timer));
        }
    }

    /// Rule 1: whether a timer that this call has set is due before the event.
    #[inline]
    pub fn must_stop_before(&self, event: &Event) -> bool {
        self.due_at.get().is_some_and(|time| time <= event.watermark)
    }

    /// Rule 2. A timer that was cancelled and then set again never gets here, because of rule 1.
    pub fn has_cancelled(&self, slot: u32, timer: Timer) -> bool {
        matches!(self.cancelled.get(), Some(Some(cancelled)) if cancelled.borrow().contains(&(slot, timer)))
    }
}
