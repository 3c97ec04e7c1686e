//! The copier's entry points for operators, which hold leases and have checked bounds.
//!
//! # Safety
//! All of them need the following. Each buffer is valid up to the plan's extent on its side, to
//! read, or for a destination to write. It need not be aligned, and a destination need not be
//! initialised. No position is both read and written, and nobody else writes one meanwhile, or
//! reads one that is written. Each pair of dtypes passes [`check_cast`](super::check_cast).
//!
//! They run no user code.
#![allow(clippy::missing_safety_doc, reason = "it is the same for all, and is above")]

use aten_geometry::plan::{CopyPlan, IndexPlan, SegmentPlan};
use c10_core::ScalarType;

use super::FillValue;
use super::axes::{Axis, Cursor, Widths};
use super::copier::{Copier, TINY};
use super::kernels::{Block, move_elements, with_word};

/// The start of a buffer to write, and its dtype.
#[derive(Clone, Copy, Debug)]
pub struct Dst {
    pub(crate) start: *mut u8,
    pub(crate) dtype: ScalarType,
}

/// The start of a buffer to read, and its dtype.
#[derive(Clone, Copy, Debug)]
pub struct Src {
    pub(crate) start: *const u8,
    pub(crate) dtype: ScalarType,
}

// SAFETY: it is only an address. Whoever follows it answers for sharing the memory.
unsafe impl Sync for Dst {}
// SAFETY: it is only an address, and those who follow it only read.
unsafe impl Sync for Src {}

impl Dst {
    /// Nothing is checked, or read.
    #[inline]
    pub fn new(start: *mut u8, dtype: ScalarType) -> Self {
        Self { start, dtype }
    }

    /// The element at `offset` here, and the one at `src_offset` in `src`.
    #[inline]
    pub(super) fn pair(self, offset: i64, src: Src, src_offset: i64) -> Cursor {
        let origin = Cursor { dst: self.start, src: src.start };
        origin.add(
            offset as usize * self.dtype.item_size(),
            src_offset as usize * src.dtype.item_size(),
        )
    }
}

impl Src {
    /// Nothing is checked, or read.
    #[inline]
    pub fn new(start: *const u8, dtype: ScalarType) -> Self {
        Self { start, dtype }
    }
}

/// Copies, and casts if the dtypes differ. A destination that may overlap itself gets one thread.
///
/// # Safety
/// As the module says.
#[inline]
pub unsafe fn copy(plan: &CopyPlan, dst: Dst, src: Src) {
    let dims = plan.dims();
    if dst.dtype == src.dtype && (1..=TINY as i64).contains(&plan.numel()) && dims.len() <= 2 {
        let widths = Widths::same(dst.dtype.item_size());
        let axis = |index| dims.get(index).map_or(Axis::ONCE, |dim| widths.axis(dim));
        let at = dst.pair(plan.dst_offset(), src, plan.src_offset());
        let block = Block { at, inner: axis(0), outer: axis(1) };
        // SAFETY: the block is just the plan's positions, which are valid, and `T` has the
        // elements' width.
        with_word!(widths.dst, T => unsafe { move_elements::<T>(&block) })
    } else {
        // SAFETY: the buffers are valid at the plan's positions, and none is both read and written.
        unsafe { Copier::current().copy(plan, dst, src) }
    }
}

/// Like [`copy`], on this thread alone. That is faster if this thread reads the whole result next,
/// since what another core wrote would have to come from that core's cache.
///
/// # Safety
/// As the module says.
pub unsafe fn copy_on_this_thread(plan: &CopyPlan, dst: Dst, src: Src) {
    // SAFETY: the buffers are valid at the plan's positions, and none is both read and written.
    unsafe { Copier::current().parallel_if(false).copy(plan, dst, src) }
}

/// Writes `value`, which is of the destination's dtype, to each position.
///
/// # Safety
/// As the module says, and the plan is one from [`CopyPlan::fill`].
#[inline]
pub unsafe fn fill(plan: &CopyPlan, dst: Dst, value: &FillValue) {
    // SAFETY: `dst` is valid at the plan's positions, and such a plan reads one element.
    unsafe { copy(plan, dst, Src::new(value.bytes().as_ptr(), dst.dtype)) }
}

/// Runs each segment. `fill` is of the destination's dtype.
///
/// # Safety
/// As the module says. There is a source for each that the plan has, and no position is written
/// twice.
pub unsafe fn copy_segments(plan: &SegmentPlan, dst: Dst, sources: &[Src], fill: &FillValue) {
    // SAFETY: each segment has its source and valid positions, and none is written twice.
    unsafe { Copier::current().copy_segments(plan, dst, sources, fill) }
}

/// Copies the slices that `indices` pick. Where two write the same slice, the last wins.
///
/// # Safety
/// As the module says, and the indices pass [`IndexPlan::check_indices`].
pub unsafe fn copy_indexed(plan: &IndexPlan, dst: Dst, src: Src, indices: &[i64]) {
    // SAFETY: the indices are in range, so each slice is within the valid buffers.
    unsafe { Copier::current().copy_indexed(plan, dst, src, indices) }
}

/// Whether the elements that the plan pairs are equal in value: NaN differs from itself, the two
/// zeros are equal, and so are any two true bytes. `a` takes the place of the plan's destination.
///
/// # Safety
/// Both buffers have one dtype, and are valid to read up to the plan's extents.
pub unsafe fn equal(plan: &CopyPlan, a: Src, b: Src) -> bool {
    // SAFETY: both buffers have one dtype, and are valid to read at the plan's positions.
    unsafe { Copier::current().equal(plan, a, b) }
}
