//! Convolutions whose groups have so few channels that a matrix product has nothing to reuse.

mod planes;

use aten_geometry::window::Slide;

pub use self::planes::LARGEST_PLANE_STRIDE;
use crate::convolution::{Convolution, Ending};
use crate::vector::{keep_turns_apart, vectorized};
use crate::{Fresh, Lane};

/// How many channels a group may have, of inputs and of outputs alike.
pub const GROUP_SIZES: [usize; 3] = [1, 2, 4];
/// How many neighbouring positions share the weights that are loaded.
const TOGETHER: usize = 4;
/// About how many results a piece of work has, so that they are still in the first cache when
/// they are finished.
const PIECE: usize = 4096;

/// Where an element of a window is from its first that is inside the input, and where its weights are.
type Tap = [usize; 2];

impl Convolution {
    /// Like [`run`](Self::run), for groups of one of [`GROUP_SIZES`], and `src` without its
    /// padding. The weights are `[tap, input of the group, channel]`.
    ///
    /// # Panics
    /// The groups have another size, or a slice is too short.
    pub fn run_by_channel<T: Lane>(
        &self,
        [src, weights]: [&[T]; 2],
        ending: Ending<'_, T>,
        out: &mut Fresh<'_, T>,
    ) {
        assert!(self.inputs == self.outputs && GROUP_SIZES.contains(&self.inputs));
        let (channels, [z, y, x]) = (self.groups * self.inputs, self.window.slides());
        let zeros = vec![T::ZERO; if ending.bias.is_empty() { channels } else { 0 }];
        let bias = if ending.bias.is_empty() { &zeros } else { ending.bias };
        let whole = x.inside(0).start..x.inside(x.kernel - 1).end;
        // Pieces are whole rows if those are short, so that few of them split a set of neighbours.
        let count = (PIECE / channels).max(4 * TOGETHER);
        let count = if count >= x.output { count / x.output * x.output } else { count };
        let cost = (count * channels).saturating_mul(self.window.taps() * self.inputs) / 2;
        out.for_each_chunk((count * channels, cost), Vec::new, |chunk, piece, taps| {
            let (mut row, mut column) = (chunk * count / x.output, chunk * count % x.output);
            let mut rest = &mut piece[..];
            while !rest.is_empty() {
                let end = if whole.contains(&column) { whole.end } else { column + 1 };
                let (out, later) = rest.split_at_mut(rest.len().min((end - column) * channels));
                let (image, place) = (
                    row / y.output / z.output,
                    [row / y.output % z.output, row % y.output, column],
                );
                let first = image * self.window.inputs() + self.find_taps(place, taps);
                let src = src.get(first.saturating_mul(channels)..).unwrap_or_default();
                let line = Line { src, step: x.stride * channels, weights, taps, bias };
                match self.inputs {
                    1 => line.weigh::<1>(out),
                    2 => line.weigh::<2>(out),
                    _ => line.weigh::<4>(out),
                }
                (row, column) = if end == x.output { (row + 1, 0) } else { (row, end) };
                rest = later;
            }
            let addend = ending.addend.get(chunk * count * channels..).unwrap_or_default();
            vectorized!(piece.iter_mut().zip(addend).for_each(|(sum, &it)| *sum = sum.plus(it)));
            ending.activation.inspect(|it| it.apply(piece));
        });
    }

    /// Lists the taps that are inside the input at `place`, and gives the position of the first.
    fn find_taps(&self, place: [usize; 3], taps: &mut Vec<Tap>) -> usize {
        let (channels, [z, y, x]) = (self.groups * self.inputs, self.window.slides());
        let seen = |slide: Slide, position: usize| {
            let (first, count) = slide.seen_from(position);
            let hidden = (first + slide.padding).saturating_sub(position * slide.stride);
            (first, if hidden == 0 { 0 } else { hidden / slide.dilation }, count)
        };
        let [(front, a, deep), (top, b, high), (left, c, wide)] =
            [seen(z, place[0]), seen(y, place[1]), seen(x, place[2])];
        taps.clear();
        for (i, j) in (0..deep).flat_map(|i| (0..high).map(move |j| (i, j))) {
            let row = (i * z.dilation * y.input + j * y.dilation) * x.input;
            let tap = ((a + i) * y.kernel + b + j) * x.kernel + c;
            taps.extend(
                (0..wide).map(|k| {
                    [(row + k * x.dilation) * channels, (tap + k) * self.inputs * channels]
                }),
            );
        }
        (front * y.input + top) * x.input + left
    }
}

