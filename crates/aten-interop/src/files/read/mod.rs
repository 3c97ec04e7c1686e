//! Reading, in the ways that all formats share.

#[cfg(feature = "_zip")]
pub mod archive;
pub mod blob;
pub mod catalog;
#[cfg(feature = "checkpoint")]
mod container;
pub mod detect;
pub mod extent;
mod folder;
pub mod loader;
pub mod nested;
pub mod source;
mod tensor_file;

pub use catalog::TensorInfo;
#[cfg(feature = "checkpoint")]
pub use container::Container;
pub use tensor_file::{TensorFile, open, open_mapped};
