//! Finds and copies text that is JSON as it stands, a block at a time.

use super::number::Fixed;
use super::simd::{LANES, Lanes, baseline};
use super::template::{number, number_at};

/// The offset of the first byte that is `stop`, or that a JSON string must escape. Without one it is the length.
#[inline(always)]
pub fn plain_length(text: &[u8], stop: u8) -> usize {
    let mut at = 0;
    while let Some(block) = text[at..].first_chunk() {
        let stops = baseline().stops(block, stop);
        if stops != 0 {
            return at + stops.trailing_zeros() as usize;
        }
        at += LANES;
    }
    at + text[at..].iter().take_while(|&&byte| byte != stop && !matches!(byte, b'"' | b'\\' | ..b' ')).count()
}

/// The value and the length of the number that `text` starts with, if it is short, has no exponent and is valid JSON.
/// It finds none in the last 32 bytes.
#[inline(always)]
pub fn plain_number(text: &[u8], lanes: &impl Lanes) -> Option<(Fixed, usize)> {
    let sign = usize::from(text.first() == Some(&b'-'));
    let block = text[sign..].first_chunk()?;
    let (whole, len) = number_at(block, lanes)?;
    let Fixed { units, scale } = number(block, whole, len);
    (sign == 0 || units != 0)
        .then_some((Fixed { units: if sign == 0 { units } else { -units }, scale }, sign + len))
}

/// Appends the first `len` bytes of `text`. Any bytes after them save a call for a copy of unknown length.
#[inline(always)]
pub(super) fn append_start(text: &[u8], len: usize, out: &mut Vec<u8>) {
    match text.first_chunk::<LANES>() {
        Some(block) if len <= LANES => {
            let end = out.len() + len;
            out.extend_from_slice(block);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&text[..len]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_ends_at_the_first_stop_or_escape() {
        for (before, after) in (0..70).flat_map(|before| [0, 40].map(|after| (before, after))) {
            for stop in [",", "\"", "\\", "\n", "\x1f"] {
                let text = ["é".repeat(before), stop.into(), "x".repeat(after)].concat();
                assert_eq!(plain_length(text.as_bytes(), b','), 2 * before);
            }
            assert_eq!(plain_length(&vec![0x7f; before], b','), before);
        }
    }

    #[test]
    fn a_plain_number_has_the_value_that_its_text_gives() {
        let found = |text: &str| plain_number(format!("{text},{:40}", "").as_bytes(), &baseline());
        for text in ["0", "-7", "1.50", "-0.001", "1234567890123456"] {
            assert_eq!(found(text), Some((Fixed::parse(text.as_bytes()).unwrap(), text.len())));
        }
        for text in ["", "-", "-0", "-0.0", "01", "1.", ".5", "1e3", "+1", "12345678901234567"] {
            assert_eq!(found(text), None, "{text}");
        }
    }
}
