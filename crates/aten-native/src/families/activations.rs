//! Activation functions.

use aten_cpu::Function::*;
use c10_core::{bail, ensure};

use super::common::{
    along, binary, check_float, check_same_dtype, is_exact, length, real_part, unary, wide,
};
use crate::declare::operators;
use crate::{Result, Scalar, Tensor};

operators! {
    //! # Activations

    /// `x` times the share of a normal distribution below it. `approximate` is `"none"` or
    /// `"tanh"`.
    "gelu" functional gelu(x: Tensor; approximate: Text) -> Pointwise {
        match approximate {
            "none" => unary(Gelu, x),
            "tanh" => unary(GeluTanh, x),
            _ => bail!(InvalidArgument, "`approximate` is `none` or `tanh`, not {approximate:?}"),
        }
    }
    /// `x · sigmoid(x)`.
    "silu" functional silu(x: Tensor) -> Pointwise { unary(Silu, x) }
    /// `x · tanh(softplus(x))`.
    "mish" functional mish(x: Tensor) -> Pointwise { unary(Mish, x) }
    /// `log(sigmoid(x))`.
    "log_sigmoid" functional logsigmoid(x: Tensor) -> Pointwise { unary(LogSigmoid, x) }
    /// `x / 6 + 1 / 2`, between 0 and 1.
    "hardsigmoid" functional hardsigmoid(x: Tensor) -> Pointwise { unary(HardSigmoid, x) }
    /// `x · hardsigmoid(x)`.
    "hardswish" functional hardswish(x: Tensor) -> Pointwise { unary(HardSwish, x) }
    /// `x`, between -1 and 1.
    "hardtanh" functional hardtanh(x: Tensor; min: Scalar, max: Scalar) -> Pointwise {
        unary(Clamp, x)?.not_for_bool()?.with(like(x, min))?.with(like(x, max))
    }
    /// `x`, between 0 and 6.
    "relu6" functional relu6(x: Tensor) -> Pointwise {
        unary(Clamp, x)?.not_for_bool()?.with(0)?.with(6)
    }
    /// `x`, times a slope of 0.01 below zero.
    "leaky_relu" functional leaky_relu(x: Tensor; slope: Scalar) -> Pointwise {
        unary(LeakyRelu, x)?.with(slope)
    }
    /// `leaky_relu` with a slope for each channel, or one for all.
    "prelu" functional prelu(x: Tensor, weight: Tensor) -> Tensor { with_slopes(x, weight) }
    /// `x`, or `alpha · (exp(x) - 1)` below zero.
    "elu"
    functional elu(x: Tensor; alpha: Scalar, scale: Scalar, input_scale: Scalar) -> Pointwise {
        unary(Elu, x)?.with(alpha)?.with(scale)?.with(input_scale)
    }
    /// `elu`, scaled so that it keeps a mean of 0 and a variance of 1.
    "selu" functional selu(x: Tensor) -> Pointwise {
        unary(Elu, x)?.with(1.673_263_242_354_377_2)?.with(1.050_700_987_355_480_5)?.with(1)
    }
    /// `x`, or `alpha · (exp(x / alpha) - 1)` below zero.
    "celu" functional celu(x: Tensor; alpha: Scalar) -> Pointwise {
        ensure!(real_part(alpha) != 0.0, InvalidArgument, "`alpha` is zero");
        unary(Elu, x)?.with(alpha)?.with(1)?.with(real_part(alpha).recip())
    }
    /// `log(1 + exp(x))`.
    "softplus" functional softplus(x: Tensor; beta: Scalar, threshold: Scalar) -> Pointwise {
        unary(Softplus, x)?.with(beta)?.with(threshold)
    }
    /// `x`, or 0 within `lambd` of that.
    "hardshrink" functional hardshrink(x: Tensor; lambd: Scalar) -> Pointwise {
        unary(HardShrink, x)?.giving(x.dtype())?.with(lambd)
    }
    /// `x`, moved by `lambd` toward zero and no further.
    "softshrink" functional softshrink(x: Tensor; lambd: Scalar) -> Pointwise {
        ensure!(real_part(lambd) >= 0.0, InvalidArgument, "`lambd` is {lambd}, which is negative");
        unary(SoftShrink, x)?.with(lambd)
    }
    /// `x` above `threshold`, and else `value`.
    "threshold" functional threshold(x: Tensor, threshold: Scalar, value: Scalar) -> Pointwise {
        unary(Threshold, x)?.not_for_bool()?.with(like(x, threshold))?.with(like(x, value))
    }
    /// The first half of `dim`, times the sigmoid of the second.
    "glu" functional glu(x: Tensor; dim: i64) -> Tensor {
        check_float(x)?;
        let size = length(x, dim)?;
        ensure!(size % 2 == 0, Shape, "dimension {dim} has the odd size {size}");
        let gate = wide(&x.narrow(dim, size / 2, size / 2)?)?.sigmoid()?;
        binary(Mul, &x.narrow(dim, 0, size / 2)?, &gate)?.in_dtype(x.dtype())?.run()
    }
}

/// Beside integers, a number loses its fraction.
fn like(x: &Tensor, number: Scalar) -> Scalar {
    match number {
        Scalar::Float(number) if is_exact(x.dtype()) => Scalar::Int(number as i64),
        _ => number,
    }
}

fn with_slopes(x: &Tensor, slopes: &Tensor) -> Result<Tensor> {
    check_same_dtype(x, slopes)?;
    let (count, channels) = (slopes.numel()?, x.sizes()?.get(1).copied().unwrap_or(1));
    ensure!(
        count == 1 || count == channels,
        Shape,
        "there are {count} slopes for {channels} channels"
    );
    binary(LeakyRelu, x, &along(slopes, 1, x.dim() as usize)?)?.run()
}
