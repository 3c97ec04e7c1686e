//! Reading, in the ways that all formats share.

#[cfg(feature = "_zip")]
pub mod archive;
pub mod blob;
pub mod catalog;
pub mod detect;
pub mod extent;
mod folder;
pub mod loader;
pub mod nested;
pub mod source;
mod tensor_file;

pub use catalog::TensorInfo;
pub use tensor_file::{TensorFile, open, open_mapped};
