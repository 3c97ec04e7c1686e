//! The CPU's kernels and their threads. They know slices and plans, and no tensors.
//!
//! `aten-native` is the crate to use. What it does not re-export from here may change in any
//! release.

mod activation;
pub mod attention;
pub mod convolution;
pub mod copy;
pub mod depthwise;
mod formulas;
mod fresh;
mod function;
pub mod gather;
mod lane;
pub mod matmul;
mod number;
mod pack;
pub mod pointwise;
pub mod pooling;
pub mod random;
mod real;
pub mod reduction;
pub mod resize;
pub mod rows;
mod sine;
pub mod sorting;
mod streaming;
mod threads;
mod vector;
pub mod winograd;

pub use activation::Activation;
pub use fresh::Fresh;
pub use function::Function;
pub use lane::{Lane, Ordered};
pub use number::rounded;
pub use real::Real;
pub use threads::{num_threads, set_num_threads};
