//! The CPU engine: it runs the plans of [`aten_geometry::plan`] on memory.
//!
//! [`Tensor`](crate::Tensor) uses it for every copy, cast and fill. The functions here run the
//! same kernels on slices of your own.
//!
//! ```
//! use aten_native::{Strided, cpu::CopyPlan};
//!
//! // Two RGB pixels to three planes, and bytes to floats, in one pass.
//! let pixels = [1u8, 2, 3, 4, 5, 6];
//! let mut planes = [0f32; 6];
//! let plan = CopyPlan::new(&Strided::contiguous(&[3, 2])?, &Strided::new(&[3, 2], &[1, 3], 0)?)?;
//! aten_native::cpu::copy(&plan, &mut planes, &pixels)?;
//! assert_eq!(planes, [1., 4., 2., 5., 3., 6.]);
//! # Ok::<(), aten_native::Error>(())
//! ```
//!
//! # Casts
//!
//! Rounding is to nearest, ties to even, and a target narrower than `f32` is reached through
//! `f32`. Integers wrap, floats truncate, and a complex number gives its real part. A float that
//! does not fit its integer target gives what PyTorch gives on x86-64, on every CPU: the least
//! `i32`, or for `u32` and the 64-bit targets the least `i64`, wrapped to the target.

// From the top down: `engine` picks a strategy and threads. `tiling` cuts a large copy into tiles
// that fit the first-level cache. A `pipeline` moves one tile, in passes that rearrange, cast and
// write it out. A `pass` loops over one of the `kernels`, which `arch` compiles for each CPU.
mod arch;
mod axes;
mod engine;
mod equal;
mod indexed;
mod kernels;
mod lookahead;
mod number;
mod pass;
mod pipeline;
pub(crate) mod raw;
mod row_stream;
mod segments;
mod slices;
#[cfg(test)]
mod tests;
mod threads;
mod tile_shape;
mod tiling;
mod value;

pub use arch::capability;
#[doc(no_inline)]
pub use aten_geometry::plan::{CopyPlan, IndexPlan, SegmentPlan};
pub(crate) use raw::{Dst, Src};
pub use slices::{copy, copy_indexed, copy_segments, fill};
pub use threads::{num_threads, set_num_threads};
pub(crate) use value::{Value, check_cast};
