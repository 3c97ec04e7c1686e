//! The Python values of a checkpoint: what they are, what they are called, and where they sit.

pub mod heap;
pub mod members;
pub mod outline;
pub mod places;
pub mod spelling;
mod value;

pub use value::{Dict, Object, Sequence, Value};

use super::limits;

pub fn too_deep() -> String {
    format!("its nesting is above the limit of {} levels", limits::NESTING)
}
