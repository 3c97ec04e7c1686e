//! All the arithmetic. The library lends the memory through guards, and has none of its own.

mod activation;
mod matmul;
mod rows;
#[cfg(test)]
mod tests;
mod vector;

pub use activation::Activation;
pub use matmul::{Product, matmul};
pub use rows::{add, layer_norm, normalize, softmax};
