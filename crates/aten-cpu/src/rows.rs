//! Kernels that normalise each row of a dense matrix. `width` is the length of an input row.

use crate::reduction::{Largest, Sum, of_row};
use crate::vector::vectorized;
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
            vectorized(
                #[inline(always)]
                || work(&src[row * width..][..width], out),
            );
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

/// The softmax of each row.
pub fn softmax<T: Real>(kind: Softmax, src: &[T], width: usize, out: &mut Fresh<'_, T>) {
    map(
        (src, width),
        (out, width),
        4,
        #[inline(always)]
        |row, out| {
            let largest = of_row(Largest, row, |it| it);
            if kind == Softmax::Safe && largest == T::neg_infinity() {
                return;
            }
            for (out, &value) in out.iter_mut().zip(row) {
                *out = (value - largest).decay();
            }
            let sum = of_row(Sum, out, |it| it);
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
            out.iter_mut().zip(row).for_each(|(out, &value)| *out = (value - mean) * scale);
            out.iter_mut().zip(weight).for_each(|(out, &weight)| *out = *out * weight);
            out.iter_mut().zip(bias).for_each(|(out, &bias)| *out = *out + bias);
        },
    );
}
