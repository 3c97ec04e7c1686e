//! Elementary functions, for `f32` in a form that vectorises.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};

use num_traits::Float;

use crate::Ordered;
use crate::pack::{self, Pack};

/// `f32` or `f64`.
pub trait Real: Ordered + Float {
    /// The nearest to `value`.
    #[inline(always)]
    fn of(value: f64) -> Self {
        Self::from_f64(value)
    }

    /// `exp`, within 2 ulps.
    fn exponential(self) -> Self;

    /// Replaces each value by `exp((value - largest) · scale)`, and returns their sum. The scale is
    /// normal and positive. A result that would be subnormal may be zero.
    #[inline(always)]
    fn decay(values: &mut [Self], largest: Self, scale: Self) -> Self {
        values.iter_mut().for_each(|it| *it = ((*it - largest) * scale).exp());
        crate::reduction::of_row(crate::reduction::Sum, values, |it| it)
    }

    /// `exp_m1`, within 2 ulps.
    fn exponential_m1(self) -> Self;

    /// `ln`, within 2 ulps.
    fn logarithm(self) -> Self;

    /// `ln_1p`, within 2 ulps.
    fn logarithm_1p(self) -> Self;

    /// `tanh`, within 2 ulps.
    fn hyperbolic_tangent(self) -> Self;

    /// `erf`, within 2 ulps.
    fn error_function(self) -> Self;

    /// The logistic function, within 4 ulps.
    #[inline(always)]
    fn sigmoid(self) -> Self {
        let small = (-self.abs()).exponential();
        (if self < Self::ZERO { small } else { Self::ONE }) / (Self::ONE + small)
    }
}

impl Real for f64 {
    fn exponential(self) -> Self {
        self.exp()
    }

    fn exponential_m1(self) -> Self {
        self.exp_m1()
    }

    fn logarithm(self) -> Self {
        self.ln()
    }

    fn logarithm_1p(self) -> Self {
        self.ln_1p()
    }

    fn hyperbolic_tangent(self) -> Self {
        self.tanh()
    }

    fn error_function(self) -> Self {
        libm::erf(self)
    }
}

/// The coefficients go from the highest power down. Each list here is a minimax fit.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[0];
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// The smaller one, or `x` if that is a NaN.
#[inline(always)]
fn at_most(x: f32, limit: f32) -> f32 {
    if x > limit { limit } else { x }
}

impl Real for f32 {
    #[inline(always)]
    fn exponential(self) -> Self {
        pack::exponential(Pack([self])).0[0]
    }

    #[inline(always)]
    fn decay(values: &mut [Self], largest: Self, scale: Self) -> Self {
        pack::decay(values, largest, scale)
    }

    #[inline(always)]
    fn exponential_m1(self) -> Self {
        const NEAR: [f32; 7] = [
            0.000_024_780_782,
            0.000_201_005_65,
            0.001_389_048_5,
            0.008_332_602,
            0.041_666_62,
            0.166_666_73,
            0.5,
        ];
        let near = (self * self).mul_add(polynomial(self, NEAR), self).copysign(self);
        let far = self.exponential() - 1.0;
        if self.abs() < 0.7 { near } else { far }
    }

    #[inline(always)]
    fn logarithm(self) -> Self {
        // From √½ to √2.
        const NEAR_ONE: [f32; 9] = [
            -0.076_218_56,
            0.129_044_94,
            -0.132_429_85,
            0.141_818_14,
            -0.166_090_82,
            0.200_019_75,
            -0.250_015_83,
            0.333_333_25,
            -0.499_999_88,
        ];
        let is_subnormal = self < f32::MIN_POSITIVE;
        let bits = (self * if is_subnormal { (1 << 23) as f32 } else { 1.0 }).to_bits() as i32;
        let power = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits() as i32) >> 23;
        let x = f32::from_bits(bits.wrapping_sub(power << 23) as u32) - 1.0;
        let power = power as f32 - if is_subnormal { 23.0 } else { 0.0 };
        let usual = power.mul_add(LN_2, (x * x).mul_add(polynomial(x, NEAR_ONE), x));
        let low = if self == 0.0 { f32::NEG_INFINITY } else { f32::NAN };
        let positive = if self == f32::INFINITY { self } else { usual };
        if self > 0.0 { positive } else { low }
    }

    #[inline(always)]
    fn logarithm_1p(self) -> Self {
        let sum = 1.0 + self;
        // What the sum has lost, times the slope.
        let rest = (self - (sum - 1.0)) / sum;
        (sum.logarithm() + if rest.is_nan() { 0.0 } else { rest }).copysign(self)
    }

    #[inline(always)]
    fn hyperbolic_tangent(self) -> Self {
        const NEAR: [f32; 5] =
            [-0.005_721_62, 0.020_655_21, -0.053_745_14, 0.133_315_15, -0.333_332_84];
        let (size, square) = (self.abs(), self * self);
        let near = (size * square).mul_add(polynomial(square, NEAR), size);
        let far = 1.0 - 2.0 / ((2.0 * at_most(size, 10.0)).exponential() + 1.0);
        (if size < 0.625 { near } else { far }).copysign(self)
    }

    #[inline(always)]
    fn error_function(self) -> Self {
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
        let size = at_most(self.abs(), 4.0);
        let near = size.mul_add(polynomial(size * size, NEAR), size);
        let far = 1.0 - polynomial(size - 1.0, FAR).exponential();
        (if size < 1.0 { near } else { far }).copysign(self)
    }
}

#[cfg(test)]
mod tests {
    use super::Real;

    fn worst_ulps(step: usize, ours: fn(f32) -> f32, exact: fn(f64) -> f64) -> u32 {
        let special =
            [0.0, -0.0, 1.0, -1.0, f32::INFINITY, f32::NEG_INFINITY, 88.72, 88.73, -103.9];
        let all = (0..=u32::MAX).step_by(step).map(f32::from_bits).chain(special);
        let error = |x: f32| match (ours(x), exact(x.into()) as f32) {
            (found, wanted) if found.is_nan() && wanted.is_nan() => 0,
            (found, wanted) => found.to_bits().abs_diff(wanted.to_bits()),
        };
        all.map(error).max().unwrap()
    }

    fn check_bounds(step: usize) {
        let found = [
            worst_ulps(step, Real::exponential, f64::exp),
            worst_ulps(step, Real::exponential_m1, f64::exp_m1),
            worst_ulps(step, Real::logarithm, f64::ln),
            worst_ulps(step, Real::logarithm_1p, f64::ln_1p),
            worst_ulps(step, Real::hyperbolic_tangent, f64::tanh),
            worst_ulps(step, Real::error_function, libm::erf),
            worst_ulps(step, Real::sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
        ];
        assert!(
            found.iter().zip([2, 2, 2, 2, 2, 2, 4]).all(|(&ulps, bound)| ulps <= bound),
            "{found:?}"
        );
    }

    #[test]
    fn each_function_keeps_its_bound_across_the_range() {
        check_bounds(10_007);
    }

    #[test]
    #[ignore = "takes minutes, even with --release"]
    fn each_function_keeps_its_bound_for_every_float() {
        check_bounds(1);
    }
}
