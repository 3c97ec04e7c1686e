//! The copy kernels of the CPU, which run the plans of [`aten_geometry::plan`] on memory.
//!
//! [`Tensor`](crate::Tensor) uses them for every copy, cast and fill. The functions here run the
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

pub use aten_cpu::copy::{capability, copy, copy_indexed, copy_segments, fill};
pub use aten_cpu::{num_threads, set_num_threads};
#[doc(no_inline)]
pub use aten_geometry::plan::{CopyPlan, IndexPlan, SegmentPlan};
