//! Kernels on one row.

use pulp::{Arch, Simd};

use super::vector::{exp, fold, sum, update};

#[pulp::with_simd(add = Arch::new())]
#[inline(always)]
pub fn add_with<S: Simd>(simd: S, row: &mut [f32], addend: &[f32]) {
    update(
        simd,
        row,
        [addend],
        #[inline(always)]
        |x, [addend]| simd.add_f32s(x, addend),
    );
}

/// Brings the mean to 0 and the variance to 1, then multiplies by `gain` and adds `bias`.
#[pulp::with_simd(layer_norm = Arch::new())]
#[inline(always)]
pub fn layer_norm_with<S: Simd>(simd: S, row: &mut [f32], gain: &[f32], bias: &[f32], eps: f32) {
    let count = row.len() as f32;
    let mean = sum(simd, row) / count;
    let scale = simd.splat_f32s((squared_distance(simd, row, mean) / count + eps).sqrt().recip());
    let mean = simd.splat_f32s(mean);
    update(
        simd,
        row,
        [gain, bias],
        #[inline(always)]
        |x, [gain, bias]| {
            simd.mul_add_e_f32s(simd.mul_f32s(simd.sub_f32s(x, mean), scale), gain, bias)
        },
    );
}

#[pulp::with_simd(softmax = Arch::new())]
#[inline(always)]
pub fn softmax_with<S: Simd>(simd: S, row: &mut [f32]) {
    let largest = fold(
        simd,
        row,
        f32::NEG_INFINITY,
        #[inline(always)]
        |largest, x| simd.max_f32s(largest, x),
    );
    let largest = simd.splat_f32s(simd.reduce_max_f32s(largest));
    update(
        simd,
        row,
        [],
        #[inline(always)]
        |x, []| exp(simd, simd.sub_f32s(x, largest)),
    );
    scale(simd, row, sum(simd, row).recip());
}

/// Scales to unit length. Zeros stay zeros.
#[pulp::with_simd(normalize = Arch::new())]
#[inline(always)]
pub fn normalize_with<S: Simd>(simd: S, row: &mut [f32]) {
    scale(simd, row, squared_distance(simd, row, 0.0).sqrt().max(f32::MIN_POSITIVE).recip());
}

#[inline(always)]
fn squared_distance<S: Simd>(simd: S, row: &[f32], center: f32) -> f32 {
    let center = simd.splat_f32s(center);
    let sums = fold(
        simd,
        row,
        0.0,
        #[inline(always)]
        |sums, x| {
            let distance = simd.sub_f32s(x, center);
            simd.mul_add_e_f32s(distance, distance, sums)
        },
    );
    simd.reduce_sum_f32s(sums)
}

#[inline(always)]
fn scale<S: Simd>(simd: S, row: &mut [f32], factor: f32) {
    let factor = simd.splat_f32s(factor);
    update(
        simd,
        row,
        [],
        #[inline(always)]
        |x, []| simd.mul_f32s(x, factor),
    );
}
