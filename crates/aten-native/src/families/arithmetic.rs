//! Arithmetic on the elements of several tensors.

use aten_cpu::Function::{self, *};
use c10_core::{Result, Scalar, ScalarType, bail, ensure};

use super::common::{
    binary, check_float, check_same_dtype, is_exact, is_number, real_part, refuse_any, unary,
};
use crate::Tensor;
use crate::declare::operators;
use crate::execute::{Input, Pointwise};

operators! {
    //! # Arithmetic
    //!
    //! Operands are broadcast, and their dtypes promoted. Integers wrap. `+`, `-`, `*`, `/` and `%`
    //! call these methods, and so give a `Result`.
    //!
    //! ```
    //! # use aten_native::Tensor;
    //! let x = Tensor::from_vec(vec![1i32, 2, 3], [3])?;
    //! let table = (x.unsqueeze(1)? * &x)?;
    //! table.sub_(1)?;
    //! assert_eq!((table.select(0, 2)? / 2)?.to_vec::<f32>()?, [1., 2.5, 4.]);
    //! # Ok::<(), aten_native::Error>(())
    //! ```

    /// `self + alpha · other`.
    "add.Tensor add.Scalar" updating add(x: Operand, other: Operand; alpha: Scalar) -> Pointwise {
        scaled([Add, AddScaled], x, other, alpha)
    }
    /// `self - alpha · other`.
    "sub.Tensor sub.Scalar subtract.Tensor subtract.Scalar"
    updating sub(x: Operand, other: Operand; alpha: Scalar) -> Pointwise {
        subtract(x, other, alpha)
    }
    /// `other - alpha · self`.
    "rsub.Tensor rsub.Scalar" method rsub(x: Operand, other: Operand; alpha: Scalar) -> Pointwise {
        subtract(other, x, alpha)
    }
    /// The product.
    "mul.Tensor mul.Scalar multiply.Tensor multiply.Scalar"
    updating mul(x: Operand, other: Operand) -> Pointwise { binary(Mul, x, other) }
    /// The quotient, which of integers is a float.
    "div.Tensor div.Scalar divide.Tensor divide.Scalar true_divide.Tensor true_divide.Scalar"
    updating div(x: Operand, other: Operand) -> Pointwise { binary(Div, x, other)?.floating() }
    /// The quotient, rounded by `"floor"` or `"trunc"`. An integer divisor of zero is an error.
    "div.Tensor_mode div.Scalar_mode divide.Tensor_mode divide.Scalar_mode"
    updating div_with(x: Operand, other: Operand, rounding_mode: Option<Text>) -> Elementwise {
        let quotient = binary(Div, x, other)?;
        match rounding_mode {
            None => quotient.floating()?.run(),
            Some("floor") => divide(FloorDiv, x, other)?.run(),
            // The quotient of narrow floats is rounded first, unless the divisor is one number.
            Some("trunc")
                if quotient.common().is_floating_point()
                    && other.tensor().is_some_and(|it| it.numel().ok() != Some(1)) =>
            {
                quotient.run()?.trunc()
            }
            Some("trunc") => divide(TruncDiv, x, other)?.run(),
            Some(mode) => {
                bail!(InvalidArgument, "the rounding mode is `floor` or `trunc`, not {mode:?}")
            }
        }
    }
    /// The quotient, rounded down.
    "floor_divide floor_divide.Scalar"
    updating floor_divide(x: Operand, other: Operand) -> Pointwise { divide(FloorDiv, x, other) }
    /// The rest of a division, with the sign of `other`, as Python's `%` gives it.
    "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor"
    updating remainder(x: Operand, other: Operand) -> Pointwise { divide(Remainder, x, other) }
    /// The rest of a division, with the sign of `self`.
    "fmod.Tensor fmod.Scalar" updating fmod(x: Operand, other: Operand) -> Pointwise {
        divide(Fmod, x, other)
    }
    /// The power.
    "pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar"
    updating pow(x: Operand, exponent: Operand) -> Pointwise { power(x, exponent) }
    /// The power, in `Double` or `ComplexDouble`.
    "float_power.Tensor_Tensor float_power.Tensor_Scalar float_power.Scalar"
    updating float_power(x: Operand, exponent: Operand) -> Pointwise {
        let call = binary(Pow, x, exponent)?;
        let dtype =
            if call.common().is_complex() { ScalarType::ComplexDouble } else { ScalarType::Double };
        call.in_dtype(dtype)
    }
    /// `self + value · a · b`.
    "addcmul" updating addcmul(x: Tensor, a: Tensor, b: Tensor; value: Scalar) -> Pointwise {
        Pointwise::new(AddProduct, [x, a, b].map(Into::into))?.with(value)
    }
    /// `self + value · a / b`.
    "addcdiv" updating addcdiv(x: Tensor, a: Tensor, b: Tensor; value: Scalar) -> Pointwise {
        Pointwise::new(AddQuotient, [x, a, b].map(Into::into))?.with(value)
    }
    /// The point that is `weight` of the way to `end`.
    "lerp.Tensor lerp.Scalar" updating lerp(x: Tensor, end: Tensor, weight: Operand) -> Pointwise {
        check_same_dtype(x, end)?;
        binary(Lerp, x, end)?.with(weight)
    }
    /// The larger, or a NaN.
    "maximum max.other" method maximum(x: Operand, other: Operand) -> Pointwise {
        binary(Maximum, x, other)
    }
    /// The smaller, or a NaN.
    "minimum min.other" method minimum(x: Operand, other: Operand) -> Pointwise {
        binary(Minimum, x, other)
    }
    /// The larger, ignoring a NaN.
    "fmax" method fmax(x: Operand, other: Operand) -> Pointwise { binary(Fmax, x, other) }
    /// The smaller, ignoring a NaN.
    "fmin" method fmin(x: Operand, other: Operand) -> Pointwise { binary(Fmin, x, other) }
    /// At least `min`, and then at most `max`.
    "clamp clamp.Tensor clip clip.Tensor"
    updating clamp(x: Tensor, min: Option<Operand>, max: Option<Operand>) -> Pointwise {
        match (min, max) {
            (Some(min), Some(max)) => Pointwise::new(Clamp, [x.into(), min, max]),
            (Some(min), None) => binary(Maximum, x, min),
            (None, Some(max)) => binary(Minimum, x, max),
            (None, None) => bail!(InvalidArgument, "it needs `min` or `max`"),
        }
    }
    /// At least `min`.
    "clamp_min clamp_min.Tensor" updating clamp_min(x: Tensor, min: Operand) -> Pointwise {
        binary(Maximum, x, min)
    }
    /// At most `max`.
    "clamp_max clamp_max.Tensor" updating clamp_max(x: Tensor, max: Operand) -> Pointwise {
        binary(Minimum, x, max)
    }
    /// The angle of the point `(other, self)`.
    "atan2 arctan2" updating atan2(x: Operand, other: Operand) -> Pointwise {
        binary(Atan2, x, other)?.floating()
    }
    /// The root of the sum of the squares.
    "hypot" updating hypot(x: Operand, other: Operand) -> Pointwise { binary(Hypot, x, other) }
    /// The magnitude of `self`, with the sign of `other`.
    "copysign.Tensor copysign.Scalar" updating copysign(x: Operand, other: Operand) -> Pointwise {
        binary(Copysign, x, other)?.floating()
    }
    /// `self · log(other)`, or 0 where `self` is.
    "xlogy.Tensor xlogy.Scalar_Other xlogy.Scalar_Self special_xlogy"
    updating xlogy(x: Operand, other: Operand) -> Pointwise { binary(Xlogy, x, other)?.floating() }
    /// `log(exp(self) + exp(other))`.
    "logaddexp" method logaddexp(x: Operand, other: Operand) -> Pointwise {
        binary(LogAddExp, x, other)
    }
    /// `logaddexp` to base 2.
    "logaddexp2" method logaddexp2(x: Operand, other: Operand) -> Pointwise {
        binary(LogAddExp2, x, other)
    }
    /// `self · 2^other`.
    "ldexp.Tensor" updating ldexp(x: Tensor, other: Tensor) -> Elementwise {
        match x.dtype().is_floating_point() && is_exact(other.dtype()) {
            true => unary(Ldexp, x)?.with(other)?.run(),
            false => x.mul(other.exp2()?),
        }
    }
    /// 0 below zero, 1 above it, and `values` at it.
    "heaviside" updating heaviside(x: Tensor, values: Tensor) -> Pointwise {
        check_same_dtype(x, values)?;
        binary(Heaviside, x, values)
    }
    /// The greatest common divisor.
    "gcd" updating gcd(x: Operand, other: Operand) -> Pointwise {
        binary(Gcd, x, other)?.not_for_bool()
    }
    /// The least common multiple.
    "lcm" updating lcm(x: Operand, other: Operand) -> Elementwise {
        binary(Lcm, x, other)?.run()?.abs()
    }
    /// The next float in the direction of `other`.
    "nextafter" updating nextafter(x: Tensor, other: Tensor) -> Elementwise {
        let dtype = Input::promote(&[x.into(), other.into()])?;
        next_after(&x.to_dtype(dtype)?, &other.to_dtype(dtype)?)
    }
}

