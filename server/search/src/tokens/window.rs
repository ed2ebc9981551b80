//! Sorting bytes into letters and digits, 64 at a time.
//!
//! A loop over a word's bytes ends at a place that the processor cannot foresee, which costs more than the word itself.

use std::ops::Range;

use wide::u8x16;

pub const WIDTH: usize = 64;

/// Each mask has a bit for each byte from `start` on, lowest first.
#[derive(Default)]
pub struct Window {
    pub start: usize,
    lower: u64,
    upper: u64,
    digit: u64,
    beyond_ascii: u64,
}

impl Window {
    pub fn at(text: &str, start: usize) -> Self {
        let rest = &text.as_bytes()[start..];
        let bytes = rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; WIDTH];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        let mut window = Self { start, ..Self::default() };
        for (chunk, shift) in bytes.as_chunks().0.iter().map(|chunk| u8x16::from_array(*chunk)).zip([0, 16, 32, 48]) {
            let bits = |marked: u8x16| u64::from(marked.to_bitmask()) << shift;
            let between = |first, last| bits(chunk.max(u8x16::splat(first)).min(u8x16::splat(last)).simd_eq(chunk));
            window.lower |= between(b'a', b'z');
            window.upper |= between(b'A', b'Z');
            window.digit |= between(b'0', b'9');
            window.beyond_ascii |= bits(chunk);
        }
        window
    }

    pub fn end(&self) -> usize {
        self.start + WIDTH
    }

    fn from(&self, at: usize, mask: u64) -> u64 {
        mask.unbounded_shr((at - self.start).min(WIDTH) as u32)
    }

    /// The first byte from `at` on that is a letter, a digit or not ASCII.
    pub fn next_candidate(&self, at: usize) -> Option<usize> {
        let ahead = self.from(at, self.lower | self.upper | self.digit | self.beyond_ascii);
        (ahead != 0).then(|| at + ahead.trailing_zeros() as usize)
    }

    /// How many ASCII letters and digits there are in a row from `at` on.
    pub fn run_length(&self, at: usize) -> usize {
        self.from(at, self.lower | self.upper | self.digit).trailing_ones() as usize
    }

    /// A bit for each byte of a word, but the first, at which a part begins: `parseHTTPHeader` has three parts.
    pub fn humps(&self, word: &Range<usize>) -> u64 {
        let within = |mask| self.from(word.start, mask) & u64::MAX >> (WIDTH - word.len());
        let upper = within(self.upper);
        let humps = upper & (!(upper << 1) | within(self.lower) >> 1) & !1;
        // Keys and hashes change case at random, and their parts mean nothing.
        if humps == 0 || within(self.digit).count_ones() > 3 { 0 } else { humps }
    }
}
