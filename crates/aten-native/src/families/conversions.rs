//! Copies, casts and questions about a tensor, under ATen's names.

use c10_core::{Device, MemoryFormat, Result, ScalarType, ensure};

use super::common::{check_rank, is_number, refuse_any};
use crate::declare::operators;
use crate::execute::Input;
use crate::{Scalar, Tensor, ops};

operators! {
    //! # Casts
    //!
    //! ```
    //! # use aten_native::*;
    //! let counts = Tensor::from_vec(vec![1i64, 2], [2])?;
    //! assert_eq!(counts.type_as(&Tensor::rand([1])?)?.to_vec::<f32>()?, [1., 2.]);
    //! # Ok::<(), Error>(())
    //! ```

    "clone lift_fresh_copy" (x: Tensor, format: Option<MemoryFormat>) -> Tensor {
        x.deep_clone_in(format.unwrap_or(MemoryFormat::Preserve))
    }
    "contiguous" (x: Tensor, format: MemoryFormat) -> Tensor { x.contiguous_in(format) }
    "_to_copy" (
        x: Tensor, dtype: Option<ScalarType>, device: Option<Device>, _async: bool,
        format: Option<MemoryFormat>
    ) -> Tensor {
        convert(x, (dtype, device, format), true)
    }
    "to.dtype_layout" (
        x: Tensor, dtype: Option<ScalarType>, device: Option<Device>, _async: bool, copy: bool,
        format: Option<MemoryFormat>
    ) -> Tensor {
        convert(x, (dtype, device, format), copy)
    }
    "to.device" (
        x: Tensor, device: Device, dtype: ScalarType, _async: bool, copy: bool,
        format: Option<MemoryFormat>
    ) -> Tensor {
        convert(x, (Some(dtype), Some(device), format), copy)
    }
    "to.dtype" (
        x: Tensor, dtype: ScalarType, _async: bool, copy: bool, format: Option<MemoryFormat>
    ) -> Tensor {
        convert(x, (Some(dtype), None, format), copy)
    }
    "to.other"
    (x: Tensor, other: Tensor, _async: bool, copy: bool, format: Option<MemoryFormat>) -> Tensor {
        convert(x, (Some(other.dtype()), Some(other.device()), format), copy)
    }
    /// [`to`](Self::to) the dtype and the device of `other`.
    "type_as" method type_as(x: Tensor, other: Tensor) -> Tensor {
        x.to(other.dtype(), other.device())
    }
    "copy" (x: Tensor, src: Operand) -> Tensor {
        let copy = x.empty_like()?;
        overwrite(&copy, src)
    }
    "copy_" (x: Tensor, src: Operand) -> Written { overwrite(x, src) }
    "fill.Scalar fill.Tensor" (x: Tensor, value: Operand) -> Tensor {
        fill(&x.empty_like()?, value)
    }
    "fill_.Scalar fill_.Tensor" (x: Tensor, value: Operand) -> Written { fill(x, value) }
    /// Sets every element to zero.
    "zero_" method zero_(x: Tensor) -> Written { fill(x, 0.into()) }

    "item _local_scalar_dense" (x: Tensor) -> Scalar { ops::ITEM.call((x.as_impl(),)) }
    "is_nonzero" (x: Tensor) -> bool { Ok(!is_number(ops::ITEM.call((x.as_impl(),))?, 0.0)) }
    "sym_size.int size.int" (x: Tensor, dim: i64) -> i64 { x.size(dim) }
    "sym_stride.int stride.int" (x: Tensor, dim: i64) -> i64 { x.stride(dim) }
    "sym_numel numel" (x: Tensor) -> i64 { x.numel() }
    "sym_storage_offset" (x: Tensor) -> i64 { x.storage_offset() }
    "_assert_scalar" (truth: Scalar, message: Text) -> Nothing {
        check(!is_number(truth, 0.0), message)
    }
    "_assert_async.msg _assert_async" (truth: Tensor, message: Option<Text>) -> Nothing {
        ensure!(truth.numel()? == 1, Shape, "an assertion is about one value");
        refuse_any(&truth.eq(0)?, &failure(message.unwrap_or("an assertion")))
    }
    // Strides are ours to choose, and the device is the caller's.
    "_assert_tensor_metadata"
    (x: Tensor, sizes: Option<Ints>, _strides: Option<Ints>, dtype: Option<ScalarType>) -> Nothing {
        ensure!(
            dtype.is_none_or(|it| it == x.dtype()),
            Dtype,
            "a tensor is {}, and not {dtype:?}",
            x.dtype()
        );
        sizes.map_or(Ok(()), |sizes| super::common::check_sizes(x, "a tensor", sizes))
    }
    "sym_constrain_range sym_constrain_range_for_size"
    (size: i64, min: Option<i64>, max: Option<i64>) -> Nothing {
        let range = min.unwrap_or(i64::MIN)..=max.unwrap_or(i64::MAX);
        ensure!(range.contains(&size), OutOfRange, "{size} is outside {range:?}");
        Ok(())
    }
}

fn check(holds: bool, message: &str) -> Result<()> {
    ensure!(holds, InvalidArgument, "{}", failure(message));
    Ok(())
}

fn failure(message: &str) -> String {
    format!("a check failed: {}", message.escape_debug())
}

fn convert(
    x: &Tensor,
    (dtype, device, format): (Option<ScalarType>, Option<Device>, Option<MemoryFormat>),
    must_copy: bool,
) -> Result<Tensor> {
    let converted = x.to(dtype.unwrap_or(x.dtype()), device.unwrap_or(x.device()))?;
    let format = format.unwrap_or(MemoryFormat::Preserve);
    let has_format =
        format == MemoryFormat::Preserve || converted.suggest_memory_format()? == format;
    if has_format && !(must_copy && converted.is_alias_of(x)) {
        Ok(converted)
    } else {
        converted.deep_clone_in(format)
    }
}

/// It counts no version.
fn overwrite(x: &Tensor, src: Input<'_>) -> Result<Tensor> {
    match src {
        Input::Tensor(src) => ops::COPY_.call((x.as_impl(), src.as_impl())),
        Input::Number(number) => ops::FILL_.call((x.as_impl(), number)),
    }
    .map(|()| x.clone())
}

fn fill(x: &Tensor, value: Input<'_>) -> Result<Tensor> {
    value.tensor().map_or(Ok(()), |value| check_rank(value, 0, 0))?;
    overwrite(x, value)
}
