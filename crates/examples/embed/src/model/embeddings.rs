//! From token ids to vectors.

use anyhow::{Result, ensure};
use aten_native::{ScalarType, Tensor, functional as F};

use super::config::Config;
use super::parts::LayerNorm;
use super::weights::{WORDS, Weights};

pub struct Embeddings {
    /// In the file's dtype, since only the rows that texts use need a cast.
    words: Tensor,
    positions: Tensor,
    /// A single text is all of the first segment.
    segment: Tensor,
    norm: LayerNorm,
}

impl Embeddings {
    pub fn load(weights: &Weights, config: &Config) -> Result<Self> {
        let width = config.hidden_size.into();
        let table = [-1, width];
        Ok(Self {
            words: weights.stored(WORDS, &table)?,
            positions: weights.get("embeddings.position_embeddings.weight", &table)?,
            segment: weights
                .get("embeddings.token_type_embeddings.weight", &table)?
                .select(0, 0)?,
            norm: LayerNorm::load(weights, "embeddings", width, config.layer_norm_eps)?,
        })
    }

    pub fn max_tokens(&self) -> Result<usize> {
        Ok(self.positions.size(0)?.try_into()?)
    }

    /// `[texts, *]` of ids gives `[texts, *, width]`. No text is longer than `max_tokens`.
    pub fn look_up(&self, ids: &Tensor) -> Result<Tensor> {
        let (tokens, vocabulary) = (ids.rows()?, self.words.size(0)?);
        let largest = tokens.read::<i64>()?.iter().copied().max().unwrap_or(0);
        ensure!(
            largest < vocabulary,
            "tokenizer.json gave token {largest}, and the model has only {vocabulary} tokens; \
             do they belong together?"
        );
        let words = F::embedding(ids, &self.words)?.to_dtype(ScalarType::Float)?;
        let positions = ids.nested_layout()?.lengths().map(|length| self.positions.i(..length));
        let positions = Tensor::nested(&positions.collect::<Result<Vec<_>, _>>()?)?;
        self.norm.apply(&((words + &self.segment)? + positions)?)
    }
}
