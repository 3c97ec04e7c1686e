//! Functions of one number.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use aten_cpu::Function::*;
use c10_core::{Result, ScalarType, ensure};

use super::common::{binary, check_float, floating, is_exact, unary, wide};
use crate::Tensor;
use crate::declare::operators;
use crate::execute::Pointwise;

operators! {
    //! # Functions of each element
    //!
    //! Those that give fractions take integers as `Float`.
    //!
    //! ```
    //! # use aten_native::*;
    //! let x = Tensor::from_vec(vec![1i64, 16], [2])?;
    //! assert_eq!(x.sqrt()?.log2()?.to_vec::<f32>()?, [0., 2.]);
    //! # Ok::<(), Error>(())
    //! ```

    /// The distance from zero.
    "abs absolute" updating abs(x: Tensor) -> Pointwise { unary(Abs, x)?.not_for_bool()?.real() }
    /// The negative.
    "neg negative" updating neg(x: Tensor) -> Pointwise { unary(Neg, x)?.not_for_bool() }
    /// The number divided by its distance from zero, or 0.
    "sgn" updating sgn(x: Tensor) -> Pointwise { unary(Sign, x) }
    /// Rounds down.
    "floor" updating floor(x: Tensor) -> Pointwise { unary(Floor, x)?.not_for_bool() }
    /// Rounds up.
    "ceil" updating ceil(x: Tensor) -> Pointwise { unary(Ceil, x)?.not_for_bool() }
    /// Rounds toward zero.
    "trunc fix" updating trunc(x: Tensor) -> Pointwise { unary(Trunc, x)?.not_for_bool() }
    /// Rounds to the nearest integer, and a tie to the even one.
    "round" updating round(x: Tensor) -> Pointwise { unary(Round, x)?.not_for_bool() }
    /// What rounding toward zero drops.
    "frac" updating frac(x: Tensor) -> Pointwise { unary(Frac, x) }
    /// The square.
    "square" updating square(x: Tensor) -> Pointwise { square(x) }
    /// One over it.
    "reciprocal" updating reciprocal(x: Tensor) -> Pointwise { unary(Reciprocal, x)?.floating() }
    /// The square root.
    "sqrt" updating sqrt(x: Tensor) -> Pointwise { unary(Sqrt, x)?.floating() }
    /// One over the square root.
    "rsqrt" updating rsqrt(x: Tensor) -> Pointwise { unary(Rsqrt, x)?.floating() }
    /// The exponential.
    "exp" updating exp(x: Tensor) -> Pointwise { unary(Exp, x)?.floating() }
    /// Two to this power.
    "exp2 special_exp2" updating exp2(x: Tensor) -> Pointwise { unary(Exp2, x)?.floating() }
    /// `exp(x) - 1`, accurate near zero.
    "expm1 special_expm1" updating expm1(x: Tensor) -> Pointwise { unary(Expm1, x)?.floating() }
    /// The natural logarithm.
    "log" updating log(x: Tensor) -> Pointwise { unary(Log, x)?.floating() }
    /// The logarithm to base 2.
    "log2" updating log2(x: Tensor) -> Pointwise { unary(Log2, x)?.floating() }
    /// The logarithm to base 10.
    "log10" updating log10(x: Tensor) -> Pointwise { unary(Log10, x)?.floating() }
    /// `log(1 + x)`, accurate near zero.
    "log1p special_log1p" updating log1p(x: Tensor) -> Pointwise { unary(Log1p, x)?.floating() }
    /// The sine.
    "sin" updating sin(x: Tensor) -> Pointwise { unary(Sin, x)?.floating() }
    /// The cosine.
    "cos" updating cos(x: Tensor) -> Pointwise { unary(Cos, x)?.floating() }
    /// The tangent.
    "tan" updating tan(x: Tensor) -> Pointwise { unary(Tan, x)?.floating() }
    /// `sin(πx) / πx`.
    "sinc special_sinc" updating sinc(x: Tensor) -> Pointwise { unary(Sinc, x)?.floating() }
    /// The inverse sine.
    "asin arcsin" updating asin(x: Tensor) -> Pointwise { unary(Asin, x)?.floating() }
    /// The inverse cosine.
    "acos arccos" updating acos(x: Tensor) -> Pointwise { unary(Acos, x)?.floating() }
    /// The inverse tangent.
    "atan arctan" updating atan(x: Tensor) -> Pointwise { unary(Atan, x)?.floating() }
    /// The hyperbolic sine.
    "sinh" updating sinh(x: Tensor) -> Pointwise { unary(Sinh, x)?.floating() }
    /// The hyperbolic cosine.
    "cosh" updating cosh(x: Tensor) -> Pointwise { unary(Cosh, x)?.floating() }
    /// The hyperbolic tangent.
    "tanh" updating tanh(x: Tensor) -> Pointwise { unary(Tanh, x)?.floating() }
    /// The inverse of `sinh`.
    "asinh arcsinh" updating asinh(x: Tensor) -> Pointwise { unary(Asinh, x)?.floating() }
    /// The inverse of `cosh`.
    "acosh arccosh" updating acosh(x: Tensor) -> Pointwise { unary(Acosh, x)?.floating() }
    /// The inverse of `tanh`.
    "atanh arctanh" updating atanh(x: Tensor) -> Pointwise { unary(Atanh, x)?.floating() }
    /// The error function.
    "erf special_erf" updating erf(x: Tensor) -> Pointwise { unary(Erf, x)?.floating() }
    /// `1 - erf(x)`.
    "erfc special_erfc" updating erfc(x: Tensor) -> Pointwise { unary(Erfc, x)?.floating() }
    /// The probability that a standard normal value is smaller.
    "special_ndtr" method ndtr(x: Tensor) -> Elementwise {
        wide(x)?.mul(-FRAC_1_SQRT_2)?.erfc()?.mul(0.5)?.to_dtype(floating(x.dtype()))
    }
    /// The inverse of `erf`.
    "erfinv special_erfinv" updating erfinv(x: Tensor) -> Pointwise { unary(Erfinv, x)?.floating() }
    /// The logarithm of the gamma function's magnitude.
    "lgamma special_gammaln" updating lgamma(x: Tensor) -> Pointwise {
        unary(Lgamma, x)?.floating()
    }
    /// `1 / (1 + exp(-x))`.
    "sigmoid special_expit" updating sigmoid(x: Tensor) -> Pointwise {
        unary(Sigmoid, x)?.floating()
    }
    /// The larger of it and 0.
    "relu" updating relu(x: Tensor) -> Pointwise { unary(Relu, x)?.not_for_bool() }
    /// From degrees to radians.
    "deg2rad" updating deg2rad(x: Tensor) -> Pointwise {
        binary(Mul, x, PI / 180.0)?.not_for_complex()
    }
    /// From radians to degrees.
    "rad2deg" updating rad2deg(x: Tensor) -> Pointwise {
        binary(Mul, x, 180.0 / PI)?.not_for_complex()
    }
    /// -1, 0 or 1.
    "sign" updating sign(x: Tensor) -> Pointwise {
        ensure!(!x.dtype().is_complex(), Dtype, "it is not defined for complex numbers; use `sgn`");
        unary(Sign, x)
    }
    /// The angle from the positive real axis.
    "angle" method angle(x: Tensor) -> Pointwise { unary(Angle, x)?.floating()?.real() }
    /// Rounds to a number of decimal places, which may be negative.
    "round.decimals" updating round_decimals(x: Tensor, decimals: i64) -> Pointwise {
        let scale = 10f64.powf(decimals.unsigned_abs() as f64);
        match decimals {
            0 => unary(Round, x),
            1.. => unary(RoundFine, x)?.with(scale),
            _ => unary(RoundCoarse, x)?.with(scale),
        }
    }
    /// The inverse of `sigmoid`, of values clamped to `eps..=1 - eps`.
    "logit special_logit" updating logit(x: Tensor; eps: Option<f64>) -> Pointwise {
        let low = eps.filter(|&eps| eps >= 0.0).unwrap_or(f64::NEG_INFINITY);
        unary(Logit, x)?.floating()?.with(low)?.with(1.0 - low)
    }
    /// Replaces a NaN by 0, and the infinities by the dtype's extremes.
    "nan_to_num" updating nan_to_num(
        x: Tensor; nan: Option<f64>, posinf: Option<f64>, neginf: Option<f64>
    ) -> Elementwise {
        let replace = |x: &Tensor| {
            let most = largest_float(x.dtype());
            let call = unary(NanToNum, x)?.with(nan.unwrap_or(0.0))?;
            call.with(posinf.unwrap_or(most))?.with(neginf.unwrap_or(-most))?.run()
        };
        match x.dtype() {
            dtype if is_exact(dtype) => x.deep_clone(),
            dtype if dtype.is_complex() => {
                replace(&x.deep_clone()?.view_as_real()?)?.view_as_complex()
            }
            _ => replace(x),
        }
    }
    /// A fraction from 0.5 up to 1, and the `Int` power of two that it is multiplied by.
    "frexp.Tensor" method frexp(x: Tensor) -> Two {
        check_float(x)?;
        Ok((unary(Mantissa, x)?.run()?, unary(Exponent, x)?.giving(ScalarType::Int)?.run()?))
    }
}

fn square(x: &Tensor) -> Result<Pointwise<'_>> {
    unary(Square, x)?.in_dtype(if x.dtype() == ScalarType::Bool {
        ScalarType::Long
    } else {
        x.dtype()
    })
}

fn largest_float(dtype: ScalarType) -> f64 {
    match dtype {
        ScalarType::Half => crate::f16::MAX.into(),
        ScalarType::BFloat16 => crate::bf16::MAX.into(),
        ScalarType::Double => f64::MAX,
        _ => f32::MAX.into(),
    }
}
