//! Runs a pointwise program on tensors: broadcasting, the result's layout, overlap and the leases.

use std::borrow::Cow;

use aten_cpu::copy::raw::{Dst, Src};
use aten_cpu::pointwise::Step;
use aten_geometry::overlap::{self, Overlap, Status, check_writable};
use aten_geometry::plan::LoopPlan;
use aten_geometry::{pointwise, view};
use c10_core::{Device, OperatorLeases, Result, ScalarType, Strided, SymInt, TensorImpl, ensure};
use smallvec::SmallVec;

use super::{check_destination, device_of_all};
use crate::Tensor;
use crate::access::{Operand, operand};
use crate::engine::{self, allocate, allocate_sym, produce};
use crate::kernels::{lazy, transfer};

/// From this many elements on, a transposed operand is copied first, in tiles that suit the cache.
const WORTH_TRANSPOSING: i64 = 1 << 12;

pub(crate) struct Program<'a> {
    pub steps: &'a [Step],
    pub lane: ScalarType,
    pub result: ScalarType,
}

fn layout_of(tensors: &[&Tensor]) -> Result<Strided> {
    let mut layouts = SmallVec::<[_; 5]>::new();
    for tensor in tensors {
        layouts.push(tensor.as_impl().strided()?);
    }
    pointwise::layout(&layouts)
}

/// `tensor` on the CPU, with its values in its bytes, for a result with the layout `dst`.
fn staged<'a>(tensor: &'a Tensor, dst: &Strided) -> Result<Cow<'a, TensorImpl>> {
    let values = lazy::resolved(tensor.as_impl())?;
    let (own, dtype) = (values.strided()?, tensor.dtype());
    let is_turned = || {
        let dims =
            own.sizes().iter().zip(own.strides().iter().zip(dst.strides())).filter(|it| *it.0 >= 4);
        own.sizes() == dst.sizes()
            && { dims }.any(|(_, (&own, &wanted))| own == 1 && wanted > 1)
            && !own.strides().contains(&0)
    };
    if dst.numel() >= WORTH_TRANSPOSING && is_turned() {
        let layout = aten_geometry::output::like(dst, c10_core::MemoryFormat::Preserve)?;
        return transfer::copied(&values, layout, dtype, Device::CPU).map(Cow::Owned);
    }
    if values.storage()?.device().is_cpu() {
        Ok(values)
    } else {
        transfer::packed_copy(&values, dtype, Device::CPU).map(Cow::Owned)
    }
}

/// Whether `tensor` may share memory with a destination, other than by being just it.
fn is_entangled(tensor: &Tensor, to: &Operand<'_>, layout: &Strided) -> Result<bool> {
    let (own, dtype) = (tensor.as_impl().strided()?, tensor.dtype());
    let (dst_item, src_item) = (to.dtype.item_size(), dtype.item_size());
    let is_beside = tensor.storage().is_ok_and(|it| it.is_alias_of(to.region.storage()))
        && (to.dtype, layout) != (dtype, own);
    ensure!(
        !is_beside || overlap::status(layout, dst_item, own, src_item) != Status::Partial,
        Overlap,
        "an operand ({own:?}) partly overlaps the destination ({layout:?}); use its `deep_clone`"
    );
    Ok(is_beside && overlap::share_memory(layout, dst_item, own, src_item) != Overlap::No)
}

