//! One kernel, with the loops around it. A pass is prepared once and run on many tiles.

use std::cell::Cell;

use super::axes::{self, Axes, Axis, Cursor, Offsets, Widths};
use super::kernels::{Block, BlockFn, KernelSet, Matrix};
use super::lookahead::Lookahead;

/// The most channels that have kernels of their own.
const MAX_CHANNELS: usize = 4;
/// The most rows or columns of a matrix.
const MAX_TABLE: usize = 4096;
/// About how much a kernel writes between two rounds of prefetches.
const PIECE_BYTES: usize = 2048;

pub(super) struct Pass {
    body: Body,
    /// The loops that the kernel leaves to its caller.
    rest: Axes,
    /// How many elements the kernel moves as one.
    fused: usize,
}

#[expect(clippy::large_enum_variant, reason = "a box would cost a small copy an allocation")]
enum Body {
    Block { kernel: BlockFn, inner: Axis, outer: Axis },
    Transpose { kernel: unsafe fn(&Matrix), rows: Offsets, columns: Offsets, by_columns: bool },
}

impl Pass {
    /// Runs `kernel` on the two innermost of `axes`. No axes stand for one element.
    pub fn blocks(kernel: BlockFn, axes: &[Axis], widths: Widths) -> Self {
        let (inner, outer, rest) = split_block(axes, widths);
        Self { body: Body::Block { kernel, inner, outer }, rest: rest.into(), fused: 1 }
    }

    /// Moves elements of `width` bytes. If that [`transposes`], the axes are those of one tile.
    pub fn moves(kernels: &dyn KernelSet, axes: &[Axis], width: usize) -> Self {
        // A short run is moved as one wide element, which can be transposed in registers.
        if let [run, outer @ ..] = axes
            && (run.dst, run.src) == (width, width)
            && matches!(run.size * width, 2 | 4 | 8 | 16)
        {
            let pass = Self::moves(kernels, outer, run.size * width);
            return Self { fused: pass.fused * run.size, ..pass };
        }
        let mut axes = Axes::from_slice(axes);
        if let Some(src_inner) = axes.iter().position(|axis| axis.src == width).filter(|&i| i > 0) {
            if let Some(pass) = Self::transpose(kernels, &axes, src_inner, width) {
                return pass;
            }
            axes[1..=src_inner].rotate_right(1);
        }
        if let [inner, outer, ..] = axes.as_mut_slice()
            && inner.size <= MAX_CHANNELS
            && inner.size < outer.size
            && (inner.dst, inner.src) != (width, width)
            && !is_interleaving(*inner, *outer, width)
        {
            std::mem::swap(inner, outer);
        }
        let widths = Widths::same(width);
        let (inner, outer, _) = split_block(&axes, widths);
        Self::blocks(kernels.mover(width, inner, outer), &axes, widths)
    }

    /// Treats the copy as matrices. Their rows span axes that are contiguous in the destination,
    /// from the first on, and their columns span others that are so in the source.
    fn transpose(
        kernels: &dyn KernelSet,
        axes: &[Axis],
        src_inner: usize,
        width: usize,
    ) -> Option<Self> {
        if axes[0].dst != width || axes[0].src == 0 {
            return None;
        }
        let mut rest = Axes::from_slice(axes);
        let mut columns = Axes::from_slice(&[rest.remove(src_inner)]);
        let mut rows = Axes::from_slice(&[rest.remove(0)]);
        loop {
            let (row_count, column_count) = (axes::numel(&rows), axes::numel(&columns));
            let next_row = rest.iter().position(|axis| axis.dst == row_count * width);
            let next_column = rest.iter().position(|axis| axis.src == column_count * width);
            match (next_row, next_column) {
                (Some(next), None) => rows.push(rest.remove(next)),
                (Some(next), _) if row_count <= column_count => rows.push(rest.remove(next)),
                (_, Some(next)) => columns.push(rest.remove(next)),
                (None, None) => break,
            }
        }
        let (row_count, column_count) = (axes::numel(&rows), axes::numel(&columns));
        let splits = column_count <= MAX_CHANNELS && axes[0].src == column_count * width;
        let interleaves = row_count <= MAX_CHANNELS && axes[src_inner].dst == row_count * width;
        if width <= 4 && (splits && axes[0].size >= 64 || interleaves && axes[src_inner].size >= 64)
        {
            return None;
        }
        // The tables must not grow with the copy.
        if row_count.max(column_count) > MAX_TABLE {
            return None;
        }
        let body = Body::Transpose {
            kernel: kernels.transposer(width, row_count, column_count)?,
            rows: axes::offsets(rows.iter().map(|axis| (axis.size, axis.src))),
            columns: axes::offsets(columns.iter().map(|axis| (axis.size, axis.dst))),
            // Go along the side whose lines lie further apart, and so are less likely to stay cached.
            by_columns: !is_dense(axes, width),
        };
        Some(Self { body, rest, fused: 1 })
    }

