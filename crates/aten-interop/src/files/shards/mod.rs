//! A model in several files, with an `.index.json` whose `weight_map` says which holds each tensor.

mod index;
mod read;
mod set;

pub use read::read_index;
pub use set::{ShardSet, divide};
