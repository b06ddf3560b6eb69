//! The column interface: its buffers, and the imports that it offers. `wit/operator.wit` is the contract.

use crate::bytes::{append, bytes_at};
use crate::column::Column;
use crate::error::Error;
use crate::time::{Timer, Timestamp};

/// The slot of an event that has no key.
pub(crate) const NO_SLOT: u32 = u32::MAX;
const EVENT_BYTES: usize = 32;
const HEADER_BYTES: usize = 16;

/// The `column-state` interface, which [`crate::testing`] also implements. Its columns are binary.
pub(crate) trait Host {
    fn read_values(&self, state: u16, slot: u32) -> Column;
    fn read_entries(&self, state: u16, event: u32, key: &[u8]) -> (Column, Column);
    fn read_page(&self, state: u16, event: u32, start: &[u8], limit: u32) -> Page;
    fn apply(&self, commands: &[u8]);
}

/// `column-state.page`.
pub(crate) struct Page {
    pub groups: Vec<u8>,
    pub keys: Column,
    pub values: Column,
    pub next: Option<Vec<u8>>,
}

/// The arguments of `on-columns`.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub events: &'a [[u8; EVENT_BYTES]],
    pub keys: &'a Column,
    pub fields: &'a [Column],
    pub records: &'a [u8],
    pub now: Timestamp,
}

impl Request<'_> {
    #[inline]
    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.events.iter().map(Event::decode)
    }

    #[inline]
    pub fn event(&self, index: u32) -> Event {
        Event::decode(&self.events[index as usize])
    }
}

/// Why a call failed, and the event at fault if that is known.
pub(crate) struct Failure {
    pub event: Option<u32>,
    pub error: Error,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { event: None, error }
    }
}

/// The kinds of event.
pub(crate) mod kind {
    pub const RECORD: u16 = 0;
    pub const EVENT_TIMER: u16 = 1;
    pub const PROCESSING_TIMER: u16 = 2;
    pub const BROADCAST: u16 = 3;
}

/// The codes of commands.
pub(crate) mod code {
    pub const EMIT: u16 = 0;
    pub const SET_VALUE: u16 = 1;
    pub const CLEAR: u16 = 2;
    pub const MAP_SET: u16 = 3;
    pub const MAP_REMOVE: u16 = 4;
    pub const LIST_APPEND: u16 = 5;
    pub const SET_TIMER: u16 = 6;
    pub const CANCEL_TIMER: u16 = 7;
    pub const EMIT_WATERMARK: u16 = 8;
    pub const EMIT_PACKED: u16 = 9;
    pub const FAIL: u16 = 10;
}

/// A record or a timer.
#[derive(Clone, Copy, Default)]
pub(crate) struct Event {
    pub time: Timestamp,
    pub watermark: Timestamp,
    pub slot: u32,
    pub start: u32,
    pub length: u32,
    pub kind: u16,
    pub input: u16,
}

impl Event {
    #[inline]
    fn decode(bytes: &[u8; EVENT_BYTES]) -> Self {
        Self {
            time: i64::from_le_bytes(bytes_at(bytes, 0)),
            watermark: i64::from_le_bytes(bytes_at(bytes, 8)),
            slot: u32::from_le_bytes(bytes_at(bytes, 16)),
            start: u32::from_le_bytes(bytes_at(bytes, 20)),
            length: u32::from_le_bytes(bytes_at(bytes, 24)),
            kind: u16::from_le_bytes(bytes_at(bytes, 28)),
            input: u16::from_le_bytes(bytes_at(bytes, 30)),
        }
    }

    #[inline]
    pub fn timer(&self) -> Option<Timer> {
        match self.kind {
            kind::EVENT_TIMER => Some(Timer::Event(self.time)),
            kind::PROCESSING_TIMER => Some(Timer::Processing(self.time)),
            _ => None,
        }
    }
}

/// A command in a buffer.
pub(crate) struct Command<'a> {
    pub code: u16,
    pub target: u16,
    pub event: u32,
    pub a: &'a [u8],
    pub b: &'a [u8],
}

/// A command buffer.
#[derive(Default)]
pub(crate) struct Commands(pub Vec<u8>);

impl Commands {
    /// Adds a command whose parts `a` and `b` write themselves. An error leaves nothing behind, since
    /// the operator may carry on after it.
    #[inline(always)]
    pub fn push<E>(
        &mut self,
        (code, target, event): (u16, u16, u32),
        a: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
        b: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        let out = &mut self.0;
        let start = out.len();
        out.extend_from_slice(&[0; HEADER_BYTES]);
        let middle = a(out).map(|()| out.len()).and_then(|middle| b(out).map(|()| middle));
        let middle = middle.inspect_err(|_| out.truncate(start))?;
        let a_length = middle - start - HEADER_BYTES;
        let b_length = out.len() - middle;
        let header = u128::from(code)
            | u128::from(target) << 16
            | u128::from(event) << 32
            | (a_length as u128) << 64
            | (b_length as u128) << 96;
        out[start..start + HEADER_BYTES].copy_from_slice(&header.to_le_bytes());
        Ok(())
    }

    /// Adds a command that has only the part `a`.
    #[inline]
    pub fn push_bytes(&mut self, header: (u16, u16, u32), a: &[u8]) {
        let write = |out: &mut Vec<u8>| {
            append(out, a);
            Ok::<_, std::convert::Infallible>(())
        };
        let Ok(()) = self.push(header, write, |_| Ok(()));
    }

    /// The command that starts at `offset`.
    #[inline(always)]
    pub fn at(&self, offset: usize) -> Command<'_> {
        let (header, rest) = self.0[offset..].split_at(HEADER_BYTES);
        let [code, target] = [0, 2].map(|at| u16::from_le_bytes(bytes_at(header, at)));
        let number = |at| u32::from_le_bytes(bytes_at(header, at));
        let (a, rest) = rest.split_at(number(8) as usize);
        Command { code, target, event: number(4), a, b: &rest[..number(12) as usize] }
    }

    /// The commands from the one at `offset` on.
    #[inline]
    pub fn iter_from(&self, mut offset: usize) -> impl Iterator<Item = Command<'_>> {
        std::iter::from_fn(move || {
            let command = (offset < self.0.len()).then(|| self.at(offset))?;
            offset += HEADER_BYTES + command.a.len() + command.b.len();
            Some(command)
        })
    }

    /// Puts the commands from `offset` on, which have no part `b`, in the order of their events.
    pub fn sort_from(&mut self, offset: usize) {
        if self.iter_from(offset).is_sorted_by_key(|command| command.event) {
            return;
        }
        let unsorted = Self(self.0.split_off(offset));
        let mut commands = Vec::from_iter(unsorted.iter_from(0));
        commands.sort_by_key(|command| command.event);
        commands.iter().for_each(|it| self.push_bytes((it.code, it.target, it.event), it.a));
    }

    /// Empties it, and gives back the memory of an unusually large call.
    pub fn reset(&mut self) {
        const MOST_KEPT_BYTES: usize = 1 << 20;
        self.0.clear();
        self.0.shrink_to(MOST_KEPT_BYTES);
    }
}
