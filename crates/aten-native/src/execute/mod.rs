//! The places that lease operands and hand them to the arithmetic of the CPU or of a GPU.
//!
//! The CPU's take tensors on any device. Meta tensors get a result with no data, and those elsewhere
//! are copied to the host and back.

#[cfg(feature = "cuda")]
pub(crate) mod gpu;
mod pointwise;
mod program;
mod slices;
pub(crate) mod small;
mod source;

use c10_core::{Device, Result, ScalarType, TensorImpl, bail, ensure};
pub(crate) use pointwise::{Input, Pointwise, real_dtype};
pub(crate) use program::Program;
pub(crate) use slices::{Slices, compute, with_lane};
pub(crate) use source::{Source, dense, in_rows, strided};

use crate::Tensor;
use crate::access::{dtype_of, home_of};

/// What a function of `gpu` gives, if `$x` is on a GPU that has a kernel for the call. Else `$host`.
macro_rules! on_gpu {
    ($x:expr => $call:expr, else $host:expr) => {{
        #[cfg(feature = "cuda")]
        let found = if $x.device().is_cuda() {
            #[allow(unused_imports, reason = "a caller may have its own way there")]
            use $crate::execute::gpu;
            $call?
        } else {
            None
        };
        #[cfg(not(feature = "cuda"))]
        let found = None;
        match found {
            Some(result) => c10_core::Result::<_>::Ok(result),
            None => $host,
        }
    }};
}
pub(crate) use on_gpu;

/// The device of an operator's operands. A CPU tensor without dimensions may join any.
fn device_of_all<'a>(tensors: impl Iterator<Item = &'a Tensor>) -> Result<Device> {
    let mut common = None;
    for tensor in tensors {
        let device = home_of(tensor.as_impl())?;
        if tensor.dim() > 0 || !device.is_cpu() {
            let first = *common.get_or_insert(device);
            ensure!(
                first == device,
                Device,
                "the tensors are on both `{first}` and `{device}`; move them to one with `to_device`"
            );
        }
    }
    Ok(common.unwrap_or(Device::CPU))
}

/// The dtype that arithmetic on `dtype` is done in.
pub(crate) fn lane_of(dtype: ScalarType) -> Result<ScalarType> {
    match dtype.computing_type() {
        Some(lane) => Ok(lane),
        None => bail!(Dtype, "{dtype} has no arithmetic; cast it with `to_dtype` first"),
    }
}

/// Whether a result of `sizes` and `dtype` may be written to `dst`.
pub(crate) fn check_destination(dst: &TensorImpl, sizes: &[i64], dtype: ScalarType) -> Result<()> {
    let (given, wanted) = (dst.sizes()?, dtype_of(dst)?);
    ensure!(given == sizes, Shape, "the destination has sizes {given:?}, and the result {sizes:?}");
    ensure!(dtype.can_cast(wanted), Dtype, "a result of {dtype} cannot be written to {wanted}");
    Ok(())
}
