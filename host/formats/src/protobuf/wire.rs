//! The values of Protobuf's wire format.

use prost::encoding::{WireType, decode_key, decode_varint, encode_varint, encoded_len_varint};
use wasmill_core::limits::MAX_DEPTH;

pub const CUT_SHORT: &str = "is cut short or damaged";

/// Takes the value of the field `number`, and returns its bytes without a length or the end of a group. It lies in
/// `depth` groups.
#[inline]
pub fn take_value<'a>(
    number: u32,
    wire: WireType,
    input: &mut &'a [u8],
    depth: usize,
) -> Result<&'a [u8], &'static str> {
    let length = match wire {
        WireType::Varint => {
            let mut rest = *input;
            decode_varint(&mut rest).or(Err(CUT_SHORT))?;
            input.len() - rest.len()
        }
        WireType::ThirtyTwoBit => 4,
        WireType::SixtyFourBit => 8,
        WireType::LengthDelimited => decode_varint(input).or(Err(CUT_SHORT))? as usize,
        WireType::StartGroup => return take_group(number, input, depth + 1),
        WireType::EndGroup => return Err(CUT_SHORT),
    };
    input.split_off(..length).ok_or(CUT_SHORT)
}

fn take_group<'a>(number: u32, input: &mut &'a [u8], depth: usize) -> Result<&'a [u8], &'static str> {
    let start = *input;
    if depth > MAX_DEPTH {
        return Err("has groups that are nested too deeply");
    }
    loop {
        let length = start.len() - input.len();
        match decode_key(input).or(Err(CUT_SHORT))? {
            (inner, WireType::EndGroup) if inner == number => return Ok(&start[..length]),
            (inner, wire) => take_value(inner, wire, input, depth)?,
        };
    }
}

/// The number in the bytes that [`take_value`] gave. No bytes are zero.
#[inline]
pub fn bits(wire: WireType, mut bytes: &[u8]) -> u64 {
    match wire {
        WireType::Varint => decode_varint(&mut bytes).unwrap_or(0),
        _ => bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
    }
}

/// Appends what `write` appends, after its length.
#[inline]
pub fn with_length<E>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
    out.push(0);
    let start = out.len();
    write(out)?;
    let (end, length) = (out.len(), (out.len() - start) as u64);
    let more = encoded_len_varint(length) - 1;
    if more > 0 {
        out.resize(end + more, 0);
        out.copy_within(start..end, start + more);
    }
    encode_varint(length, &mut &mut out[start - 1..]);
    Ok(())
}
