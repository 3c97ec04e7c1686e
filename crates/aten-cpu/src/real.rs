//! Elementary functions, for `f32` in a form that vectorises.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};

use num_traits::Float;

use crate::Ordered;
use crate::pack::{self, Pack, polynomial};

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
    fn sigmoid(self) -> Self;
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

    fn sigmoid(self) -> Self {
        let small = (-self.abs()).exp();
        (if self < 0.0 { small } else { 1.0 }) / (1.0 + small)
    }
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
        let near = (self * self).mul_add(polynomial(Pack([self]), NEAR).0[0], self).copysign(self);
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
        let usual = power.mul_add(LN_2, (x * x).mul_add(polynomial(Pack([x]), NEAR_ONE).0[0], x));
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
        pack::hyperbolic_tangent(Pack([self])).0[0]
    }

    #[inline(always)]
    fn error_function(self) -> Self {
        pack::error_function(Pack([self])).0[0]
    }

    #[inline(always)]
    fn sigmoid(self) -> Self {
        pack::sigmoid(Pack([self])).0[0]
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
