//! Cutting a copy into tiles that fit the first-level cache, and visiting them in a good order.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::arch::{LINE, fence};
use super::axes::{self, Axes, Axis, Cursor};
use super::kernels::Tails;
use super::pipeline::{Buffers, Conversion, Pipeline};
use super::tile_shape::{self, Counts};

/// How many tiles in a row go along the destination, unless its lines are whole without that.
const SWEEP: usize = 8;
const PAGE: usize = 4096;

/// The tiles along one axis.
struct Row {
    axis: Axis,
    /// What the last of them, if that is smaller, adds to the number of the pipeline.
    edge: usize,
}

/// A loop that moves along a [`Row`], by `step` tiles at a time.
#[derive(Clone, Copy)]
struct Loop {
    row: usize,
    count: usize,
    step: usize,
}

pub(super) struct Tiling {
    /// In the destination's order.
    grid: SmallVec<[Row; 6]>,
    /// Innermost first. Two loops that share a row may run past its end.
    loops: SmallVec<[Loop; 8]>,
    /// One for each shape of tile. At most two axes are cut unevenly, so there are at most four.
    pipelines: Vec<Pipeline>,
    origin: Cursor,
    stream: bool,
    tile_numel: usize,
}

impl Tiling {
    pub fn new(
        conversion: &Conversion,
        axes: &[Axis],
        origin: Cursor,
        tile_bytes: usize,
        stream: bool,
    ) -> Self {
        let extents =
            tile_shape::extents(axes, conversion.widths, tile_bytes / conversion.widest());
        let full = axes.iter().zip(&extents).map(|(axis, &size)| Axis { size, ..*axis });
        let mut shapes: SmallVec<[Axes; 4]> = smallvec![full.collect()];
        let mut grid = SmallVec::new();
        for (index, (&Axis { size, dst, src }, &extent)) in axes.iter().zip(&extents).enumerate() {
            let edge = if size % extent == 0 { 0 } else { shapes.len() };
            for shape in 0..edge {
                shapes.push(shapes[shape].clone());
                shapes[edge + shape][index].size = size % extent;
            }
            if extent < size {
                let axis =
                    Axis { size: size.div_ceil(extent), dst: dst * extent, src: src * extent };
                grid.push(Row { axis, edge });
            }
        }
        let edges = axes.iter().skip(1).map(|axis| axis.dst).filter(|&step| step >= 4 * LINE);
        let is_aligned = edges.fold(origin.dst.addr(), |bits, step| bits | step) % LINE == 0;
        let sweep = if is_aligned { 1 } else { SWEEP };
        Self {
            loops: order_loops(&grid, sweep),
            grid,
            pipelines: shapes
                .iter()
                .map(|shape| Pipeline::new(conversion, shape, stream))
                .collect(),
            origin,
            stream,
            tile_numel: axes::numel(&shapes[0]),
        }
    }

    /// The number of turns that visit all tiles. A few of them may find none.
    pub fn turns(&self) -> usize {
        self.loops.iter().map(|each| each.count).product()
    }

    /// The number of elements in a whole tile.
    pub fn tile_numel(&self) -> usize {
        self.tile_numel
    }

    /// Moves the tiles of these `turns`.
    ///
    /// # Safety
    /// Their elements are valid to read and to write, as for a kernel.
    pub unsafe fn run(&self, turns: Range<usize>) {
        let mut walk = Walk::new(self, turns.start);
        let mut tails = self.stream.then(Tails::new);
        let mut next = walk.tile();
        Buffers::with(|buffers| {
            for _ in turns {
                walk.advance();
                if let Some(tile) = std::mem::replace(&mut next, walk.tile()) {
                    // SAFETY: the caller vouches for the tile, and the fence is below.
                    unsafe { tile.0.run(tile.1, next.unwrap_or(tile), buffers, tails.as_mut()) };
                }
            }
        });
        if let Some(tails) = &mut tails {
            // SAFETY: what was held back belongs to these tiles.
            unsafe { tails.flush() };
            fence();
        }
    }
}

/// `sweep` tiles along the destination come first, since each completes the last one's lines.
/// Then a page's worth along the source, while the lines at its edges and the translations of
/// its pages are still at hand. The rest follows the destination.
fn order_loops(grid: &[Row], sweep: usize) -> SmallVec<[Loop; 8]> {
    let whole = |(row, Row { axis, .. }): (usize, &Row)| Loop { row, count: axis.size, step: 1 };
    let mut outer: SmallVec<[Loop; 8]> = grid.iter().enumerate().map(whole).collect();
    let nearest =
        (0..grid.len()).filter(|&row| grid[row].axis.src > 0).min_by_key(|&row| grid[row].axis.src);
    let Some(along_src) = nearest.filter(|&row| row > 0) else { return outer };

    let mut inner = SmallVec::new();
    let mut take = |row: usize, limit: usize| {
        let size = outer[row].count;
        let count = size.div_ceil(size.div_ceil(limit.max(1)));
        inner.push(Loop { row, count, step: 1 });
        outer[row] = Loop { row, count: size.div_ceil(count), step: count };
        if count == size { limit / size } else { 0 }
    };
    (0..along_src).fold(sweep, |limit, row| take(row, limit));
    take(along_src, PAGE / grid[along_src].axis.src);
    inner.extend(outer);
    inner.retain(|each: &mut Loop| each.count > 1);
    inner
}

/// A position among the turns. After the last it starts again.
struct Walk<'a> {
    tiling: &'a Tiling,
    /// How far each loop has come.
    counters: Counts,
    /// Which tile of each row that is.
    indices: Counts,
}

impl<'a> Walk<'a> {
    fn new(tiling: &'a Tiling, mut turn: usize) -> Self {
        let (mut counters, mut indices) = (Counts::new(), Counts::from_elem(0, tiling.grid.len()));
        for &Loop { row, count, step } in &tiling.loops {
            counters.push(turn % count);
            indices[row] += turn % count * step;
            turn /= count;
        }
        Self { tiling, counters, indices }
    }

    #[inline]
    fn advance(&mut self) {
        for (counter, &Loop { row, count, step }) in
            self.counters.iter_mut().zip(&self.tiling.loops)
        {
            *counter += 1;
            self.indices[row] += step;
            if *counter < count {
                break;
            }
            *counter = 0;
            self.indices[row] -= count * step;
        }
    }

    #[inline]
    fn tile(&self) -> Option<(&'a Pipeline, Cursor)> {
        let (mut at, mut shape) = (self.tiling.origin, 0);
        for (&index, row) in self.indices.iter().zip(&self.tiling.grid) {
            if index >= row.axis.size {
                return None;
            }
            at = at.step(row.axis, index);
            shape += if index + 1 == row.axis.size { row.edge } else { 0 };
        }
        Some((&self.tiling.pipelines[shape], at))
    }
}
