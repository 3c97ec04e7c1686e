//! The places that lease operands and hand them to the CPU's arithmetic.
//!
//! Apart from the shortcut for small ones, they take tensors on any device. Meta tensors get a result with no data, and those elsewhere are
//! copied to the host and back.

mod pointwise;
mod program;
mod slices;
pub(crate) mod small;

use c10_core::{Device, Result, ScalarType, TensorImpl, bail, ensure};
pub(crate) use pointwise::{Input, Pointwise, real_dtype};
pub(crate) use program::Program;
pub(crate) use slices::{Slices, Source, compute, dense, in_rows, strided, with_lane};

use crate::Tensor;
use crate::access::{dtype_of, home_of};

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
