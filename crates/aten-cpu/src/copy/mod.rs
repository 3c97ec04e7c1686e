//! Copies, casts and fills, by the plans of [`aten_geometry::plan`].

// From the top down: `copier` picks a strategy and threads. `tiling` cuts a large copy into tiles
// that fit the first-level cache. A `pipeline` moves one tile, in passes that rearrange, cast and
// write it out. A `pass` loops over one of the `kernels`, which `arch` compiles for each CPU.
pub(crate) mod arch;
mod axes;
mod copier;
mod equal;
mod fill_value;
mod indexed;
mod kernels;
mod lookahead;
mod pass;
mod pipeline;
pub mod raw;
mod row_stream;
mod segments;
mod slices;
#[cfg(test)]
mod tests;
mod tile_shape;
mod tiling;

pub use arch::capability;
pub use fill_value::{FillValue, check_cast};
use raw::{Dst, Src};
pub use slices::{copy, copy_indexed, copy_segments, fill};
