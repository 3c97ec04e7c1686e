//! Running plans on the caller's own slices.

use aten_geometry::plan::{CopyPlan, IndexPlan, SegmentPlan};
use c10_core::{Element, Result, ensure};

use super::copier::Copier;
use super::{Dst, FillValue, Src, raw};

/// Runs `plan`, and casts if the element types differ.
///
/// If the plan writes a position twice, that gets one of the values.
///
/// # Errors
/// A slice is shorter than the plan's extent.
pub fn copy<D: Element, S: Element>(plan: &CopyPlan, dst: &mut [D], src: &[S]) -> Result<()> {
    let (dst, src) = (writable(dst, plan.dst_extent())?, readable(src, plan.src_extent())?);
    // SAFETY: the slices hold the extents, the borrows keep them apart, and elements are castable.
    unsafe { raw::copy(plan, dst, src) };
    Ok(())
}

/// Runs a plan from [`CopyPlan::fill`].
///
/// # Errors
/// The slice is shorter than the plan's extent, or the plan reads more than one element.
pub fn fill<T: Element>(plan: &CopyPlan, dst: &mut [T], value: T) -> Result<()> {
    copy(plan, dst, &[value])
}

/// Runs `plan`, with `fill` as the value of its fills.
///
/// It uses one thread unless the plan [has distinct writes](SegmentPlan::has_distinct_writes).
///
/// # Errors
/// The number of sources is not the plan's, or a slice is shorter than the plan's extent.
pub fn copy_segments<D: Element, S: Element>(
    plan: &SegmentPlan,
    dst: &mut [D],
    sources: &[&[S]],
    fill: D,
) -> Result<()> {
    let (count, extents) = (sources.len(), plan.src_extents());
    let expected = extents.len();
    ensure!(count == expected, InvalidArgument, "the plan reads {expected} sources, not {count}");
    let sources = sources.iter().zip(extents).map(|(src, &extent)| readable(src, extent));
    let sources = sources.collect::<Result<Vec<_>>>()?;
    let dst = writable(dst, plan.dst_extent())?;
    let copier = Copier::current().for_writes(plan.has_distinct_writes());
    // SAFETY: each slice reaches the plan's extent, and `dst` is borrowed alone. Only a plan with
    // distinct writes has more than one thread.
    unsafe { copier.copy_segments(plan, dst, &sources, &FillValue::of_element(fill)) };
    Ok(())
}

/// Runs `plan` with these indices.
///
/// # Errors
/// The indices do not [suit the plan](IndexPlan::check_indices), or a slice is shorter than the
/// plan's extent.
pub fn copy_indexed<D: Element, S: Element>(
    plan: &IndexPlan,
    dst: &mut [D],
    src: &[S],
    indices: &[i64],
) -> Result<()> {
    plan.check_indices(indices)?;
    let (dst, src) = (writable(dst, plan.dst_extent())?, readable(src, plan.src_extent())?);
    // SAFETY: both slices reach the plan's extents, `dst` is borrowed alone, and the indices were
    // checked.
    unsafe { raw::copy_indexed(plan, dst, src, indices) };
    Ok(())
}

fn writable<T: Element>(slice: &mut [T], extent: i64) -> Result<Dst> {
    check_length("destination", slice.len(), extent)?;
    Ok(Dst::new(slice.as_mut_ptr().cast(), T::DTYPE))
}

fn readable<T: Element>(slice: &[T], extent: i64) -> Result<Src> {
    check_length("source", slice.len(), extent)?;
    Ok(Src::new(slice.as_ptr().cast(), T::DTYPE))
}

fn check_length(side: &str, len: usize, extent: i64) -> Result<()> {
    let fits = len as i64 >= extent;
    ensure!(fits, OutOfRange, "the plan needs a {side} of {extent} elements, but it has {len}");
    Ok(())
}
