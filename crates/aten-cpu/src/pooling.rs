//! The largest value in each window, and weighted sums along one dimension.

use aten_geometry::resample::Taps;
use aten_geometry::window::{Slide, Window};

use crate::vector::vectorized;
use crate::{Fresh, Ordered, Real};

/// The largest of each window that slides over the middle of dense `[outer, height, width, inner]`
/// data. A row of results comes from one line, which has the largest of each column.
pub fn largest<T: Real>(
    src: &[T],
    [down, across]: [&Slide; 2],
    inner: usize,
    out: &mut Fresh<'_, T>,
) {
    let (pitch, width) = (across.input * inner, across.output * inner);
    // With one channel, the windows that are wholly inside are done together, as for a stride of 1.
    let whole = across.inside(0).start..across.inside(across.kernel - 1).end;
    let whole = if inner == 1 && across.stride <= 4 && !whole.is_empty() { whole } else { 0..0 };
    let (together, lines) = ((1024 / width).max(1), || [(); 2].map(|()| Vec::new()));
    let cost = together * pitch.max(width) * down.kernel.min(down.input);
    out.for_each_chunk((together * width, cost), lines, |chunk, out, [line, spans]| {
        line.resize(pitch, T::ZERO);
        spans.resize(
            if whole.is_empty() { 0 } else { (whole.len() - 1) * across.stride + 1 },
            T::ZERO,
        );
        vectorized!({
            for (row, out) in (chunk * together..).zip(out.chunks_exact_mut(width)) {
                let (first, count) = down.seen_from(row % down.output);
                let plane = &src[(row / down.output * down.input + first) * pitch..];
                largest_of_taps(line, plane, count, down.dilation.saturating_mul(pitch));
                if !whole.is_empty() {
                    largest_of_taps(
                        spans,
                        &line[across.source(whole.start, 0)..],
                        across.kernel,
                        across.dilation,
                    );
                    whole
                        .clone()
                        .enumerate()
                        .for_each(|(it, position)| out[position] = spans[it * across.stride]);
                }
                for position in (0..whole.start).chain(whole.end..across.output) {
                    let ((first, count), out) =
                        (across.seen_from(position), &mut out[position * inner..][..inner]);
                    largest_of_taps(
                        out,
                        &line[first * inner..],
                        count,
                        across.dilation.saturating_mul(inner),
                    );
                }
            }
        });
    });
}

/// Gives each of `out` the largest of `count` in `src`, which are `step` apart from its own place on.
#[inline(always)]
fn largest_of_taps<T: Real>(out: &mut [T], src: &[T], count: usize, step: usize) {
    #[inline(always)]
    fn in_groups<T: Real, const N: usize>(out: &mut [T], src: &[T], count: usize, step: usize) {
        // The last group overlaps the one before it.
        let last = out.len() - N;
        for start in (0..out.len().div_ceil(N)).map(|it| last.min(it * N)) {
            let mut best = [T::ZERO; N];
            best.copy_from_slice(&src[start..][..N]);
            for tap in 1..count {
                let values = &src[start + tap * step..][..N];
                for lane in 0..N {
                    best[lane] = best[lane].larger(values[lane]);
                }
            }
            out[start..][..N].copy_from_slice(&best);
        }
    }
    match out.len() {
        _ if count == 0 => out.fill(T::neg_infinity()),
        16.. => in_groups::<T, 16>(out, src, count, step),
        _ => in_groups::<T, 1>(out, src, count, step),
    }
}

/// Where in its plane each window has its last NaN, or else its first largest value.
pub fn places_of_largest<T: Ordered>(window: &Window, src: &[T], out: &mut Fresh<'_, i64>) {
    let positions = window.outputs();
    let cost = positions.saturating_mul(window.taps().min(window.inputs())).saturating_mul(4);
    out.for_each_chunk(
        (positions, cost),
        || (),
        |plane, out, ()| {
            let src = &src[plane * window.inputs()..];
            for (position, best) in out.iter_mut().enumerate() {
                *best = -1;
                window.for_each_seen(position, |place| {
                    if *best < 0 || src[place] > src[*best as usize] || src[place].is_unordered() {
                        *best = place as i64;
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
    taps: &Taps,
    out: &mut Fresh<'_, T>,
) {
    let (outputs, longest) = (taps.outputs(), taps.iter().map(<[_]>::len).max().unwrap_or(0));
    if inner == 1 && out.len() >= LINES * outputs {
        return weighted_lines(src, size, taps, out);
    }
    let count = (1024 / inner).max(1);
    out.for_each_chunk(
        (count * inner, count * inner.max(4) * longest),
        || (),
        |chunk, out, ()| {
            let (mut outer, mut index) = (chunk * count / outputs, chunk * count % outputs);
            vectorized!({
                for sums in out.chunks_exact_mut(inner) {
                    let src = &src[outer * size * inner..][..size * inner];
                    if let [sum] = sums {
                        *sum = taps[index].iter().fold(
                            T::ZERO,
                            #[inline(always)]
                            |sum, &(place, weight)| T::of(weight).mul_add(src[place], sum),
                        );
                    } else {
                        for &(place, weight) in &taps[index] {
                            let (place, weight) = (place * inner, T::of(weight));
                            sums.iter_mut().zip(&src[place..]).for_each(
                                #[inline(always)]
                                |(sum, &it)| *sum = weight.mul_add(it, *sum),
                            );
                        }
                    }
                    (outer, index) =
                        if index + 1 == outputs { (outer + 1, 0) } else { (outer, index + 1) };
                }
            },);
        },
    );
}

/// How many lines share the weights. One sum alone would wait for each of its own steps.
const LINES: usize = 8;

/// [`weighted`] along the last dimension.
fn weighted_lines<T: Real>(src: &[T], size: usize, taps: &Taps, out: &mut Fresh<'_, T>) {
    let outputs = taps.outputs();
    let cost = LINES * taps.as_flattened().len();
    out.for_each_chunk(
        (LINES * outputs, cost),
        || (),
        |chunk, out, ()| {
            let last = out.len() / outputs - 1;
            // A short chunk makes its last line several times.
            let numbers: [usize; LINES] = std::array::from_fn(|it| it.min(last));
            let lines = numbers.map(|it| &src[(chunk * LINES + it) * size..]);
            vectorized!({
                for (index, taps) in taps.iter().enumerate() {
                    let mut sums = [T::ZERO; LINES];
                    for &(place, weight) in taps {
                        for (sum, line) in sums.iter_mut().zip(lines) {
                            *sum = T::of(weight).mul_add(line[..size][place], *sum);
                        }
                    }
                    for (sum, number) in sums.into_iter().zip(numbers) {
                        out[number * outputs + index] = sum;
                    }
                }
            });
        },
    );
}
