//! The layers that treat all tokens alike. They take a batch's rows as one dense matrix.

use anyhow::Result;
use aten_native::Tensor;
use rayon::prelude::*;

use super::weights::Weights;
use crate::kernels::{Activation, Product, layer_norm, matmul};

/// How many output columns one task computes. Sharing by columns, not rows, lets gemm pack each
/// weight once, and a panel's weights fit the second-level cache.
const PANEL: i64 = 192;

pub struct Linear {
    /// `[inputs, outputs]`: a transposed view of what the file has.
    weight: Tensor,
    bias: Tensor,
}

impl Linear {
    pub fn load(weights: &Weights, name: &str, inputs: i64, outputs: i64) -> Result<Self> {
        Ok(Self {
            weight: weights.get(&format!("{name}.weight"), &[outputs, inputs])?.t()?,
            bias: weights.get(&format!("{name}.bias"), &[outputs])?,
        })
    }

    /// Writes `activation(input * weight + bias)` to `out`. Both are nested, with the same lengths.
    pub fn apply(&self, input: &Tensor, activation: Activation, out: &Tensor) -> Result<()> {
        self.run(&input.rows()?, Product::Replaces, activation, &out.rows()?)
    }

    /// Adds `input * weight + bias` to `out`: a residual connection.
    pub fn add_to(&self, input: &Tensor, out: &Tensor) -> Result<()> {
        self.run(&input.rows()?, Product::Adds, Activation::Linear, &out.rows()?)
    }

    fn run(&self, input: &Tensor, product: Product, then: Activation, out: &Tensor) -> Result<()> {
        let input = input.read_strided()?;
        (self.weight.read_strided()?.split(PANEL, 1)?, out.write_strided()?.split(PANEL, 1)?)
            .into_par_iter()
            .try_for_each(|(weight, mut out)| matmul(&mut out, product, 1.0, &input, &weight))?;
        let bias = self.bias.read()?;
        out.write()?.par_chunks_mut(bias.len()).for_each(|row| then.apply(row, &bias));
        Ok(())
    }
}

pub struct LayerNorm {
    gain: Tensor,
    bias: Tensor,
    eps: f32,
}

impl LayerNorm {
    pub fn load(weights: &Weights, name: &str, width: i64, eps: f32) -> Result<Self> {
        let get = |part| weights.get(&format!("{name}.LayerNorm.{part}"), &[width]);
        Ok(Self { gain: get("weight")?, bias: get("bias")?, eps })
    }

    pub fn apply(&self, batch: &Tensor) -> Result<()> {
        let (gain, bias) = (self.gain.read()?, self.bias.read()?);
        let mut rows = batch.rows()?.write()?;
        rows.par_chunks_mut(gain.len()).for_each(|row| layer_norm(row, &gain, &bias, self.eps));
        Ok(())
    }
}
