//! The functions that models spend their time in, on several vectors of `f32` at once.
//!
//! Each is a long chain of steps that wait for each other. A CPU looks too little ahead to overlap
//! two such chains, so here every step is taken for a whole pack before the next.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};
use std::mem::MaybeUninit;

use crate::function::{Function, Tile};
use crate::vector::{halve, keep_turns_apart, vectorized};

/// Adding this leaves the nearest integer in the last bits, with the bias of an exponent.
const ROUNDER: f32 = 12_582_912.0 + 127.0;

#[derive(Clone, Copy)]
pub(crate) struct Pack<const N: usize>(pub [f32; N]);

/// Applies an expression to each element of some packs.
macro_rules! each {
    ($($pack:ident),+ => $value:expr) => {{
        let mut result = [0.0; N];
        for lane in 0..N {
            $(let $pack = $pack.0[lane];)+
            result[lane] = $value;
        }
        Pack(result)
    }};
}

/// `x`, or the limit that it is beyond. A NaN stays.
#[inline(always)]
pub(crate) fn within(x: f32, low: f32, high: f32) -> f32 {
    let x = if x < low { low } else { x };
    if x > high { high } else { x }
}

/// The coefficients go from the highest power down. Each list here is a minimax fit.
#[inline(always)]
pub(crate) fn polynomial<const N: usize, const M: usize>(
    x: Pack<N>,
    coefficients: [f32; M],
) -> Pack<N> {
    let mut sum = Pack([coefficients[0]; N]);
    for &coefficient in &coefficients[1..] {
        sum = each!(sum, x => sum.mul_add(x, coefficient));
    }
    sum
}

/// `2^(x · factor)`, for an exponent from -127, which gives zero, to 128, which gives infinity.
#[inline(always)]
fn power_of_two<const N: usize>(x: Pack<N>, factor: f32) -> Pack<N> {
    #[allow(clippy::approx_constant, reason = "the fit moves it off `LN_2`")]
    const SERIES: [f32; 6] =
        [0.001_326_473_9, 0.009_671_517, 0.055_507_336, 0.240_222_42, 0.693_147, 1.];
    let rounded = each!(x => x.mul_add(factor, ROUNDER));
    let near_one = polynomial(each!(x, rounded => x.mul_add(factor, ROUNDER - rounded)), SERIES);
    each!(near_one, rounded => near_one * f32::from_bits(rounded.to_bits() << 23))
}

/// `x` times the logistic function of `gate`.
#[inline(always)]
fn gated<const N: usize>(x: Pack<N>, gate: Pack<N>) -> Pack<N> {
    let odds = power_of_two(each!(gate => within(gate, -88.7, 80.0)), -LOG2_E);
    each!(x, odds => x / (1.0 + odds))
}

#[inline(always)]
fn silu<const N: usize>(x: Pack<N>) -> Pack<N> {
    gated(x, x)
}

#[inline(always)]
fn gelu_by_tanh<const N: usize>(x: Pack<N>) -> Pack<N> {
    const SLOPE: f32 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    gated(x, each!(x => x * (x * x).mul_add(0.044715 * SLOPE, SLOPE)))
}

#[inline(always)]
fn gelu<const N: usize>(x: Pack<N>) -> Pack<N> {
    // The binary logarithm of the normal distribution's tail. It goes on falling beyond the fit.
    const TAIL: [f32; 9] = [
        -9.968_707e-7,
        1.741_373_9e-5,
        -8.474_483e-5,
        -0.000_368_334_96,
        0.007_339_542_3,
        -0.052_663_606,
        -0.459_162_56,
        -1.151_109_2,
        -1.,
    ];
    // The compiler would join both polynomials into one chain for each vector, too long to overlap.
    let log = std::hint::black_box(polynomial(each!(x => x.abs()), TAIL));
    let tail = power_of_two(each!(log => if log < -127.0 { -127.0 } else { log }), 1.0);
    each!(x, tail => x * if x > 0.0 { 1.0 - tail } else { tail })
}

#[inline(always)]
pub(crate) fn sigmoid<const N: usize>(x: Pack<N>) -> Pack<N> {
    let small = exponential(each!(x => -x.abs()));
    each!(x, small => (if x < 0.0 { small } else { 1.0 }) / (1.0 + small))
}

