//! Convolutions of 3 × 3 with a stride of 1, in a quarter of the multiplications.
//!
//! A patch of 6 × 6 inputs gives 4 × 4 results. Patches and kernels are taken as polynomials, and
//! multiplied at the points 0, ±√½, ±√2 and infinity, which lose fewer digits than whole numbers do.
//! Each pair of points then is one matrix product over the channels.

use std::f32::consts::{FRAC_1_SQRT_2 as A, SQRT_2 as B};
use std::sync::atomic::{AtomicBool, Ordering};

use aten_geometry::window::Slide;

use crate::Fresh;
use crate::convolution::Ending;
use crate::matmul::{
    Elements, Left, Matrix, PRODUCTS_PER_OPERATION, Product, ROWS, Right, panel_width,
};
use crate::matmul::{Scratch, block};
use crate::threads::{Disjoint, for_each_range, threads_for};
use crate::vector::{vectorized, zipped};

/// The channels come in multiples of this.
pub const CHANNELS: usize = 16;
/// How many channels of results are made at a time.
const STRIP: usize = 64;

/// Takes a kernel's three taps to the six points, along one dimension.
pub const TO_POINTS: [[f64; 3]; 6] = {
    let (a, b) = (std::f64::consts::FRAC_1_SQRT_2, std::f64::consts::SQRT_2);
    [
        [1., 0., 0.],
        [-1. / 1.5, -a / 1.5, -0.5 / 1.5],
        [-1. / 1.5, a / 1.5, -0.5 / 1.5],
        [1. / 6., b / 6., 2. / 6.],
        [1. / 6., -b / 6., 2. / 6.],
        [0., 0., 1.],
    ]
};
/// Undoes [`TO_POINTS`].
pub const TO_TAPS: [[f64; 6]; 3] = {
    let middle = 0.75 * std::f64::consts::SQRT_2;
    [[1., 0., 0., 0., 0., 0.], [0., -middle, middle, 0., 0., 0.], [0., 0., 0., 0., 0., 1.]]
};

type Group = [f32; CHANNELS];

#[inline(always)]
fn spread(d: [&Group; 6]) -> [Group; 6] {
    let mut points = [[0.0; CHANNELS]; 6];
    for lane in 0..CHANNELS {
        let d = [d[0][lane], d[1][lane], d[2][lane], d[3][lane], d[4][lane], d[5][lane]];
        let (even_a, odd_a) = (d[2].mul_add(-2.0, d[4]), d[1].mul_add(-2.0, d[3]));
        let (even_b, odd_b) = (d[2].mul_add(-0.5, d[4]), d[1].mul_add(-0.5, d[3]));
        points[0][lane] = d[2].mul_add(-2.5, d[0] + d[4]);
        (points[1][lane], points[2][lane]) = (odd_a.mul_add(A, even_a), odd_a.mul_add(-A, even_a));
        (points[3][lane], points[4][lane]) = (odd_b.mul_add(B, even_b), odd_b.mul_add(-B, even_b));
        points[5][lane] = d[3].mul_add(-2.5, d[1] + d[5]);
    }
    points
}

#[inline(always)]
fn gather(m: [&Group; 6]) -> [Group; 4] {
    let mut results = [[0.0; CHANNELS]; 4];
    for lane in 0..CHANNELS {
        let (even_a, odd_a) = (m[1][lane] + m[2][lane], m[1][lane] - m[2][lane]);
        let (even_b, odd_b) = (m[3][lane] + m[4][lane], m[3][lane] - m[4][lane]);
        results[0][lane] = m[0][lane] + even_a + even_b;
        results[1][lane] = odd_a.mul_add(A, odd_b * B);
        results[2][lane] = even_a.mul_add(0.5, even_b * 2.0);
        results[3][lane] = odd_a.mul_add(A / 2.0, odd_b.mul_add(2.0 * B, m[5][lane]));
    }
    results
}

macro_rules! six {
    ($index:ident => $value:expr) => { six!($index => $value, 0 1 2 3 4 5) };
    ($index:ident => $value:expr, $($each:literal)+) => { [$({ let $index: usize = $each; $value }),+] };
}

