//! Pointwise programs.

use std::borrow::Cow;

use aten_cpu::copy::FillValue;
use aten_cpu::pointwise::Step;
use aten_geometry::plan::LoopPlan;
use c10_core::{Device, Result, Scalar, ScalarType, Strided, TensorImpl, ensure};
use smallvec::SmallVec;
use thc_cuda::compute::{self, Pointwise};
use thc_cuda::launch::Buffer;

use crate::Tensor;
use crate::access::{Operand, home_of, operand};
use crate::engine::cuda::{Cuda, queue};
use crate::engine::produce;
use crate::execute::Program;
use crate::execute::source::Arrangement;
use crate::kernels::compare::item;

struct Launch<'a> {
    program: Pointwise,
    sources: SmallVec<[Cow<'a, TensorImpl>; 3]>,
    plan: LoopPlan,
}

fn bits(number: Scalar, lane: ScalarType) -> Result<u64> {
    let (mut bytes, size) = ([0; 8], lane.item_size());
    bytes[..size].copy_from_slice(&FillValue::new(number, lane)?.bytes()[..size]);
    Ok(u64::from_le_bytes(bytes))
}

impl<'a> Launch<'a> {
    fn new(
        program: &Program<'_>,
        tensors: &[&'a Tensor],
        dst: &Strided,
        device: Device,
    ) -> Result<Option<Self>> {
        let (lane, mut tensors) = (program.lane, tensors.iter());
        if lane.is_complex() || dst.numel() == 0 {
            return Ok(None);
        }
        let (mut steps, mut sources) = (SmallVec::<[_; 8]>::new(), SmallVec::<[_; 3]>::new());
        for step in program.steps {
            steps.push(match step {
                Step::Number(number) => compute::Step::Number(bits(*number, lane)?),
                Step::Apply(function, operands) => {
                    compute::Step::Apply(function.name(), &operands[..function.arity()])
                }
                Step::Source => match tensors.next() {
                    None => return Ok(None),
                    // It has no dimensions, and travels with the launch.
                    Some(tensor) if home_of(tensor.as_impl())?.is_cpu() => {
                        compute::Step::Number(bits(item(tensor.as_impl())?, lane)?)
                    }
                    Some(&tensor) => {
                        let dtype = if Pointwise::reads(lane, tensor.dtype()) {
                            tensor.dtype()
                        } else {
                            lane
                        };
                        sources.extend(Arrangement::Any.of(tensor, dtype).staged(device)?);
                        compute::Step::Source(dtype)
                    }
                },
            });
        }
        let layouts: SmallVec<[_; 5]> =
            sources.iter().map(|it| it.strided()).collect::<Result<_>>()?;
        let plan = LoopPlan::new(dst, &layouts)?;
        drop(layouts);
        let program =
            Pointwise::new(&steps, lane).filter(|_| plan.loops().len() <= Pointwise::MOST_DIMS);
        Ok(program.map(|program| Self { program, sources, plan }))
    }

    /// # Safety
    /// `to` spans the layout of the plan, which does not overlap itself. A source shares no memory
    /// with it, or has its very positions and dtype.
    unsafe fn write(&self, to: &Operand<'_>) -> Result<()> {
        let sources: SmallVec<[_; 5]> =
            self.sources.iter().map(|it| operand(it)).collect::<Result<_>>()?;
        // SAFETY: the plan stays in the regions that `queue` leases, and the caller vouches for the overlap.
        unsafe {
            queue((to, true), &sources, |dst, sources, stream| {
                let operands: SmallVec<[Buffer; 6]> =
                    [dst].into_iter().chain(sources.iter().copied()).collect();
                ensure!(
                    operands.iter().all(|it| it.is_aligned()),
                    Misaligned,
                    "an operand's memory is not aligned"
                );
                self.program.launch(&self.plan, &operands, stream)
            })
        }
    }
}

/// Runs `program` into a new tensor with this dense `layout`.
pub(in crate::execute) fn pointwise(
    program: &Program<'_>,
    tensors: &[&Tensor],
    layout: &Strided,
    device: Device,
) -> Result<Option<Tensor>> {
    let Some(launch) = Launch::new(program, tensors, layout, device)? else { return Ok(None) };
    let made =
        if Pointwise::writes(program.lane, program.result) { program.result } else { program.lane };
    // SAFETY: the plan visits each element of the dense layout, in a storage that no source has.
    let result =
        unsafe { produce(&Cuda, (layout.clone(), made, device), |to, _| launch.write(&to)) }?;
    super::cast(result, program.result).map(Some)
}

/// Runs `program` into `dst`, and says whether there was a kernel for that.
///
/// # Safety
/// `dst` does not overlap itself. A source shares no memory with it, or has its very layout and dtype.
pub(in crate::execute) unsafe fn pointwise_into(
    program: &Program<'_>,
    tensors: &[&Tensor],
    dst: &TensorImpl,
) -> Result<bool> {
    let to = operand(dst)?;
    if !Pointwise::writes(program.lane, to.dtype)
        || !dst.storage()?.is_aligned_to(to.dtype.item_size())
    {
        return Ok(false);
    }
    let launch = Launch::new(program, tensors, dst.strided()?, to.device())?;
    // SAFETY: the plan is for the layout of `dst`, and the caller vouches for the overlap.
    launch.map_or(Ok(false), |launch| unsafe { launch.write(&to) }.map(|()| true))
}
