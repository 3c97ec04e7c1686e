//! Runs the plans of [`aten_geometry::plan`] on device memory that the caller manages.
//!
//! The results have the bits that the CPU kernels of `aten-native` give. Each function queues its
//! work on the given stream and, but for [`equal`], returns at once. A plan without elements
//! launches nothing.
//!
//! # Safety
//! Every function here asks the same of its caller:
//!
//! - Each [`Buffer`] is memory that the stream's device can reach, at least as long as the plan's
//!   extent on its side. It need not be aligned.
//! - The memory stays allocated until the work is done, and no other work that conflicts with it
//!   runs meanwhile.
//! - No position that is written is also read.

mod copy;
mod indexed;
mod kernel;
mod parameters;
mod segments;
mod staging;
mod strided;
mod transpose;
mod units;

use c10_core::{Result, ScalarType, ensure};
pub use copy::{copy, equal, fill};
pub(crate) use indexed::gather_reporting;
pub use indexed::{copy_indexed, copy_indexed_from_host};
pub(crate) use kernel::{Kernels, Module, THREADS, check_blocks, launch_named};
pub(crate) use parameters::{Divider, Index};
pub use segments::copy_segments;
pub(crate) use staging::{Scratch, upload};

/// Device memory that holds elements of one dtype. A plan's positions count from its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    address: u64,
    dtype: ScalarType,
}

impl Buffer {
    /// The buffer that starts at the device pointer `address`.
    pub fn new(address: u64, dtype: ScalarType) -> Self {
        Self { address, dtype }
    }

    /// The buffer that starts at this one's element `position`.
    #[must_use]
    pub fn skip(self, position: i64) -> Self {
        Self { address: self.at(position), ..self }
    }

    /// Whether its elements can be read as their type.
    #[doc(hidden)]
    pub fn is_aligned(self) -> bool {
        self.address.is_multiple_of(self.item_size())
    }

    pub(crate) fn address(self) -> u64 {
        self.address
    }

    pub(crate) fn dtype(self) -> ScalarType {
        self.dtype
    }

    fn item_size(self) -> u64 {
        self.dtype.item_size() as u64
    }

    /// The address of an element.
    fn at(self, position: i64) -> u64 {
        self.address.wrapping_add((position as u64).wrapping_mul(self.item_size()))
    }
}

pub(crate) fn check_cast(to: ScalarType, from: ScalarType) -> Result<()> {
    let possible = to == from || (to.is_castable() && from.is_castable());
    ensure!(possible, Dtype, "cannot cast {from} to {to}; view one as an integer dtype instead");
    Ok(())
}

/// One element of `dtype`, repeated to fill the widest unit.
fn pattern(value: &[u8], dtype: ScalarType) -> Result<[u8; 16]> {
    let (given, size) = (value.len(), dtype.item_size());
    ensure!(
        given == size,
        InvalidArgument,
        "a {dtype} has {size} bytes, but the value has {given}"
    );
    Ok(std::array::from_fn(|byte| value[byte % size]))
}
