//! Kernels that normalise each row of a dense matrix. `width` is the length of an input row.

use crate::reduction::{Sum, of_row};
use crate::vector::{fold, vectorized};
use crate::{Fresh, Real};

/// The most rows in a group. Each step is taken for all of them before the next, so that the long
/// waits at the end of one short row's sum are spent on the others.
const GROUP: usize = 16;

/// Gives `work` each group of rows of `src`, and the rows of `out_width` that go with it.
#[inline(always)]
fn map<T: Real>(
    (src, width): (&[T], usize),
    (out, out_width): (&mut Fresh<'_, T>, usize),
    cost: usize,
    work: impl Fn(&[T], &mut [T]) + Sync,
) {
    let rows = (1024 / width.max(1)).clamp(1, GROUP);
    out.for_each_chunk(
        (rows * out_width, rows * width * cost),
        || (),
        |group, out, ()| {
            let src = &src[group * rows * width..][..out.len() / out_width * width];
            vectorized!(work(src, out));
        },
    );
}

/// Which softmax.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Softmax {
    /// A row of only minus infinity gives NaNs.
    Plain,
    /// Such a row gives zeros.
    Safe,
    /// The logarithm of the plain one.
    Log,
}

/// What a softmax subtracts from `row`, unless that has only minus infinity. It may pass over a NaN,
/// which takes fewer instructions, since that reaches every result through the sum.
#[inline(always)]
pub(crate) fn peak<T: Real>(row: &[T]) -> Option<T> {
    let larger = |a: T, b: T| if b > a { b } else { a };
    let largest = fold(row, T::neg_infinity(), larger, larger);
    (largest > T::neg_infinity() || row.iter().any(|it| it.is_nan())).then_some(largest)
}

/// The softmax of each row.
pub fn softmax<T: Real>(kind: Softmax, src: &[T], width: usize, out: &mut Fresh<'_, T>) {
    map(
        (src, width),
        (out, width),
        4,
        #[inline(always)]
        |src, out| {
            let (mut peaks, mut sums) = ([None; GROUP], [T::ZERO; GROUP]);
            for (largest, row) in peaks.iter_mut().zip(src.chunks(width)) {
                *largest = peak(row).or((kind != Softmax::Safe).then(T::nan));
            }
            for (index, (row, out)) in src.chunks(width).zip(out.chunks_mut(width)).enumerate() {
                let Some(largest) = peaks[index] else { continue };
                // A plain copy would be a string instruction, which waits for streaming stores.
                out.iter_mut().zip(row).for_each(|(out, &value)| *out = value - largest);
                sums[index] = T::decay(out, T::ZERO, T::ONE);
            }
            for (index, (row, out)) in src.chunks(width).zip(out.chunks_mut(width)).enumerate() {
                match peaks[index] {
                    None => out.fill(T::ZERO),
                    Some(largest) if kind == Softmax::Log => {
                        let log = sums[index].ln();
                        out.iter_mut().zip(row).for_each(|(out, &it)| *out = it - largest - log);
                    }
                    Some(_) => {
                        let share = sums[index].recip();
                        out.iter_mut().for_each(|it| *it = *it * share);
                    }
                }
            }
        },
    );
}

/// For each row of a group, its mean if it `is_centered`, and the sum of the squared distances from
/// that.
#[inline(always)]
fn moments_of<T: Real>(group: &[T], width: usize, is_centered: bool) -> [[T; GROUP]; 2] {
    let [mut means, mut squares] = [[T::ZERO; GROUP]; 2];
    if is_centered {
        for (mean, row) in means.iter_mut().zip(group.chunks(width)) {
            *mean = of_row(Sum, row, |it| it) / T::of(width as f64);
        }
    }
    for ((sum, &mean), row) in squares.iter_mut().zip(&means).zip(group.chunks(width)) {
        *sum = of_row(
            Sum,
            row,
            #[inline(always)]
            |it| (it - mean) * (it - mean),
        );
    }
    [means, squares]
}

/// For each row, its mean and the sum of the squared distances from that.
pub fn moments<T: Real>(src: &[T], width: usize, out: &mut Fresh<'_, T>) {
    if width == 0 {
        return out.finish().as_chunks_mut().0.fill([T::nan(), T::ZERO]);
    }
    map(
        (src, width),
        (out, 2),
        2,
        #[inline(always)]
        |src, out| {
            let [means, squares] = moments_of(src, width, true);
            for (index, pair) in out.as_chunks_mut().0.iter_mut().enumerate() {
                *pair = [means[index], squares[index]];
            }
        },
    );
}

/// Gives each row a mean of 0, if it `is_centered`, and a mean square of 1. Then it applies a
/// weight and a bias for each column, unless that slice is empty.
pub fn normalize<T: Real>(
    (src, width): (&[T], usize),
    [weight, bias]: [&[T]; 2],
    (is_centered, epsilon): (bool, f64),
    out: &mut Fresh<'_, T>,
) {
    map(
        (src, width),
        (out, width),
        3,
        #[inline(always)]
        |src, out| {
            let [means, squares] = moments_of(src, width, is_centered);
            for (index, (row, out)) in src.chunks(width).zip(out.chunks_mut(width)).enumerate() {
                let variance = squares[index] / T::of(width as f64);
                let (mean, scale) = (means[index], (variance + T::of(epsilon)).sqrt().recip());
                let pairs = out.iter_mut().zip(row);
                if !weight.is_empty() && !bias.is_empty() {
                    let all = pairs.zip(weight.iter().zip(bias));
                    all.for_each(|((out, &it), (&weight, &bias))| {
                        *out = (it - mean) * scale * weight + bias
                    });
                    continue;
                }
                pairs.for_each(|(out, &value)| *out = (value - mean) * scale);
                out.iter_mut().zip(weight).for_each(|(out, &weight)| *out = *out * weight);
                out.iter_mut().zip(bias).for_each(|(out, &bias)| *out = *out + bias);
            }
        },
    );
}
