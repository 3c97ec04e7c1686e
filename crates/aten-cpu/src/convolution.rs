//! Convolutions of dense `[image, channel, position]` data, as matrix products of unfolded windows.

use aten_geometry::window::Window;

use crate::{Fresh, Lane};
use crate::matmul::{Matrix, PRODUCTS_PER_OPERATION, add_product, add_product_at, share};
use crate::threads::{Disjoint, for_each_range, threads_for};
use crate::vector::vectorized;

/// How many elements are unfolded at a time, unless that is fewer than a product needs to be fast.
const UNFOLDED: usize = 1 << 18;
const FEWEST_POSITIONS: usize = 256;

/// The sizes of a convolution. Its weights are `[groups × outputs, inputs, taps]`.
#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    /// How the window moves.
    pub window: Window,
    /// How many groups of channels there are.
    pub groups: usize,
    /// The channels of a group that the window slides over.
    pub inputs: usize,
    /// The channels of a group that have a value for each of its positions.
    pub outputs: usize,
}

/// Calls `visit` on each element of `run`, with every `step`th of `source`.
#[inline(always)]
pub(crate) fn zip_run<T: Copy, U>(
    run: &mut [U],
    source: &[T],
    step: usize,
    visit: impl Fn(&mut U, T),
) {
    match step {
        1 => run.iter_mut().zip(source).for_each(
            #[inline(always)]
            |(out, &value)| visit(out, value),
        ),
        _ => run.iter_mut().enumerate().for_each(
            #[inline(always)]
            |(index, out)| visit(out, source[index * step]),
        ),
    }
}

fn start_from<T: Lane>(bias: &[T], plane: usize, out: &mut Fresh<'_, T>) {
    if !bias.is_empty() {
        out.for_each_chunk((plane, plane), || (), |channel, out, ()| out.fill(bias[channel % bias.len()]));
    }
}

impl Convolution {
    /// The convolution of `[src, weights, bias]`, where the bias may be empty.
    pub fn forward<T: Lane>(&self, [src, weights, bias]: [&[T]; 3], out: &mut Fresh<'_, T>) {
        start_from(bias, self.window.outputs(), out);
        self.add(src, weights, out);
    }

    /// Its transpose.
    pub fn transposed<T: Lane>(&self, [src, weights, bias]: [&[T]; 3], out: &mut Fresh<'_, T>) {
        start_from(bias, self.window.inputs(), out);
        self.add_transposed(src, weights, out);
    }

    fn add<T: Lane>(&self, src: &[T], weights: &[T], out: &mut Fresh<'_, T>) {
        let Self { window, groups, inputs, outputs } = *self;
        let (plane, positions, depth) = (window.inputs(), window.outputs(), inputs * window.taps());
        if out.is_empty() {
            return;
        } else if inputs == 1 && groups > 1 {
            return self.add_by_channel(src, weights, out);
        }
        let count = out.len() / (outputs * positions);
        let threads = threads_for(out.len().saturating_mul(depth) / PRODUCTS_PER_OPERATION);
        let mut blocks = positions.div_ceil((UNFOLDED / depth.max(1)).max(FEWEST_POSITIONS));
        // With few positions the threads share the channels, and each unfolds all windows.
        let parts = if count * blocks < threads && outputs > positions { threads } else { 1 };
        if count * parts < threads {
            blocks = blocks.next_multiple_of(threads);
        }
        let (tasks, out) = (count * blocks * parts, Disjoint::new(out.finish()));
        for_each_range(threads, tasks, tasks.div_ceil(2 * threads), &|tasks| {
            let mut unfolded = Vec::new();
            for task in tasks {
                let (index, block) =
                    (task / parts / blocks, share(positions, blocks, task / parts % blocks));
                let channels = share(outputs, parts, task % parts);
                let (src, first) = (
                    &src[index * inputs * plane..][..inputs * plane],
                    (index * outputs + channels.start) * positions + block.start,
                );
                let windows = match window.is_identity() {
                    _ if block.is_empty() => continue,
                    true => Matrix::row_major(src, inputs, plane).columns(block),
                    false => {
                        unfolded.clear();
                        unfolded.resize(depth * block.len(), T::ZERO);
                        for (row, out) in unfolded.chunks_exact_mut(block.len()).enumerate() {
                            let src = &src[row / window.taps() * plane..];
                            window.for_each_run(
                                row % window.taps(),
                                block.clone(),
                                |run, place| {
                                    zip_run(
                                        &mut out[run.start - block.start..run.end - block.start],
                                        &src[place..],
                                        window.step(),
                                        |out, it| *out = it,
                                    );
                                },
                            );
                        }
                        Matrix::row_major(&unfolded, depth, block.len())
                    }
                };
                let weights =
                    Matrix::row_major(&weights[index % groups * outputs * depth..], outputs, depth);
                // SAFETY: the block is inside `out`, and no other task has any of it.
                unsafe {
                    add_product_at(
                        out.at(first),
                        positions,
                        T::ONE,
                        weights.rows(channels),
                        windows,
                    )
                };
            }
        });
    }

    /// With one input for each group, there is nothing for a matrix product to reuse.
    fn add_by_channel<T: Lane>(&self, src: &[T], weights: &[T], out: &mut Fresh<'_, T>) {
        let (window, taps, positions) = (self.window, self.window.taps(), self.window.outputs());
        out.for_each_chunk(
            (positions, positions * taps),
            || (),
            |channel, out, ()| {
                let src = &src[channel / self.outputs * window.inputs()..];
                let weights = &weights[channel % (self.groups * self.outputs) * taps..][..taps];
                vectorized(
                    #[inline(always)]
                    || {
                        for (tap, &weight) in weights.iter().enumerate() {
                            window.for_each_run(
                                tap,
                                0..positions,
                                #[inline(always)]
                                |run, place| {
                                    zip_run(
                                        &mut out[run],
                                        &src[place..],
                                        window.step(),
                                        |sum, it| *sum = sum.plus(weight.times(it)),
                                    );
                                },
                            );
                        }
                    },
                );
            },
        );
    }

    /// Adds the transposed convolution: `src` has a value for each position, and `out` is what the
    /// window slides over.
    fn add_transposed<T: Lane>(&self, src: &[T], weights: &[T], out: &mut Fresh<'_, T>) {
        let Self { window, groups, inputs, outputs } = *self;
        let (taps, positions) = (window.taps(), window.outputs());
        let step = (UNFOLDED / taps).max(FEWEST_POSITIONS);
        out.for_each_chunk(
            (window.inputs(), taps * positions * outputs),
            Vec::new,
            |channel, out, spread| {
                let (index, input) = (channel / inputs, channel % inputs);
                let src =
                    Matrix::row_major(&src[index * outputs * positions..], outputs, positions);
                let weights = Matrix::row_major(
                    &weights[index % groups * outputs * inputs * taps..],
                    outputs,
                    inputs * taps,
                );
                for block in
                    (0..positions).step_by(step).map(|start| start..positions.min(start + step))
                {
                    spread.clear();
                    spread.resize(taps * block.len(), T::ZERO);
                    add_product(
                        spread,
                        T::ONE,
                        weights.columns(input * taps..(input + 1) * taps).transposed(),
                        src.columns(block.clone()),
                    );
                    for (tap, values) in spread.chunks_exact(block.len()).enumerate() {
                        window.for_each_run(tap, block.clone(), |run, place| {
                            let sums = out[place..].iter_mut().step_by(window.step());
                            sums.zip(&values[run.start - block.start..run.end - block.start])
                                .for_each(|(sum, &it)| *sum = sum.plus(it));
                        });
                    }
                }
            },
        );
    }
}
