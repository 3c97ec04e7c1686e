//! Kernels that make a tensor from no tensor's data.

use aten_geometry::output;
use aten_geometry::plan::CopyPlan;
use c10_core::{
    Device, Element, MemoryFormat, Result, Scalar, ScalarType, Storage, Strided, SymInt,
    TensorImpl, bail, ensure, layout, list,
};

use super::scalars::{convert, element, integer, parts};
use super::transfer::packed_copy;
use crate::access::dtype_of;
use crate::engine::{self, allocate, allocate_sym, produce};

pub(crate) fn empty(
    sizes: &[SymInt],
    dtype: ScalarType,
    device: Device,
    format: MemoryFormat,
) -> Result<TensorImpl> {
    let mut tensor = allocate_sym(Strided::with_format(sizes, format)?, dtype, device)?;
    if tensor.is_symbolic() {
        // Its format is then known without a guard on the sizes.
        tensor.restride(format)?;
    }
    Ok(tensor)
}

pub(crate) fn empty_strided(
    sizes: &[i64],
    strides: &[i64],
    dtype: ScalarType,
    device: Device,
) -> Result<TensorImpl> {
    allocate(given_layout(sizes, strides, 0)?, dtype, device)
}

/// A layout with strides that the user gave. PyTorch derives negative ones if they are never taken:
/// there is no element, or the dimension has size 1.
pub(super) fn given_layout(sizes: &[i64], strides: &[i64], offset: i64) -> Result<Strided> {
    let steps_back = sizes.iter().zip(strides).any(|(&size, &stride)| size > 1 && stride < 0);
    match steps_back && layout::numel(sizes)? > 0 {
        true => Strided::new(sizes, strides, offset),
        false => Strided::with_derived_strides(sizes, strides, offset),
    }
}

pub(crate) fn empty_like(tensor: &TensorImpl, format: MemoryFormat) -> Result<TensorImpl> {
    allocate_like(tensor, dtype_of(tensor)?, tensor.device()?, format)
}

/// A new tensor with the sizes of `tensor`, symbolic or not.
pub(super) fn allocate_like(
    tensor: &TensorImpl,
    dtype: ScalarType,
    device: Device,
    format: MemoryFormat,
) -> Result<TensorImpl> {
    let layout = tensor.sym_strided()?;
    match (format, tensor.assumed_format()) {
        (MemoryFormat::Preserve, None) => {
            allocate_sym(output::like(&layout, format)?, dtype, device)
        }
        (MemoryFormat::Preserve, Some(format)) | (format, _) => {
            empty(layout.sizes(), dtype, device, format)
        }
    }
}

pub(crate) fn zeros(sizes: &[i64], dtype: ScalarType, device: Device) -> Result<TensorImpl> {
    allocate(Strided::contiguous(sizes)?, dtype, device)
}

pub(crate) fn full(
    sizes: &[i64],
    value: Scalar,
    dtype: ScalarType,
    device: Device,
) -> Result<TensorImpl> {
    let (engine, value) = (engine::on(device), element(value, dtype)?);
    let result = (Strided::contiguous(sizes)?, dtype, device);
    // SAFETY: the plan writes all of a contiguous layout.
    unsafe {
        produce(engine, result, |to, layout| engine.fill(&CopyPlan::fill(layout)?, to, &value))
    }
}

pub(crate) fn arange(
    start: Scalar,
    end: Scalar,
    step: Scalar,
    dtype: ScalarType,
    device: Device,
) -> Result<TensorImpl> {
    let (first, last, stride) = (parts(start), parts(end), parts(step));
    let steps = ((last.0 - first.0) / stride.0).ceil();
    ensure!(
        [first, last, stride].iter().all(|&(real, imaginary)| real.is_finite() && imaginary == 0.0)
            && stride.0 != 0.0
            && (last.0 - first.0) * stride.0.signum() >= 0.0,
        InvalidArgument,
        "steps of {step} do not lead from {start} to {end}"
    );
    ensure!(
        steps < i64::MAX as f64,
        Overflow,
        "there are too many steps of {step} from {start} to {end}"
    );
    let exact = [start, end, step]
        .map(|bound| integer(bound).and_then(|number| i64::try_from(number).ok()));
    // The product may wrap, and the sum then wraps back: every value lies between the bounds.
    let integer_at =
        |[start, step]: [i64; 2], index: u64| start.wrapping_add(step.wrapping_mul(index as i64));
    let values = match exact {
        [Some(start), Some(end), Some(step)] => {
            let count = if (end > start) == (step > 0) {
                end.abs_diff(start).div_ceil(step.unsigned_abs())
            } else {
                0
            };
            counted(count, [start, step], device, integer_at)?
        }
        // PyTorch counts the steps as they are given, and takes them without their fractions.
        _ if dtype.is_integral() => {
            counted(steps as u64, [convert(start)?, convert(step)?], device, integer_at)?
        }
        _ => counted(steps as u64, [first.0, stride.0], device, |[start, step], index| {
            start + step * index as f64
        })?,
    };
    if values.dtype() == dtype && values.storage()?.device().device_type() == device.device_type() {
        Ok(values)
    } else {
        packed_copy(&values, dtype, device)
    }
}

/// A list of `i64` or `f64`, on `device` if that is meta or a GPU, and else on the CPU.
fn counted<T: Element + bytemuck::Pod>(
    count: u64,
    start_and_step: [T; 2],
    device: Device,
    value: impl Fn([T; 2], u64) -> T,
) -> Result<TensorImpl> {
    let Ok(size) = i64::try_from(count) else {
        bail!(Overflow, "{count} elements are too many");
    };
    if device.is_meta() {
        return zeros(&[size], T::DTYPE, device);
    }
    #[cfg(feature = "cuda")]
    if device.is_cuda() && count > 0 {
        return engine::cuda::count(size, start_and_step.map(bytemuck::cast), T::DTYPE, device);
    }
    let mut values = list::with_capacity(size)?;
    values.extend((0..count).map(|index| value(start_and_step, index)));
    from_vec(values, &[size])
}

pub(crate) fn from_vec<T: Element>(values: Vec<T>, sizes: &[i64]) -> Result<TensorImpl> {
    let (layout, count) = (Strided::contiguous(sizes)?, values.len());
    ensure!(
        usize::try_from(layout.numel()) == Ok(count),
        Shape,
        "sizes {sizes:?} need {} elements, and the data has {count}",
        layout.numel()
    );
    TensorImpl::dense(Storage::from_vec(values), T::DTYPE.into(), layout)
}
