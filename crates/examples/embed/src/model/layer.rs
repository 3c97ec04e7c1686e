//! One layer of the encoder.

use anyhow::Result;
use aten_native::{Tensor, functional as F};

use super::config::Config;
use super::parts::{Activation, LayerNorm, Linear};
use super::weights::Weights;

pub struct Layer {
    heads: i64,
    activation: Activation,
    /// For the queries, the keys and the values.
    projections: [Linear; 3],
    mix: Linear,
    mixed_norm: LayerNorm,
    widen: Linear,
    narrow: Linear,
    out_norm: LayerNorm,
}

impl Layer {
    pub fn load(weights: &Weights, config: &Config, index: u32) -> Result<Self> {
        let (width, wide) = (config.hidden_size.into(), config.intermediate_size.into());
        let name = |part: &str| format!("encoder.layer.{index}.{part}");
        let linear = |part, inputs, outputs| Linear::load(weights, &name(part), inputs, outputs);
        let norm = |part| LayerNorm::load(weights, &name(part), width, config.layer_norm_eps);
        Ok(Self {
            heads: config.num_attention_heads.into(),
            activation: config.hidden_act,
            projections: [
                linear("attention.self.query", width, width)?,
                linear("attention.self.key", width, width)?,
                linear("attention.self.value", width, width)?,
            ],
            mix: linear("attention.output.dense", width, width)?,
            mixed_norm: norm("attention.output")?,
            widen: linear("intermediate.dense", width, wide)?,
            narrow: linear("output.dense", wide, width)?,
            out_norm: norm("output")?,
        })
    }

    /// `x` is nested, `[texts, *, width]`. With no padding there is nothing to mask.
    pub fn apply(&self, x: &Tensor) -> Result<Tensor> {
        // [texts, heads, *, head width]
        let [queries, keys, values] = self.projections.each_ref().map(|projection| -> Result<_> {
            Ok(projection.apply(x)?.unflatten(2, [self.heads, -1])?.transpose(1, 2)?)
        });
        let attended = F::scaled_dot_product_attention(&queries?, &keys?, &values?)?;
        let mixed = self.mix.apply(&attended.transpose(1, 2)?.flatten(2, 3)?)?;
        let x = self.mixed_norm.apply(&(mixed + x)?)?;
        let wide = self.activation.apply(self.widen.apply(&x)?)?;
        self.out_norm.apply(&(self.narrow.apply(&wide)? + x)?)
    }
}
