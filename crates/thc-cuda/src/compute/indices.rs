//! Launches of `kernels/indices.cu`, and copies by indices that stay on the device.

use aten_geometry::plan::{IndexPlan, Side};
use c10_core::{ErrorKind, Result, ScalarType, ensure};

use super::{Join, launch};
use crate::Stream;
use crate::checks::{Check, Fault};
use crate::launch::{self, Buffer, Module, Scratch, THREADS};

#[derive(Clone, Copy)]
#[repr(C)]
struct Indices {
    fault: Fault,
    dst: u64,
    src: u64,
    count: u64,
    bound: u64,
    option: u64,
    owners: u64,
}

/// Fills `dst`, of `i64` or `f64`, with `start + step · index`. Those two are given as bits.
pub unsafe fn count(
    dst: Buffer,
    count: u64,
    [start, step]: [u64; 2],
    stream: &Stream,
) -> Result<()> {
    let kernel = (Module::Indices, "count", dst.dtype());
    // SAFETY: the caller vouches for `count` elements.
    unsafe { launch(kernel, count, [dst.address(), count, start, step], stream) }
}

/// Copies `count` indices of `i64`, each of which must be in `0..bound`. If it `wraps`, a negative
/// one counts from the end. A bad one becomes 2⁴⁰, and fails the check for this `reason`.
pub unsafe fn check_indices(
    [dst, src]: [Buffer; 2],
    [count, bound]: [u64; 2],
    wraps: bool,
    reason: Option<(ErrorKind, &str)>,
    stream: &Stream,
) -> Result<Check> {
    Check::of(stream, reason, |fault| {
        let (dst, src, option) = (dst.address(), src.address(), if wraps { bound } else { 0 });
        let indices = Indices { fault, dst, src, count, bound, option, owners: 0 };
        // SAFETY: the caller vouches for `count` elements on each side.
        unsafe { launch((Module::Indices, "check", ScalarType::Long), count, indices, stream) }
    })
}

/// Runs a plan on whole buffers, with at least one index. If one is bad, the check fails, and then a
/// gather has read slice 0 for it and a scatter has written nothing. Of equal indices, the last wins.
pub unsafe fn copy_indexed(
    plan: &IndexPlan,
    [dst, src, indices]: [Buffer; 3],
    stream: &Stream,
) -> Result<Check> {
    let (count, bound) = (plan.steps().size as u64, plan.bound() as u64);
    ensure!(bound > 0, OutOfRange, "no index is in range for a dimension of size 0");
    let list = || Scratch::new((count as usize).saturating_mul(8), stream);
    if plan.numel() == 0 {
        let unused = list()?;
        let buffers = [Buffer::new(unused.address(), ScalarType::Long), indices];
        // SAFETY: the scratch has room for the caller's indices.
        return unsafe { check_indices(buffers, [count, bound], false, None, stream) };
    }
    Check::of(stream, None, |fault| {
        if plan.indexed() == Side::Source {
            // SAFETY: the caller vouches for the buffers, and there is a slice 0.
            return unsafe {
                launch::gather_reporting(plan, [dst, src], indices.address(), fault, stream)
            };
        }
        ensure!(count <= u32::MAX.into(), Overflow, "a GPU writes by at most 2³² indices at once");
        let (list, owners) = (list()?, Scratch::new(4 * (bound as usize + 1), stream)?);
        let phases: &[u64] =
            if count <= THREADS.into() { &[0b111] } else { &[0b001, 0b010, 0b100] };
        for &option in phases {
            let (dst, src, owners) = (list.address(), indices.address(), owners.address());
            let indices = Indices { fault, dst, src, count, bound, option, owners };
            // SAFETY: the list has room for the indices, and each that is in range has an owner.
            unsafe {
                launch((Module::Indices, "settle", ScalarType::Long), count, indices, stream)
            }?;
        }
        // SAFETY: the caller vouches for the buffers, and the list is ordered on this stream.
        unsafe { launch::copy_indexed(plan, dst, src, list.address(), stream) }
    })
}

/// Joins each of the `count` rows of `src` into the one of the `bound` rows of `dst` that its `i64`
/// of `targets` names, in any order. A bad target is passed over. Both are of one lane.
pub unsafe fn join_rows(
    join: Join,
    [dst, src, targets]: [Buffer; 3],
    [count, width, bound]: [u64; 3],
    stream: &Stream,
) -> Result<()> {
    let joining =
        [dst.address(), src.address(), targets.address(), count * width, width, bound, join as u64];
    // SAFETY: the caller vouches for those rows.
    unsafe { launch((Module::Indices, "join", dst.dtype()), count * width, joining, stream) }
}

/// Moves the second report to the first.
pub(crate) unsafe fn hand_over(reports: [u64; 2], stream: &Stream) -> Result<()> {
    // SAFETY: the caller keeps both until the stream is done.
    unsafe { launch((Module::Indices, "hand_over", ScalarType::Long), 1, reports, stream) }
}
