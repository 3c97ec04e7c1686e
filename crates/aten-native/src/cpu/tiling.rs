//! Cutting a copy into tiles that fit the first-level cache.
//!
//! A tile is a box that spans the innermost axes of the destination and the innermost axes of the
//! source, so that it reads and writes runs of several lines whatever the permutation.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::arch::{LINE, fence};
use super::axes::{self, Axes, Axis, Cursor};
use super::pipeline::{Buffers, Conversion, Pipeline};

type Counts = SmallVec<[usize; 6]>;

/// A loop over tiles.
struct Stride {
    axis: Axis,
    /// What its last tile, if that is smaller, adds to the number of the pipeline.
    edge: usize,
}

pub(super) struct Tiling {
    /// Innermost first, in the order of the source, whose reads are the ones that stall.
    grid: SmallVec<[Stride; 6]>,
    /// One for each shape of tile. At most two axes are cut unevenly, so there are at most four.
    pipelines: Vec<Pipeline>,
    stream: bool,
    tile_numel: usize,
}

impl Tiling {
    pub fn new(conversion: &Conversion, axes: &[Axis], tile_bytes: usize, stream: bool) -> Self {
        let mut src_order: Counts = (0..axes.len()).collect();
        src_order.sort_by_key(|&index| axes[index].src);
        let extents = choose_extents(conversion, axes, &src_order, tile_bytes);

        let full = axes.iter().zip(&extents).map(|(axis, &size)| Axis { size, ..*axis });
        let mut shapes: SmallVec<[Axes; 4]> = smallvec![full.collect()];
        let mut grid = SmallVec::new();
        for index in src_order.into_iter().filter(|&index| extents[index] < axes[index].size) {
            let (Axis { size, dst, src }, extent) = (axes[index], extents[index]);
            let edge = if size % extent == 0 { 0 } else { shapes.len() };
            for shape in 0..edge {
                shapes.push(shapes[shape].clone());
                shapes[edge + shape][index].size = size % extent;
            }
            let axis = Axis { size: size.div_ceil(extent), dst: dst * extent, src: src * extent };
            grid.push(Stride { axis, edge });
        }
        let pipeline = |shape: &Axes| Pipeline::new(conversion, shape, stream);
        let pipelines = shapes.iter().map(pipeline).collect();
        Self { grid, pipelines, stream, tile_numel: axes::numel(&shapes[0]) }
    }

    /// The number of tiles.
    pub fn len(&self) -> usize {
        self.grid.iter().map(|stride| stride.axis.size).product()
    }

    /// The number of elements in a whole tile.
    pub fn tile_numel(&self) -> usize {
        self.tile_numel
    }

    /// Moves the tiles numbered `tiles` of the copy that starts at `origin`.
    ///
    /// # Safety
    /// Their elements are valid to read and to write, as for a kernel.
    pub unsafe fn run(&self, origin: Cursor, tiles: Range<usize>) {
        let mut buffers = Buffers::new();
        let mut left = tiles.start;
        let digit = |stride: &Stride| {
            let index = left % stride.axis.size;
            left /= stride.axis.size;
            index
        };
        let mut position: Counts = self.grid.iter().map(digit).collect();
        let mut tile = self.locate(origin, &position);
        for _ in tiles {
            for (index, stride) in position.iter_mut().zip(&self.grid) {
                *index += 1;
                if *index < stride.axis.size {
                    break;
                }
                *index = 0;
            }
            let next = self.locate(origin, &position);
            // SAFETY: the caller vouches for the tile, and the fence is below.
            unsafe { tile.0.run(tile.1, next, &mut buffers) };
            tile = next;
        }
        if self.stream {
            fence();
        }
    }

    #[inline]
    fn locate(&self, mut at: Cursor, position: &[usize]) -> (&Pipeline, Cursor) {
        let mut shape = 0;
        for (&index, stride) in position.iter().zip(&self.grid) {
            at = at.step(stride.axis, index);
            shape += if index + 1 == stride.axis.size { stride.edge } else { 0 };
        }
        (&self.pipelines[shape], at)
    }
}

/// How far a tile reaches along each axis.
fn choose_extents(
    conversion: &Conversion,
    axes: &[Axis],
    src_order: &[usize],
    tile_bytes: usize,
) -> Counts {
    let max_numel = tile_bytes / conversion.widest();
    let dst_order: Counts = (0..axes.len()).collect();
    let src_order = &src_order[axes.iter().filter(|axis| axis.src == 0).count()..];
    let with_runs = |runs: [usize; 2]| {
        let mut extents: Counts = smallvec![1; axes.len()];
        for (order, mut left) in [&dst_order[..], src_order].into_iter().zip(runs) {
            for &index in order {
                extents[index] = extents[index].max(left.min(axes[index].size));
                left /= axes[index].size;
            }
        }
        extents
    };
    // Lengthen the shorter of the two runs, in bytes, for as long as the tile fits.
    let widths = [conversion.widths.dst, conversion.widths.src];
    let (mut runs, mut open) = ([1, 1], [true, true]);
    while let Some(side) = (0..2).filter(|&side| open[side]).min_by_key(|&s| runs[s] * widths[s]) {
        let mut longer = runs;
        longer[side] *= 2;
        open[side] =
            longer[side] <= max_numel && with_runs(longer).iter().product::<usize>() <= max_numel;
        if open[side] {
            runs = longer;
        }
    }
    let mut extents = with_runs(runs);
    for (extent, axis) in extents.iter_mut().zip(axes) {
        // Even out the tiles, but keep their edges on whole lines where the axis allows it.
        let per_line = |step: usize| LINE >> step.trailing_zeros().min(LINE.ilog2());
        let unit = per_line(axis.dst).max(per_line(axis.src));
        let even = axis.size.div_ceil(axis.size.div_ceil(*extent));
        let aligned = even.next_multiple_of(unit);
        *extent = if aligned <= *extent { aligned } else { even };
    }
    extents
}
