//! Guards on tensors with any strides. They give elements, rows or a pointer, and never the gaps.

mod positions;
mod read;
mod write;

pub use read::StridedReadGuard;
pub(crate) use read::lease_for;
pub use write::StridedWriteGuard;
