//! Safetensors: a length, a JSON header, then the tensors' bytes end to end.

mod dtype;
mod read;
mod write;

pub use read::read;
pub use write::write;

/// The one key of a header that is no tensor.
const METADATA_KEY: &str = "__metadata__";
