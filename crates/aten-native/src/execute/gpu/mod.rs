//! Hands operands to the kernels of a CUDA device.
//!
//! Each function gives `None` for a call that has no kernel, which is then computed on the host.
//! It takes the sizes that a kernel relies on from the operands' own fields, since a mode may have
//! made those operands.

mod attention;
mod indices;
mod pointwise;
mod products;
mod rows;
mod windows;

pub(crate) use attention::{Scores, attention, ragged_attention};
use c10_core::{Device, Result, ScalarType, Strided, TensorImpl, ensure};
pub(crate) use indices::{checked_indices, join_rows, refuse_later};
pub(super) use pointwise::{pointwise, pointwise_into};
pub(crate) use products::product;
pub(crate) use rows::{moments, normalize, place_of, reduce, scan, softmax};
use smallvec::SmallVec;
use thc_cuda::Stream;
pub(crate) use thc_cuda::compute::Join;
use thc_cuda::launch::Buffer;
pub(crate) use windows::{convolve, largest, weighted};

use super::{Source, device_of_all};
use crate::Tensor;
use crate::access::{Operand, operand};
use crate::engine::cuda::{Cuda, queue};
use crate::engine::produce;
use crate::kernels::transfer;

/// The dtype in which kernels take values of `dtype`.
fn kernel_dtype(dtype: ScalarType) -> Option<ScalarType> {
    match dtype {
        ScalarType::Half | ScalarType::BFloat16 => Some(dtype),
        _ => dtype.computing_type().filter(|it| !it.is_complex()),
    }
}

fn float_dtype(dtype: ScalarType) -> Option<ScalarType> {
    kernel_dtype(dtype).filter(|it| it.is_floating_point())
}

fn sizes_of(tensor: &Tensor) -> Result<&[i64]> {
    Ok(tensor.as_impl().strided()?.sizes())
}

fn numel(tensor: &Tensor) -> Result<i64> {
    Ok(tensor.as_impl().strided()?.numel())
}

/// How many groups of `size` the elements of `x` make, if that is exact and not zero.
fn groups_of(x: &Tensor, size: usize) -> Result<Option<u64>> {
    let (numel, size) = (numel(x)? as u64, size as u64);
    Ok((numel > 0 && numel.checked_rem(size) == Some(0)).then(|| numel / size))
}

/// The sources of a launch, on its device and as it wants them.
struct Staged<'a> {
    tensors: SmallVec<[Option<std::borrow::Cow<'a, TensorImpl>>; 4]>,
    device: Device,
}

/// Where each source starts. One that is absent has no buffer.
type Buffers = [Option<Buffer>; 4];

impl<'a> Staged<'a> {
    fn new(sources: &[Source<'a>]) -> Result<Self> {
        let device = device_of_all(sources.iter().filter_map(|it| it.tensor))?;
        Ok(Self {
            tensors: sources.iter().map(|it| it.staged(device)).collect::<Result<_>>()?,
            device,
        })
    }

    fn layout(&self, source: usize) -> Option<&Strided> {
        self.tensors[source].as_deref()?.plain_strided()
    }

    /// Leases and orders all operands, and calls `launch` with the destination's storage.
    ///
    /// # Safety
    /// `launch` only queues kernels, which stay within the operands' layouts.
    unsafe fn launch<T>(
        &self,
        to: &Operand<'_>,
        launch: impl FnOnce(Buffer, Buffers, &Stream) -> Result<T>,
    ) -> Result<T> {
        let operands = self.tensors.iter().flatten().map(|it| operand(it));
        let operands: SmallVec<[_; 4]> = operands.collect::<Result<_>>()?;
        let with_firsts = |dst: Buffer, sources: &[Buffer], stream: &Stream| {
            // A storage may have been replaced since it was staged.
            let are_aligned = sources.iter().chain([&dst]).all(|it| it.is_aligned());
            ensure!(are_aligned, Misaligned, "an operand's memory is not aligned");
            let mut sources = sources.iter();
            let first = |at: usize| {
                let offset = self.tensors.get(at)?.as_deref()?.plain_strided()?.offset();
                Some(sources.next()?.skip(offset))
            };
            launch(dst, std::array::from_fn(first), stream)
        };
        // SAFETY: queueing kernels takes no lease and runs no code of the user's.
        unsafe { queue((to, true), &operands, with_firsts) }
    }

    /// A row-major tensor of `sizes` and `dtype`, from the `count` elements of `made` that `launch`
    /// writes. It gets the first source apart, which is present.
    ///
    /// # Safety
    /// As [`launch`](Self::launch). If `launch` succeeds, it has written all those elements.
    unsafe fn produce(
        &self,
        (sizes, dtype): (&[i64], ScalarType),
        (count, made): (u64, ScalarType),
        launch: impl FnOnce([Buffer; 2], Buffers, &Stream) -> Result<()>,
    ) -> Result<Option<Tensor>> {
        let layout = Strided::contiguous(sizes)?;
        if count == 0 || layout.numel() as u64 != count {
            return Ok(None);
        }
        // SAFETY: the caller promises that the launch writes as many elements as the layout has.
        let result = unsafe {
            produce(&Cuda, (layout, made, self.device), |to, _| {
                self.launch(&to, |dst, sources, stream| {
                    launch([dst, sources[0].unwrap_or(dst)], sources, stream)
                })
            })
        }?;
        cast(result, dtype).map(Some)
    }
}

/// A new `result` as `dtype`, in the same layout.
fn cast(result: TensorImpl, dtype: ScalarType) -> Result<Tensor> {
    match result.dtype() == dtype {
        true => result.try_into(),
        false => {
            transfer::copied(&result, result.strided()?.clone(), dtype, result.storage()?.device())?
                .try_into()
        }
    }
}
