//! Convolutions. With the channels last, the windows are rows of a matrix as they lie.

use aten_geometry::window::Window;
use c10_core::{Result, list};

use crate::matmul::Scratch;
use crate::matmul::{self, Elements, Left, Matrix, Places, Product, Right, on_this_thread};
use crate::{Activation, Fresh, Lane};

/// The sizes of a convolution.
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

/// What happens to the sums. An empty slice is absent.
#[derive(Clone, Copy, Debug)]
pub struct Ending<'a, T> {
    /// One for each channel.
    pub bias: &'a [T],
    /// One for each element.
    pub addend: &'a [T],
    /// It comes last.
    pub activation: Option<Activation>,
}

impl Convolution {
    /// Fills `out` from `src`. Both are `[image, position, channel]`, and `src` has its padding.
    /// Each group's weights are a packed `[taps × inputs, outputs]`.
    ///
    /// # Errors
    /// Memory runs out.
    pub fn run<T: Lane>(
        &self,
        src: &[T],
        weights: Elements<'_, T>,
        ending: Ending<'_, T>,
        out: &mut Fresh<'_, T>,
    ) -> Result<()> {
        let Self { window, groups, inputs, outputs } = *self;
        let (channels, rows, depth) =
            (groups * inputs, out.len() / (groups * outputs), window.taps() * inputs);
        let images = (0..rows / window.outputs()).map(|image| image * window.padded_inputs());
        let mut starts = list::with_capacity(rows)?;
        images.for_each(|first| {
            window.for_each_start(|place| starts.push((first + place) * channels))
        });
        // Taps that follow each other in memory are one run.
        let joined = if groups == 1 { window.adjacent_taps() } else { 1 };
        let offsets = list::collect(window.offsets().step_by(joined).map(|it| Ok(it * channels)))?;
        let (starts, offsets) = (Places::new(starts), Places::new(offsets));
        let per_group = outputs.next_multiple_of(matmul::panel_width::<T>()) * depth;
        matmul::products(out, ([rows, outputs], groups), |group| {
            let part = |all: &'_ [T]| (!all.is_empty()).then_some(group * outputs);
            Product {
                left: Left::windows(&src[group * inputs..], &starts, &offsets, joined * inputs),
                right: Right::Packed(weights.skip(group * per_group), depth),
                bias: part(ending.bias)
                    .map(|it| Matrix::new(&ending.bias[it..], [rows, outputs], [0, 1])),
                addend: part(ending.addend).map(|it| {
                    Matrix::new(&ending.addend[it..], [rows, outputs], [groups * outputs, 1])
                }),
                activation: ending.activation,
            }
        });
        Ok(())
    }

    /// The transposed convolution, on `[image, channel, position]` data: `src` has a value for each
    /// position, and `out` is what the window slides over. The weights are `[groups × inputs, taps,
    /// outputs]`.
    pub fn run_transposed<T: Lane>(&self, [src, weights, bias]: [&[T]; 3], out: &mut Fresh<'_, T>) {
        let Self { window, groups, inputs, outputs } = *self;
        let (taps, positions, plane) = (window.taps(), window.outputs(), window.inputs());
        // Several channels at a time make a product tall enough to be fast.
        let together =
            (1..=inputs.min(96usize.div_ceil(taps))).rev().find(|it| inputs % it == 0).unwrap_or(1);
        let (height, step) = (together * taps, ((1 << 16) / (together * taps)).max(16));
        let scratch = || (Scratch::default(), Scratch::default());
        out.for_each_chunk(
            (together * plane, height.saturating_mul(positions * outputs)),
            scratch,
            |chunk, out, (for_spread, scratch)| {
                let (index, channel) =
                    (chunk * together / inputs, chunk * together % (groups * inputs));
                out.chunks_exact_mut(plane)
                    .zip(bias.iter().skip(channel))
                    .for_each(|(out, &bias)| out.fill(bias));
                let src =
                    Matrix::row_major(&src[index * outputs * positions..], outputs, positions);
                let weights = Left::of(Matrix::row_major(
                    &weights[channel * taps * outputs..],
                    height,
                    outputs,
                ));
                for block in
                    (0..positions).step_by(step).map(|start| start..positions.min(start + step))
                {
                    let spread = for_spread.room::<T>(height * block.len());
                    on_this_thread(
                        spread,
                        block.len(),
                        &Product::of(weights, Right::Plain(src.columns(block.clone()))),
                        scratch,
                    );
                    for (row, values) in spread.chunks_exact(block.len()).enumerate() {
                        window.for_each_run(row % taps, block.clone(), |run, place| {
                            let sums =
                                out[row / taps * plane + place..].iter_mut().step_by(window.step());
                            sums.zip(&values[run.start - block.start..run.end - block.start])
                                .for_each(|(sum, &it)| *sum = sum.plus(it));
                        });
                    }
                }
            },
        );
    }
}
