//! Single channels of `[image, channel, position]` data, with no change of layout.
//!
//! A padded plane is dealt into *phases*, one for each remainder of a position by the strides. Each
//! tap then slides along one phase in steps of 1, across the ends of its rows too.

use aten_geometry::window::{Slide, Window};
use c10_core::{Result, list};

use crate::convolution::Convolution;
use crate::vector::{copy_row, vectorized, zipped};
use crate::{Fresh, Lane};

/// The largest stride of [`Convolution::run_by_plane`].
pub const LARGEST_PLANE_STRIDE: usize = 2;
/// How many sums are in registers at a time.
const GROUP: usize = 64;

/// Where the phases keep the positions of a padded plane.
struct Phases {
    slides: [Slide; 3],
    /// Those of one phase.
    sizes: [usize; 3],
}

impl Phases {
    fn of(window: &Window) -> Self {
        let slides = window.slides();
        Self { slides, sizes: slides.map(|it| it.padded().div_ceil(it.stride)) }
    }

    fn len(&self) -> usize {
        self.slides.iter().zip(self.sizes).map(|(slide, size)| slide.stride * size).product()
    }

    fn place(&self, position: [usize; 3]) -> usize {
        let (mut phase, mut within) = (0, 0);
        for ((slide, size), index) in self.slides.iter().zip(self.sizes).zip(position) {
            phase = phase * slide.stride + index % slide.stride;
            within = within * size + index / slide.stride;
        }
        phase * self.sizes.iter().product::<usize>() + within
    }
}

/// Every position below `sizes`, in row-major order.
fn positions([deep, high, wide]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..deep).flat_map(move |a| (0..high).flat_map(move |b| (0..wide).map(move |c| [a, b, c])))
}

impl Convolution {
    /// Like [`run_by_channel`](Self::run_by_channel), for single channels of `[image, channel,
    /// position]` data.
    ///
    /// # Errors
    /// Memory runs out.
    ///
    /// # Panics
    /// A stride is above [`LARGEST_PLANE_STRIDE`], or a slice is too short.
    pub fn run_by_plane<T: Lane>(
        &self,
        src: &[T],
        weights: &[T],
        bias: &[T],
        out: &mut Fresh<'_, T>,
    ) -> Result<()> {
        let (phases, [z, y, x]) = (Phases::of(&self.window), self.window.slides());
        assert!(z.stride.max(y.stride).max(x.stride) <= LARGEST_PLANE_STRIDE);
        // Where the first two elements of each row of the input go.
        let rows = list::collect(positions([z.input, y.input, 1]).map(|[a, b, _]| {
            Ok([0, 1].map(|c| phases.place([a + z.padding, b + y.padding, c + x.padding])))
        }))?;
        let offsets =
            list::collect(positions([z.kernel, y.kernel, x.kernel]).map(|[a, b, c]| {
                Ok(phases.place([a * z.dilation, b * y.dilation, c * x.dilation]))
            }))?;
        let starts = list::collect(
            positions([z.output, y.output, 1])
                .map(|[a, b, _]| Ok(phases.place([a * z.stride, b * y.stride, 0]))),
        )?;
        let reach = starts.last().map_or(0, |it| (it + x.output).next_multiple_of(GROUP));
        out.for_each_chunk(
            (self.window.outputs(), reach * offsets.len() / 4),
            || ([phases.len() + GROUP, reach].map(|len| vec![T::ZERO; len]), Vec::new()),
            |plane, out, ([dealt, sums], taps)| {
                let (channel, src) = (plane % self.groups, &src[plane * self.window.inputs()..]);
                let start = bias.get(channel).copied().unwrap_or(T::ZERO);
                taps.clear();
                taps.extend(
                    offsets
                        .iter()
                        .enumerate()
                        .map(|(tap, &it)| (it, weights[tap * self.groups + channel])),
                );
                vectorized!({
                    for (index, &places) in rows.iter().enumerate() {
                        deal(&src[index * x.input..][..x.input], x.stride, dealt, places);
                    }
                    for (group, sums) in sums.as_chunks_mut().0.iter_mut().enumerate() {
                        weigh(&dealt[group * GROUP..], taps, start, sums);
                    }
                    for (row, &at) in out.chunks_exact_mut(x.output).zip(&starts) {
                        copy_row(row, &sums[at..]);
                    }
                });
            },
        );
        Ok(())
    }
}

/// Puts the elements of `row` into the phases, in which its first two have `places`.
#[inline(always)]
fn deal<T: Lane>(row: &[T], stride: usize, phases: &mut [T], [even, odd]: [usize; 2]) {
    if stride == 1 {
        return copy_row(&mut phases[even..][..row.len()], row);
    }
    let (pairs, last) = row.as_chunks::<2>();
    let (early, late) = phases.split_at_mut(even.max(odd));
    let [evens, odds] =
        if even < odd { [&mut early[even..], late] } else { [late, &mut early[odd..]] };
    last.iter().for_each(|&it| evens[pairs.len()] = it);
    for ((even, odd), pair) in evens.iter_mut().zip(odds).zip(pairs) {
        (*even, *odd) = (pair[0], pair[1]);
    }
}

/// The sums of the first windows of `src`, from the offset and the weight of each tap.
#[inline(always)]
fn weigh<T: Lane>(src: &[T], taps: &[(usize, T)], start: T, sums: &mut [T; GROUP]) {
    let ([mut a, mut b, mut c, mut d], last) = ([[start; 16]; 4], src[GROUP..].len());
    for &(offset, weight) in taps {
        // No offset is larger, and this spares the checks of the slice.
        let values = src[offset.min(last)..][..GROUP].as_chunks().0;
        let step = |sum: T, it: T| sum.plus(it.times(weight));
        (a, b) = (zipped(a, &values[0], step), zipped(b, &values[1], step));
        (c, d) = (zipped(c, &values[2], step), zipped(d, &values[3], step));
    }
    sums.copy_from_slice([a, b, c, d].as_flattened());
}
