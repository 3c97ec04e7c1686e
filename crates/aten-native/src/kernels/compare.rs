//! Kernels that answer a question about values.

use std::borrow::Cow;

use aten_geometry::plan::CopyPlan;
use c10_core::{Complex64, Device, Element, Result, Scalar, ScalarType, TensorImpl, ensure, list};

use super::lazy::resolved;
use super::transfer::packed_copy;
use super::turn;
use crate::access::{common_device, dtype_of, operand};
use crate::engine;

pub(crate) fn equal(a: &TensorImpl, b: &TensorImpl) -> Result<bool> {
    let is_cast = a.dtype() != b.dtype();
    let _turn = if is_cast { turn::take(None, [a, b]) } else { turn::if_staged(None, [a, b]) }?;
    let (a, b) = (resolved(a)?, resolved(b)?);
    let device = common_device([&*a, &*b])?;
    if a.strided()?.sizes() != b.strided()?.sizes() {
        return Ok(false);
    }
    let dtype = dtype_of(&a)?.promote(dtype_of(&b)?)?;
    let promoted = |tensor| -> Result<Cow<'_, TensorImpl>> {
        let tensor: Cow<'_, TensorImpl> = tensor;
        if tensor.dtype() == dtype {
            Ok(tensor)
        } else {
            packed_copy(&tensor, dtype, device).map(Cow::Owned)
        }
    };
    let (a, b) = (promoted(a)?, promoted(b)?);
    let plan = CopyPlan::new(a.strided()?, b.strided()?)?;
    // SAFETY: the regions span the layouts, and nothing is written.
    unsafe { engine::on(device).equal(&plan, operand(&a)?, operand(&b)?) }
}

pub(crate) fn item(tensor: &TensorImpl) -> Result<Scalar> {
    let numel = tensor.strided()?.numel();
    ensure!(numel == 1, Shape, "a tensor of {numel} elements is not one number; use `to_vec`");
    Ok(scalars(tensor)?[0])
}

/// Every value, in row-major order.
pub(crate) fn scalars(tensor: &TensorImpl) -> Result<Vec<Scalar>> {
    fn widened<T: Element>(tensor: &TensorImpl) -> Result<Vec<Scalar>> {
        let values = packed_copy(tensor, T::DTYPE, Device::CPU)?.read::<T>()?;
        let mut scalars = list::with_capacity(values.len())?;
        scalars.extend(values.iter().map(|&value| value.into()));
        Ok(scalars)
    }
    match dtype_of(tensor)? {
        // Through an integer, since a true byte need not be 1.
        ScalarType::Bool => widened::<bool>(&packed_copy(tensor, ScalarType::Byte, Device::CPU)?),
        ScalarType::UInt64 => widened::<u64>(tensor),
        dtype if dtype.is_integral() => widened::<i64>(tensor),
        dtype if dtype.is_complex() => widened::<Complex64>(tensor),
        _ => widened::<f64>(tensor),
    }
}
