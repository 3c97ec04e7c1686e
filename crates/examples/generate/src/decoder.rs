//! What generation needs of a model, and how a program that PyTorch exported gives that.

use std::path::Path;

use anyhow::{Context, Result};
use aten_export::Program;
use aten_native::{Device, ScalarType, Tensor, sizes};

/// Takes a conversation's next tokens and the position of the first, and gives the logits after them.
pub type Step<'a> = Box<dyn FnMut(&[i64], i64) -> Result<Tensor> + 'a>;

pub trait Decoder: Sync {
    /// Starts a conversation of up to `length` tokens, with a cache of its own.
    fn converse(&self, length: usize) -> Result<Step<'_>>;

    fn max_length(&self) -> usize;
}

/// What `python/export_decoder.py` wrote. Its static cache is among its buffers.
pub struct Exported {
    program: Program,
    max_length: usize,
}

impl Exported {
    pub fn load(path: &Path) -> Result<Self> {
        let program = Program::load(path)?;
        let ids = program.inputs().iter().find(|it| it.name() == "input_ids");
        let max_length = ids.and_then(|it| it.max_size(1)).with_context(|| {
            format!(
                "{} has no `input_ids` of bounded length; write it with export_decoder.py",
                path.display()
            )
        })?;
        Ok(Self { program, max_length: max_length.try_into()? })
    }
}

impl Decoder for Exported {
    fn converse(&self, _: usize) -> Result<Step<'_>> {
        let mut state = self.program.new_state()?;
        Ok(Box::new(move |tokens, start| {
            let ids = Tensor::from_slice(tokens, sizes![1, tokens.len()])?;
            let positions =
                Tensor::arange(start, start + ids.size(1)?, 1, ScalarType::Long, Device::CPU)?;
            let inputs = [("input_ids", ids), ("cache_position", positions)];
            let results = self.program.run_with(&mut state, inputs)?;
            Ok(results.first().context("the program has no result")?.i((0, -1))?)
        }))
    }

    fn max_length(&self) -> usize {
        self.max_length
    }
}
