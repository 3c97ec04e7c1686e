//! From a stream of lines to a matrix of embeddings.

use std::iter;
use std::sync::Mutex;

use anyhow::Result;
use aten_native::{Tensor, sizes};
use model_folder::Source;
use rayon::prelude::*;

use crate::lines::Line;
use crate::model::{Bert, Config};
use crate::progress::Progress;
use crate::tokenizer::Tokenizer;

pub struct Encoder {
    tokenizer: Tokenizer,
    bert: Bert,
}

impl Encoder {
    pub fn load(source: &Source, max_tokens: usize) -> Result<Self> {
        // Another architecture is refused before its weights are downloaded.
        let (config, tokenizer) = (source.json("config.json", Config::parse)?, source.tokenizer()?);
        let bert = Bert::load(config, &source.weights()?)?;
        let positions = bert.max_tokens()?;
        if positions < max_tokens {
            eprintln!("warning: the model takes only {positions} tokens, so texts are cut to that");
        }
        Ok(Self { tokenizer: Tokenizer::new(tokenizer, max_tokens.min(positions))?, bert })
    }

    /// A row for each line, in order.
    ///
    /// Each thread takes one batch at a time, so memory is bounded and threads rarely meet. When no
    /// batch is left, the operators of those that still run get more threads.
    pub fn embed(
        &self,
        mut lines: impl Iterator<Item = Result<Line>> + Send,
        batch_size: usize,
        progress: &Progress,
    ) -> Result<Tensor> {
        let width = self.bert.width();
        let batches = iter::from_fn(|| {
            let batch: Result<Vec<Line>> = lines.by_ref().take(batch_size).collect();
            let is_over = batch.as_ref().is_ok_and(Vec::is_empty);
            aten_native::set_num_threads(if is_over { rayon::current_num_threads() } else { 1 });
            (!is_over).then_some(batch)
        });
        let matrix = Mutex::new(Vec::new());
        let batches = batches.enumerate().par_bridge();
        batches.try_for_each(|(index, batch)| -> Result<()> {
            let batch = batch?;
            let ids = self.tokenizer.encode(&batch)?;
            let rows = self.bert.encode(&ids)?.read::<f32>()?;
            place(
                &mut matrix.lock().expect("no thread panics"),
                index * batch_size * width,
                &rows,
            )?;
            progress.advance(&batch, ids.nested_layout()?);
            Ok(())
        })?;
        let matrix = matrix.into_inner()?;
        let sizes = sizes![matrix.len() / width, width];
        Ok(Tensor::from_vec(matrix, sizes)?)
    }
}

/// Batches end in any order, and the number of lines in a pipe is not known beforehand.
fn place(matrix: &mut Vec<f32>, start: usize, rows: &[f32]) -> Result<()> {
    let end = start + rows.len();
    if end > matrix.len() {
        matrix.try_reserve(end - matrix.len())?;
        matrix.resize(end, 0.0);
    }
    matrix[start..end].copy_from_slice(rows);
    Ok(())
}
