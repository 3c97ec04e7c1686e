//! Dispatch keys and their 64-bit sets, bit for bit as in PyTorch.

mod backend;
mod key;
mod set;

pub use backend::Backend;
pub use key::DispatchKey;
pub use set::DispatchKeySet;
