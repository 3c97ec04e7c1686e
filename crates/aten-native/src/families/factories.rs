//! New tensors.

use c10_core::{Complex64, Device, Int, MemoryFormat, Result, Scalar, ScalarType, SymInt, ensure};

use super::common::is_exact;
use crate::declare::operators;
use crate::execute::Input;
use crate::kernels::scalars;
use crate::{Tensor, ops};

operators! {
    //! # More factories
    //!
    //! Without a dtype or a device they take those of `self`, or else `Float` and the CPU.
    //!
    //! ```
    //! # use aten_native::*;
    //! let ramp = Tensor::linspace(0, 1, 3)?;
    //! assert_eq!(ramp.add(ramp.ones_like()?)?.to_vec::<f32>()?, [1., 1.5, 2.]);
    //! # Ok::<(), Error>(())
    //! ```

    "empty.memory_format" (
        sizes: Sizes, dtype: Option<ScalarType>, device: Option<Device>,
        format: Option<MemoryFormat>
    ) -> Tensor {
        let format = format.unwrap_or(MemoryFormat::Contiguous);
        Tensor::empty_symint(
            sizes,
            dtype.unwrap_or(ScalarType::Float),
            device.unwrap_or(Device::CPU),
            format,
        )
    }
    "empty_strided"
    (sizes: Ints, strides: Ints, dtype: Option<ScalarType>, device: Option<Device>) -> Tensor {
        Tensor::empty_strided(
            sizes,
            strides,
            dtype.unwrap_or(ScalarType::Float),
            device.unwrap_or(Device::CPU),
        )
    }
    "empty_permuted"
    (sizes: Sizes, _order: Ints, dtype: Option<ScalarType>, device: Option<Device>) -> Tensor {
        full(&sizes, 0.0.into(), dtype, device)
    }
    "zeros" (sizes: Sizes, dtype: Option<ScalarType>, device: Option<Device>) -> Tensor {
        full(&sizes, 0.0.into(), dtype, device)
    }
    "ones" (sizes: Sizes, dtype: Option<ScalarType>, device: Option<Device>) -> Tensor {
        full(&sizes, 1.0.into(), dtype, device)
    }
    "full"
    (sizes: Sizes, value: Scalar, dtype: Option<ScalarType>, device: Option<Device>) -> Tensor {
        full(&sizes, value, dtype, device)
    }
    /// One number, with no dimensions.
    "scalar_tensor" associated scalar_tensor(
        value: Scalar; dtype: Option<ScalarType>, device: Option<Device>
    ) -> Tensor {
        full(&[], value, dtype.or(Some(ScalarType::Float)), device)
    }
    /// Zeros with the sizes of `self`, and its order of dimensions.
    "zeros_like empty_like" method zeros_like(
        x: Tensor; dtype: Option<ScalarType>, device: Option<Device>, format: Option<MemoryFormat>
    ) -> Tensor {
        x.full_like_with(0, dtype, device, format)
    }
    /// Ones, as `zeros_like`.
    "ones_like" method ones_like(
        x: Tensor; dtype: Option<ScalarType>, device: Option<Device>, format: Option<MemoryFormat>
    ) -> Tensor {
        x.full_like_with(1, dtype, device, format)
    }
    /// `value` everywhere, as `zeros_like`.
    "full_like" method full_like(
        x: Tensor, value: Scalar; dtype: Option<ScalarType>, device: Option<Device>,
        format: Option<MemoryFormat>
    ) -> Tensor {
        let (dtype, device) = (dtype.unwrap_or(x.dtype()), device.unwrap_or(x.device()));
        if x.as_impl().is_symbolic() {
            return full(&x.sym_sizes()?, value, Some(dtype), Some(device));
        }
        let layout = aten_geometry::output::like(
            x.as_impl().strided()?,
            format.unwrap_or(MemoryFormat::Preserve),
        )?;
        let result = Tensor::empty_strided(layout.sizes(), layout.strides(), dtype, device)?;
        ops::FILL_.call((result.as_impl(), value)).map(|()| result)
    }
    /// Zeros of other sizes.
    "new_zeros new_empty" method new_zeros(
        x: Tensor, sizes: Sizes; dtype: Option<ScalarType>, device: Option<Device>
    ) -> Tensor {
        full(&sizes, 0.into(), dtype.or(Some(x.dtype())), device.or(Some(x.device())))
    }
    /// Ones of other sizes.
    "new_ones" method new_ones(
        x: Tensor, sizes: Sizes; dtype: Option<ScalarType>, device: Option<Device>
    ) -> Tensor {
        full(&sizes, 1.into(), dtype.or(Some(x.dtype())), device.or(Some(x.device())))
    }
    /// `value` in other sizes.
    "new_full" method new_full(
        x: Tensor, sizes: Sizes, value: Scalar; dtype: Option<ScalarType>, device: Option<Device>
    ) -> Tensor {
        full(&sizes, value, dtype.or(Some(x.dtype())), device.or(Some(x.device())))
    }
    "new_empty_strided" (
        x: Tensor, sizes: Ints, strides: Ints, dtype: Option<ScalarType>, device: Option<Device>
    ) -> Tensor {
        Tensor::empty_strided(
            sizes,
            strides,
            dtype.unwrap_or(x.dtype()),
            device.unwrap_or(x.device()),
        )
    }
    "arange" (end: Scalar, dtype: Option<ScalarType>, device: Option<Device>) -> Tensor {
        range([0.into(), end, 1.into()], dtype, device)
    }
    "arange.start"
    (start: Scalar, end: Scalar, dtype: Option<ScalarType>, device: Option<Device>) -> Tensor {
        range([start, end, 1.into()], dtype, device)
    }
    "arange.start_step" (
        start: Scalar, end: Scalar, step: Scalar, dtype: Option<ScalarType>, device: Option<Device>
    ) -> Tensor {
        range([start, end, step], dtype, device)
    }
    /// `steps` numbers from `start` to `end`, evenly spaced.
    "linspace linspace.Tensor_Tensor linspace.Tensor_Scalar linspace.Scalar_Tensor"
    associated linspace(
        start: Operand, end: Operand, steps: i64; dtype: Option<ScalarType>, device: Option<Device>
    ) -> Tensor {
        spaced([start, end], steps, None, dtype, device)
    }
    /// `base`, which is 10, to the powers that `linspace` gives.
    "logspace logspace.Tensor_Tensor logspace.Tensor_Scalar logspace.Scalar_Tensor"
    associated logspace(
        start: Operand, end: Operand, steps: i64; base: f64, dtype: Option<ScalarType>,
        device: Option<Device>
    ) -> Tensor {
        spaced([start, end], steps, Some(base), dtype, device)
    }
    /// Ones on the diagonal, and zeros elsewhere.
    "eye.m" associated eye(
        rows: i64, columns: i64; dtype: Option<ScalarType>, device: Option<Device>
    ) -> Tensor {
        let matrix = full(&[rows.into(), columns.into()], 0.0.into(), dtype, device)?;
        ops::FILL_.call((matrix.diagonal(0, 0, 1)?.as_impl(), 1.into())).map(|()| matrix)
    }
    "eye" (size: i64, dtype: Option<ScalarType>, device: Option<Device>) -> Tensor {
        Tensor::eye_with(size, size, dtype, device)
    }
    /// The rows and the columns of the elements that `tril` keeps.
    "tril_indices" associated tril_indices(
        rows: i64, columns: i64; offset: i64, dtype: Option<ScalarType>, device: Option<Device>
    ) -> Tensor {
        places(
            &Tensor::ones([rows, columns], ScalarType::Bool, Device::CPU)?.tril_with(offset)?,
            dtype,
            device,
        )
    }
    /// The rows and the columns of the elements that `triu` keeps.
    "triu_indices" associated triu_indices(
        rows: i64, columns: i64; offset: i64, dtype: Option<ScalarType>, device: Option<Device>
    ) -> Tensor {
        places(
            &Tensor::ones([rows, columns], ScalarType::Bool, Device::CPU)?.triu_with(offset)?,
            dtype,
            device,
        )
    }
}

