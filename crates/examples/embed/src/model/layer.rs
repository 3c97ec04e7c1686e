//! One layer of the encoder.

use anyhow::Result;
use aten_native::{Device, ScalarType, Tensor};

use super::attention::attend;
use super::config::Config;
use super::rowwise::{LayerNorm, Linear};
use super::weights::Weights;
use crate::kernels::Activation;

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

    /// Updates `batch` in place.
    pub fn apply(&self, batch: &Tensor, scratch: &Scratch) -> Result<()> {
        for (projection, out) in self.projections.iter().zip(&scratch.projected) {
            projection.apply(batch, Activation::Linear, out)?;
        }
        attend(&scratch.projected, self.heads, &scratch.attended)?;
        self.mix.add_to(&scratch.attended, batch)?;
        self.mixed_norm.apply(batch)?;

        self.widen.apply(batch, self.activation, &scratch.wide)?;
        self.narrow.add_to(&scratch.wide, batch)?;
        self.out_norm.apply(batch)
    }
}

/// Nested tensors with a batch's lengths, which all its layers use in turn.
pub struct Scratch {
    projected: [Tensor; 3],
    attended: Tensor,
    wide: Tensor,
}

impl Scratch {
    /// Views of `buffer`, which is replaced if it is too short. Keeping it from one batch to the
    /// next saves the operating system from clearing new pages.
    pub fn new(batch: &Tensor, config: &Config, buffer: &mut Option<Tensor>) -> Result<Self> {
        let tokens = batch.rows()?.size(0)?;
        let (width, wide) = (i64::from(config.hidden_size), i64::from(config.intermediate_size));
        let needed = tokens.saturating_mul(4 * width + wide);
        let kept = buffer.take().filter(|kept| kept.numel().is_ok_and(|numel| numel >= needed));
        let new = || Tensor::empty([needed], ScalarType::Float, Device::CPU);
        let buffer = buffer.insert(kept.map_or_else(new, Ok)?);
        let part = |index: i64, columns: i64| {
            let flat = buffer.narrow(0, index * tokens * width, tokens * columns)?;
            batch.with_rows(&flat.view([tokens, columns])?)
        };
        Ok(Self {
            projected: [part(0, width)?, part(1, width)?, part(2, width)?],
            attended: part(3, width)?,
            wide: part(4, wide)?,
        })
    }
}
