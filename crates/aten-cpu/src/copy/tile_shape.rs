//! Choosing the shape of a tile.
//!
//! A tile is a box that spans the innermost axes of the destination and the innermost axes of the
//! source, so that it reads and writes runs of several lines whatever the permutation. A few
//! such boxes are tried, and the one that wastes least on the ends of its runs is taken.

use smallvec::{SmallVec, smallvec};

use super::arch::LINE;
use super::axes::{Axis, Widths};

// What each of these costs, in units of the time to move a line. They were found by experiment.
/// A run in the source, whose last line is not all used.
const SRC_RUN_COST: f32 = 1.0;
/// A run in the destination, whose last line is held back.
const DST_RUN_COST: f32 = 6.0;
/// A run in the destination that no tile goes on with, whose last line cannot be streamed.
const SWEEP_COST: f32 = 4.0;
const TILE_COST: f32 = 20.0;

/// A number for each axis.
pub(super) type Counts = SmallVec<[usize; 6]>;

/// How far a tile of at most `max_numel` elements reaches along each axis. At most two axes are
/// cut into tiles of more than one element.
pub(super) fn extents(axes: &[Axis], widths: Widths, max_numel: usize) -> Counts {
    let mut src_order: Counts = (0..axes.len()).filter(|&index| axes[index].src > 0).collect();
    src_order.sort_unstable_by_key(|&index| axes[index].src);
    let shaper = Shaper { axes, src_order: &src_order, widths, max_numel };

    let whole_axes = axes.iter().scan(1, |run, axis| {
        *run *= axis.size;
        Some(*run)
    });
    let halves = std::iter::successors(Some(max_numel), |run| Some(run / 2));
    let dst_runs = halves.take_while(|&run| run == max_numel || run * widths.dst >= LINE);
    let dst_runs = dst_runs.chain(whole_axes.take_while(|&run| run < max_numel));
    let shapes = dst_runs.map(|run| shaper.with_dst_run(run)).map(|e| (shaper.waste(&e), e));
    shapes.min_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1).unwrap_or_default()
}

struct Shaper<'a> {
    axes: &'a [Axis],
    src_order: &'a [usize],
    widths: Widths,
    max_numel: usize,
}

impl Shaper<'_> {
    /// The tile that takes `run` elements in the destination's order, and the rest in the source's.
    fn with_dst_run(&self, run: usize) -> Counts {
        let mut extents: Counts = smallvec![1; self.axes.len()];
        self.grow(&mut extents, 0..self.axes.len(), run);
        self.grow(&mut extents, self.src_order.iter().copied(), self.max_numel);
        extents
    }

    fn grow(&self, extents: &mut [usize], order: impl Iterator<Item = usize>, max_numel: usize) {
        let mut numel: usize = extents.iter().product();
        for index in order {
            let (axis, others) = (self.axes[index], numel / extents[index]);
            extents[index] = even_extent(axis, max_numel / others);
            numel = others * extents[index];
            if extents[index] < axis.size {
                break;
            }
        }
    }

    /// The time that the tile loses for each element, as a share of the time for a line.
    fn waste(&self, extents: &[usize]) -> f32 {
        let mean = |index: usize| {
            let size = self.axes[index].size;
            size as f32 / size.div_ceil(extents[index]) as f32
        };
        // The elements in a run, and the axes that it takes in.
        let run = |order: &mut dyn Iterator<Item = (usize, usize)>, mut reach: usize| {
            let (mut run, mut count) = (1.0, 0);
            for (index, step) in order {
                if step >= reach + LINE {
                    break;
                }
                (run, count) = (run * mean(index), count + 1);
                reach += step * (self.axes[index].size - 1);
                if extents[index] < self.axes[index].size {
                    break;
                }
            }
            (run, count)
        };
        let src_steps = &mut self.src_order.iter().map(|&index| (index, self.axes[index].src));
        let (src_run, _) = run(src_steps, self.widths.src);
        let dst_steps = &mut self.axes.iter().map(|axis| axis.dst).enumerate();
        let (dst_run, in_run) = run(dst_steps, self.widths.dst);
        // The tiles that follow go on with each row, until they meet another axis of the tile.
        let in_sweep = in_run + extents[in_run..].iter().take_while(|&&extent| extent == 1).count();
        let sweep: f32 = self.axes[..in_sweep].iter().map(|axis| axis.size as f32).product();
        let numel: f32 = (0..extents.len()).map(mean).product();
        SRC_RUN_COST / src_run + DST_RUN_COST / dst_run + SWEEP_COST / sweep + TILE_COST / numel
    }
}

/// An extent of at most `limit` that cuts `axis` evenly, and on whole lines if it can.
fn even_extent(axis: Axis, limit: usize) -> usize {
    if limit >= axis.size {
        return axis.size;
    }
    let per_line = |step: usize| LINE >> step.trailing_zeros().min(LINE.ilog2());
    let unit = per_line(axis.dst).max(per_line(axis.src));
    let unit = if limit >= 2 * unit || limit == unit { unit } else { 1 };
    let tiles = axis.size.div_ceil(limit - limit % unit);
    axis.size.div_ceil(tiles).next_multiple_of(unit)
}
