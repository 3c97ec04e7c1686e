//! Guards on tensors with any strides. They give elements, rows or a pointer, and never the gaps.

mod positions;
mod read;
mod write;

pub use read::StridedReadGuard;
pub use write::StridedWriteGuard;