/// The sizes of such a convolution.
#[derive(Clone, Copy, Debug)]
pub struct Winograd {
    /// Down and across.
    pub slides: [Slide; 2],
    /// The channels of the input.
    pub inputs: usize,
    /// The channels of the result.
    pub outputs: usize,
}

impl Winograd {
    /// Fills `out` from `src`, which are `[image, position, channel]`. The weights are a packed
    /// `[inputs, outputs]` for each of the 36 pairs of points.
    ///
    /// It returns whether all sums were finite. If not, an infinity may have spoilt its whole patch.
    ///
    /// # Panics
    /// The sizes do not fit.
    pub fn run(
        &self,
        src: &[f32],
        weights: Elements<'_, f32>,
        ending: Ending<'_, f32>,
        out: &mut Fresh<'_, f32>,
    ) -> bool {
        let Self { slides: [down, across], inputs, outputs } = *self;
        let image = down.output.saturating_mul(across.output).saturating_mul(outputs);
        assert!(
            inputs.is_multiple_of(CHANNELS)
                && outputs.is_multiple_of(CHANNELS)
                && out.len().is_multiple_of(image)
        );
        assert!(inputs.max(outputs) < 1 << 24, "the scratch memory's size must not overflow");
        let patches = out.len() / image * down.output.div_ceil(4) * across.output.div_ceil(4);
        let threads =
            threads_for((36 * patches * inputs).saturating_mul(outputs) / PRODUCTS_PER_OPERATION);
        // Blocks of patches each read all the weights, and parts of the channels each spread the patches.
        let (blocks, strips) = (patches.div_ceil(4 * ROWS), outputs.div_ceil(STRIP));
        let parts = if blocks >= 4 * threads || blocks.is_multiple_of(threads) {
            1
        } else {
            strips.min(threads)
        };
        let (height, share) = (patches.div_ceil(blocks), strips.div_ceil(parts));
        // The rows are not a power of two apart, which would crowd one set of the cache.
        let (pitch, sums_pitch) = (36 * inputs + CHANNELS, 36 * STRIP + CHANNELS);
        let per_point = outputs.next_multiple_of(panel_width::<f32>()) * inputs;
        let is_finite = AtomicBool::new(true);
        let write = |out: Disjoint<'_, f32>| {
            for_each_range(threads, blocks * parts, 1, &|tasks| {
                Scratch::with_kept(|scratch| {
                    let (points, sums) = scratch
                        .room::<f32>(height * (pitch + sums_pitch))
                        .split_at_mut(height * pitch);
                    for task in tasks {
                        let own = task / parts * height..patches.min((task / parts + 1) * height);
                        vectorized!(
                            for (patch, points) in own.clone().zip(points.chunks_mut(pitch)) {
                                self.spread_patch(src, patch, points.as_chunks_mut().0);
                            }
                        );
                        for first in
                            (0..outputs).step_by(STRIP).skip(task % parts * share).take(share)
                        {
                            let width = STRIP.min(outputs - first);
                            for point in 0..36 {
                                let left = Left::of(Matrix::new(
                                    &points[point * inputs..],
                                    [own.len(), inputs],
                                    [pitch, 1],
                                ));
                                let right = Right::Packed(
                                    weights.skip(point * per_point + first * inputs),
                                    inputs,
                                );
                                let following = match point + 1 {
                                    36 => (first + width) % outputs * inputs,
                                    next => next * per_point + first * inputs,
                                };
                                let place = (sums[point * STRIP..].as_mut_ptr(), sums_pitch);
                                // SAFETY: `sums` has a row for each patch, with a strip for each point.
                                unsafe {
                                    block::write_before(
                                        &Product::of(left, right),
                                        Some(weights.skip(following)),
                                        (0..own.len(), 0..width),
                                        place,
                                        &mut Scratch::default(),
                                    )
                                };
                            }
                            vectorized!(for (patch, sums) in
                                own.clone().zip(sums.chunks(sums_pitch))
                            {
                                // SAFETY: no other task has these channels of this patch.
                                if !unsafe {
                                    self.finish_patch(
                                        sums.as_chunks().0,
                                        (patch, first..first + width),
                                        ending,
                                        out.at(0),
                                    )
                                } {
                                    is_finite.store(false, Ordering::Relaxed);
                                }
                            });
                        }
                    }
                });
            })
        };
        // SAFETY: the tasks cover every channel of every patch.
        unsafe { out.write_all(write) };
        is_finite.into_inner()
    }

    /// A patch's image, and the row and the column of its first result.
    #[inline(always)]
    fn corner(&self, patch: usize) -> [usize; 3] {
        let [rows, columns] = self.slides.map(|it| it.output.div_ceil(4));
        [patch / columns / rows, patch / columns % rows * 4, patch % columns * 4]
    }

    #[inline(always)]
    fn spread_patch(&self, src: &[f32], patch: usize, points: &mut [Group]) {
        let ([image, top, left], [down, across], groups) =
            (self.corner(patch), self.slides, self.inputs / CHANNELS);
        let inside = |place: usize, slide: Slide| {
            place.checked_sub(slide.padding).filter(|&it| it < slide.input)
        };
        let (rows, columns, src) = (
            six!(it => inside(top + it, down)),
            six!(it => inside(left + it, across)),
            src.as_chunks().0,
        );
        let mut halves = [[[0.0; CHANNELS]; 6]; 6];
        for group in 0..groups {
            for (half, row) in halves.iter_mut().zip(rows) {
                let Some(row) = row else { continue };
                let row = &src[(image * down.input + row) * across.input * groups..];
                *half = spread(six!(it => match columns[it] {
                    Some(column) => &row[column * groups + group],
                    None => &[0.0; CHANNELS],
                }));
            }
            for column in 0..6 {
                let found = spread(six!(it => &halves[it][column]));
                six!(it => points[(it * 6 + column) * groups + group] = found[it]);
            }
        }
    }

    /// Returns whether the sums are finite.
    ///
    /// # Safety
    /// `out` is the whole result, of which the caller alone has these channels of this patch.
    #[inline(always)]
    unsafe fn finish_patch(
        &self,
        sums: &[Group],
        (patch, channels): (usize, std::ops::Range<usize>),
        ending: Ending<'_, f32>,
        out: *mut f32,
    ) -> bool {
        let ([image, top, left], [down, across]) = (self.corner(patch), self.slides);
        let mut probe = [0.0; CHANNELS];
        let (mut halves, mut results) = ([[[0.0; CHANNELS]; 4]; 6], [[[0.0; CHANNELS]; 4]; 4]);
        let (height, width) = (4.min(down.output - top), 4.min(across.output - left));
        let add = |sum: &mut Group, terms: &[f32], at: usize| {
            if !terms.is_empty() {
                sum.iter_mut().zip(&terms[at..][..CHANNELS]).for_each(|(sum, term)| *sum += term);
            }
        };
        for (group, channel) in channels.step_by(CHANNELS).enumerate() {
            let place = |row: usize, column: usize| {
                ((image * down.output + top + row) * across.output + left + column) * self.outputs
                    + channel
            };
            for (row, half) in halves.iter_mut().enumerate() {
                *half = gather(six!(it => &sums[(row * 6 + it) * (STRIP / CHANNELS) + group]));
            }
            for (column, results) in results.iter_mut().enumerate().take(width) {
                *results = gather(six!(it => &halves[it][column]));
                for (row, sum) in results.iter_mut().enumerate().take(height) {
                    probe = zipped(probe, sum, |probe, it| it.mul_add(0.0, probe));
                    add(sum, ending.bias, channel);
                    add(sum, ending.addend, place(row, column));
                }
            }
            ending.activation.inspect(|it| it.apply(results.as_flattened_mut().as_flattened_mut()));
            for (row, column) in (0..height).flat_map(|row| (0..width).map(move |it| (row, it))) {
                // SAFETY: the place is among the caller's, and has a group of channels.
                unsafe { out.add(place(row, column)).cast::<Group>().write(results[column][row]) };
            }
        }
        probe == [0.0; CHANNELS]
    }
}
