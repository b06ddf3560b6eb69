//! Values in the binary form of their types, in which a row waits for its file.
//!
//! A struct or a list is a run of entries. Each has its field's number and its length in four bytes each, and then
//! its bytes. A number is little-endian, and text is UTF-8.

/// The length of a null.
const NULL: u32 = u32::MAX;

/// Appends an entry whose bytes `write` appends, or a null if that returns false. An error leaves a part of it.
#[inline(always)]
pub fn push_entry<E>(
    number: usize,
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<bool, E>,
) -> Result<(), E> {
    out.extend_from_slice(&(number as u64 | u64::from(NULL) << 32).to_le_bytes());
    let start = out.len();
    if write(out)? {
        let len = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&len.to_le_bytes());
    }
    Ok(())
}

/// Takes the entry that `bytes` start with, and returns its number and its bytes unless it is null.
#[inline(always)]
pub fn take_entry<'a>(bytes: &mut &'a [u8]) -> Option<(usize, Option<&'a [u8]>)> {
    let head = u64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?);
    let len = (head >> 32) as u32;
    Some((head as u32 as usize, if len == NULL { None } else { bytes.split_off(..len as usize) }))
}

/// The entries of a struct or a list.
#[inline(always)]
pub fn entries(mut bytes: &[u8]) -> impl Iterator<Item = (usize, Option<&[u8]>)> {
    std::iter::from_fn(move || take_entry(&mut bytes))
}