fn full(
    sizes: &[SymInt],
    value: Scalar,
    dtype: Option<ScalarType>,
    device: Option<Device>,
) -> Result<Tensor> {
    let (dtype, device) =
        (dtype.unwrap_or(Input::promote(&[value.into()])?), device.unwrap_or(Device::CPU));
    match sizes.iter().map(Int::as_constant).collect::<Option<Vec<_>>>() {
        Some(sizes) => Tensor::full(sizes, value, dtype, device),
        None => Tensor::empty_symint(sizes, dtype, device, MemoryFormat::Contiguous),
    }
}

fn range(
    numbers @ [start, end, step]: [Scalar; 3],
    dtype: Option<ScalarType>,
    device: Option<Device>,
) -> Result<Tensor> {
    let dtype = dtype.unwrap_or(Input::promote(&numbers.map(Input::Number))?);
    Tensor::arange(start, end, step, dtype, device.unwrap_or(Device::CPU))
}

fn spaced(
    ends: [Input<'_>; 2],
    steps: i64,
    base: Option<f64>,
    dtype: Option<ScalarType>,
    device: Option<Device>,
) -> Result<Tensor> {
    ensure!(steps >= 0, InvalidArgument, "the number of steps is {steps}");
    let is_complex = ends.iter().any(|it| it.dtype().is_complex());
    let dtype =
        dtype.unwrap_or(if is_complex { ScalarType::ComplexFloat } else { ScalarType::Float });
    let device =
        device.or(ends.iter().find_map(|it| Some(it.tensor()?.device()))).unwrap_or(Device::CPU);
    if device.is_meta() {
        return Tensor::empty([steps], dtype, device);
    }
    let [start, end] = ends.map(|end| {
        let number = match end {
            Input::Number(number) => number,
            Input::Tensor(tensor) => ops::ITEM.call((tensor.as_impl(),))?,
        };
        // The ends are cast first, so that integers start and end on whole numbers.
        let (re, im) = scalars::parts(number);
        Ok(Complex64::new(if is_exact(dtype) { re.trunc() } else { re }, im))
    });
    let (start, end): (Complex64, Complex64) = (start?, end?);
    let step = (end - start) / (steps - 1).max(1) as f64;
    // Each half counts from its own end, which so is exact.
    let value = |index: i64| match index < (steps / 2).max(1) {
        true => start + step * index as f64,
        false => end - step * (steps - 1 - index) as f64,
    };
    let values =
        Tensor::from_vec(c10_core::list::collect((0..steps).map(|it| Ok(value(it))))?, [steps])?;
    let values = if is_complex { values } else { values.real()? };
    let values = match base {
        Some(base) => values.new_full([], base)?.pow(&values)?,
        None => values.contiguous()?,
    };
    values.to(dtype, device)
}

fn places(mask: &Tensor, dtype: Option<ScalarType>, device: Option<Device>) -> Result<Tensor> {
    mask.nonzero()?
        .t()?
        .contiguous()?
        .to(dtype.unwrap_or(ScalarType::Long), device.unwrap_or(Device::CPU))
}
