//! Kernels that normalise each row of a dense matrix. `width` is the length of an input row.

use crate::reduction::{Sum, of_row};
use crate::vector::{fold, vectorized};
use crate::{Fresh, Real};

/// Gives `work` each row of `src`, and the row of `out_width` that goes with it.
#[inline(always)]
fn map<T: Real>(
    (src, width): (&[T], usize),
    (out, out_width): (&mut Fresh<'_, T>, usize),
    cost: usize,
    work: impl Fn(&[T], &mut [T]) + Sync,
) {
    out.for_each_chunk(
        (out_width, width * cost),
        || (),
        |row, out, ()| {
            vectorized!(work(&src[row * width..][..width], out),);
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
        |row, out| {
            let Some(largest) = peak(row).or((kind != Softmax::Safe).then(T::nan)) else {
                return out.fill(T::ZERO);
            };
            out.iter_mut().zip(row).for_each(|(out, &value)| *out = value - largest);
            let sum = T::decay(out, T::ZERO, T::ONE);
            let (log, share) = (if kind == Softmax::Log { sum.ln() } else { sum }, sum.recip());
            match kind {
                Softmax::Log => {
                    out.iter_mut().zip(row).for_each(|(out, &value)| *out = value - largest - log)
                }
                _ => out.iter_mut().for_each(|it| *it = *it * share),
            }
        },
    );
}

/// The mean, and the sum of the squared distances from it.
#[inline(always)]
fn moments_of<T: Real>(row: &[T]) -> [T; 2] {
    let mean = of_row(Sum, row, |it| it) / T::of(row.len() as f64);
    [
        mean,
        of_row(
            Sum,
            row,
            #[inline(always)]
            |it| (it - mean) * (it - mean),
        ),
    ]
}

/// For each row, its mean and the sum of the squared distances from that.
pub fn moments<T: Real>(src: &[T], width: usize, out: &mut Fresh<'_, T>) {
    map(
        (src, width),
        (out, 2),
        2,
        #[inline(always)]
        |row, out| out.copy_from_slice(&moments_of(row)),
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
        |row, out| {
            let [mean, squares] = match is_centered {
                true => moments_of(row),
                false => [
                    T::ZERO,
                    of_row(
                        Sum,
                        row,
                        #[inline(always)]
                        |it| it * it,
                    ),
                ],
            };
            let scale = (squares / T::of(width as f64) + T::of(epsilon)).sqrt().recip();
            let pairs = out.iter_mut().zip(row);
            if !weight.is_empty() && !bias.is_empty() {
                let all = pairs.zip(weight.iter().zip(bias));
                return all.for_each(|((out, &it), (&weight, &bias))| {
                    *out = (it - mean) * scale * weight + bias
                });
            }
            pairs.for_each(|(out, &value)| *out = (value - mean) * scale);
            out.iter_mut().zip(weight).for_each(|(out, &weight)| *out = *out * weight);
            out.iter_mut().zip(bias).for_each(|(out, &bias)| *out = *out + bias);
        },
    );
}
