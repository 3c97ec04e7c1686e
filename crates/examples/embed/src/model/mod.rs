//! BERT on nested tensors. In the sizes that comments give, `*` is a text's own length.

mod config;
mod embeddings;
mod layer;
mod parts;
mod weights;

use std::path::Path;

use anyhow::Result;
use aten_native::Tensor;

pub use self::config::Config;
use self::embeddings::Embeddings;
use self::layer::Layer;
use self::weights::Weights;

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

    /// A row of unit length for each text of `ids`, which is nested, `[texts, *]`.
    pub fn encode(&self, ids: &Tensor) -> Result<Tensor> {
        let tokens = self.embeddings.look_up(ids)?;
        let tokens = self.layers.iter().try_fold(tokens, |x, layer| layer.apply(&x))?;
        // The sum has the direction of the mean, and is defined for a text without tokens.
        let sums = tokens.sum(1)?;
        Ok((&sums / sums.vector_norm_with(2.0, 1, true, None)?.clamp_min(1e-12)?)?)
    }
}
