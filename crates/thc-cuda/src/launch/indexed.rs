//! Copies of slices that a list of indices picks, in one launch.

use std::collections::HashSet;
use std::slice;

use aten_geometry::plan::{IndexPlan, Side};
use c10_core::{Error, ErrorKind, Result, ensure};

use super::kernel::{Conversion, Family};
use super::staging::Scratch;
use super::strided::{Indexed, Walk};
use super::units::{alignment, group_size, rescale, stride_bits};
use super::{Buffer, check_cast};
use crate::Stream;
use crate::checks::Fault;

/// Runs a gather or a scatter whose indices are on the device, at the address `indices`. The host
/// never sees them: one that is out of range is skipped, and equal ones in a scatter leave a
/// mixture of their slices.
///
/// # Safety
/// See the [module](super), which holds for the indices too: one `i64` for each step.
///
/// # Errors
/// The indices are misaligned, the dtypes differ and one cannot be cast, or the driver fails.
pub unsafe fn copy_indexed(
    plan: &IndexPlan,
    dst: Buffer,
    src: Buffer,
    indices: u64,
    stream: &Stream,
) -> Result<()> {
    // SAFETY: with no place for a report, the caller's promise is all that it needs.
    unsafe { gather_reporting(plan, [dst, src], indices, Fault::default(), stream) }
}

/// [`copy_indexed`], except that with a `fault` a bad index is reported, and taken as 0.
///
/// # Safety
/// As that. With a `fault`, the plan is a gather from at least one slice.
pub(crate) unsafe fn gather_reporting(
    plan: &IndexPlan,
    [dst, src]: [Buffer; 2],
    indices: u64,
    fault: Fault,
    stream: &Stream,
) -> Result<()> {
    check_cast(dst.dtype, src.dtype)?;
    ensure!(indices.is_multiple_of(8), Misaligned, "indices at {indices:#x} are not aligned to 8");
    if plan.numel() == 0 {
        return Ok(());
    }
    let (mut walk, mut steps) = (Walk::of(plan.slice(), dst, src), plan.steps());
    let (item, mut conversion) = (dst.item_size(), Conversion::Any);
    if dst.dtype == src.dtype {
        let group = alignment(group_size(&walk.dims, 1) | stride_bits(&[steps]));
        let unit = alignment(walk.operands.dst | walk.operands.src | (group * item));
        (walk, steps) = (walk.recount(item, unit), rescale(&steps, item, unit));
        conversion = Conversion::moving(unit);
    }
    // In the destination's order, so that writes coalesce whichever dimension is indexed.
    let position = walk.dims.partition_point(|dim| dim.dst_stride < steps.dst_stride);
    walk.dims.insert(position, steps);
    let picks_dst = plan.indexed() == Side::Destination;
    walk.indexed =
        Some(Indexed { position, indices, bound: plan.bound() as u64, picks_dst, fault });
    walk.width = plan.index_width(dst.dtype.item_size(), src.dtype.item_size());
    // SAFETY: the units are aligned, and indices in range stay within the plan's extents.
    unsafe { walk.launch((Family::Strided, conversion), stream) }
}

/// Checks and uploads `indices`, and runs a gather or a scatter. Of equal indices, the last wins.
///
/// # Safety
/// See the [module](super).
///
/// # Errors
/// An index is out of range or their number is wrong; else as [`copy_indexed`].
pub unsafe fn copy_indexed_from_host(
    plan: &IndexPlan,
    dst: Buffer,
    src: Buffer,
    indices: &[i64],
    stream: &Stream,
) -> Result<()> {
    plan.check_indices(indices)?;
    if plan.numel() == 0 {
        return check_cast(dst.dtype, src.dtype);
    }
    let may_repeat = plan.indexed() == Side::Destination && !indices.is_sorted_by(|a, b| a < b);
    let mut seen = HashSet::new();
    seen.try_reserve(if may_repeat { indices.len() } else { 0 }).map_err(|cause| {
        Error::new(ErrorKind::OutOfMemory, "no memory to compare the indices").with_source(cause)
    })?;
    let list = Scratch::new(size_of_val(indices), stream)?;
    list.upload(size_of_val(indices), |bytes| {
        // SAFETY: the memory is ours alone, aligned, and as long as `indices`.
        let list = unsafe {
            bytes.cast::<i64>().copy_from_nonoverlapping(indices.as_ptr(), indices.len());
            slice::from_raw_parts_mut(bytes.cast::<i64>(), indices.len())
        };
        if may_repeat {
            list.iter_mut().rev().filter(|index| !seen.insert(**index)).for_each(|lost| *lost = -1);
        }
    })?;
    // SAFETY: the caller vouches for the buffers, and the list is ordered on this stream.
    unsafe { copy_indexed(plan, dst, src, list.address(), stream) }
}
