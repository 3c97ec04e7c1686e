//! Choosing how to run a strided copy: directly or in tiles, through the caches or past them, on
//! one thread or several.

use std::ops::Range;

use aten_geometry::plan::CopyPlan;

use super::arch::{self, LINE};
use super::axes::{self, Axis, Cursor};
use super::kernels::{Block, KernelSet};
use super::lookahead::Lookahead;
use super::pass::{split_block, transposes};
use super::pipeline::{Buffers, Conversion, MAX_TILE_BYTES, Pipeline, crowds_a_set};
use super::row_stream::{LONG_ROW, RowStream, in_reading_order};
use super::tiling::Tiling;
use super::{Dst, Src};
use crate::threads;

/// Up to this many elements, a plain loop is done before a better one could be set up.
pub(super) const TINY: usize = 192;

/// The kernels, the threads, and the sizes at which the strategy changes. Tests shrink the sizes,
/// so that small inputs take every path.
#[derive(Clone, Copy)]
pub(super) struct Copier {
    pub kernels: &'static dyn KernelSet,
    pub threads: usize,
    /// The bytes to read and write that are worth waking another thread for.
    pub thread_bytes: usize,
    /// The bytes to read and write from which the caches cannot keep the result anyway.
    pub stream_bytes: usize,
    /// At least 16, and at most [`MAX_TILE_BYTES`].
    pub tile_bytes: usize,
}

impl Copier {
    #[inline]
    pub fn current() -> Self {
        Self {
            kernels: arch::selected(),
            threads: threads::num_threads(),
            thread_bytes: 512 << 10,
            stream_bytes: 16 << 20,
            tile_bytes: MAX_TILE_BYTES,
        }
    }

    /// This copier, on one thread unless `parallel`.
    #[inline]
    pub fn parallel_if(&self, parallel: bool) -> Self {
        Self { threads: if parallel { self.threads } else { 1 }, ..*self }
    }

    /// This copier, if writes are known to be `distinct`. Otherwise one that does them in order.
    #[inline]
    pub fn for_writes(&self, distinct: bool) -> Self {
        if distinct { *self } else { Self { threads: 1, stream_bytes: usize::MAX, ..*self } }
    }

    /// The threads for a job that reads and writes so many bytes.
    #[inline]
    pub fn threads_for(&self, traffic: usize) -> usize {
        if traffic < 2 * self.thread_bytes {
            1
        } else {
            self.threads.min(traffic / self.thread_bytes)
        }
    }

    /// Shares `count` items, each of which reads and writes `traffic` bytes, among the threads.
    pub fn share(&self, count: usize, traffic: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
        let threads = self.threads_for(count.saturating_mul(traffic));
        if threads == 1 {
            return work(0..count);
        }
        // Small enough that the threads end together, large enough to hide the claim.
        let grain = (self.thread_bytes / 2 / traffic).max(count / threads / 64);
        threads::for_each_range(threads, count, grain, work);
    }

    /// # Safety
    /// As [`raw::copy`](super::raw::copy).
    pub unsafe fn copy(&self, plan: &CopyPlan, dst: Dst, src: Src) {
        if plan.numel() == 0 {
            return;
        }
        let conversion = Conversion::new(self.kernels, dst.dtype, src.dtype);
        let at = dst.pair(plan.dst_offset(), src, plan.src_offset());
        let axes = conversion.widths.axes(plan.dims());
        // SAFETY: the axes reach just the plan's positions, for which the buffers are valid.
        unsafe { self.for_writes(plan.has_distinct_writes()).copy_axes(&conversion, &axes, at) }
    }

    /// # Safety
    /// The elements that `axes` reach from `at` are valid to read and to write, as for a kernel.
    /// If one is written twice, this copier has one thread and does not stream.
    pub unsafe fn copy_axes(&self, conversion: &Conversion, axes: &[Axis], at: Cursor) {
        let (numel, widths) = (axes::numel(axes), conversion.widths);
        let traffic = numel.saturating_mul(widths.dst + widths.src);
        let (inner, outer, rest) = split_block(axes, widths);
        let is_simple = inner == widths.run(inner.size) || numel <= TINY;
        if traffic < self.thread_bytes.min(self.stream_bytes)
            && rest.is_empty()
            && (outer.size == 1 || is_simple && !conversion.casts())
            && let Some(kernel) = conversion.kernel(inner, outer)
        {
            // SAFETY: the block is all that the axes reach, and the kernel was chosen for it.
            return unsafe { kernel(&Block { at, inner, outer }) };
        }
        let tile_numel = self.tile_bytes / conversion.widest();
        let stream = traffic >= self.stream_bytes && has_long_rows(axes, widths.dst);
        let is_local =
            !transposes(axes) || numel <= 4 * tile_numel && !crowds_a_set(self.kernels, axes);
        let is_direct = !stream && is_local && self.threads_for(traffic) == 1;
        // SAFETY: the axes reach only valid elements. Threads get different tiles, and so different
        // elements.
        unsafe {
            if is_direct && let Some(pass) = conversion.pass(axes) {
                pass.run(at, Lookahead::NONE);
            } else if stream && let Some(rows) = RowStream::new(conversion, axes, at) {
                self.stream_rows(&rows, axes, at, widths.dst + widths.src);
            } else if numel <= tile_numel {
                copy_tile(conversion, axes, at);
            } else {
                let tiling = Tiling::new(conversion, axes, at, self.tile_bytes, stream);
                let traffic = tiling.tile_numel() * (widths.dst + widths.src);
                self.share(tiling.turns(), traffic, &|turns| tiling.run(turns));
            }
        }
    }

    /// Shares out whole rows if they are short, and otherwise elements.
    unsafe fn stream_rows(&self, rows: &RowStream, axes: &[Axis], at: Cursor, traffic: usize) {
        // Cut in the destination's order, each share would read a few bytes of every page.
        let (axes, row, at) = (&in_reading_order(axes), axes[0], &at);
        let unit = if row.size * row.dst < LONG_ROW { row.size } else { 1 };
        self.share(axes::numel(axes) / unit, unit * traffic, &|units| {
            axes::for_each_box(axes, *at, units.start * unit..units.end * unit, &mut |part, at| {
                // A box of one element has lost its innermost axis.
                let one = [Axis { size: 1, ..row }];
                // SAFETY: each box is a part of the valid axes, no two threads share one, and the
                // fence is below.
                unsafe { rows.run(if part.is_empty() { &one } else { part }, at) }
            });
            arch::fence();
        });
    }
}

/// Kept out of line, so that other copies do not pay for the stack that its buffers take.
#[inline(never)]
unsafe fn copy_tile(conversion: &Conversion, tile: &[Axis], at: Cursor) {
    let pipeline = Pipeline::new(conversion, tile, false);
    // SAFETY: the caller vouches for the tile.
    Buffers::with(|buffers| unsafe { pipeline.run(at, (&pipeline, at), buffers, None) });
}

/// Whether the destination is contiguous for long enough to have whole lines to stream.
fn has_long_rows(axes: &[Axis], width: usize) -> bool {
    axes.iter().fold(width, |run, axis| if axis.dst == run { run * axis.size } else { run })
        >= 4 * LINE
}