#[inline(always)]
pub(crate) fn hyperbolic_tangent<const N: usize>(x: Pack<N>) -> Pack<N> {
    const NEAR: [f32; 5] =
        [-0.005_721_62, 0.020_655_21, -0.053_745_14, 0.133_315_15, -0.333_332_84];
    let growth = power_of_two(each!(x => within(x.abs(), 0.0, 10.0)), 2.0 * LOG2_E);
    let series = polynomial(each!(x => x * x), NEAR);
    each!(x, growth, series => {
        let (near, far) = ((x.abs() * (x * x)).mul_add(series, x.abs()), 1.0 - 2.0 / (growth + 1.0));
        (if x.abs() < 0.625 { near } else { far }).copysign(x)
    })
}

#[inline(always)]
pub(crate) fn error_function<const N: usize>(x: Pack<N>) -> Pack<N> {
    const NEAR: [f32; 7] = [
        7.889_115e-5,
        -0.000_802_084,
        0.005_189_535,
        -0.026_854_444,
        0.112_836,
        -0.376_126_26,
        0.128_379_17,
    ];
    // The logarithm of `erfc`, from 1 to 4.
    const FAR: [f32; 7] = [
        0.000_133_161_32,
        -0.001_602_842_6,
        0.009_567_05,
        -0.041_304_12,
        -0.843_167_1,
        -2.638_962_7,
        -1.849_605_6,
    ];
    let size = each!(x => within(x.abs(), 0.0, 4.0));
    let tail = power_of_two(polynomial(each!(size => size - 1.0), FAR), LOG2_E);
    let series = polynomial(each!(size => size * size), NEAR);
    each!(x, size, series, tail => (if size < 1.0 { size.mul_add(series, size) } else { 1.0 - tail }).copysign(x))
}

/// Applies `$function` to the first operand, in packs as large as fit.
macro_rules! tile {
    ($function:path) => {
        |out: &mut [MaybeUninit<f32>], operands: &[&[f32]]| {
            let (mut values, mut out) = (&operands[0][..out.len()], out);
            vectorized!({
                tile!($function, 64, values, out);
                tile!($function, 8, values, out);
                tile!($function, 1, values, out);
                _ = (values, out);
            })
        }
    };
    ($function:path, $size:literal, $values:ident, $out:ident) => {
        let (packs, rest) = $values.as_chunks::<$size>();
        let (places, others) = $out.as_chunks_mut::<$size>();
        for (place, &pack) in places.iter_mut().zip(packs) {
            keep_turns_apart();
            let results = $function(Pack(pack)).0;
            for lane in 0..$size {
                place[lane].write(results[lane]);
            }
        }
        ($values, $out) = (rest, others);
    };
}

/// The loop of a function of `f32`, from here if it has one here.
pub(crate) fn tile_of(function: Function) -> Option<Tile<f32>> {
    match function {
        Function::Silu => Some(tile!(silu)),
        Function::Gelu => Some(tile!(gelu)),
        Function::GeluTanh => Some(tile!(gelu_by_tanh)),
        Function::Exp => Some(tile!(exponential)),
        Function::Sigmoid => Some(tile!(sigmoid)),
        Function::Tanh => Some(tile!(hyperbolic_tangent)),
        Function::Erf => Some(tile!(error_function)),
        Function::Sin => Some(crate::sine::tile::<false>),
        Function::Cos => Some(crate::sine::tile::<true>),
        _ => crate::function::real(function),
    }
}

/// `exp`, to its last digits and with subnormal results.
#[inline(always)]
pub(crate) fn exponential<const N: usize>(x: Pack<N>) -> Pack<N> {
    // The first part has so few bits that its products with the integers here are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    const SERIES: [f32; 7] =
        [0.001_395_050_3, 0.008_368_902, 0.041_666_206, 0.166_665_18, 0.5, 1., 1.];
    // At the lower end the first half of the power is zero, so no slow subnormal number arises.
    let x = each!(x => if x > 89.0 { 89.0 } else { x });
    let x = each!(x => std::hint::select_unpredictable(x < -104.0, -176.0, x));
    let rounded = each!(x => x.mul_add(LOG2_E, ROUNDER + 127.0));
    let whole = each!(rounded => rounded - (ROUNDER + 127.0));
    let near_one =
        polynomial(each!(x, whole => whole.mul_add(-LN_2[1], whole.mul_add(-LN_2[0], x))), SERIES);
    each!(near_one, rounded => {
        let halves = [rounded.to_bits() >> 1, rounded.to_bits().wrapping_sub(rounded.to_bits() >> 1)];
        near_one * f32::from_bits(halves[0] << 23) * f32::from_bits(halves[1] << 23)
    })
}

