//! The CPU's kernels and their threads. They know slices and plans, and no tensors.
//!
//! `aten-native` is the crate to use. What it does not re-export from here may change in any release.

pub mod copy;
mod number;
mod threads;

pub use threads::{num_threads, set_num_threads};
