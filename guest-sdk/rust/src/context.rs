//! The record or timer that is being handled, and what can be done on its behalf.

use serde::Serialize;

use crate::call::Call;
use crate::error::Result;
use crate::input::Key;
use crate::packed;
use crate::time::{NO_TIME, Timer, Timestamp};
use crate::wire::{NO_SLOT, code};

/// The record or timer that is being handled. State is reached through it, for its key.
pub struct Context<'a> {
    pub(crate) call: &'a Call<'a>,
    pub(crate) index: u32,
    pub(crate) slot: u32,
}

/// A side output, from [`Setup::output`](crate::Setup::output).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Output(pub(crate) u16);

impl Output {
    /// The operator's main output.
    pub const MAIN: Self = Self(0);
}

impl<'a> Context<'a> {
    /// The key of the record or timer.
    #[inline]
    pub fn key(&self) -> Key<'a> {
        self.call.key(self.slot)
    }

    /// The time of the record or timer. It is an error if the record has none.
    #[inline]
    pub fn time(&self) -> Result<Timestamp> {
        match self.call.request.event(self.index).time {
            NO_TIME => Err("the record has no time; give its source a `time` in the manifest".into()),
            time => Ok(time),
        }
    }

    /// The watermark that the record meets, which is `Timestamp::MIN` at first. Inside an event-time
    /// timer it is the timer's time.
    #[inline]
    pub fn watermark(&self) -> Timestamp {
        self.call.request.event(self.index).watermark
    }

    /// The host's wall clock.
    #[inline]
    pub fn now(&self) -> Timestamp {
        self.call.request.now
    }

    /// Emits a record as JSON. It carries the time of the current record or event-time timer. From a
    /// processing-time timer it has the earliest time that is not late.
    #[inline]
    pub fn emit<T: Serialize + ?Sized>(&self, record: &T) -> Result {
        self.emit_to(Output::MAIN, record)
    }

    /// As [`Context::emit`], to a side output.
    #[inline]
    pub fn emit_to<T: Serialize + ?Sized>(&self, output: Output, record: &T) -> Result {
        self.emit_packed(output, |out| packed::write_emitted(out, record))
    }

    #[inline(always)]
    pub(crate) fn emit_packed(
        &self,
        output: Output,
        write: impl FnOnce(&mut Vec<u8>) -> serde_json::Result<()>,
    ) -> Result {
        let pushed =
            self.call.output.borrow_mut().push((code::EMIT_PACKED, output.0, self.index), write, |_| Ok(()));
        pushed.map_err(|error| format!("the output cannot be written as JSON: {error}").into())
    }

    /// Emits bytes as they are.
    #[inline]
    pub fn emit_raw(&self, output: Output, record: &[u8]) {
        self.call.output.borrow_mut().push_bytes((code::EMIT, output.0, self.index), record);
    }

    /// Raises the main output's watermark, if the manifest gives the operator a `time` with
    /// `watermark = "guest"`.
    pub fn emit_watermark(&self, time: Timestamp) {
        self.call.output.borrow_mut().push_bytes((code::EMIT_WATERMARK, 0, self.index), &time.to_le_bytes());
    }

    /// Sets a timer for the current key. One that is already due fires before the next record.
    ///
    /// # Panics
    /// If there is no key, or in [`BatchOperator::on_batch`](crate::BatchOperator::on_batch).
    #[inline]
    pub fn set_timer(&self, timer: Timer) {
        self.timer_command(code::SET_TIMER, timer);
        self.call.note_set(timer);
    }

    /// Removes a timer of the current key, if it is set.
    ///
    /// # Panics
    /// If there is no key, or in [`BatchOperator::on_batch`](crate::BatchOperator::on_batch).
    #[inline]
    pub fn cancel_timer(&self, timer: Timer) {
        self.timer_command(code::CANCEL_TIMER, timer);
        self.call.note_cancel(self.slot, timer);
    }

    #[inline]
    fn timer_command(&self, code: u16, timer: Timer) {
        assert!(!self.call.is_in_batch.get(), "`on_batch` cannot use timers; implement `Operator` instead");
        self.slot("a timer");
        self.call.note_write(self.index);
        let header = (code, matches!(timer, Timer::Processing(_)).into(), self.index);
        self.call.writes.borrow_mut().push_bytes(header, &timer.time().to_le_bytes());
    }

    /// The key's slot, which `user` cannot do without.
    #[inline]
    pub(crate) fn slot(&self, user: &str) -> u32 {
        if self.slot == NO_SLOT {
            lacks_key(user);
        }
        self.slot
    }
}

#[cold]
fn lacks_key(user: &str) -> ! {
    panic!("{user} needs a key: the operator has no `key` in the manifest, or this is a broadcast record")
}
