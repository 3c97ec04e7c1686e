//! Streaming rows straight from their source, for the segments of a large result. One segment is
//! usually too small to repay the setting up of tiles.

use std::cell::Cell;
use std::ptr;

use super::arch::LINE;
use super::axes::{self, Axes, Axis, Cursor, Widths};
use super::kernels::{Block, KernelSet, Stream};
use super::lookahead::Lookahead;

/// From this many bytes on, the two partial lines of a row hardly matter.
const LONG_ROW: usize = 2048;

pub(super) struct RowStream {
    kernel: unsafe fn(&Stream),
    width: usize,
    /// The value of a fill, repeated.
    pattern: [[u8; LINE]; LONG_ROW / LINE + 1],
}

impl RowStream {
    /// For elements as wide as `fill`.
    pub fn new(kernels: &dyn KernelSet, fill: &[u8]) -> Self {
        let line: [u8; LINE] = std::array::from_fn(|byte| fill[byte & (fill.len() - 1)]);
        let pattern = [line; _];
        Self { kernel: kernels.streamer(), width: fill.len(), pattern }
    }

    #[inline]
    pub fn is_long(row: Axis) -> bool {
        row.size * row.dst >= LONG_ROW
    }

    /// Copies the elements that `axes` reach from `at`, or fills them, if their rows suit.
    ///
    /// # Safety
    /// As for a kernel, and a fence follows.
    pub unsafe fn try_write(&self, axes: &[Axis], at: Cursor, is_fill: bool) -> bool {
        let Some((&row, outer)) = axes.split_first().filter(|(row, _)| row.dst == self.width)
        else {
            return false;
        };
        let len = row.size * self.width;
        let is_whole_lines = outer
            .iter()
            .fold(at.dst.addr() | len, |bits, axis| bits | axis.dst)
            .is_multiple_of(LINE);
        if is_fill && Self::is_long(row) {
            // SAFETY: the caller's.
            axes::for_each(outer, at, &mut |at| unsafe { self.fill(at.dst, len) });
        } else if row.src == self.width && (Self::is_long(row) || is_whole_lines && len > LINE) {
            // Streamed writes can go anywhere, so the reads get to go in order.
            let mut outer = Axes::from_slice(outer);
            outer.sort_unstable_by_key(|axis| axis.src);
            let (rows, rest) = outer.split_first().unwrap_or((&Axis::ONCE, &[]));
            // SAFETY: the caller's.
            axes::for_each(rest, at, &mut |at| unsafe { self.write(at, len, *rows) });
        } else {
            return false;
        }
        true
    }

    unsafe fn fill(&self, dst: *mut u8, len: usize) {
        let head = dst.addr().wrapping_neg() % LINE;
        let rows = Axis { size: (len - head) / LONG_ROW, dst: LONG_ROW, src: 0 };
        let start = Cursor { dst, src: self.pattern.as_ptr().cast() };
        // SAFETY: the three parts make up the row, and none reads past the pattern.
        unsafe {
            self.write(start, head, Axis::ONCE);
            self.write(start.add(head, head), LONG_ROW, rows);
            self.write(
                start.add(head, head).step(rows, rows.size),
                (len - head) % LONG_ROW,
                Axis::ONCE,
            );
        }
    }

    unsafe fn write(&self, at: Cursor, len: usize, outer: Axis) {
        let block = Block { at, inner: Widths::same(1).run(len), outer };
        let ahead = &Cell::new(Lookahead::NONE);
        // SAFETY: the caller vouches for the block.
        unsafe {
            (self.kernel)(&Stream {
                block,
                ahead,
                tails: ptr::null_mut(),
                first_row: 0,
                dst_step: len,
            });
        }
    }
}
