//! The layers that treat all tokens alike.

use anyhow::Result;
use aten_native::{Tensor, functional as F};
use serde::Deserialize;

use super::weights::Weights;

pub struct Linear {
    weight: Tensor,
    bias: Tensor,
}

impl Linear {
    pub fn load(weights: &Weights, name: &str, inputs: i64, outputs: i64) -> Result<Self> {
        Ok(Self {
            weight: weights.get(&format!("{name}.weight"), &[outputs, inputs])?,
            bias: weights.get(&format!("{name}.bias"), &[outputs])?,
        })
    }

    pub fn apply(&self, x: &Tensor) -> Result<Tensor> {
        Ok(F::linear(x, &self.weight, Some(&self.bias))?)
    }
}

pub struct LayerNorm {
    gain: Tensor,
    bias: Tensor,
    eps: f64,
}

impl LayerNorm {
    pub fn load(weights: &Weights, name: &str, width: i64, eps: f64) -> Result<Self> {
        let get = |part| weights.get(&format!("{name}.LayerNorm.{part}"), &[width]);
        Ok(Self { gain: get("weight")?, bias: get("bias")?, eps })
    }

    pub fn apply(&self, x: &Tensor) -> Result<Tensor> {
        Ok(F::layer_norm_with(x, self.gain.sizes()?, Some(&self.gain), Some(&self.bias), self.eps)?)
    }
}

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
    pub fn apply(self, x: Tensor) -> Result<Tensor> {
        Ok(match self {
            Self::Linear => x,
            Self::Relu => x.relu()?,
            Self::Gelu => F::gelu(&x)?,
            Self::GeluNew => F::gelu_with(&x, "tanh")?,
            Self::QuickGelu => (&x * (&x * 1.702)?.sigmoid()?)?,
            Self::Silu => F::silu(&x)?,
        })
    }
}