fn scaled<'a>(
    [plain, scaled]: [Function; 2],
    x: Input<'a>,
    other: Input<'a>,
    alpha: Scalar,
) -> Result<Pointwise<'a>> {
    if alpha == Scalar::Int(1) {
        binary(plain, x, other)
    } else {
        binary(scaled, x, other)?.with(alpha)
    }
}

fn subtract<'a>(x: Input<'a>, other: Input<'a>, alpha: Scalar) -> Result<Pointwise<'a>> {
    let has_bool = x.dtype() == ScalarType::Bool || other.dtype() == ScalarType::Bool;
    ensure!(!has_bool, Dtype, "it is not defined for bool; use `logical_xor` or `logical_not`");
    scaled([Sub, SubScaled], x, other, alpha)
}

fn divide<'a>(function: Function, x: Input<'a>, divisor: Input<'a>) -> Result<Pointwise<'a>> {
    let call = binary(function, x, divisor)?.not_for_bool()?;
    if is_exact(call.common())
        && x.tensor().is_none_or(|x| x.sizes().is_ok_and(|it| !it.contains(&0)))
    {
        let is_zero = binary(Eq, divisor, 0)?.in_dtype(call.common())?.truth()?.run()?;
        refuse_any(&is_zero, "an integer is divided by zero")?;
    }
    Ok(call)
}

