//! The engine of CUDA devices: it leases the operands, and queues [`thc_cuda`]'s kernels on the
//! current stream. Those run no user code and take no lease, as holding operator leases demands.

use aten_cpu::copy::FillValue;
use aten_geometry::plan::{CopyPlan, IndexPlan, SegmentPlan};
use c10_core::{
    Device, OperatorLeases, ReadGuard, Result, ScalarType, Strided, TensorImpl, Turn, ensure, list,
};
use thc_cuda::launch::{self, Buffer};
use thc_cuda::{Stream, compute, leased};

use super::allocation::produce;
use super::contract::Engine;
use super::host::Host;
use super::trips::note_host_trip;
use crate::access::Operand;

pub(crate) struct Cuda;

/// Leases the operands and calls `work` with their buffers, once its stream waits for their earlier
/// uses. The first is written if `writes`, and all others are read.
///
/// # Safety
/// `work` takes no lease and runs no user code.
pub(crate) unsafe fn queue<T>(
    (first, writes): (&Operand<'_>, bool),
    others: &[Operand<'_>],
    work: impl FnOnce(Buffer, &[Buffer], &Stream) -> Result<T>,
) -> Result<T> {
    let stream = Stream::current(first.device())?;
    let (written, read) = if writes { (Some(first), None) } else { (None, Some(first)) };
    let read = read.into_iter().chain(others);
    let accesses = read.clone().map(Operand::to_read).chain(written.map(Operand::to_write));
    // SAFETY: until they end only `work` runs, which takes no lease and runs no user code.
    let leases = unsafe { OperatorLeases::acquire(&list::collect(accesses.map(Ok))?) }?;
    let buffer = |operand: &Operand<'_>| leased::buffer(&leases, operand.parts());
    let sources = list::collect(others.iter().map(buffer).map(Ok))?;
    let mut storages = read.map(|from| from.parts().0);
    if !writes {
        // The answer goes to the host.
        note_host_trip();
        storages.clone().try_for_each(|it| leased::verify(&leases, it))?;
    }
    let written = written.map(|to| to.parts().0);
    leased::on_stream(&stream, &leases, written, &mut storages, || {
        work(buffer(first), &sources, &stream)
    })
}

/// A list of `count` values, at least one, of `start + step · index`. Those are the bits of a
/// `dtype`, which is `Long` or `Double`.
pub(crate) fn count(
    count: i64,
    start_and_step: [u64; 2],
    dtype: ScalarType,
    device: Device,
) -> Result<TensorImpl> {
    // SAFETY: the kernel writes each of the `count` elements of the new storage.
    unsafe {
        produce(&Cuda, (Strided::contiguous(&[count])?, dtype, device), |to, _| {
            queue((&to, true), &[], |to, _, stream| {
                compute::count(to, count as u64, start_and_step, stream)
            })
        })
    }
}

impl<'a> Operand<'a> {
    fn parts(&self) -> leased::Operand<'a> {
        (self.region.storage(), self.dtype)
    }
}

fn element<'a>(value: &'a FillValue, dst: &Operand<'_>) -> &'a [u8] {
    &value.bytes()[..dst.dtype.item_size()]
}

impl Engine for Cuda {
    fn takes_any_indices(&self) -> bool {
        true
    }

    unsafe fn copy(&self, plan: &CopyPlan, dst: Operand<'_>, src: Operand<'_>) -> Result<()> {
        if dst.device().is_cpu() && plan.numel() > 0 {
            note_host_trip();
        }
        let (dst_span, src_span) =
            (plan.dst_extent() - plan.dst_offset(), plan.src_extent() - plan.src_offset());
        let (first, second, dtype): (&dyn Engine, &dyn Engine, _) = match plan.numel() {
            // Gaps in host memory are closed on the host, so that they do not cross the link.
            numel if src.device().is_cpu() && src_span > numel => (&Host, self, src.dtype),
            numel if dst.device().is_cpu() && dst_span > numel => (self, &Host, dst.dtype),
            // SAFETY: the leases check the regions, in which the caller promises that the plan
            // stays.
            _ => unsafe {
                // A source that is expanded crosses the link with its gaps.
                let read = src.region.clone().with_gaps().shared();
                let leases = OperatorLeases::acquire(&[dst.to_write(), read])?;
                return leased::copy(plan, leases, dst.parts(), src.parts());
            },
        };
        let (pack, unpack) = plan.through_packed()?;
        let packed = (Strided::contiguous(&[plan.numel()])?, dtype, Device::CPU);
        // SAFETY: the first plan writes all of the new buffer, and the second only reads it. Both
        // steps stay within the turn.
        unsafe {
            let _turn = Turn::take(&[dst.to_write(), src.to_read()])?;
            let packed = produce(first, packed, |to, _| first.copy(&pack, to, src))?;
            second.copy(&unpack, dst, Operand { region: packed.region()?, dtype })
        }
    }

    unsafe fn fill(&self, plan: &CopyPlan, dst: Operand<'_>, value: &FillValue) -> Result<()> {
        let value = element(value, &dst);
        // SAFETY: the plan stays in the region, which `queue` leases and orders.
        unsafe { queue((&dst, true), &[], |to, _, stream| launch::fill(plan, to, value, stream)) }
    }

    unsafe fn copy_segments(
        &self,
        plan: &SegmentPlan,
        dst: Operand<'_>,
        sources: &[Operand<'_>],
        fill: &FillValue,
    ) -> Result<()> {
        // SAFETY: the plan stays in the regions, which `queue` leases and orders.
        unsafe {
            queue((&dst, true), sources, |to, sources, stream| {
                launch::copy_segments(plan, to, sources, element(fill, &dst), stream)
            })
        }
    }

    unsafe fn copy_indexed(
        &self,
        plan: &IndexPlan,
        dst: Operand<'_>,
        src: Operand<'_>,
        indices: Operand<'_>,
    ) -> Result<()> {
        if indices.device().is_cpu() {
            let indices = ReadGuard::<i64>::new(indices.region)?;
            // SAFETY: the leases check the regions, in which the caller promises that the plan stays.
            return unsafe {
                queue((&dst, true), &[src], |to, from, stream| {
                    launch::copy_indexed_from_host(plan, to, from[0], &indices, stream)
                })
            };
        } else if plan.steps().size == 0 {
            return Ok(());
        }
        let first = (indices.region.bytes().start / size_of::<i64>()) as i64;
        // SAFETY: the plan stays in the leased regions, and the kernels check each index that they read.
        let check = unsafe {
            queue((&dst, true), &[src, indices], |to, from, stream| {
                ensure!(from[1].is_aligned(), Misaligned, "the indices are not aligned");
                compute::copy_indexed(plan, [to, from[0], from[1].skip(first)], stream)
            })
        }?;
        check.attach([dst.region.storage()])
    }

    unsafe fn equal(&self, plan: &CopyPlan, a: Operand<'_>, b: Operand<'_>) -> Result<bool> {
        // SAFETY: the plan stays in the regions, which `queue` leases and orders.
        unsafe { queue((&a, false), &[b], |a, b, stream| launch::equal(plan, a, b[0], stream)) }
    }
}
