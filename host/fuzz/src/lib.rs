//! Seeded mutation fuzzing. Every test that uses it has `fuzz` in its name, and `make fuzz` runs them for longer.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

/// Values at which lengths, counts and times tend to go wrong.
const EDGES: [u64; 9] = [0, 1, 0x7f, 0xff, 0xffff, 0x7fff_ffff, 0xffff_ffff, i64::MAX as u64, u64::MAX];

/// The number in an environment variable, if it is set.
pub fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().filter(|text| !text.is_empty()).map(|text| text.parse().expect(name))
}

/// Changes `bytes` in up to four places. `words` are pieces of its language; with none it is binary.
pub fn mutate(bytes: &mut Vec<u8>, words: &[&str], rng: &mut Rng) {
    for _ in 0..[0, 1, 1, 1, 2, 4][rng.usize(..6)] {
        let at = rng.usize(..=bytes.len());
        let span = at..bytes.len().min(at + rng.usize(..9));
        match (rng.u8(..12), rng.choice(words)) {
            (0, _) => bytes.truncate(at),
            (1, _) => drop(bytes.drain(span)),
            (2, _) => {
                let copy = bytes[span].to_vec();
                let to = rng.usize(..=bytes.len());
                bytes.splice(to..to, copy);
            }
            (3 | 4, _) if at < bytes.len() => bytes[at] ^= 1 << rng.u8(..8),
            (5, _) => bytes.insert(at, rng.u8(..)),
            (6 | 7, Some(word)) => drop(bytes.splice(at..at, word.bytes())),
            (8 | 9, Some(word)) => drop(bytes.splice(at..bytes.len().min(at + word.len()), word.bytes())),
            (_, Some(word)) => drop(bytes.splice(span, word.bytes())),
            (_, None) => {
                let edge = EDGES[rng.usize(..EDGES.len())].to_le_bytes();
                bytes[span].iter_mut().zip(edge).for_each(|(byte, new)| *byte = new);
            }
        }
    }
}

/// Gives `check` a generator for each of `rounds` seeds, or of `TIMES` as many. It makes an input in the
/// buffer, returns whether that was accepted, and panics if anything is wrong.
pub fn fuzz(name: &str, rounds: u64, mut check: impl FnMut(&mut Rng, &mut Vec<u8>) -> bool) {
    let first = variable("FIRST").unwrap_or(0);
    let rounds = rounds * variable("TIMES").unwrap_or(1);
    let mut input = Vec::new();
    let mut accepted = 0;
    for seed in first..first + rounds {
        input.clear();
        match catch_unwind(AssertUnwindSafe(|| check(&mut Rng::with_seed(seed), &mut input))) {
            Ok(is_accepted) => accepted += u64::from(is_accepted),
            Err(_) => panic!("{name} fails on b\"{}\", which FIRST={seed} starts with", input.escape_ascii()),
        }
    }
    println!("{name}: {rounds} inputs, {accepted} accepted, no finding");
    assert!(accepted > rounds / 20 && accepted < rounds, "the inputs miss most of {name}");
}
