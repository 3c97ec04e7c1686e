//! Layers and chains of operators that are prepared once, and then run many times.
//! They are for `aten-export`, and do not pass through the dispatcher.

mod chain;
mod convolution;
mod linear;

pub use chain::{Activation, Chain, Formula, Register};
pub(crate) use convolution::ignores_zeros;
pub use convolution::{PackedConvolution, named_padding};
pub use linear::PackedMatrix;

pub use crate::engine::trips::host_trips;
