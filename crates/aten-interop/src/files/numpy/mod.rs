//! NumPy's `.npy`, and `.npz`, a zip archive of those.

mod header;
mod read;
mod write;

pub use read::{read_npy, read_npz};
pub use write::{write_npy, write_npz};
