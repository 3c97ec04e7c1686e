//! The formats of `torch.save`: a pickle that describes views, and the bytes of their storages.

mod arrays;
mod globals;
mod input;
mod legacy;
mod literals;
mod opcodes;
mod pickle;
mod read;
mod script;
mod storages;
mod tensors;
mod write;

pub use legacy::read_legacy;
pub use read::read_archive;
pub use write::write;