    /// `ahead` counts elements.
    ///
    /// # Safety
    /// The kernel is safe to run at every place that the axes reach from `at`.
    #[inline]
    pub unsafe fn run(&self, at: Cursor, ahead: Lookahead) {
        let mut ahead = ahead.scaled(self.fused);
        match self.body {
            Body::Block { kernel, inner, outer } if ahead.is_done() => {
                // SAFETY: each block is at a place that the axes reach from `at`, where the kernel
                // may run.
                axes::for_each(&self.rest, at, &mut |at| unsafe {
                    kernel(&Block { at, inner, outer })
                });
            }
            Body::Block { kernel, inner, outer } => axes::for_each(&self.rest, at, &mut |at| {
                for_each_piece(Block { at, inner, outer }, |piece| {
                    ahead.advance(piece.inner.size * piece.outer.size);
                    // SAFETY: the block is at such a place, and a kernel suits any piece of its
                    // block.
                    unsafe { kernel(piece) }
                });
            }),
            Body::Transpose { kernel, ref rows, ref columns, by_columns } => {
                let ahead = &Cell::new(ahead);
                // SAFETY: each matrix is at a place that the axes reach, and the kernel was chosen
                // for tables of these lengths.
                axes::for_each(&self.rest, at, &mut |at| unsafe {
                    kernel(&Matrix { at, rows, columns, by_columns, ahead })
                });
            }
        }
    }
}

/// Cuts a block into pieces short enough to prefetch between. It never cuts across channels.
#[inline]
fn for_each_piece(block: Block, mut visit: impl FnMut(&Block)) {
    let Block { at, inner, outer } = block;
    let row_bytes = inner.size * inner.dst.min(16);
    if row_bytes >= 2 * PIECE_BYTES || (outer.size <= MAX_CHANNELS && inner.size > MAX_CHANNELS) {
        let len = (PIECE_BYTES / inner.dst.clamp(1, 16) / outer.size).max(64).next_power_of_two();
        for start in (0..inner.size).step_by(len) {
            let piece = Axis { size: len.min(inner.size - start), ..inner };
            visit(&Block { at: at.step(inner, start), inner: piece, outer });
        }
    } else {
        let rows = (PIECE_BYTES / row_bytes.max(1)).max(MAX_CHANNELS).next_power_of_two();
        for start in (0..outer.size).step_by(rows) {
            let piece = Axis { size: rows.min(outer.size - start), ..outer };
            visit(&Block { at: at.step(outer, start), inner, outer: piece });
        }
    }
}

/// Whether reading in the order of the destination would jump about in the source.
pub(super) fn transposes(axes: &[Axis]) -> bool {
    !axes.iter().map(|axis| axis.src).filter(|&step| step > 0).is_sorted()
}

/// Whether the destination has no gaps, as in a buffer.
fn is_dense(axes: &[Axis], width: usize) -> bool {
    axes.last().is_none_or(|last| last.dst * last.size == axes::numel(axes) * width)
}

fn is_interleaving(inner: Axis, outer: Axis, width: usize) -> bool {
    width <= 4 && (inner.dst, outer.dst, outer.src) == (width, inner.size * width, width)
}

/// The two innermost loops, and the others.
#[inline]
pub(super) fn split_block(axes: &[Axis], widths: Widths) -> (Axis, Axis, &[Axis]) {
    match *axes {
        [] => (widths.run(1), Axis::ONCE, &[]),
        [inner] => (inner, Axis::ONCE, &[]),
        [inner, outer, ref rest @ ..] => (inner, outer, rest),
    }
}
