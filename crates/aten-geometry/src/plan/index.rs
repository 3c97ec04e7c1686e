//! The plan of a copy of slices that a list of indices picks.

use c10_core::{ensure, wrap_dim};

use super::copy::pair_dims;
use super::dim::too_large;
use super::{CopyPlan, Dim, IndexWidth};
use crate::{Result, Strided};

/// One side of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(clippy::exhaustive_enums, reason = "there are no other cases")]
pub enum Side {
    /// The side that is written.
    Destination,
    /// The side that is read.
    Source,
}

/// A copy of whole slices along one dimension, where indices pick the slices on one side.
///
/// Step `k` runs the [`slice`](Self::slice) plan, moved by `indices[k]` strides on the
/// [`indexed`](Self::indexed) side and by `k` strides on the other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexPlan {
    slice: CopyPlan,
    steps: Dim,
    indexed: Side,
    bound: i64,
    numel: i64,
    dst_extent: i64,
    src_extent: i64,
    has_distinct_writes: bool,
}

impl IndexPlan {
    /// Plans `dst.select(dim, k) = src.select(dim, indices[k])`.
    ///
    /// # Errors
    /// `dim` is out of range, the sizes differ elsewhere, or a position overflows.
    #[doc(alias = "index_select")]
    pub fn gather(dst: &Strided, src: &Strided, dim: i64) -> Result<Self> {
        Self::new(dst, src, dim, Side::Source)
    }

    /// Plans `dst.select(dim, indices[k]) = src.select(dim, k)`. Of equal indices, the last wins.
    ///
    /// # Errors
    /// As [`gather`](Self::gather).
    #[doc(alias = "index_copy_")]
    pub fn scatter(dst: &Strided, src: &Strided, dim: i64) -> Result<Self> {
        Self::new(dst, src, dim, Side::Destination)
    }

    fn new(dst: &Strided, src: &Strided, dim: i64, indexed: Side) -> Result<Self> {
        let dim = wrap_dim(dim, dst.rank())?;
        let (to, from) = (dst.sizes(), src.sizes());
        ensure!(
            to.len() == from.len() && (0..to.len()).all(|d| d == dim || to[d] == from[d]),
            Shape,
            "the source has sizes {from:?}, and the destination {to:?}; only dimension {dim} may differ"
        );
        let dims = pair_dims(to, dst.strides(), src.strides()).enumerate();
        let dims = dims.filter(|&(d, _)| d != dim).map(|(_, other)| other);
        let slice = CopyPlan::from_dims(dims, dst.offset(), src.offset())?;
        let (size, bound) = match indexed {
            Side::Source => (to[dim], from[dim]),
            Side::Destination => (from[dim], to[dim]),
        };
        let steps = Dim { size, dst_stride: dst.strides()[dim], src_stride: src.strides()[dim] };
        let numel = slice.numel().checked_mul(size).ok_or_else(too_large)?;
        let whole = CopyPlan::new(dst, dst)?;
        let repeats = dst.numel() != whole.numel();
        Ok(Self {
            slice,
            steps,
            indexed,
            bound,
            numel,
            dst_extent: if numel == 0 { 0 } else { whole.dst_extent() },
            src_extent: if numel == 0 { 0 } else { src.storage_length()? },
            has_distinct_writes: whole.has_distinct_writes() && !repeats,
        })
    }

    /// The copy of slice 0 to slice 0.
    pub fn slice(&self) -> &CopyPlan {
        &self.slice
    }

    /// The number of indices, which may be 0 or 1, and the strides between slices.
    pub fn steps(&self) -> Dim {
        self.steps
    }

    /// The side whose slices the indices pick.
    pub fn indexed(&self) -> Side {
        self.indexed
    }

    /// The number of slices on that side. Every index must be in `0..bound`.
    pub fn bound(&self) -> i64 {
        self.bound
    }

    /// Checks that there is one index for each step, and that all are in range.
    ///
    /// # Errors
    /// They are not.
    pub fn check_indices(&self, indices: &[i64]) -> Result<()> {
        let (count, expected, bound) = (indices.len(), self.steps.size, self.bound);
        ensure!(count as i64 == expected, Shape, "got {count} indices for {expected} slices");
        for &index in indices {
            ensure!(
                (0..bound).contains(&index),
                OutOfRange,
                "index {index} is out of range for a dimension of size {bound}"
            );
        }
        Ok(())
    }

    /// The number of elements to move.
    pub fn numel(&self) -> i64 {
        self.numel
    }

    /// One more than the last position that valid indices can write, or 0 if there is none.
    pub fn dst_extent(&self) -> i64 {
        self.dst_extent
    }

    /// One more than the last position that valid indices can read, or 0 if there is none.
    pub fn src_extent(&self) -> i64 {
        self.src_extent
    }

    /// Whether a quick test proves that the destination does not overlap itself, so that only
    /// equal indices write a position twice.
    pub fn has_distinct_writes(&self) -> bool {
        self.has_distinct_writes
    }

    /// The width that counts the elements, and the bytes from the start of either buffer.
    pub fn index_width(&self, dst_item_size: usize, src_item_size: usize) -> IndexWidth {
        let spans = [(self.dst_extent, dst_item_size), (self.src_extent, src_item_size)];
        IndexWidth::of(self.numel, spans)
    }
}
