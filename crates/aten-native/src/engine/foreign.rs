//! The engine of a back end in another crate. It needs only the back end's allocator and its
//! kernel for `copy_`, and builds everything else on those.

use aten_cpu::copy::FillValue;
use aten_geometry::plan::{CopyPlan, Dim, IndexPlan, Segment, SegmentPlan, Side};
use c10_core::dispatch::Operator;
use c10_core::{
    Device, DispatchKey, DispatchKeySet, Int, ReadGuard, Result, ScalarType, Storage, Strided,
    TensorImpl, bail,
};
use once_cell::race::OnceRef;

use super::allocation::allocate;
use super::contract::Engine;
use super::host::Host;
use crate::access::{Operand, dtype_of, operand};

type CopyOperator = Operator<(&'static TensorImpl, &'static TensorImpl), ()>;

static COPY: OnceRef<'static, CopyOperator> = OnceRef::new();

/// Names the operator that back ends register for. It is built on the engines, so it is handed
/// down.
pub(crate) fn copy_through(operator: &'static CopyOperator) {
    _ = COPY.set(operator);
}

pub(super) struct Foreign;

/// One side of a plan's loops, as a tensor.
fn side(operand: &Operand<'_>, dims: &[Dim], side: Side, offset: i64) -> Result<TensorImpl> {
    let layout = Strided::from_fn(dims.len(), offset, |dim| {
        let Dim { size, dst_stride, src_stride } = dims[dims.len() - 1 - dim];
        Ok((size, if side == Side::Destination { dst_stride } else { src_stride }))
    })?;
    TensorImpl::dense(operand.region.storage().clone(), operand.dtype.into(), layout)
}

/// Calls the back end's kernel directly: modes and autograd have seen the operator that got here.
fn backend_copy(dst: &TensorImpl, src: &TensorImpl) -> Result<()> {
    let keys = (dst.keys() | src.keys()) & DispatchKeySet::BACKENDS.add(DispatchKey::Dense);
    let Some(copy) = COPY.get() else { bail!(Unsupported, "no back end has registered a `copy_`") };
    copy.redispatch(keys, (dst, src))
}

fn copy_loops(dims: &[Dim], dst: (&Operand<'_>, i64), src: (&Operand<'_>, i64)) -> Result<()> {
    backend_copy(
        &side(dst.0, dims, Side::Destination, dst.1)?,
        &side(src.0, dims, Side::Source, src.1)?,
    )
}

/// Runs `use_value` on a host operand that holds `value`.
fn with_value(
    value: &FillValue,
    dtype: ScalarType,
    use_value: impl FnOnce(&Operand<'_>) -> Result<()>,
) -> Result<()> {
    let storage = Storage::new(dtype.item_size(), Device::CPU)?;
    storage.write_bytes()?.copy_from_slice(&value.bytes()[..dtype.item_size()]);
    use_value(&operand(&TensorImpl::dense(storage, dtype.into(), Strided::contiguous(&[])?)?)?)
}

fn on_host(tensor: &TensorImpl) -> Result<TensorImpl> {
    let copy =
        allocate(Strided::contiguous(tensor.strided()?.sizes())?, dtype_of(tensor)?, Device::CPU)?;
    if copy.strided()?.numel() > 0 {
        backend_copy(&copy, tensor)?;
    }
    Ok(copy)
}

impl Engine for Foreign {
    fn is_trusted(&self) -> bool {
        false
    }

    unsafe fn copy(&self, plan: &CopyPlan, dst: Operand<'_>, src: Operand<'_>) -> Result<()> {
        if plan.numel() == 0 {
            return Ok(());
        }
        copy_loops(plan.dims(), (&dst, plan.dst_offset()), (&src, plan.src_offset()))
    }

    unsafe fn fill(&self, plan: &CopyPlan, dst: Operand<'_>, value: &FillValue) -> Result<()> {
        // SAFETY: a fill's plan reads one element, at position 0.
        with_value(value, dst.dtype, |value| unsafe { self.copy(plan, dst.clone(), value.clone()) })
    }

    unsafe fn copy_segments(
        &self,
        plan: &SegmentPlan,
        dst: Operand<'_>,
        sources: &[Operand<'_>],
        fill: &FillValue,
    ) -> Result<()> {
        with_value(fill, dst.dtype, |fill| {
            let mut start = 0;
            for (index, segment) in plan.segments().iter().enumerate() {
                let src_stride = i64::from(segment.source != Segment::FILL);
                let run = [Dim { size: segment.end - start, dst_stride: 1, src_stride }];
                let dims = if segment.first_dim == Segment::RUN { &run } else { plan.dims(index) };
                let src = sources.get(segment.source as usize).unwrap_or(fill);
                copy_loops(dims, (&dst, segment.dst_offset), (src, segment.src_offset))?;
                start = segment.end;
            }
            Ok(())
        })
    }

    unsafe fn copy_indexed(
        &self,
        plan: &IndexPlan,
        dst: Operand<'_>,
        src: Operand<'_>,
        indices: Operand<'_>,
    ) -> Result<()> {
        let (slice, steps) = (plan.slice(), plan.steps());
        let list = [Dim { size: steps.size, dst_stride: 1, src_stride: 1 }];
        let indices =
            ReadGuard::<i64>::new(on_host(&side(&indices, &list, Side::Source, 0)?)?.region()?)?;
        plan.check_indices(&indices)?;
        for (step, &index) in (0..).zip(indices.iter()).filter(|_| slice.numel() > 0) {
            let (to, from) =
                if plan.indexed() == Side::Source { (step, index) } else { (index, step) };
            let dst_offset = slice.dst_offset().plus(&to.times(&steps.dst_stride)?)?;
            let src_offset = slice.src_offset().plus(&from.times(&steps.src_stride)?)?;
            copy_loops(slice.dims(), (&dst, dst_offset), (&src, src_offset))?;
        }
        Ok(())
    }

    unsafe fn equal(&self, plan: &CopyPlan, a: Operand<'_>, b: Operand<'_>) -> Result<bool> {
        if plan.numel() == 0 {
            return Ok(true);
        }
        let a = side(&a, plan.dims(), Side::Destination, plan.dst_offset())?;
        let b = side(&b, plan.dims(), Side::Source, plan.src_offset())?;
        let (a, b) = (on_host(&a)?, on_host(&b)?);
        // SAFETY: the regions span the layouts, which are on the host and of one dtype.
        unsafe {
            Host.equal(&CopyPlan::new(a.strided()?, b.strided()?)?, operand(&a)?, operand(&b)?)
        }
    }
}
