//! Copies, compares and searches short runs of bytes.
//!
//! In Wasm a copy of unknown length is a call into the runtime, and `memcmp` goes a byte at a time. These
//! use two pieces of a fixed size instead, which may overlap.

/// The `N` bytes at `offset`.
#[inline(always)]
pub(crate) fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    *bytes[offset..].first_chunk().expect("the host sends whole items")
}

#[inline(always)]
fn append_halves<const N: usize>(out: &mut Vec<u8>, bytes: &[u8]) {
    let start = out.len();
    out.extend_from_slice(&bytes_at::<N>(bytes, 0));
    out.truncate(start + bytes.len() - N);
    out.extend_from_slice(&bytes_at::<N>(bytes, bytes.len() - N));
}

/// As `extend_from_slice`.
#[inline(always)]
pub(crate) fn append(out: &mut Vec<u8>, bytes: &[u8]) {
    match bytes.len() {
        8..=16 => append_halves::<8>(out, bytes),
        4..=7 => append_halves::<4>(out, bytes),
        2..=3 => append_halves::<2>(out, bytes),
        1 => out.push(bytes[0]),
        17..=32 => append_halves::<16>(out, bytes),
        _ => out.extend_from_slice(bytes),
    }
}

/// As `==`.
#[inline(always)]
pub(crate) fn are_equal(a: &[u8], b: &[u8]) -> bool {
    let agree_at =
        |offset| u64::from_le_bytes(bytes_at(a, offset)) == u64::from_le_bytes(bytes_at(b, offset));
    a.len() == b.len()
        && if (8..=16).contains(&a.len()) { agree_at(0) && agree_at(a.len() - 8) } else { a == b }
}

/// The high bit of each byte of `word` that is zero.
#[inline(always)]
pub(crate) fn zero_bytes(word: u64) -> u64 {
    const LOW: u64 = u64::from_le_bytes([0x7f; 8]);
    !(((word & LOW) + LOW) | word | LOW)
}

/// As `contains`.
#[inline(always)]
pub(crate) fn contains(bytes: &[u8], wanted: u8) -> bool {
    let has = |word: u64| zero_bytes(word ^ u64::from_le_bytes([wanted; 8])) != 0;
    let half = |offset| u64::from(u32::from_le_bytes(bytes_at(bytes, offset)));
    let whole = |offset| u64::from_le_bytes(bytes_at(bytes, offset));
    match bytes.len() {
        length @ 8..=16 => has(whole(0)) | has(whole(length - 8)),
        length @ 4..=7 => has(half(0) | half(length - 4) << 32),
        _ => bytes.contains(&wanted),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_every_length_are_copied_and_told_apart() {
        for length in 0..40 {
            let bytes = Vec::from_iter(1..=length);
            let mut out = vec![0];
            append(&mut out, &bytes);
            assert_eq!(out, Vec::from_iter(0..=length));
            assert!(are_equal(&out[1..], &bytes) && !are_equal(&out, &bytes));
            for at in 0..bytes.len() {
                let mut other = bytes.clone();
                other[at] = 0;
                assert!(!are_equal(&other, &bytes) && contains(&other, 0) && !contains(&bytes, 0));
            }
        }
    }
}
