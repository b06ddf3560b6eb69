//! The record or timer that is being handled, and what can be done on its behalf.

use serde::Serialize;

use crate::call::Call;
use crate::error::Result;
use crate::input::Key;
use crate::time::{NO_TIME, Timer, Timestamp};
use crate::wire::{Event, NO_SLOT, code};

/// The record or timer that is being handled. State is reached through it, for its key.
pub struct Context<'a> {
    pub(crate) call: &'a Call<'a>,
    pub(crate) event: Event,
    pub(crate) index: u32,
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
        self.call.key(self.event.slot)
    }

    /// The time of the record or timer. It is an error if the record has none.
    #[inline]
    pub fn time(&self) -> Result<Timestamp> {
        match self.event.time {
            NO_TIME => Err("the record has no time; give its source a `time` in the manifest".into()),
            time => Ok(time),
        }
    }

    /// The watermark that the record meets, which is `Timestamp::MIN` at first. Inside an event-time
    /// timer it is the timer's time.
    #[inline]
    pub fn watermark(&self) -> Timestamp {
        self.event.watermark
    }

    /// The host's wall clock.
    #[inline]
    pub fn now(&self) -> Timestamp {
        self.call.batch.now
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
        let pushed = self.call.commands.borrow_mut().push_json((code::EMIT, output.0, self.index), record);
        pushed.map_err(|error| format!("the output cannot be written as JSON: {error}").into())
    }

    /// Emits bytes as they are.
    #[inline]
    pub fn emit_raw(&self, output: Output, record: &[u8]) {
        self.command(code::EMIT, output.0, record);
    }

    /// Raises the main output's watermark, if the manifest gives the operator a `time` with
    /// `watermark = "guest"`.
    pub fn emit_watermark(&self, time: Timestamp) {
        self.command(code::EMIT_WATERMARK, 0, &time.to_le_bytes());
    }

    /// Sets a timer for the current key. One that is already due fires before the next record.
    ///
    /// # Panics
    /// If there is no key.
    #[inline]
    pub fn set_timer(&self, timer: Timer) {
        self.timer_command(code::SET_TIMER, timer);
        self.call.note_set(timer);
    }

    /// Removes a timer of the current key, if it is set.
    ///
    /// # Panics
    /// If there is no key.
    #[inline]
    pub fn cancel_timer(&self, timer: Timer) {
        self.timer_command(code::CANCEL_TIMER, timer);
        self.call.note_cancel(self.event.slot, timer);
    }

    #[inline]
    fn timer_command(&self, code: u16, timer: Timer) {
        self.slot("a timer");
        self.command(code, matches!(timer, Timer::Processing(_)).into(), &timer.time().to_le_bytes());
    }

    #[inline]
    pub(crate) fn command(&self, code: u16, target: u16, a: &[u8]) {
        self.call.commands.borrow_mut().push_bytes((code, target, self.index), a);
    }

    /// The key's slot, which `user` cannot do without.
    #[inline]
    pub(crate) fn slot(&self, user: &str) -> u32 {
        assert!(
            self.event.slot != NO_SLOT,
            "{user} needs a key: the operator has no `key` in the manifest, or this is a broadcast record"
        );
        self.event.slot
    }
}