/// Positions that are `step` apart in `src`, and have the same taps.
struct Line<'a, T> {
    src: &'a [T],
    step: usize,
    weights: &'a [T],
    taps: &'a [Tap],
    bias: &'a [T],
}

impl<T: Lane> Line<'_, T> {
    /// Fills `out`, which is `[position, channel]`, for groups of `GROUP` channels.
    fn weigh<const GROUP: usize>(&self, out: &mut [T]) {
        let (channels, count) = (self.bias.len(), out.len() / self.bias.len());
        assert!(count > 0 && channels.is_multiple_of(GROUP));
        let reach = (count - 1).saturating_mul(self.step).saturating_add(channels);
        assert!(self.taps.iter().all(|&[place, weight]| {
            place.saturating_add(reach) <= self.src.len()
                && weight.saturating_add(GROUP * channels) <= self.weights.len()
        }));
        vectorized!(if size_of::<T>() == 4 => {
            // SAFETY: each tap of the last position is inside both slices, as asserted.
            unsafe {
                match (count, channels) {
                    (TOGETHER.., 16..) => self.in_blocks::<GROUP, TOGETHER, 16>(out),
                    (_, 64..) => self.in_blocks::<GROUP, 1, 64>(out),
                    (_, 8..) => self.in_blocks::<GROUP, 1, 8>(out),
                    _ => self.in_blocks::<GROUP, 1, GROUP>(out),
                }
            }
        })
    }

    /// Sums `N` channels of `P` positions at a time. The last block of each overlaps the one before it.
    ///
    /// # Safety
    /// Each tap of each position of `out` has all channels in `src`, and `GROUP` rows of weights.
    #[inline(always)]
    unsafe fn in_blocks<const GROUP: usize, const P: usize, const N: usize>(&self, out: &mut [T]) {
        let (channels, count) = (self.bias.len(), out.len() / self.bias.len());
        assert!(count >= P && channels >= N);
        let starts = |size: usize, block: usize| {
            (0..size.div_ceil(block)).map(move |it| (size - block).min(it * block))
        };
        for position in starts(count, P) {
            for channel in starts(channels, N) {
                let mut sums = [[T::ZERO; N]; P];
                sums.iter_mut().for_each(|it| it.copy_from_slice(&self.bias[channel..][..N]));
                let src = self.src.as_ptr().wrapping_add(position * self.step + channel);
                for &[place, weight] in self.taps {
                    keep_turns_apart();
                    for input in 0..GROUP {
                        // SAFETY: the block lies within the positions and the channels of `out`.
                        unsafe {
                            let weights =
                                self.weights.as_ptr().add(weight + input * channels + channel);
                            let weights = &*weights.cast::<[T; N]>();
                            for (index, sums) in sums.iter_mut().enumerate() {
                                let values = &*src.add(place + index * self.step).cast::<[T; N]>();
                                for lane in 0..N {
                                    let value = values[lane / GROUP * GROUP + input];
                                    sums[lane] = sums[lane].plus(value.times(weights[lane]));
                                }
                            }
                        }
                    }
                }
                for (index, sums) in sums.iter().enumerate() {
                    out[(position + index) * channels + channel..][..N].copy_from_slice(sums);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Line;

    #[test]
    #[should_panic(expected = "assertion failed")]
    fn a_tap_outside_the_input_is_refused_wherever_it_is_in_the_list() {
        let (ones, taps) = ([1f32; 16], [[0, 0], [usize::MAX - 3, 0], [0, 0]]);
        Line { src: &ones, step: 0, weights: &ones, taps: &taps, bias: &ones }
            .weigh::<1>(&mut [0.; 16]);
    }
}
