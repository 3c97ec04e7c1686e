//! The largest value in each window, and weighted sums along one dimension.

use aten_geometry::window::{Slide, Window};

use crate::vector::vectorized;
use crate::{Fresh, Ordered, Real};

/// The largest of each window that slides along the middle of dense `[outer, size, inner]` data.
pub fn largest<T: Real>(src: &[T], slide: &Slide, inner: usize, out: &mut Fresh<'_, T>) {
    let (plane, width) = (slide.input * inner, slide.output * inner);
    // Taps outside these never reach the input.
    let first = (slide.padding / slide.dilation)
        .saturating_sub((slide.output - 1) * slide.stride / slide.dilation + 1);
    let last = slide.kernel.min((slide.padding + slide.input).div_ceil(slide.dilation));
    let taps: Vec<_> =
        (first..last).map(|tap| (tap, slide.inside(tap))).filter(|it| !it.1.is_empty()).collect();
    out.for_each_chunk(
        (width, width * taps.len()),
        || (),
        |outer, out, ()| {
            let src = &src[outer * plane..][..plane];
            vectorized(
                #[inline(always)]
                || {
                    out.fill(T::neg_infinity());
                    for (tap, positions) in &taps {
                        let (out, src) = (
                            &mut out[positions.start * inner..positions.end * inner],
                            &src[slide.source(positions.start, *tap) * inner..],
                        );
                        match (slide.stride, inner) {
                            (1, _) => keep_larger(out, src),
                            (2, 1) => {
                                // The last may have no second of its pair.
                                let (pairs, last) = (src.as_chunks::<2>().0, out.len() - 1);
                                out[..last].iter_mut().zip(pairs).for_each(
                                    #[inline(always)]
                                    |(best, pair)| *best = best.larger(pair[0]),
                                );
                                out[last] = out[last].larger(src[2 * last]);
                            }
                            (stride, _) => out
                                .chunks_exact_mut(inner)
                                .zip(src.chunks(stride * inner))
                                .for_each(
                                    #[inline(always)]
                                    |(out, src)| keep_larger(out, src),
                                ),
                        }
                    }
                },
            );
        },
    );
}

#[inline(always)]
fn keep_larger<T: Real>(out: &mut [T], src: &[T]) {
    for (best, &value) in out.iter_mut().zip(src) {
        *best = best.larger(value);
    }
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

/// Gives each `out[outer, index, inner]` the sum of the `src[outer, place, inner]` of
/// `taps[index]`, by their weights. Average pooling and interpolation are this, once for each
/// dimension.
pub fn weighted<T: Real>(
    src: &[T],
    [size, inner]: [usize; 2],
    taps: &[Vec<(usize, f64)>],
    out: &mut Fresh<'_, T>,
) {
    let taps: Vec<Vec<_>> = taps
        .iter()
        .map(|taps| taps.iter().map(|&(place, weight)| (place * inner, T::of(weight))).collect())
        .collect();
    let (count, longest) = ((1024 / inner).max(1), taps.iter().map(Vec::len).max().unwrap_or(0));
    out.for_each_chunk(
        (count * inner, count * inner.max(4) * longest),
        || (),
        |chunk, out, ()| {
            let (mut outer, mut index) = (chunk * count / taps.len(), chunk * count % taps.len());
            vectorized(
                #[inline(always)]
                || {
                    for sums in out.chunks_exact_mut(inner) {
                        let src = &src[outer * size * inner..][..size * inner];
                        if let [sum] = sums {
                            *sum = taps[index].iter().fold(
                                T::ZERO,
                                #[inline(always)]
                                |sum, &(place, weight)| weight.mul_add(src[place], sum),
                            );
                        } else {
                            for &(place, weight) in &taps[index] {
                                sums.iter_mut().zip(&src[place..]).for_each(
                                    #[inline(always)]
                                    |(sum, &it)| *sum = weight.mul_add(it, *sum),
                                );
                            }
                        }
                        (outer, index) = if index + 1 == taps.len() {
                            (outer + 1, 0)
                        } else {
                            (outer, index + 1)
                        };
                    }
                },
            );
        },
    );
}