/// As [`Real::decay`](crate::Real::decay).
#[inline(always)]
pub(crate) fn decay(values: &mut [f32], largest: f32, scale: f32) -> f32 {
    #[inline(always)]
    fn in_packs<const N: usize>(
        values: &mut [f32],
        largest: f32,
        factor: f32,
    ) -> (Pack<N>, &mut [f32]) {
        let (mut sums, lowest, (packs, rest)) =
            (Pack([0.0; N]), -127.0 / factor, values.as_chunks_mut::<N>());
        for pack in packs {
            let x = Pack(*pack);
            let power = power_of_two(
                each!(x => if x - largest < lowest { lowest } else { x - largest }),
                factor,
            );
            (*pack, sums) = (power.0, each!(sums, power => sums + power));
        }
        (sums, rest)
    }
    let (factor, mut total) = (scale * LOG2_E, 0.0);
    for block in values.chunks_mut(1 << 11) {
        // A last pack that overlaps the others is quicker than a few values alone.
        let (end, odd) = (block.last_chunk::<8>().copied(), block.len() % 8);
        let (Pack(wide), rest) = in_packs::<32>(block, largest, factor);
        let (Pack(narrow), rest) = in_packs::<8>(rest, largest, factor);
        let (mut sums, mut single) = ([0.0; 16], 0.0);
        (0..16).for_each(|lane| sums[lane] = wide[lane] + wide[lane + 16]);
        (0..8).for_each(|lane| sums[lane] += narrow[lane]);
        match end.filter(|_| odd > 0) {
            Some(mut end) => {
                in_packs::<8>(&mut end, largest, factor);
                (0..8).for_each(|lane| {
                    sums[8 + lane] += if lane + odd >= 8 { end[lane] } else { 0.0 }
                });
                block.last_chunk_mut().into_iter().for_each(|last| *last = end);
            }
            None => single = in_packs::<1>(rest, largest, factor).0.0[0],
        }
        total += halve(sums, |a, b| a + b) + single;
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An activation's error counts against its argument, as that of PyTorch's formula does.
    fn check_bounds(step: usize) {
        type Exact = fn(f64) -> f64;
        let exact: [(_, Exact); 3] = [
            (Function::Silu, |x| x / (1.0 + (-x).exp())),
            (Function::Gelu, |x| x * libm::erfc(-x / 2f64.sqrt()) / 2.0),
            (Function::GeluTanh, |x| {
                x * (1.0
                    + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
                    / 2.0
            }),
        ];
        for (function, exact) in exact {
            for start in (0..=u32::MAX).step_by(43 * step) {
                let values: [_; 43] = std::array::from_fn(|it| {
                    f32::from_bits(start.wrapping_add((it * step) as u32))
                });
                let mut found = [MaybeUninit::uninit(); 43];
                tile_of(function).unwrap()(&mut found, &[&values]);
                // SAFETY: a tile fills its slice.
                let found = found.map(|it| unsafe { it.assume_init() });
                for (x, found) in values.into_iter().zip(found) {
                    let ulps = (f64::from(found) - exact(x.into())).abs()
                        / f64::from(x.abs() - x.abs().next_down());
                    assert!(
                        if x.is_finite() { ulps <= 4.0 } else { found == x || found.is_nan() },
                        "{function:?}({x}) is {found}"
                    );
                }
            }
        }
    }

    #[test]
    fn each_activation_keeps_its_bound_across_the_range() {
        check_bounds(20_011);
    }

    #[test]
    #[ignore = "takes minutes, even with --release"]
    fn each_activation_keeps_its_bound_for_every_float() {
        check_bounds(1);
    }
}
