//! Comparisons, truth values and bits.

use aten_cpu::Function::*;
use c10_core::{Result, ScalarType, ensure};

use super::common::{as_tensor, binary, check_same_dtype, floating, unary};
use crate::Tensor;
use crate::declare::operators;
use crate::execute::Pointwise;

operators! {
    //! # Comparisons, truth values and bits
    //!
    //! ```
    //! # use aten_native::Tensor;
    //! let x = Tensor::from_vec(vec![-1f32, 2., f32::NAN], [3])?;
    //! let kept = Tensor::r#where(&x.gt(0)?, &x, 0)?;
    //! assert_eq!(kept.to_vec::<f32>()?, [0., 2., 0.]);
    //! # Ok::<(), aten_native::Error>(())
    //! ```

    /// Whether it is equal to `other`.
    "eq.Tensor eq.Scalar"
    updating eq(x: Operand, other: Operand) -> Pointwise { binary(Eq, x, other)?.truth() }
    /// Whether it is not equal to `other`.
    "ne.Tensor ne.Scalar not_equal.Tensor not_equal.Scalar"
    updating ne(x: Operand, other: Operand) -> Pointwise { binary(Ne, x, other)?.truth() }
    /// Whether it is less than `other`.
    "lt.Tensor lt.Scalar less.Tensor less.Scalar"
    updating lt(x: Operand, other: Operand) -> Pointwise { binary(Lt, x, other)?.truth() }
    /// Whether it is at most `other`.
    "le.Tensor le.Scalar less_equal.Tensor less_equal.Scalar"
    updating le(x: Operand, other: Operand) -> Pointwise { binary(Le, x, other)?.truth() }
    /// Whether it is greater than `other`.
    "gt.Tensor gt.Scalar greater.Tensor greater.Scalar"
    updating gt(x: Operand, other: Operand) -> Pointwise { binary(Gt, x, other)?.truth() }
    /// Whether it is at least `other`.
    "ge.Tensor ge.Scalar greater_equal.Tensor greater_equal.Scalar"
    updating ge(x: Operand, other: Operand) -> Pointwise { binary(Ge, x, other)?.truth() }
    /// Whether neither is zero.
    "logical_and" updating logical_and(x: Operand, other: Operand) -> Pointwise {
        binary(And, x, other)?.truth()
    }
    /// Whether either is not zero.
    "logical_or" updating logical_or(x: Operand, other: Operand) -> Pointwise {
        binary(Or, x, other)?.truth()
    }
    /// Whether just one is zero.
    "logical_xor" updating logical_xor(x: Operand, other: Operand) -> Pointwise {
        binary(Xor, x, other)?.truth()
    }
    /// Whether it is zero.
    "logical_not" updating logical_not(x: Tensor) -> Pointwise { unary(Not, x)?.truth() }
    /// The bits that both have.
    "bitwise_and.Tensor bitwise_and.Scalar bitwise_and.Scalar_Tensor
     __and__.Tensor __and__.Scalar"
    updating bitwise_and(x: Operand, other: Operand) -> Pointwise {
        binary(BitAnd, x, other)
    }
    /// The bits that either has.
    "bitwise_or.Tensor bitwise_or.Scalar bitwise_or.Scalar_Tensor
     __or__.Tensor __or__.Scalar"
    updating bitwise_or(x: Operand, other: Operand) -> Pointwise {
        binary(BitOr, x, other)
    }
    /// The bits that just one has.
    "bitwise_xor.Tensor bitwise_xor.Scalar bitwise_xor.Scalar_Tensor
     __xor__.Tensor __xor__.Scalar"
    updating bitwise_xor(x: Operand, other: Operand) -> Pointwise {
        binary(BitXor, x, other)
    }
    /// Shifts the bits up.
    "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar bitwise_left_shift.Scalar_Tensor
     __lshift__.Tensor __lshift__.Scalar"
    updating bitwise_left_shift(x: Operand, other: Operand) -> Pointwise {
        binary(ShiftLeft, x, other)?.not_for_bool()
    }
    /// Shifts the bits down, and keeps the sign.
    "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar bitwise_right_shift.Scalar_Tensor
     __rshift__.Tensor __rshift__.Scalar"
    updating bitwise_right_shift(x: Operand, other: Operand) -> Pointwise {
        binary(ShiftRight, x, other)?.not_for_bool()
    }
    /// The bits that it does not have.
    "bitwise_not" updating bitwise_not(x: Tensor) -> Pointwise {
        unary(if x.dtype() == ScalarType::Bool { Not } else { BitNot }, x)
    }
    /// Whether it is a NaN.
    "isnan" method isnan(x: Tensor) -> Pointwise { unary(IsNan, x)?.floating()?.truth() }
    /// Whether it is infinite.
    "isinf" method isinf(x: Tensor) -> Pointwise { unary(IsInf, x)?.floating()?.truth() }
    /// Whether it is neither infinite nor a NaN.
    "isfinite" method isfinite(x: Tensor) -> Pointwise { unary(IsFinite, x)?.floating()?.truth() }
    /// Whether it is plus infinity.
    "isposinf" method isposinf(x: Tensor) -> Pointwise { binary(Ge, x, f64::INFINITY)?.truth() }
    /// Whether it is minus infinity.
    "isneginf" method isneginf(x: Tensor) -> Pointwise { binary(Le, x, f64::NEG_INFINITY)?.truth() }
    /// Whether its sign is negative, as that of `-0.0` is.
    "signbit" method signbit(x: Tensor) -> Pointwise { unary(SignBit, x)?.truth() }
    /// Whether it has no imaginary part.
    "isreal" method isreal(x: Tensor) -> Elementwise {
        if x.dtype().is_complex() { x.imag()?.eq(0) } else { x.logical_or(true) }
    }
    /// Whether it is within `atol + rtol · |other|` of `other`.
    "isclose"
    method isclose(x: Tensor, other: Tensor; rtol: f64, atol: f64, equal_nan: bool) -> Elementwise {
        check_same_dtype(x, other)?;
        ensure!(rtol >= 0.0 && atol >= 0.0, InvalidArgument, "a tolerance is negative");
        let [a, b] = [x.to_dtype(floating(x.dtype()))?, other.to_dtype(floating(x.dtype()))?];
        let error = a.sub(&b)?.abs()?;
        let is_near = error.le(b.mul(rtol)?.abs()?.add(atol)?)?.logical_and(error.isfinite()?)?;
        let are_nans = x.isnan()?.logical_and(other.isnan()?)?.logical_and(equal_nan)?;
        x.eq(other)?.logical_or(is_near)?.logical_or(are_nans)
    }
    /// Whether `isclose` holds everywhere.
    "allclose"
    method allclose(x: Tensor, other: Tensor; rtol: f64, atol: f64, equal_nan: bool) -> bool {
        x.isclose_with(other, rtol, atol, equal_nan)?.all(..)?.item()
    }
    "equal" (x: Tensor, other: Tensor) -> bool { x.equal(other) }
    /// `a` where `condition` is true, and else `b`.
    "where.self where.ScalarSelf where.ScalarOther where.Scalar"
    associated r#where(condition: Tensor, a: Operand, b: Operand) -> Pointwise {
        check_mask(condition)?;
        Pointwise::new(Where, [condition.into(), a, b])
    }
    /// `value` where `mask` is true.
    "masked_fill.Scalar masked_fill.Tensor"
    updating masked_fill(x: Tensor, mask: Tensor, value: Operand) -> Elementwise {
        check_mask(mask)?;
        ensure!(value.tensor().is_none_or(|it| it.dim() == 0), Shape, "the value must have rank 0");
        let value = as_tensor(value, x.dtype(), x.device())?;
        Tensor::r#where(mask, value, x)?.contiguous()
    }
}

pub(super) fn check_mask(mask: &Tensor) -> Result<()> {
    ensure!(mask.dtype() == ScalarType::Bool, Dtype, "a mask must be bool, not {}", mask.dtype());
    Ok(())
}
