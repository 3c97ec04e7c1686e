//! Fetching the source of the next tile while this one is moved.
//!
//! The CPU's own prefetcher follows only a few long runs, and rests while a tile is written out.
//! Prefetches that are spread evenly over all the work keep memory busy throughout.

use super::arch::{LINE, prefetch};
use super::axes::{self, Axes, Axis};

const FRACTION_BITS: u32 = 16;

/// An offset in each line that `tile` reads, if its elements have `width` bytes.
pub(super) fn source_lines(tile: &[Axis], width: usize) -> Vec<usize> {
    let mut reads: Axes = tile.iter().copied().filter(|axis| axis.src > 0).collect();
    reads.sort_unstable_by_key(|axis| axis.src);
    // Axes that leave gaps of less than a line make up one run.
    let (mut run, mut joined) = (width, 0);
    while let Some(axis) = reads.get(joined).filter(|axis| axis.src < run + LINE) {
        run += (axis.size - 1) * axis.src;
        joined += 1;
    }
    let starts = axes::offsets(reads[joined..].iter().map(|axis| (axis.size, axis.src)));
    let mut lines = Vec::with_capacity(starts.len() * (run / LINE + 2));
    for start in starts {
        lines.extend((0..(run - 1).div_ceil(LINE)).map(|line| start + line * LINE));
        lines.push(start + run - 1);
    }
    lines
}

/// Lines to fetch in the course of some work.
#[derive(Clone, Copy)]
pub(super) struct Lookahead<'a> {
    /// Where the offsets count from. It need not be valid.
    src: *const u8,
    lines: &'a [usize],
    /// The lines to fetch for each unit of work, and those owed, as fixed-point numbers.
    rate: usize,
    owed: usize,
}

impl<'a> Lookahead<'a> {
    pub const NONE: Self = Self { src: std::ptr::null(), lines: &[], rate: 0, owed: 0 };

    /// Spreads `lines` over so many units of `work`.
    #[inline]
    pub fn new(src: *const u8, lines: &'a [usize], work: usize) -> Self {
        Self { src, lines, rate: (lines.len() << FRACTION_BITS).div_ceil(work), owed: 0 }
    }

    /// The same, counted from `src`.
    #[inline]
    pub fn at(self, src: *const u8) -> Self {
        Self { src, ..self }
    }

    /// The same, for work that is counted in units `factor` times as large.
    #[inline]
    pub fn scaled(self, factor: usize) -> Self {
        Self { rate: self.rate * factor, ..self }
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.lines.is_empty()
    }

    /// Fetches what is due for so many more units of `work`.
    #[inline(always)]
    pub fn advance(&mut self, work: usize) {
        self.owed += work * self.rate;
        let (due, later) = self.lines.split_at(self.lines.len().min(self.owed >> FRACTION_BITS));
        for &line in due {
            prefetch(self.src.wrapping_add(line));
        }
        self.lines = later;
        self.owed &= (1 << FRACTION_BITS) - 1;
    }
}