impl Program<'_> {
    /// Runs it into a new tensor.
    pub fn run(&self, tensors: &[&Tensor]) -> Result<Tensor> {
        let device = device_of_all(tensors.iter().copied())?;
        if tensors.iter().any(|tensor| tensor.as_impl().is_symbolic()) {
            let broadcast = |sizes: Vec<SymInt>, tensor: &&Tensor| {
                Ok(view::broadcast_sizes(&sizes, &tensor.sym_sizes()?)?.to_vec())
            };
            let sizes: Result<_> = tensors.iter().try_fold(Vec::new(), broadcast);
            return allocate_sym(Strided::contiguous(&sizes?)?, self.result, device)?.try_into();
        }
        let layout = layout_of(tensors)?;
        if device.is_meta() {
            return allocate(layout, self.result, device)?.try_into();
        }
        #[cfg(feature = "cuda")]
        if device.is_cuda()
            && let Some(result) = super::gpu::pointwise(self, tensors, &layout, device)?
        {
            return Ok(result);
        }
        let write = |to: Operand<'_>, layout: &Strided| {
            let mut sources = SmallVec::<[_; 3]>::new();
            for tensor in tensors {
                sources.push(staged(tensor, layout)?);
            }
            // SAFETY: a new storage shares nothing with the sources, and its layout is dense.
            unsafe { self.write((to, layout), &sources) }
        };
        // SAFETY: the plan visits each element of the dense layout.
        let result =
            unsafe { produce(engine::on(Device::CPU), (layout, self.result, Device::CPU), write) }?;
        match device.is_cpu() {
            true => result.try_into(),
            false => transfer::copied(&result, result.strided()?.clone(), self.result, device)?
                .try_into(),
        }
    }

    /// Runs it into `dst`, as if the operands were read first.
    pub fn run_into(&self, dst: &TensorImpl, tensors: &[&Tensor]) -> Result<()> {
        let (to, layout) = (operand(dst)?, dst.strided()?);
        check_destination(dst, layout_of(tensors)?.sizes(), self.result)?;
        check_writable(layout)?;
        let device = device_of_all(tensors.iter().copied())?;
        // A narrow result is rounded before it is widened.
        let is_direct =
            device == to.device() && (to.dtype == self.result || self.result == self.lane);
        #[cfg(feature = "cuda")]
        if is_direct && device.is_cuda() {
            let mut is_entangled = tensors.iter().map(|it| is_entangled(it, &to, layout));
            if !is_entangled.try_fold(false, |any, it| it.map(|it| any | it))? {
                // SAFETY: `dst` does not overlap itself, and each source is apart from it or is just it.
                if unsafe { super::gpu::pointwise_into(self, tensors, dst) }? {
                    return Ok(());
                }
            }
        }
        if !is_direct || !device.is_cpu() {
            return transfer::copy_into(dst, self.run(tensors)?.as_impl());
        }
        let mut sources = SmallVec::<[_; 3]>::new();
        for tensor in tensors {
            sources.push(match is_entangled(tensor, &to, layout)? {
                true => {
                    Cow::Owned(transfer::packed_copy(tensor.as_impl(), tensor.dtype(), device)?)
                }
                false => staged(tensor, layout)?,
            });
        }
        // SAFETY: `dst` does not overlap itself, and each source is apart from it or is just it.
        unsafe { self.write((to, layout), &sources) }
    }

    /// # Safety
    /// All are on the CPU. The destination's region spans its layout, which does not overlap
    /// itself. A source shares no memory with it, or has its very positions and dtype.
    unsafe fn write(
        &self,
        (to, layout): (Operand<'_>, &Strided),
        sources: &[Cow<'_, TensorImpl>],
    ) -> Result<()> {
        let (mut accesses, mut layouts) = (SmallVec::<[_; 6]>::new(), SmallVec::<[_; 5]>::new());
        accesses.push(to.to_write());
        for tensor in sources {
            accesses.push(operand(tensor)?.to_read());
            layouts.push(tensor.strided()?);
        }
        let plan = LoopPlan::new(layout, &layouts)?;
        // SAFETY: the kernel takes no lease and runs no code of the user's.
        let leases = unsafe { OperatorLeases::acquire(&accesses) }?;
        let mut starts = SmallVec::<[_; 5]>::new();
        for tensor in sources {
            starts.push(Src::new(leases.base(tensor.storage()?), crate::access::dtype_of(tensor)?));
        }
        let dst = Dst::new(leases.base(to.region.storage()), to.dtype);
        // SAFETY: the leases have checked the regions, in which the plan stays, and the caller the
        // overlap.
        unsafe { aten_cpu::pointwise::run(self.steps, self.lane, &plan, dst, &starts) }
    }
}
