//! The largest value in each window, and weighted sums along one dimension.

use aten_geometry::window::Window;

use crate::convolution::zip_run;
use crate::vector::vectorized;
use crate::{Fresh, Ordered, Real};

/// The largest value of each window in each plane of `src`. `lowest` is that of an empty window.
pub fn largest<T: Ordered>(window: &Window, src: &[T], lowest: T, out: &mut Fresh<'_, T>) {
    let positions = window.outputs();
    out.for_each_chunk(
        (positions, positions * window.taps()),
        || (),
        |plane, out, ()| {
            let src = &src[plane * window.inputs()..];
            out.fill(lowest);
            vectorized(
                #[inline(always)]
                || {
                    for tap in 0..window.taps() {
                        window.for_each_run(
                            tap,
                            0..positions,
                            #[inline(always)]
                            |run, place| {
                                zip_run(&mut out[run], &src[place..], window.step(), |best, it| {
                                    *best = best.larger(it)
                                });
                            },
                        );
                    }
                },
            );
        },
    );
}

/// Where in its plane each window has its last NaN, or else its first largest value.
pub fn places_of_largest<T: Ordered>(window: &Window, src: &[T], out: &mut Fresh<'_, i64>) {
    let positions = window.outputs();
    out.for_each_chunk(
        (positions, 4 * positions * window.taps()),
        || (),
        |plane, out, ()| {
            let src = &src[plane * window.inputs()..];
            out.fill(-1);
            for tap in 0..window.taps() {
                window.for_each_run(tap, 0..positions, |run, first| {
                    for (best, place) in out[run].iter_mut().zip((first..).step_by(window.step())) {
                        if *best < 0
                            || src[place] > src[*best as usize]
                            || src[place].is_unordered()
                        {
                            *best = place as i64;
                        }
                    }
                });
            }
        },
    );
}

/// Adds to each `out[outer, index, inner]` the `src[outer, place, inner]` of `taps[index]`, by their
/// weights. Average pooling and interpolation are this, once for each dimension.
pub fn add_weighted<T: Real>(
    src: &[T],
    [size, inner]: [usize; 2],
    taps: &[Vec<(usize, f64)>],
    out: &mut Fresh<'_, T>,
) {
    let cost = inner * taps.iter().map(Vec::len).sum::<usize>();
    out.for_each_chunk(
        (taps.len() * inner, cost),
        || (),
        |outer, out, ()| {
            let src = &src[outer * size * inner..];
            vectorized(
                #[inline(always)]
                || {
                    for (sums, taps) in out.chunks_exact_mut(inner).zip(taps) {
                        for &(place, weight) in taps {
                            zip_run(sums, &src[place * inner..], 1, |sum, it| {
                                *sum = *sum + T::of(weight) * it
                            });
                        }
                    }
                },
            );
        },
    );
}
