//! Getting at a tensor's values.

use aten_cpu::copy::raw::{self, Dst, Src};
use aten_geometry::plan::CopyPlan;
use c10_core::{
    Device, Element, Error, ErrorKind, OperatorLeases, ReadGuard, Result, ScalarType, Strided,
    TensorImpl, WriteGuard, ensure, list,
};

use super::Tensor;
use crate::access;
use crate::guards::{StridedReadGuard, StridedWriteGuard};
use crate::kernels::{lazy, scalars};
use crate::ops;

/// # Values and guards
///
/// A guard lends you the memory of a tensor on the CPU, without a copy. It leases just the elements,
/// so views that share none never conflict. Until it is dropped, whatever conflicts with it fails
/// at once with [`Busy`](crate::ErrorKind::Busy): any access for a write guard, and writes for a
/// read guard.
impl Tensor {
    /// A copy of the elements in row-major order, from any layout and device. Those of a nested
    /// tensor come one component after another.
    ///
    /// # Errors
    /// `T` is not the tensor's element type.
    #[doc(alias = "tolist")]
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.to_vec_parallel_if(true)
    }

    /// [`to_vec`](Self::to_vec), with its last copy on this thread alone unless `parallel`.
    pub(super) fn to_vec_parallel_if<T: Element>(&self, parallel: bool) -> Result<Vec<T>> {
        let values = check_dtype(self.dtype(), T::DTYPE)
            .and_then(|()| if self.is_nested() { self.packed_values() } else { Ok(self.clone()) })
            .and_then(|dense| dense.to_device(Device::CPU))
            .and_then(|on_host| host_values(&on_host.0, parallel));
        values.map_err(|error| error.in_operation("to_vec"))
    }

    /// The one element, converted to `T`.
    ///
    /// # Errors
    /// There is not exactly one, or its value overflows `T`.
    pub fn item<T: Element>(&self) -> Result<T> {
        scalars::convert(ops::ITEM.call((&self.0,))?).map_err(|error| error.in_operation("item"))
    }

    /// Whether the sizes and the values are the same. Dtypes may differ, and NaN equals nothing.
    ///
    /// # Errors
    /// The devices differ, or the dtypes do not promote.
    pub fn equal(&self, other: &Self) -> Result<bool> {
        ops::EQUAL.call((&self.0, &other.0))
    }

    /// The value of a `bool` scalar, found through operators alone, so that modes and subclasses
    /// can answer.
    ///
    /// # Errors
    /// The tensor is not a `bool` scalar.
    pub fn is_scalar_tensor_true(&self) -> Result<bool> {
        let (rank, dtype) = (self.dim(), self.dtype());
        ensure!(
            rank == 0 && dtype == ScalarType::Bool,
            InvalidArgument,
            "is_scalar_tensor_true: a tensor of {dtype} and rank {rank} is not a bool scalar"
        );
        let is_true = Self::ones([], dtype, self.device()).and_then(|truth| self.equal(&truth));
        is_true.map_err(|error| error.in_operation("is_scalar_tensor_true"))
    }

    /// The elements of a contiguous tensor, as a slice.
    ///
    /// # Errors
    /// The tensor is not contiguous, not on the CPU or not aligned; `T` is not its element type; or
    /// its conjugate or negative bit is set.
    #[doc(alias = "data_ptr", alias = "as_slice")]
    pub fn read<T: Element>(&self) -> Result<ReadGuard<T>> {
        self.0.read().map_err(|error| self.no_guard("read", error))
    }

    /// The elements of a contiguous tensor, as a mutable slice. This bumps the version.
    ///
    /// # Errors
    /// As [`read`](Self::read); or the memory is read-only, or it is an inference tensor outside
    /// inference mode.
    #[doc(alias = "mutable_data_ptr", alias = "as_mut_slice")]
    pub fn write<T: Element>(&self) -> Result<WriteGuard<T>> {
        self.0.write().map_err(|error| self.no_guard("write", error))
    }

    /// The elements of a tensor with any strides.
    ///
    /// # Errors
    /// As [`read`](Self::read), contiguous or not.
    #[doc(alias = "accessor")]
    pub fn read_strided<T: Element>(&self) -> Result<StridedReadGuard<T>> {
        StridedReadGuard::of(&self.0).map_err(|error| self.no_guard("read_strided", error))
    }

    /// The elements of a tensor with any strides, to write. The guard splits into parts that
    /// threads can write at once. This bumps the version.
    ///
    /// # Errors
    /// As [`write`](Self::write), contiguous or not; or two elements share memory.
    pub fn write_strided<T: Element>(&self) -> Result<StridedWriteGuard<T>> {
        StridedWriteGuard::of(&self.0).map_err(|error| self.no_guard("write_strided", error))
    }

    /// Nested tensors have guards of their own, which the layers below cannot name.
    #[cold]
    fn no_guard(&self, name: &'static str, error: Error) -> Error {
        if !(self.is_nested() && error.kind() == ErrorKind::Unsupported) {
            return error.in_operation(name);
        }
        let message = "this is not defined for nested tensors; use `read_components` or \
                       `write_components`, or the dense tensor from `rows`";
        Error::new(error.kind(), message).in_operation(name)
    }
}

fn check_dtype(held: ScalarType, wanted: ScalarType) -> Result<()> {
    ensure!(
        held == wanted,
        Dtype,
        "the elements are {held}, not {wanted}; cast them with `to_dtype` first"
    );
    Ok(())
}

fn host_values<T: Element>(tensor: &TensorImpl, parallel: bool) -> Result<Vec<T>> {
    let tensor = lazy::resolved(tensor)?;
    let (from, layout) = (access::operand(&tensor)?, tensor.strided()?);
    // A mode or a back end made this tensor, and may have made anything.
    check_dtype(from.dtype, T::DTYPE)?;
    ensure!(from.device().is_cpu(), Device, "the data stayed on `{}`", from.device());
    let plan = CopyPlan::new(&Strided::contiguous(layout.sizes())?, layout)?;
    let mut values: Vec<T> = list::with_capacity(layout.numel())?;
    // A cast from bytes turns any true one into a valid `bool`.
    let stored = if T::DTYPE == ScalarType::Bool { ScalarType::Byte } else { T::DTYPE };
    let copy = if parallel { raw::copy } else { raw::copy_on_this_thread };
    // SAFETY: the lease checks the source's span, and the plan writes each element of the vector.
    unsafe {
        let leases = OperatorLeases::acquire(&[from.to_read()])?;
        let src = Src::new(leases.base(from.region.storage()), stored);
        copy(&plan, Dst::new(values.as_mut_ptr().cast(), T::DTYPE), src);
        values.set_len(layout.numel() as usize);
    }
    Ok(values)
}
