//! Writing a tile past the caches, while fetching the source of the next.
//!
//! A streaming store spares the read of the line that it replaces. Mixing in the prefetches keeps
//! memory busy in both directions, which the CPU's own prefetcher does only for long runs.

use std::cell::Cell;

use super::{Block, Kernel};
use crate::cpu::arch::{Isa, LINE, Vector, prefetch};

/// What to fetch for the next tile. No address here need be valid.
pub struct Lookahead {
    /// The start of its source.
    pub src: *const u8,
    /// The offsets from there of the lines that are still to be fetched.
    pub lines: Cell<*const [usize]>,
    /// How many of those to fetch for each line written.
    pub rate: usize,
    /// The distance from this tile's destination to the next one's, wrapping.
    pub dst_step: usize,
}

/// Rows that are contiguous on both sides.
pub struct Stream {
    pub block: Block,
    pub ahead: *const Lookahead,
}

pub struct StreamRows;

impl Kernel<Stream> for StreamRows {
    #[inline(always)]
    unsafe fn run<I: Isa>(Stream { block, ahead }: &Stream) {
        // SAFETY: the caller keeps the lookahead and its table alive.
        let (ahead, mut lines) = unsafe { (&**ahead, (*(**ahead).lines.get()).iter()) };
        let Lookahead { src: next_src, rate, dst_step, .. } = *ahead;
        let mut fetch = || {
            for &line in lines.by_ref().take(rate) {
                prefetch(next_src.wrapping_add(line));
            }
        };
        let len = block.inner.size * block.inner.dst;
        for mut at in block.rows() {
            // A line that the row shares with another is read, and written as usual.
            let head = len.min(at.dst.addr().wrapping_neg() % LINE);
            let (whole, tail) = ((len - head) / LINE, (len - head) % LINE);
            // SAFETY: the head, the whole lines and the tail make up the row. The lines are aligned.
            unsafe {
                if head > 0 {
                    I::copy_part_of_line(at.dst, at.src, head);
                    prefetch(at.dst.wrapping_add(dst_step));
                    fetch();
                    at = at.add(head, head);
                }
                for _ in 0..whole {
                    for part in 0..LINE / size_of::<I::Wide>() {
                        let vector = at.src.cast::<I::Wide>().add(part).read_unaligned();
                        vector.stream(at.dst.cast::<I::Wide>().add(part));
                    }
                    fetch();
                    at = at.add(LINE, LINE);
                }
                if tail > 0 {
                    I::copy_part_of_line(at.dst, at.src, tail);
                    prefetch(at.dst.wrapping_add(dst_step).wrapping_add(tail - 1));
                }
            }
        }
        ahead.lines.set(lines.as_slice());
    }
}
