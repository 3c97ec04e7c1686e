//! The built-in kernels. Each is written once, for every device, over an [`Engine`](crate::engine).
//!
//! They do not count versions: `Tensor`'s methods do, whichever kernel ran.

pub(crate) mod compare;
pub(crate) mod copies;
pub(crate) mod factories;
pub(crate) mod index;
pub(crate) mod join;
pub(crate) mod lazy;
pub(crate) mod nested;
pub(crate) mod resize;
pub(crate) mod scalars;
mod stored;
pub(crate) mod transfer;
pub(crate) mod turn;
pub(crate) mod views;
