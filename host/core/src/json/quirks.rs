//! Syntax that programs often write in JSON although it is not valid there.

use super::simd::{Instructions, Lanes, Work};

/// The longest run of bytes that shows a quirk.
const WINDOW: usize = "Infinity".len();

/// What a text may hold. Inside a string the same bytes mean nothing, so only `false` is certain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quirks {
    /// `NaN` or `Infinity`, as Python writes them.
    pub non_finite: bool,
    /// An object right after another, on one line.
    pub joined: bool,
    /// The mark of a retraction. It is valid JSON, but is quickest to look for in the same pass.
    pub marked: bool,
}

impl Quirks {
    /// Looks through all of `text` with vector instructions, so that clean records need no look each.
    pub fn of(text: &[u8]) -> Self {
        let mut start = [0; 2 * WINDOW];
        let length = text.len().min(WINDOW);
        start[WINDOW..][..length].copy_from_slice(&text[..length]);
        let bits = Instructions::widest().run(Search(&start)) | Instructions::widest().run(Search(text));
        Self { non_finite: bits & 1 != 0, joined: bits & 2 != 0, marked: bits & 4 != 0 }
    }
}

/// Finds the quirks that end after the first bytes of a text, as a bit each.
struct Search<'a>(&'a [u8]);

impl Work for Search<'_> {
    type Outcome = u8;

    #[inline(always)]
    fn run(self, _: &impl Lanes) -> u8 {
        let from = |skipped: usize| self.0.get(skipped..).unwrap_or_default();
        let starts = self.0.iter().zip(from(1));
        let ends = from(WINDOW - 3).iter().zip(from(WINDOW - 2)).zip(from(WINDOW - 1));
        // With no branch in it, the compiler turns this loop into vector instructions.
        starts.zip(ends).fold(0, |bits, ((&first, &second), ((&a, &b), &c))| {
            let non_finite = (a == b'N') & (b == b'a') & (c == b'N') | (first == b'I') & (c == b'y');
            let is_gap = (b == b'\t') | (b == b' ') & ((a == b'}') | (a == b' ') | (a == b'\t'));
            let joined = (c == b'{') & ((b == b'}') | is_gap);
            let marked = (first == b'_') & (second == b'r') & (b == b'c') & (c == b't');
            let bit = |holds: bool, bit: u8| if holds { bit } else { 0 };
            bits | bit(non_finite, 1) | bit(joined, 2) | bit(marked, 4)
        })
    }
}

/// `record` with `null` for each `NaN`, `Infinity` and `-Infinity`. If there is any, it is built in `spare`.
pub fn null_non_finite<'a>(record: &'a [u8], spare: &'a mut Vec<u8>) -> &'a [u8] {
    let mut copied = 0;
    let mut at = 0;
    let mut in_string = false;
    spare.clear();
    while let Some(&byte) = record.get(at) {
        let words = if in_string || !matches!(byte, b'N' | b'I' | b'-') {
            &[][..]
        } else {
            &["NaN", "Infinity", "-Infinity"]
        };
        if let Some(word) = words.iter().find(|word| record[at..].starts_with(word.as_bytes())) {
            spare.extend_from_slice(&record[copied..at]);
            spare.extend_from_slice(b"null");
            copied = at + word.len();
        }
        in_string ^= byte == b'"';
        at = copied.max(at + 1 + usize::from(in_string && byte == b'\\'));
    }
    if copied == 0 {
        return record;
    }
    spare.extend_from_slice(&record[copied..]);
    spare
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quirks_are_found_wherever_they_are() {
        for (before, after) in (0..70).flat_map(|before| [0, 1, 40].map(|after| (before, after))) {
            let of = |text: &str| {
                Quirks::of(["1".repeat(before), text.into(), "1".repeat(after)].concat().as_bytes())
            };
            assert!(of("NaN").non_finite && of("Infinity").non_finite);
            assert!(of(crate::retraction::FIELD).marked);
            assert!(["}{", "} {", "}\t{", "}   {", "}\t {"].iter().all(|text| of(text).joined));
            assert_eq!(of("{\"Name\": {\"Info\": [{}, {}] } }\n{}"), Quirks::default());
        }
    }

    #[test]
    fn only_values_become_null() {
        let record = br#"{"NaN":NaN,"a":"\"NaN\\","b":[-Infinity,Infinity,-1]}"#;
        assert_eq!(
            null_non_finite(record, &mut Vec::new()),
            br#"{"NaN":null,"a":"\"NaN\\","b":[null,null,-1]}"#
        );
    }
}
