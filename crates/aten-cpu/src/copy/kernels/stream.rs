//! Writing a tile past the caches.
//!
//! A streaming store spares the read of the line that it replaces, but only a whole line can be
//! streamed. So the end of a row is held back until the next tile brings the rest of its line.

use std::cell::Cell;
use std::ptr;

use super::{Block, Kernel, copy_short};
use crate::copy::arch::{Isa, LINE, Vector, prefetch};
use crate::copy::axes::Cursor;
use crate::copy::lookahead::Lookahead;

/// The most rows of a tile whose ends are held back.
const MAX_TAILS: usize = 256;
/// The most lines written between two rounds of prefetches.
const BURST: usize = 8;

/// The unwritten ends of the previous tile's rows.
#[repr(C, align(64))]
pub struct Tails {
    /// The last line's worth of each row, and one more so that a read may run past the last.
    bytes: [[u8; LINE]; MAX_TAILS + 1],
    /// Where each row ends, or null. Its bytes from the line boundary before that are unwritten.
    ends: [*mut u8; MAX_TAILS],
}

impl Tails {
    pub fn new() -> Self {
        Self { bytes: [[0; LINE]; MAX_TAILS + 1], ends: [ptr::null_mut(); MAX_TAILS] }
    }

    /// Writes all that is held back.
    ///
    /// # Safety
    /// Those places are still valid to write.
    pub unsafe fn flush(&mut self) {
        for (end, bytes) in self.ends.iter_mut().zip(&self.bytes) {
            let len = end.addr() % LINE;
            // SAFETY: the `len` bytes before `end` were held back, and are still valid to write.
            unsafe { copy_short(end.wrapping_sub(len), bytes[LINE - len..].as_ptr(), len) };
            *end = ptr::null_mut();
        }
    }

    /// Writes the first `head` bytes of row number `row`, and what was held back in its place.
    #[inline(always)]
    unsafe fn open<I: Isa>(&self, row: usize, start: Cursor, head: usize) {
        /// From offset `n` on, a mask of all but the last `n` bytes of a line.
        static MASKS: [[u8; LINE]; 2] = [[u8::MAX; LINE], [0; LINE]];

        let (end, len) = (self.ends[row], self.ends[row].addr() % LINE);
        // SAFETY: the held bytes are the last of their slot. If they end where the row starts,
        // they and the head make up a line, and what is read beyond either is masked out.
        unsafe {
            let held = self.bytes.as_ptr().cast::<u8>().add((row + 1) * LINE - len);
            if end == start.dst {
                let mask = MASKS.as_ptr().cast::<u8>().add(head);
                for part in 0..LINE / size_of::<I::Wide>() {
                    let rest = load::<I>(start.src.sub(len), part);
                    let line = load::<I>(mask, part).select(load::<I>(held, part), rest);
                    line.stream(end.sub(len).cast::<I::Wide>().add(part));
                }
            } else {
                copy_edge::<I>(Cursor { dst: end.wrapping_sub(len), src: held }, len);
                copy_edge::<I>(start, head);
            }
        }
    }
}

/// Rows that are contiguous on both sides.
pub struct Stream<'a, 'b> {
    pub block: Block,
    /// Counts bytes.
    pub ahead: &'a Cell<Lookahead<'b>>,
    /// Null, unless the source has an initialised line before each row. Nothing else uses it.
    pub tails: *mut Tails,
    /// The number, within its tile, of the first row.
    pub first_row: usize,
    /// The distance from this tile's destination to the next one's, wrapping.
    pub dst_step: usize,
}

pub struct StreamRows;

impl Kernel<Stream<'_, '_>> for StreamRows {
    #[inline(always)]
    unsafe fn run<I: Isa>(stream: &Stream) {
        let Stream { block, first_row, dst_step, .. } = *stream;
        let (len, mut ahead) = (block.inner.size * block.inner.dst, stream.ahead.get());
        if (block.at.dst.addr() | block.outer.dst | len) % LINE == 0 {
            for row in block.rows() {
                // SAFETY: the row is whole lines.
                unsafe { stream_lines::<I>(row, len / LINE, 0, &mut ahead) };
            }
            return stream.ahead.set(ahead);
        }
        // SAFETY: it is null, or the tails that the pipeline lends to this call alone.
        let mut tails = unsafe { stream.tails.as_mut() }.filter(|_| len >= LINE);
        for (row, start) in (first_row..).zip(block.rows()) {
            let head = len.min(start.dst.addr().wrapping_neg() % LINE);
            let (whole, tail, end) =
                ((len - head) / LINE, (len - head) % LINE, start.add(len, len));
            // SAFETY: the head, the whole lines and the tail make up the row.
            unsafe {
                if let Some(tails) = tails.as_deref_mut().filter(|_| row < MAX_TAILS) {
                    tails.open::<I>(row, start, head);
                    tails.bytes[row] = end.src.sub(LINE).cast::<[u8; LINE]>().read();
                    tails.ends[row] = if tail > 0 { end.dst } else { ptr::null_mut() };
                } else {
                    copy_edge::<I>(start, head);
                    copy_edge::<I>(start.add(len - tail, len - tail), tail);
                }
                stream_lines::<I>(start.add(head, head), whole, head + tail, &mut ahead);
            }
            // Where the next tile does not go on from here, two lines are written as usual.
            if dst_step != len {
                for edge in [end.dst, start.dst.wrapping_add(dst_step)] {
                    if edge.addr() % LINE > 0 {
                        prefetch(edge);
                    }
                }
            }
        }
        stream.ahead.set(ahead);
    }
}

/// Streams `count` aligned lines, and tells `ahead` of those and of `more` bytes.
#[inline(always)]
unsafe fn stream_lines<I: Isa>(
    mut at: Cursor,
    mut count: usize,
    mut more: usize,
    ahead: &mut Lookahead,
) {
    loop {
        let burst = count.min(BURST);
        ahead.advance(burst * LINE + more);
        for _ in 0..burst {
            for part in 0..LINE / size_of::<I::Wide>() {
                // SAFETY: the caller vouches for the lines.
                unsafe { load::<I>(at.src, part).stream(at.dst.cast::<I::Wide>().add(part)) };
            }
            at = at.add(LINE, LINE);
        }
        (count, more) = (count - burst, 0);
        if count == 0 {
            break;
        }
    }
}

#[inline(always)]
unsafe fn load<I: Isa>(line: *const u8, part: usize) -> I::Wide {
    // SAFETY: the caller vouches for the line.
    unsafe { line.cast::<I::Wide>().add(part).read_unaligned() }
}

#[inline(always)]
unsafe fn copy_edge<I: Isa>(at: Cursor, len: usize) {
    if len > 0 {
        // SAFETY: the caller vouches for `len` bytes.
        unsafe { I::copy_part_of_line(at.dst, at.src, len) };
    }
}
