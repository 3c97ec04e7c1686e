//! From texts to a nested tensor of token ids.

use anyhow::{Context, Error, Result, ensure};
use aten_native::Tensor;
use rayon::prelude::*;
use tokenizers::{PostProcessor, TruncationParams};

use crate::lines::{Line, MAX_LINE_BYTES};

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    max_tokens: usize,
}

impl Tokenizer {
    /// Texts keep their first `max_tokens`.
    pub fn new(mut inner: tokenizers::Tokenizer, max_tokens: usize) -> Result<Self> {
        let special = inner.get_post_processor().map_or(0, |it| it.added_tokens(false));
        ensure!(
            max_tokens >= special,
            "--max-tokens is {max_tokens}, and the model puts {special} tokens around each text"
        );
        let truncation = TruncationParams { max_length: max_tokens, ..Default::default() };
        inner.with_truncation(Some(truncation)).map_err(Error::from_boxed)?;
        Ok(Self { inner, max_tokens })
    }

    /// The ids of `lines`, as a nested tensor `[texts, *]`.
    pub fn encode(&self, lines: &[Line]) -> Result<Tensor> {
        let ids = |line: &Line| self.ids(line).with_context(|| format!("in line {}", line.number));
        Ok(Tensor::nested_from_slices(&lines.par_iter().map(ids).collect::<Result<Vec<_>>>()?)?)
    }

    /// The tokenizer works through a whole text before it truncates. So it gets ever longer starts
    /// of a long one, until doubling the start no longer changes the tokens that are kept.
    fn ids(&self, line: &Line) -> Result<Vec<i64>> {
        let (mut bytes, mut before) = (self.max_tokens.saturating_mul(8).max(1024), Vec::new());
        loop {
            let end = (bytes..line.text.len()).find(|&end| line.text.is_char_boundary(end));
            let start = end.map_or(&*line.text, |end| &line.text[..end]);
            let encoding = self.inner.encode_fast(start, true).map_err(Error::from_boxed)?;
            let ids: Vec<i64> = encoding.get_ids().iter().map(|&id| id.into()).collect();
            let is_full = ids.len() == self.max_tokens;
            if end.is_none() && line.is_cut && !is_full {
                let (number, kib) = (line.number, MAX_LINE_BYTES >> 10);
                eprintln!("warning: only the first {kib} KiB of line {number} are embedded");
            }
            if end.is_none() || is_full && ids == before {
                return Ok(ids);
            }
            (bytes, before) = (bytes.saturating_mul(2), ids);
        }
    }
}
