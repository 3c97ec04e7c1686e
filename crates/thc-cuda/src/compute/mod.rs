//! Launches of the kernels that compute, for `aten-native`.
//!
//! # Safety
//! Each function here needs what those of [`launch`](crate::launch) do. Besides that, each
//! [`Buffer`] starts at its first element, is aligned, and has the dtype and the sizes that the
//! function names. A result is written in full, and has at least one element.
#![allow(clippy::missing_safety_doc, clippy::missing_errors_doc, reason = "the same for all")]
#![allow(clippy::exhaustive_enums, clippy::exhaustive_structs, reason = "only a sibling uses them")]

mod attention;
mod blas;
mod indices;
mod pointwise;
mod rows;
mod windows;

pub use attention::{Attention, Batch, Sequence};
pub(crate) use blas::Blas;
pub use blas::{Factor, Product, allow_tf32, set_allow_tf32};
use c10_core::{Result, ScalarType, bail};
pub(crate) use indices::hand_over;
pub use indices::{check_indices, copy_indexed, count, join_rows};
pub use pointwise::{Pointwise, Step};
pub use rows::{Join, Lines, RowKind, each_row};
pub use windows::{Planes, weighted};

use crate::Stream;
use crate::launch::{Buffer, Module, THREADS, check_blocks, launch_named};

/// The types that kernels are compiled for.
fn suffix(dtype: ScalarType) -> Result<&'static str> {
    Ok(match dtype {
        ScalarType::Float => "f32",
        ScalarType::Half => "f16",
        ScalarType::BFloat16 => "bf16",
        ScalarType::Double => "f64",
        ScalarType::Long => "i64",
        _ => bail!(Dtype, "no kernel is for {dtype}"),
    })
}

/// The address of an operand that may be absent, as kernels take it.
fn address(buffer: Option<Buffer>) -> u64 {
    buffer.map_or(0, Buffer::address)
}

/// Queues the kernel of this `name` for `dtype`, on at least this many `threads`.
///
/// # Safety
/// `P` mirrors that kernel's parameter, and the kernel may access all that it describes.
unsafe fn launch<P: Copy + Send + Sync + 'static>(
    (module, name, dtype): (Module, &'static str, ScalarType),
    threads: u64,
    parameters: P,
    stream: &Stream,
) -> Result<()> {
    let blocks = check_blocks(threads.div_ceil(THREADS.into()))?;
    // SAFETY: the caller vouches for the parameters, and these kernels have only static shared memory.
    unsafe { launch_named((module, [name, suffix(dtype)?, ""]), (blocks, 0), parameters, stream) }
}
