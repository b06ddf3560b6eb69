//! The batch interface's buffers: commands, and packed lists.

use wasmill_core::operator::Reject;
use wasmill_core::time::{TimeDomain, Timestamp};

/// What a command does, by its number in the WIT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Emit,
    SetValue,
    Clear,
    MapSet,
    MapRemove,
    Append,
    SetTimer,
    CancelTimer,
    EmitWatermark,
    EmitPacked,
    Fail,
}

/// One thing that a guest does. The record interface's imports make these too.
#[derive(Clone, Copy, Debug)]
pub struct Command<'a> {
    pub code: Code,
    /// An output, a state or a time domain.
    pub target: u32,
    pub event: u32,
    pub a: &'a [u8],
    pub b: &'a [u8],
}

impl Code {
    const ALL: [Self; 11] = [
        Self::Emit,
        Self::SetValue,
        Self::Clear,
        Self::MapSet,
        Self::MapRemove,
        Self::Append,
        Self::SetTimer,
        Self::CancelTimer,
        Self::EmitWatermark,
        Self::EmitPacked,
        Self::Fail,
    ];

    /// Whether later reads can see its effect.
    #[inline]
    pub fn writes_state(self) -> bool {
        matches!(self, Self::SetValue | Self::Clear | Self::MapSet | Self::MapRemove | Self::Append)
    }
}

impl<'a> Command<'a> {
    /// A command for the only event of a call.
    pub fn sole(code: Code, target: u32, a: &'a [u8]) -> Self {
        Self { code, target, event: 0, a, b: &[] }
    }

    /// Takes the first command off a buffer, unless that is empty.
    #[inline(always)]
    pub fn read(buffer: &mut &'a [u8]) -> Result<Option<Self>, Reject> {
        if buffer.is_empty() {
            return Ok(None);
        }
        let (head, rest) = buffer.split_first_chunk().ok_or_else(cut_short)?;
        let (&lengths, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
        let lengths = u64::from_le_bytes(lengths);
        let command = Self::of_head(*head)?;
        let (a, rest) = rest.split_at_checked(lengths as u32 as usize).ok_or_else(cut_short)?;
        let (b, rest) = rest.split_at_checked((lengths >> 32) as usize).ok_or_else(cut_short)?;
        *buffer = rest;
        Ok(Some(Self { a, b, ..command }))
    }

    /// The command with no operands that has this code, target and event.
    #[inline(always)]
    pub fn of_head(head: [u8; 8]) -> Result<Self, Reject> {
        let head = u64::from_le_bytes(head);
        let code = *Code::ALL.get(usize::from(head as u16)).ok_or_else(|| unknown_code(head as u16))?;
        Ok(Self { code, target: (head >> 16) as u16 as u32, event: (head >> 32) as u32, a: &[], b: &[] })
    }

    /// Appends it to a buffer. Its target must have been checked.
    #[inline]
    pub fn write(&self, buffer: &mut Vec<u8>) {
        let words =
            [self.code as u32 | self.target << 16, self.event, self.a.len() as u32, self.b.len() as u32];
        buffer.extend_from_slice(words.map(u32::to_le_bytes).as_flattened());
        buffer.extend_from_slice(self.a);
        if !self.b.is_empty() {
            buffer.extend_from_slice(self.b);
        }
    }

    /// The operand of a timer or watermark command.
    pub fn time(&self) -> Result<Timestamp, Reject> {
        let bytes =
            self.a.try_into().map_err(|_| Reject::Bad("it gave a time that is not 8 bytes".into()))?;
        Ok(Timestamp::from_le_bytes(bytes))
    }

    /// The target of a timer command.
    pub fn domain(&self) -> Result<TimeDomain, Reject> {
        match self.target {
            0 => Ok(TimeDomain::Event),
            1 => Ok(TimeDomain::Processing),
            other => Err(Reject::Bad(format!("it named the unknown time domain {other}"))),
        }
    }
}

#[cold]
fn cut_short() -> Reject {
    Reject::Bad("its command buffer ends in the middle of a command".into())
}

#[cold]
fn unknown_code(number: u16) -> Reject {
    Reject::Bad(format!("its command buffer holds the unknown code {number}"))
}

/// Appends an item to a packed list.
#[inline]
pub fn pack(item: Option<&[u8]>, list: &mut Vec<u8>) {
    list.extend_from_slice(&item.map_or(u32::MAX, |item| item.len() as u32).to_le_bytes());
    if let Some(item) = item {
        list.extend_from_slice(item);
    }
}
