//! The formulas of pointwise functions that are too long for their rows.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use c10_core::Complex64;

use crate::{Lane, Ordered, Real};

#[inline(always)]
pub fn truth<T: Lane>(is_true: bool) -> T {
    if is_true { T::ONE } else { T::ZERO }
}

#[inline(always)]
pub fn in_f64<T: Real>(value: T, function: impl Fn(f64) -> f64) -> T {
    T::of(function(value.cast()))
}

#[inline(always)]
pub fn hard_sigmoid<T: Real>(value: T) -> T {
    (value + T::of(3.0)).larger(T::ZERO).smaller(T::of(6.0)) / T::of(6.0)
}

/// Turns the rest of a truncating division into one with the divisor's sign.
#[inline(always)]
pub fn signed_like<T: Ordered>(rest: T, divisor: T) -> T {
    if rest != T::ZERO && (rest < T::ZERO) != (divisor < T::ZERO) {
        rest.plus(divisor)
    } else {
        rest
    }
}

/// As Python divides: the result agrees with the remainder even where `a / b` rounds to a whole
/// number.
pub fn floor_div<T: Real>(a: T, b: T) -> T {
    let rest = a % b;
    let quotient = (a - rest) / b - truth(rest != T::ZERO && (rest < T::ZERO) != (b < T::ZERO));
    match quotient {
        _ if b == T::ZERO => a / b,
        _ if quotient == T::ZERO => T::ZERO.copysign(a / b),
        _ => quotient.round(),
    }
}

pub fn integer_power(mut base: i64, exponent: i64) -> i64 {
    if exponent < 0 && base.unsigned_abs() != 1 {
        return 0;
    }
    let (mut result, mut left) = (1, exponent.unsigned_abs());
    while left > 0 {
        result = result.times(if left % 2 == 1 { base } else { 1 });
        (base, left) = (base.times(base), left / 2);
    }
    result
}

pub fn complex_power(base: Complex64, exponent: Complex64) -> Complex64 {
    if exponent == Complex64::ZERO { Complex64::ONE } else { base.powc(exponent) }
}

pub fn common_divisor(a: i64, b: i64) -> i64 {
    let (mut a, mut b) = (a.unsigned_abs(), b.unsigned_abs());
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a as i64
}

#[inline(always)]
pub fn log_add_exp<T: Real>(a: T, b: T) -> T {
    if a.is_infinite() && a == b {
        a
    } else {
        a.larger(b) + (-(a - b).abs()).exponential().logarithm_1p()
    }
}

#[inline(always)]
pub fn logit<T: Real>(share: T) -> T {
    (share / (T::ONE - share)).logarithm()
}

/// Winitzki's approximation, and then Newton's method. In the tails that works on `erfc`, which
/// still has digits there.
pub fn inverse_erf(value: f64) -> f64 {
    let size = value.abs();
    if size >= 1.0 {
        return if size == 1.0 { f64::INFINITY.copysign(value) } else { f64::NAN };
    }
    let log = (-size * size).ln_1p();
    let half = 2.0 / (PI * 0.147) + log / 2.0;
    let mut x = ((half * half - log / 0.147).sqrt() - half).max(0.0).sqrt();
    for _ in 0..5 {
        let excess = if size < 0.5 { libm::erf(x) - size } else { 1.0 - size - libm::erfc(x) };
        x -= excess / (FRAC_2_SQRT_PI * (-x * x).exp());
    }
    x.copysign(value)
}

/// The product with `sign · i`. It keeps signed zeros, which choose the side of a branch cut.
pub fn times_i(z: Complex64, sign: f64) -> Complex64 {
    Complex64::new(-sign * z.im, sign * z.re)
}

pub fn complex_exp_m1(z: Complex64) -> Complex64 {
    let half_sine = (z.im / 2.0).sin();
    Complex64::new(
        z.re.exp_m1() * z.im.cos() - 2.0 * half_sine * half_sine,
        z.re.exp() * z.im.sin(),
    )
}

pub fn complex_ln_1p(z: Complex64) -> Complex64 {
    let shifted = Complex64::new(1.0 + z.re, z.im);
    match z.norm() < 0.5 {
        true => Complex64::new((z.re * (2.0 + z.re) + z.im * z.im).ln_1p() / 2.0, shifted.arg()),
        false => shifted.ln(),
    }
}

pub fn complex_tanh(z: Complex64) -> Complex64 {
    // Beyond this the usual quotient is one of infinities.
    if z.re.abs() > 300.0 { z.re.signum().into() } else { z.tanh() }
}

pub fn complex_atanh(z: Complex64) -> Complex64 {
    (complex_ln_1p(z) - complex_ln_1p(-z)) / 2.0
}

/// The roots of `1 - z` and `1 + z`, from which Kahan's formulas start.
fn roots_beside_one(z: Complex64) -> [Complex64; 2] {
    [Complex64::new(1.0 - z.re, -z.im).sqrt(), Complex64::new(1.0 + z.re, z.im).sqrt()]
}

pub fn complex_asin(z: Complex64) -> Complex64 {
    let [minus, plus] = roots_beside_one(z);
    Complex64::new(z.re.atan2((minus * plus).re), (minus.conj() * plus).im.asinh())
}

pub fn complex_acos(z: Complex64) -> Complex64 {
    let [minus, plus] = roots_beside_one(z);
    Complex64::new(2.0 * minus.re.atan2(plus.re), (plus.conj() * minus).im.asinh())
}

pub fn complex_log_add_exp(a: Complex64, b: Complex64) -> Complex64 {
    let (small, large) = if a.re < b.re { (a, b) } else { (b, a) };
    if small.re == f64::NEG_INFINITY { large } else { large + complex_ln_1p((small - large).exp()) }
}