fn power<'a>(x: Input<'a>, exponent: Input<'a>) -> Result<Pointwise<'a>> {
    let general = binary(Pow, x, exponent)?;
    let (dtype, Input::Tensor(x), Input::Number(exponent)) = (general.common(), x, exponent) else {
        return general.not_for_bool();
    };
    let is_allowed = !is_exact(dtype) || real_part(exponent) >= 0.0;
    ensure!(is_allowed, InvalidArgument, "an integer has no power of {exponent}");
    let special = [(2.0, Square), (3.0, Cube), (0.5, Sqrt), (-0.5, Rsqrt), (-1.0, Reciprocal)];
    match special.into_iter().find(|&(power, _)| is_number(exponent, power)) {
        Some((_, function)) => unary(function, x)?.in_dtype(dtype),
        None => Ok(general),
    }
}

/// Floats of one sign are ordered as their bits are.
fn next_after(x: &Tensor, goal: &Tensor) -> Result<Tensor> {
    check_float(x)?;
    let bits = |x: &Tensor| {
        x.deep_clone()?.view_dtype(match x.dtype().item_size() {
            2 => ScalarType::Short,
            4 => ScalarType::Int,
            _ => ScalarType::Long,
        })
    };
    let start = Tensor::r#where(&x.eq(0)?, x.copysign(goal)?, x)?;
    let grows = x.eq(0)?.logical_or(goal.gt(x)?.eq(x.gt(0)?)?)?;
    let start = bits(&start)?;
    let next = Tensor::r#where(&grows, start.add(1)?, start.sub(1)?)?.view_dtype(x.dtype())?;
    Tensor::r#where(&x.eq(goal)?, goal, next)?
        .masked_fill(&x.isnan()?.logical_or(goal.isnan()?)?, f64::NAN)
}
