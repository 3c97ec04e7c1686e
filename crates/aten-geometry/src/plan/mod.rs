//! Plans: what a back end needs to move elements between layouts, with the shape logic done.
//!
//! A plan counts in elements, from the start of each buffer. Its fields are private and its
//! arithmetic was checked, so a back end that compares the plan's extents with its buffers can
//! run it with no further test.
//!
//! ```
//! use aten_geometry::Strided;
//! use aten_geometry::plan::{CopyClass, CopyPlan};
//!
//! // NCHW to NHWC. Height and width merge, which leaves a batch of matrix transposes.
//! let dst = Strided::contiguous(&[2, 4, 5, 3])?;
//! let src = Strided::new(&[2, 4, 5, 3], &[60, 5, 1, 20], 0)?;
//! let plan = CopyPlan::new(&dst, &src)?;
//! assert_eq!(plan.class(), CopyClass::Transpose { src_inner: 1 });
//! assert_eq!(plan.dims().iter().map(|dim| dim.size).collect::<Vec<_>>(), [3, 20, 2]);
//! # Ok::<(), aten_geometry::Error>(())
//! ```

mod copy;
mod dim;
mod index;
mod loops;
mod reduction;
mod segment;
#[cfg(test)]
mod tests;

pub use copy::{CopyClass, CopyPlan, IndexWidth};
pub use dim::Dim;
pub use index::{IndexPlan, Side};
#[doc(hidden)]
pub use loops::{Loop, LoopPlan, MOST_OPERANDS, Rows};
#[doc(hidden)]
pub use reduction::ReductionPlan;
pub use segment::{Segment, SegmentPlan, SegmentPlanBuilder};
