//! Sizes, strides and the questions asked about them, for plain and symbolic integers alike.

mod dims;
pub(crate) mod int;
pub mod layout;
pub mod solver;
mod strided;

pub use dims::{MAX_RANK, wrap_dim, wrap_dim_or_scalar};
pub use int::Int;
pub use layout::MemoryFormat;
pub use strided::Strided;
