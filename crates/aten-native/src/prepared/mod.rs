//! Layers and chains of operators that are prepared once, and then run many times on the CPU.
//! They are for `aten-export`, and do not pass through the dispatcher.

mod chain;
mod convolution;
mod linear;

pub use chain::{Activation, Chain, Formula, Register};
pub use convolution::PackedConvolution;
pub use linear::PackedMatrix;
