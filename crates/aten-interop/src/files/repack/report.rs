//! What a run says of itself.

use std::fmt;

use crate::files::errors::Quoted;

/// How far [`Repack::run`](super::Repack::run) is.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The tensor being written.
    pub name: &'a str,
    /// Bytes of tensor data written so far.
    pub bytes_written: u64,
    /// Bytes of tensor data to write in all.
    pub total_bytes: u64,
}

/// What [`Repack::run`](super::Repack::run) did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Tensors in the input.
    pub tensors_read: usize,
    /// Tensors in the output.
    pub tensors_written: usize,
    /// Bytes of tensor data in the input.
    pub bytes_read: u64,
    /// Bytes of tensor data in the output.
    pub bytes_written: u64,
    /// Input tensors that were permuted.
    pub permuted: usize,
    /// Input tensors whose dtype changed.
    pub cast: usize,
    /// Input tensors that were packed.
    pub packed: usize,
    /// Input tensors that were padded.
    pub padded: usize,
    /// What the input has and the output does not, apart from what the recipe gave up.
    pub left_out: Vec<LeftOut>,
}

/// Something that the output cannot hold. It prints as a line that is safe for a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeftOut {
    /// Its name. A class that was lost is `NAME.__class__`.
    pub name: String,
    /// Why it is left out.
    pub reason: String,
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", Quoted(&self.name), self.reason)
    }
}
