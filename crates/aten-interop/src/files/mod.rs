//! Files of named tensors.
//!
//! Each format's reader turns headers into a `Catalog`, which says where bytes are and how to view
//! them. Each writer turns `Record`s into headers. Moving the data is common to all.

// A format uses only part of what is common.
#![cfg_attr(
    not(all(feature = "checkpoint", feature = "numpy", feature = "safetensors")),
    allow(dead_code, unused_imports, unused_mut, unused_variables, unreachable_code)
)]

mod byte_order;
#[cfg(feature = "checkpoint")]
mod checkpoint;
mod descr;
mod errors;
mod json;
mod limits;
#[cfg(feature = "numpy")]
mod numpy;
mod read;
mod repack;
#[cfg(feature = "safetensors")]
mod safetensors;
mod shards;
mod tree;
mod write;

#[cfg(feature = "checkpoint")]
pub use read::Container;
pub use read::{TensorFile, TensorInfo, open, open_mapped};
pub use repack::{LeftOut, Progress, Repack, Report};
pub use tree::{Dict, Object, Sequence, Value};
pub use write::{SaveOptions, save};

/// How the names of a nested tensor's parts end, in formats that have only dense tensors.
const VALUES_SUFFIX: &str = ".values";
const SIZES_SUFFIX: &str = ".sizes";

/// The extension in lower case, or nothing.
fn extension(path: &std::path::Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

fn has_checkpoint_extension(path: &std::path::Path) -> bool {
    matches!(&*extension(path), "pt" | "pth" | "bin" | "ckpt")
}
