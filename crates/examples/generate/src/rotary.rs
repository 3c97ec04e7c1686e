//! Rotary positions: pairs of features turn by angles that grow with the position.

use std::f64::consts::TAU;
use std::ops::Range;

use anyhow::{Context, Result};
use aten_native::{Device, ScalarType, Tensor};
use serde::Deserialize;
use serde_json::Value;

#[derive(Default)]
pub struct Frequencies {
    base: f64,
    scaling: Scaling,
}

#[derive(Default, Deserialize)]
#[serde(tag = "rope_type", rename_all = "snake_case")]
enum Scaling {
    #[default]
    Default,
    /// Slow pairs turn `factor` times slower still, quick ones as before, and the rest in between.
    Llama3 {
        factor: f64,
        low_freq_factor: f64,
        high_freq_factor: f64,
        original_max_position_embeddings: f64,
    },
}

impl Frequencies {
    pub fn parse(config: &Value) -> Result<Self> {
        // Version 5 of transformers moved both settings.
        let rope = [&config["rope_parameters"], &config["rope_scaling"]]
            .into_iter()
            .find(|it| !it.is_null());
        let base = rope.and_then(|it| it["rope_theta"].as_f64()).or(config["rope_theta"].as_f64());
        let scaling =
            rope.map(Scaling::deserialize).transpose().context("in the scaling of positions")?;
        Ok(Self { base: base.unwrap_or(1e4), scaling: scaling.unwrap_or_default() })
    }

    /// The angle for each position, of each pair in a head of `width`.
    pub fn of(&self, width: u32) -> Result<Tensor> {
        let exponents = (Tensor::arange(0, width, 2, ScalarType::Float, Device::CPU)? / width)?;
        let plain = exponents.new_full([], self.base)?.pow(exponents)?.reciprocal()?;
        let Scaling::Llama3 {
            factor,
            low_freq_factor: low,
            high_freq_factor: high,
            original_max_position_embeddings: length,
        } = self.scaling
        else {
            return Ok(plain);
        };
        let share = plain.mul(length / TAU)?.sub(low)?.div(high - low)?.clamp(0, 1)?;
        Ok((&plain / factor)?.lerp(&plain, share)?)
    }
}

/// The turns of some positions.
pub struct Rotation {
    cos: Tensor,
    sin: Tensor,
}

impl Rotation {
    pub fn new(frequencies: &Tensor, positions: Range<i64>, dtype: ScalarType) -> Result<Self> {
        let positions =
            Tensor::arange(positions.start, positions.end, 1, ScalarType::Float, Device::CPU)?;
        let angles = positions.outer(frequencies)?.repeat([1, 2])?;
        Ok(Self { cos: angles.cos()?.to_dtype(dtype)?, sin: angles.sin()?.to_dtype(dtype)? })
    }

    /// `x` is `[heads, positions, width]`.
    pub fn apply(&self, x: &Tensor) -> Result<Tensor> {
        let half = x.size(-1)? / 2;
        let turned = Tensor::cat(&[x.i((.., .., half..))?.neg()?, x.i((.., .., ..half))?], -1)?;
        Ok(((x * &self.cos)? + (turned * &self.sin)?)?)
    }
}
