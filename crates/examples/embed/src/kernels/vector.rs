//! What the kernels share: walking a row by vectors, and the exponential.
//!
//! Everything here is inlined, closures included, since only code inside the function that pulp
//! dispatches to is compiled for the CPU's own instructions.

use std::f32::consts::LOG2_E;

use pulp::Simd;

/// Replaces each vector of `row` with `f` of it and of the same part of each of `others`.
#[inline(always)]
pub fn update<S: Simd, const N: usize>(
    simd: S,
    row: &mut [f32],
    others: [&[f32]; N],
    f: impl Fn(S::f32s, [S::f32s; N]) -> S::f32s,
) {
    let length = row.len();
    let (body, tail) = S::as_mut_simd_f32s(row);
    let mut operands = [simd.splat_f32s(0.0); N];
    for (index, vector) in body.iter_mut().enumerate() {
        for (operand, other) in operands.iter_mut().zip(others) {
            *operand = S::as_simd_f32s(other).0[index];
        }
        *vector = f(*vector, operands);
    }
    if !tail.is_empty() {
        for (operand, other) in operands.iter_mut().zip(others) {
            *operand = simd.partial_load_f32s(&other[length - tail.len()..length]);
        }
        simd.partial_store_f32s(tail, f(simd.partial_load_f32s(tail), operands));
    }
}

/// Folds `row` lane by lane. Lanes past its end keep what they had.
#[inline(always)]
pub fn fold<S: Simd>(
    simd: S,
    row: &[f32],
    start: f32,
    f: impl Fn(S::f32s, S::f32s) -> S::f32s,
) -> S::f32s {
    let (body, tail) = S::as_simd_f32s(row);
    let mut folded = simd.splat_f32s(start);
    for &vector in body {
        folded = f(folded, vector);
    }
    if tail.is_empty() {
        return folded;
    }
    let inside = simd.mask_between_m32s(0, tail.len() as u32).mask();
    simd.select_f32s(inside, f(folded, simd.partial_load_f32s(tail)), folded)
}

#[inline(always)]
pub fn sum<S: Simd>(simd: S, row: &[f32]) -> f32 {
    let sums = fold(
        simd,
        row,
        0.0,
        #[inline(always)]
        |sums, x| simd.add_f32s(sums, x),
    );
    simd.reduce_sum_f32s(sums)
}

/// The polynomial with these coefficients, the highest power first.
#[inline(always)]
pub fn polynomial<S: Simd, const N: usize>(simd: S, x: S::f32s, coefficients: [f32; N]) -> S::f32s {
    let mut value = simd.splat_f32s(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        value = simd.mul_add_e_f32s(value, x, simd.splat_f32s(coefficient));
    }
    value
}

/// `e^x` within a few units in the last place, with `x` clamped to ±60. The clamp keeps later
/// products clear of subnormal numbers, which some CPUs take a hundred times longer over.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    const LIMIT: f32 = 60.0;
    // Adding this rounds to an integer, and leaves it in the low bits as a biased exponent.
    const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
    // ln 2 in two parts. The first is short enough for its multiples to be exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];
    const TAYLOR: [f32; 7] = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];

    let x = simd.min_f32s(simd.splat_f32s(LIMIT), simd.max_f32s(simd.splat_f32s(-LIMIT), x));
    let rounded = simd.mul_add_e_f32s(x, simd.splat_f32s(LOG2_E), simd.splat_f32s(ROUNDER));
    let power = simd.sub_f32s(rounded, simd.splat_f32s(ROUNDER));
    let rest = simd.mul_add_e_f32s(power, simd.splat_f32s(-LN_2[0]), x);
    let rest = simd.mul_add_e_f32s(power, simd.splat_f32s(-LN_2[1]), rest);
    let bits = simd.wrapping_dyn_shl_u32s(simd.transmute_u32s_f32s(rounded), simd.splat_u32s(23));
    simd.mul_f32s(polynomial(simd, rest, TAYLOR), simd.transmute_f32s_u32s(bits))
}
