//! SIMD comparisons of 32 bytes at a time, with the widest instructions that the processor has.

use wide::bytemuck::cast;
use wide::i8x32;

/// The bytes that are compared at once.
pub const LANES: usize = 32;

/// So many bytes.
pub type Block = [u8; LANES];

/// Tests that give a bit for each byte of a block.
pub trait Lanes {
    /// The bytes that are the same in both.
    fn equal(&self, a: &Block, b: &Block) -> u32;
    /// The bytes that are less than `bound`, which is ASCII, and those that are not ASCII.
    fn below(&self, block: &Block, bound: u8) -> u32;
    /// Quotes, backslashes, and bytes that are control characters or not ASCII.
    fn text_stops(&self, block: &Block) -> u32;
    /// The bytes that are no digits.
    fn non_digits(&self, block: &Block) -> u32;

    /// The bytes that are `stop`, or that a JSON string must escape.
    #[inline(always)]
    fn stops(&self, block: &Block, stop: u8) -> u32 {
        self.text_stops(block) & !self.non_ascii(block) | self.equal(block, &[stop; LANES])
    }

    /// The bytes that are not ASCII.
    #[inline(always)]
    fn non_ascii(&self, block: &Block) -> u32 {
        self.below(block, 0)
    }
}

impl<E, B, T, D> Lanes for (E, B, T, D)
where
    E: Fn(&Block, &Block) -> u32,
    B: Fn(&Block, u8) -> u32,
    T: Fn(&Block) -> u32,
    D: Fn(&Block) -> u32,
{
    #[inline(always)]
    fn equal(&self, a: &Block, b: &Block) -> u32 {
        self.0(a, b)
    }

    #[inline(always)]
    fn below(&self, block: &Block, bound: u8) -> u32 {
        self.1(block, bound)
    }

    #[inline(always)]
    fn text_stops(&self, block: &Block) -> u32 {
        self.2(block)
    }

    #[inline(always)]
    fn non_digits(&self, block: &Block) -> u32 {
        self.3(block)
    }
}

/// Work that is compiled once for each set of instructions.
pub trait Work {
    /// What it gives.
    type Outcome;

    /// Does it. To be compiled for the `lanes`, this and all that uses them must be inlined.
    fn run(self, lanes: &impl Lanes) -> Self::Outcome;
}

/// A set of instructions that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct Instructions {
    #[cfg(target_arch = "x86_64")]
    has_avx2: bool,
}

impl Instructions {
    /// Those that every processor of the build's target has, such as SSE2 or NEON.
    #[cfg(test)]
    pub const BASELINE: Self = Self {
        #[cfg(target_arch = "x86_64")]
        has_avx2: false,
    };

    /// The widest that this processor has.
    pub fn widest() -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            has_avx2: is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("bmi1")
                && is_x86_feature_detected!("bmi2"),
        }
    }

    /// Does `work` with them.
    #[inline(always)]
    pub fn run<W: Work>(self, work: W) -> W::Outcome {
        #[cfg(target_arch = "x86_64")]
        if self.has_avx2 {
            #[expect(unsafe_code, reason = "no safe call leads into code for a feature found at run time")]
            // SAFETY: only `widest` sets the flag, having found the features that the function enables.
            return unsafe { in_avx2(work) };
        }
        in_baseline(work)
    }
}

// In both forms the bytes are signed, so those that are not ASCII are below all others.

#[inline(never)]
fn in_baseline<W: Work>(work: W) -> W::Outcome {
    work.run(&baseline())
}

/// The tests in the instructions that every processor has, for work that is too short to pay for a call.
#[inline(always)]
pub fn baseline() -> impl Lanes {
    #[inline(always)]
    fn load(block: &Block) -> i8x32 {
        cast(*block)
    }
    #[inline(always)]
    fn all(byte: u8) -> i8x32 {
        i8x32::splat(byte.cast_signed())
    }
    (
        |a: &Block, b: &Block| load(a).simd_eq(load(b)).to_bitmask(),
        |block: &Block, bound: u8| load(block).simd_lt(all(bound)).to_bitmask(),
        |block: &Block| {
            let bytes = load(block);
            (bytes.simd_eq(all(b'"')) | bytes.simd_eq(all(b'\\')) | bytes.simd_lt(all(b' '))).to_bitmask()
        },
        |block: &Block| (load(block).simd_lt(all(b'0')) | load(block).simd_gt(all(b'9'))).to_bitmask(),
    )
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi1,bmi2")]
fn in_avx2<W: Work>(work: W) -> W::Outcome {
    use std::arch::x86_64::{
        __m256i, _mm256_cmpeq_epi8 as equal, _mm256_cmpgt_epi8 as above, _mm256_movemask_epi8,
        _mm256_or_si256 as or, _mm256_set1_epi8,
    };
    let load = |block: &Block| cast::<_, __m256i>(*block);
    let all = |byte: u8| _mm256_set1_epi8(byte as i8);
    let bits = |lanes| _mm256_movemask_epi8(lanes).cast_unsigned();
    work.run(&(
        |a: &Block, b: &Block| bits(equal(load(a), load(b))),
        |block: &Block, bound: u8| bits(above(all(bound), load(block))),
        |block: &Block| {
            let bytes = load(block);
            bits(or(or(equal(bytes, all(b'"')), equal(bytes, all(b'\\'))), above(all(b' '), bytes)))
        },
        |block: &Block| bits(or(above(all(b'0'), load(block)), above(load(block), all(b'9')))),
    ))
}
