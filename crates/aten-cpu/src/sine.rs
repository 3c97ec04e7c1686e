//! The sine and cosine of `f32`, in a form that vectorises. They are within 1 ulp.

use std::f64::consts::{FRAC_1_PI, PI};
use std::mem::MaybeUninit;

use crate::vector::vectorized;

/// Beyond this, taking off the multiples of π needs more digits than two doubles have.
const LARGEST: f32 = 1e9;

/// Of an angle up to [`LARGEST`].
#[inline(always)]
fn wave<const IS_COSINE: bool>(angle: f32) -> f32 {
    // Adding this leaves the nearest integer in the last bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    const REST_OF_PI: f64 = 1.224_646_799_147_353_2e-16;
    const FACTORIALS: [f64; 7] = [6227020800., -39916800., 362880., -5040., 120., -6., 1.];
    let (angle, lead) = (f64::from(angle), if IS_COSINE { 0.5 } else { 0.0 });
    let rounded = angle.mul_add(FRAC_1_PI, lead) + ROUNDER;
    let half_turns = rounded - ROUNDER - lead;
    let rest = half_turns.mul_add(-REST_OF_PI, half_turns.mul_add(-PI, angle));
    let mut series = 0f64;
    for factorial in FACTORIALS {
        series = series.mul_add(rest * rest, factorial.recip());
    }
    f64::from_bits((rest * series).to_bits() ^ (rounded.to_bits() << 63)) as f32
}

/// A [`Tile`](crate::function::Tile).
pub(crate) fn tile<const IS_COSINE: bool>(out: &mut [MaybeUninit<f32>], operands: &[&[f32]]) {
    let (angles, mut has_large) = (&operands[0][..out.len()], false);
    vectorized!({
        let mut any = false;
        for (out, &angle) in out.iter_mut().zip(angles) {
            out.write(wave::<IS_COSINE>(angle));
            any |= angle.abs() > LARGEST;
        }
        has_large = any;
    });
    if has_large {
        for (out, angle) in out.iter_mut().zip(angles).filter(|it| it.1.abs() > LARGEST) {
            out.write(if IS_COSINE { angle.cos() } else { angle.sin() });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found<const IS_COSINE: bool>(angle: f32) -> f32 {
        let mut out = [MaybeUninit::uninit(); 2];
        tile::<IS_COSINE>(&mut out, &[&[angle, 1.0]]);
        // SAFETY: a tile fills its slice.
        unsafe { out[0].assume_init() }
    }

    fn check_bounds(step: usize) {
        let zeros = (1..999).map(|it| (f64::from(it * it) * PI / 2.0) as f32);
        let special = [-0.0, f32::INFINITY, f32::NEG_INFINITY, LARGEST].into_iter().chain(zeros);
        for angle in (0..=u32::MAX).step_by(step).map(f32::from_bits).chain(special) {
            let (sine, cosine) = f64::from(angle).sin_cos();
            for (found, wanted) in [(found::<false>(angle), sine), (found::<true>(angle), cosine)] {
                let ulps = found.to_bits().abs_diff((wanted as f32).to_bits());
                assert!(ulps <= 1 || found.is_nan() && wanted.is_nan(), "{angle} gives {found}");
            }
        }
    }

    #[test]
    fn both_keep_their_bound_across_the_range() {
        check_bounds(20_011);
        assert_eq!(found::<true>(0.0), 1.0);
    }

    #[test]
    #[ignore = "takes minutes, even with --release"]
    fn both_keep_their_bound_for_every_float() {
        check_bounds(1);
    }
}
