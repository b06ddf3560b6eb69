//! The batch interface: its buffers, and the imports that it offers. `wit/operator.wit` is the contract.

use std::ops::Range;

use crate::time::{Timer, Timestamp};

/// The slot of an event that has no key.
pub(crate) const NO_SLOT: u32 = u32::MAX;
/// The length that stands for no value in a packed list.
pub(crate) const ABSENT: u32 = u32::MAX;
const EVENT_BYTES: usize = 32;
pub(crate) const HEADER_BYTES: usize = 16;

/// The `batch` interface, which [`crate::testing`] also implements.
pub(crate) trait Host {
    fn read_values(&self, state: u16, slot: u32) -> Vec<u8>;
    fn map_get(&self, state: u16, event: u32, key: &[u8]) -> Option<Vec<u8>>;
    fn map_page(&self, state: u16, event: u32, start: &[u8], limit: u32) -> Vec<u8>;
    fn list_page(&self, state: u16, event: u32, cursor: u64, limit: u32) -> (Vec<u8>, Option<u64>);
    fn apply(&self, commands: &[u8]);
}

/// The arguments of `on-batch`.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    pub events: &'a [u8],
    pub keys: &'a [u8],
    pub values: &'a [u8],
    pub now: Timestamp,
}

impl Batch<'_> {
    #[inline]
    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.events.as_chunks().0.iter().map(Event::decode)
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

/// The `N` bytes at `offset`.
#[inline]
pub(crate) fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    *bytes[offset..].first_chunk().expect("the host sends whole items")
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

/// Reads the item of a packed list at `offset`, and moves past it. The inner `None` is an absent value.
#[inline]
pub(crate) fn next_item(list: &[u8], offset: &mut usize) -> Option<Option<Range<usize>>> {
    let length = u32::from_le_bytes(*list.get(*offset..)?.first_chunk()?);
    let start = *offset + 4;
    *offset = if length == ABSENT { start } else { start + length as usize };
    Some((length != ABSENT).then_some(start..*offset))
}

/// A command buffer.
#[derive(Default)]
pub(crate) struct Commands(pub Vec<u8>);

impl Commands {
    /// Adds a command whose parts `a` and `b` write themselves. An error leaves nothing behind, since
    /// the operator may carry on after it.
    #[inline]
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
            out.extend_from_slice(a);
            Ok::<_, std::convert::Infallible>(())
        };
        let Ok(()) = self.push(header, write, |_| Ok(()));
    }

    /// Adds a command whose part `a` is a value as JSON.
    #[inline]
    pub fn push_json<T: serde::Serialize + ?Sized>(
        &mut self,
        header: (u16, u16, u32),
        a: &T,
    ) -> serde_json::Result<()> {
        self.push(header, |out| crate::writer::write(out, a), |_| Ok(()))
    }

    /// Like [`Commands::push_json`], for a value that will be read back.
    #[inline]
    pub fn push_stored<T: serde::Serialize + ?Sized>(
        &mut self,
        header: (u16, u16, u32),
        a: &T,
    ) -> serde_json::Result<()> {
        self.push(header, |out| crate::writer::write_stored(out, a), |_| Ok(()))
    }
}
