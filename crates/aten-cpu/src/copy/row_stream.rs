//! Streaming a copy whose rows need no transposing.
//!
//! Such rows need no tiles, and so nothing to set up. A cast or a gather goes a few lines at a
//! time: the more finely reads and writes alternate, the better they overlap.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr;

use super::arch::LINE;
use super::axes::{self, Axes, Axis, Cursor, Widths};
use super::kernels::{Block, BlockFn, Stream};
use super::lookahead::Lookahead;
use super::pipeline::Conversion;

/// From this many bytes on, the two partial lines of a row hardly matter.
pub(super) const LONG_ROW: usize = 8 << 10;
/// The elements in a piece of a row.
const PIECE: usize = 256;
/// The longest step, in bytes, at which a piece still reads every line that it passes.
const MAX_STEP: usize = 32;
/// How many bytes ahead the source is fetched.
const DISTANCE: usize = 16 << 10;

/// The offset of each line of a piece's source.
static LINES: [usize; PIECE * MAX_STEP / LINE] = {
    let (mut lines, mut line) = ([0; _], 0);
    while line < lines.len() {
        lines[line] = line * LINE;
        line += 1;
    }
    lines
};

/// Room for a piece and one more element, of any width.
#[repr(align(64))]
struct Buffer(#[expect(dead_code, reason = "kernels use it by pointer")] [u128; PIECE + 1]);

/// The same rows in the order of the source. Streamed writes can go anywhere, so the reads get to
/// go in order.
pub(super) fn in_reading_order(axes: &[Axis]) -> Axes {
    let mut axes = Axes::from_slice(axes);
    if let Some((_row, outer)) = axes.split_first_mut() {
        outer.sort_unstable_by_key(|axis| axis.src.wrapping_sub(1));
    }
    axes
}

pub(super) struct RowStream {
    streamer: unsafe fn(&Stream),
    /// The kernels that a piece goes through, each with the steps of its loop.
    steps: [Option<(BlockFn, Axis)>; 3],
    width: usize,
}

impl RowStream {
    /// The stream for the copy of `axes` at `at`, if its rows suit.
    pub fn new(conversion: &Conversion, axes: &[Axis], at: Cursor) -> Option<Self> {
        let (widths, (row, outer)) = (conversion.widths, axes.split_first()?);
        let (len, gathers) = (row.size * widths.dst, row.src != widths.src);
        let starts = outer.iter().fold(at.dst.addr(), |bits, axis| bits | axis.dst);
        let is_long = len >= LONG_ROW && starts.is_multiple_of(widths.dst);
        let is_whole_lines = len > LINE && (starts | len).is_multiple_of(LINE);
        let suits = row.dst == widths.dst
            && row.src <= MAX_STEP
            && outer.iter().all(|axis| axis.src == 0 || axis.src >= row.src)
            && (is_long || is_whole_lines && !gathers && !conversion.casts());
        if !suits {
            return None;
        }
        let gather = Axis { dst: widths.src, ..*row };
        let gather =
            gathers.then(|| (conversion.kernels.mover(widths.src, gather, Axis::ONCE), gather));
        let mut src = widths.src;
        let [first, second] = conversion.casts.map(|cast| {
            cast.map(|(kernel, dst)| {
                (kernel, Widths { dst, src: std::mem::replace(&mut src, dst) }.run(0))
            })
        });
        Some(Self {
            streamer: conversion.kernels.streamer(),
            steps: [gather, first, second],
            width: widths.dst,
        })
    }

    /// Moves the copy that this was made for, or a box of it that keeps the innermost axis.
    ///
    /// # Safety
    /// As for a kernel, and a fence follows.
    pub unsafe fn run(&self, axes: &[Axis], at: Cursor) {
        let axes = in_reading_order(axes);
        let Some((&row, outer)) = axes.split_first() else { return };
        let (&rows, rest) = outer.split_first().unwrap_or((&Axis::ONCE, &[]));
        let span = row.size * row.src;
        let distance = match rows.src {
            step if step > 0 && span < 4 * DISTANCE => {
                step.wrapping_mul(DISTANCE.div_ceil(span.max(LINE)))
            }
            _ => DISTANCE,
        };
        // SAFETY: each block is a part of the axes, whose places are valid from `at`.
        axes::for_each(rest, at, &mut |at| unsafe {
            let block = Block { at, inner: row, outer: rows };
            if row.size >= PIECE || self.steps.iter().any(Option::is_some) {
                block.rows().for_each(|at| self.long_row(row, at, distance));
            } else {
                self.short_rows(block, distance);
            }
        });
    }

    unsafe fn long_row(&self, row: Axis, at: Cursor, distance: usize) {
        let mut buffers = MaybeUninit::<[Buffer; 2]>::uninit();
        let buffers = buffers.as_mut_ptr().cast::<Buffer>();
        let lines = &LINES[..PIECE * row.src / LINE];
        let ahead = Lookahead::new(ptr::null(), lines, PIECE * self.width);
        // The first piece is cut so that the others start on a line.
        let (mut start, mut len) = (0, PIECE - at.dst.addr() % LINE / self.width);
        while start < row.size {
            let (piece, left) = (at.step(row, start), row.size - start);
            let mut src = piece.src;
            // SAFETY: each step reads what the one before wrote, and the row has `left` elements.
            unsafe {
                for (index, step) in self.steps.iter().enumerate() {
                    let Some((kernel, steps)) = *step else { continue };
                    // A vector loop that skips elements leaves its last round to scalar code.
                    let size = left.min(len + usize::from(index == 0));
                    let dst = buffers.add(index % 2).cast();
                    kernel(&Block {
                        at: Cursor { dst, src },
                        inner: Axis { size, ..steps },
                        outer: Axis::ONCE,
                    });
                    src = dst;
                }
                let inner = Widths::same(self.width).run(left.min(len));
                let block = Block { at: Cursor { src, ..piece }, inner, outer: Axis::ONCE };
                self.write(block, ahead.at(piece.src.wrapping_add(distance)));
            }
            (start, len) = (start + len, PIECE);
        }
    }

    /// Streams rows straight from the source. If they follow one another there, it fetches ahead.
    unsafe fn short_rows(&self, block: Block, distance: usize) {
        let Block { at, inner, outer } = block;
        let len = inner.size * self.width;
        let group = (LINES.len() * LINE / len).max(1);
        for first in (0..outer.size).step_by(group) {
            let (at, size) = (at.step(outer, first), group.min(outer.size - first));
            let lines = if outer.src <= len + LINE { size * outer.src / LINE } else { 0 };
            let lines = &LINES[..lines.min(LINES.len())];
            let ahead = Lookahead::new(at.src.wrapping_add(distance), lines, size * len);
            // SAFETY: the caller vouches for the block.
            unsafe { self.write(Block { at, inner, outer: Axis { size, ..outer } }, ahead) };
        }
    }

    #[inline(always)]
    unsafe fn write(&self, block: Block, ahead: Lookahead) {
        let (ahead, dst_step) = (&Cell::new(ahead), block.inner.size * self.width);
        // SAFETY: the caller vouches for the block.
        unsafe {
            (self.streamer)(&Stream {
                block,
                ahead,
                tails: ptr::null_mut(),
                first_row: 0,
                dst_step,
            })
        }
    }
}
