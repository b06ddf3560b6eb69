//! Finds the ends of lines, a block at a time.

use super::simd::{Instructions, LANES, Lanes, Work};

/// Appends the offset of each `newline` in `text`, which is under 4 GiB, until `ends` has at least `most`.
pub fn line_ends(text: &[u8], newline: u8, most: usize, ends: &mut Vec<u32>) {
    Instructions::widest().run(Search { text, newline, most, ends });
}

struct Search<'a> {
    text: &'a [u8],
    newline: u8,
    most: usize,
    ends: &'a mut Vec<u32>,
}

impl Work for Search<'_> {
    type Outcome = ();

    #[inline(always)]
    fn run(self, lanes: &impl Lanes) {
        let newlines = [self.newline; LANES];
        let (blocks, _) = self.text.as_chunks::<LANES>();
        let (pairs, _) = blocks.as_chunks::<2>();
        let mut count = self.ends.len();
        let mut start = 0;
        self.ends.resize(count.max(self.most.min(self.text.len())) + 2 * LANES, 0);
        for [low, high] in pairs {
            if count >= self.most {
                return self.ends.truncate(count);
            }
            let mut found =
                u64::from(lanes.equal(low, &newlines)) | u64::from(lanes.equal(high, &newlines)) << LANES;
            // Where a line ends cannot be foreseen, so the first is noted with no branch.
            loop {
                self.ends[count] = start + found.trailing_zeros();
                count += usize::from(found != 0);
                found &= found.wrapping_sub(1);
                if found == 0 {
                    break;
                }
            }
            start += 2 * LANES as u32;
        }
        self.ends.truncate(count);
        self.ends.extend(
            memchr::memchr_iter(self.newline, &self.text[start as usize..]).map(|at| start + at as u32),
        );
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_end_is_found_up_to_the_most() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let one_in = rng.u8(1..);
            let text: Vec<_> = (0..rng.usize(..400)).map(|_| b'\n' + rng.u8(..one_in).min(1)).collect();
            let all: Vec<_> =
                (0..).zip(&text).filter(|(_, byte)| **byte == b'\n').map(|(at, _)| at).collect();
            let most = rng.usize(..300);
            let mut ends = Vec::new();
            super::line_ends(&text, b'\n', most, &mut ends);
            assert!(all.starts_with(&ends) && ends.len() >= most.min(all.len()));
        }
    }
}
