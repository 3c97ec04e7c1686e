//! What follows a linear layer: its bias, and a function of each element.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use pulp::{Arch, Simd, WithSimd};
use serde::Deserialize;

use super::vector::{exp, polynomial, update};

/// The values of `hidden_act` in `config.json`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Linear,
    Relu,
    #[serde(alias = "gelu_python")]
    Gelu,
    /// GELU, approximated with `tanh`.
    #[serde(alias = "gelu_accurate", alias = "gelu_fast", alias = "gelu_pytorch_tanh")]
    GeluNew,
    QuickGelu,
    #[serde(alias = "swish")]
    Silu,
}

impl Activation {
    /// Adds `bias` to `row`, and applies the function, in one pass.
    pub fn apply(self, row: &mut [f32], bias: &[f32]) {
        Arch::new().dispatch(Apply { activation: self, row, bias });
    }
}

pub(super) struct Apply<'a> {
    pub activation: Activation,
    pub row: &'a mut [f32],
    pub bias: &'a [f32],
}

impl WithSimd for Apply<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // (1 + tanh(u)) / 2 is the sigmoid of 2u.
        const TANH_SLOPE: f32 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
        update(
            simd,
            self.row,
            [self.bias],
            #[inline(always)]
            |x, [bias]| {
                let x = simd.add_f32s(x, bias);
                match self.activation {
                    Activation::Linear => x,
                    Activation::Relu => relu(simd, x),
                    Activation::Gelu => gelu(simd, x),
                    Activation::GeluNew => gated(simd, x, TANH_SLOPE, TANH_SLOPE * 0.044715),
                    Activation::QuickGelu => gated(simd, x, 1.702, 0.0),
                    Activation::Silu => gated(simd, x, 1.0, 0.0),
                }
            },
        );
    }
}

#[inline(always)]
fn relu<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    simd.max_f32s(simd.splat_f32s(0.0), x)
}

/// `x Φ(x)`, as `relu(x) - |x| erfc(|x| / √2) / 2`, which cancels nothing on either side of 0.
#[inline(always)]
fn gelu<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // Abramowitz and Stegun, 7.1.26: erfc(z) is t poly(t) exp(-z²) within 1.5e-7.
    const P: f32 = 0.327_591_1;
    const POLY: [f32; 5] = [1.061_405_4, -1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6];

    let (one, size) = (simd.splat_f32s(1.0), simd.abs_f32s(x));
    let t = simd.div_f32s(one, simd.mul_add_e_f32s(size, simd.splat_f32s(P * FRAC_1_SQRT_2), one));
    let minus_half = simd.mul_f32s(size, simd.splat_f32s(-0.5));
    let bell = exp(simd, simd.mul_f32s(minus_half, size));
    let erfc = simd.mul_f32s(simd.mul_f32s(t, polynomial(simd, t, POLY)), bell);
    simd.mul_add_e_f32s(minus_half, erfc, relu(simd, x))
}

/// `x sigmoid(linear x + cubic x³)`.
#[inline(always)]
fn gated<S: Simd>(simd: S, x: S::f32s, linear: f32, cubic: f32) -> S::f32s {
    let slope = polynomial(simd, simd.mul_f32s(x, x), [-cubic, -linear]);
    simd.div_f32s(x, simd.add_f32s(simd.splat_f32s(1.0), exp(simd, simd.mul_f32s(x, slope))))
}
