//! Writing, in the ways that all formats share.

pub mod atomic;
pub mod record;
mod save;
pub mod stream;

use std::fs::File;
use std::io::BufWriter;

pub use save::{Format, SaveOptions, save, write_records};

/// Gathers the writes of small tensors; large ones go past it.
pub fn buffered(output: &atomic::AtomicFile) -> BufWriter<&File> {
    BufWriter::with_capacity(1 << 17, output.file())
}
