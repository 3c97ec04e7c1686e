//! What the dense and nested suites observe of a tensor.

use aten_native::{MemoryFormat, Tensor};
use serde_json::json;

use super::Registers;
use crate::matrices;
use crate::step::{DTYPES, FORMATS, Outcome, merged, name_in, observed};
use crate::words::{checksum, words};

const MAX_LISTED_WORDS: usize = 24;

impl Registers {
    pub(super) fn observe(&self, tensor: &Tensor) -> Outcome {
        observed(self.describe(tensor))
    }

    fn describe(&self, tensor: &Tensor) -> Outcome {
        let mut common = json!({
            "dtype": name_in(&DTYPES, tensor.dtype()),
            "dim": tensor.dim(),
            "numel": tensor.numel()?,
            "contiguous": tensor.is_contiguous(),
            "storage": self.tensors.iter().position(|other| other.is_alias_of(tensor)),
            "nbytes": tensor.storage()?.nbytes(),
            "version": tensor.version(),
        });
        match words(tensor)? {
            words if words.len() <= MAX_LISTED_WORDS => common["values"] = json!(words),
            words => common["checksum"] = json!(checksum(words)),
        }
        let shape = match tensor.nested_layout() {
            Ok(layout) => matrices::describe(layout, "")?,
            Err(_) => json!({
                "sizes": tensor.sizes()?,
                "strides": tensor.strides()?,
                "offset": tensor.storage_offset()?,
                "channels_last": tensor.is_contiguous_in(MemoryFormat::ChannelsLast),
                "channels_last_3d": tensor.is_contiguous_in(MemoryFormat::ChannelsLast3d),
                "dense": tensor.is_non_overlapping_and_dense(),
                "suggested": name_in(&FORMATS, tensor.suggest_memory_format()?),
            }),
        };
        Ok(merged(common, shape))
    }
}
