//! BERT on nested tensors. In the sizes that comments give, `*` is a text's own length.

mod attention;
mod config;
mod embeddings;
mod layer;
mod rowwise;
mod weights;

use std::path::Path;

use anyhow::Result;
use aten_native::{Device, ScalarType, Tensor};

pub use self::config::Config;
use self::embeddings::Embeddings;
use self::layer::{Layer, Scratch};
use self::weights::Weights;
use crate::kernels;

pub struct Bert {
    config: Config,
    embeddings: Embeddings,
    layers: Vec<Layer>,
}

impl Bert {
    pub fn load(config: Config, weights: &Path) -> Result<Self> {
        let weights = Weights::open(weights)?;
        let embeddings = Embeddings::load(&weights, &config)?;
        let layers = (0..config.num_hidden_layers)
            .map(|index| Layer::load(&weights, &config, index))
            .collect::<Result<_>>()?;
        Ok(Self { config, embeddings, layers })
    }

    /// The length of an embedding.
    pub fn width(&self) -> usize {
        self.config.hidden_size as usize
    }

    /// The longest text that the model has positions for.
    pub fn max_tokens(&self) -> Result<usize> {
        self.embeddings.max_tokens()
    }

    /// A row of unit length for each text of `ids`, which is nested, `[texts, *]`. Working
    /// memory is left in `buffer`, for the next batch.
    pub fn encode(&self, ids: &Tensor, buffer: &mut Option<Tensor>) -> Result<Tensor> {
        let batch = self.embeddings.look_up(ids)?;
        let scratch = Scratch::new(&batch, &self.config, buffer)?;
        self.layers.iter().try_for_each(|layer| layer.apply(&batch, &scratch))?;
        pool(&batch)
    }
}

/// The mean of each text's tokens, at unit length. Their sum has the same direction.
fn pool(batch: &Tensor) -> Result<Tensor> {
    let pooled = Tensor::zeros([batch.size(0)?, batch.size(2)?], ScalarType::Float, Device::CPU)?;
    for (sum, text) in pooled.write_strided()?.rows_mut()?.zip(batch.read_components()?) {
        text.rows()?.for_each(|token| kernels::add(sum, token));
        kernels::normalize(sum);
    }
    Ok(pooled)
}
