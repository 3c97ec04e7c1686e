//! From token ids to vectors.

use anyhow::{Result, ensure};
use aten_native::{ScalarType, Tensor};

use super::config::Config;
use super::rowwise::LayerNorm;
use super::weights::{WORDS, Weights};
use crate::kernels;

pub struct Embeddings {
    /// Always a view of the file: `index_select` takes any dtype and alignment, and the rows that
    /// no text uses are never read.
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
        let rows = self.words.index_select(0, &tokens)?.to_dtype(ScalarType::Float)?;
        let batch = ids.with_rows(&rows)?;
        let (positions, segment) = (self.positions.read_strided()?, self.segment.read()?);
        for mut text in batch.write_components()? {
            for (token, position) in text.rows_mut()?.zip(positions.rows()?) {
                kernels::add(token, &segment);
                kernels::add(token, position);
            }
        }
        self.norm.apply(&batch)?;
        Ok(batch)
    }
}
