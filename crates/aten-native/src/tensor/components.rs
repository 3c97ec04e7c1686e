//! Guards on the components of a nested tensor, which share one lease.

use c10_core::{Access, Element, Region, Result, TensorImpl};

use super::Tensor;
use crate::guards::{StridedReadGuard, StridedWriteGuard, lease_for};
use crate::kernels::nested::{check_writable, layout_of, operand};
use crate::kernels::views::collect;

/// # Guards by component
///
/// ```
/// use aten_native::{Device, NestedLayout, ScalarType, Tensor};
/// let layout = NestedLayout::from_lengths(&[2, 1], &[])?;
/// let batch = Tensor::nested_zeros(&layout, ScalarType::Int, Device::CPU)?;
/// let components = batch.write_components::<i32>()?;
/// std::thread::scope(|scope| {
///     for (number, mut component) in (1..).zip(components) {
///         scope.spawn(move || component.iter_mut().for_each(|element| *element = number));
///     }
/// });
/// assert_eq!(batch.to_vec::<i32>()?, [1, 1, 2]);
/// # Ok::<(), aten_native::Error>(())
/// ```
impl Tensor {
    /// A [strided guard](Self::read_strided) for each component of a nested tensor. Their one lease
    /// ends when the last is dropped.
    ///
    /// # Errors
    /// The tensor is not nested; or as [`read_strided`](Self::read_strided).
    pub fn read_components<T: Element>(&self) -> Result<Vec<StridedReadGuard<T>>> {
        read(self.as_impl()).map_err(|error| error.in_operation("read_components"))
    }

    /// Like [`read_components`](Self::read_components), to write. Each guard can go to a thread of
    /// its own, even if the components interleave.
    ///
    /// # Errors
    /// The tensor is not nested, or two of its elements share memory; or as
    /// [`write_strided`](Self::write_strided).
    pub fn write_components<T: Element>(&self) -> Result<Vec<StridedWriteGuard<T>>> {
        write(self.as_impl()).map_err(|error| error.in_operation("write_components"))
    }
}

fn read<T: Element>(tensor: &TensorImpl) -> Result<Vec<StridedReadGuard<T>>> {
    guards(tensor, |it| it.shared(), Ok)
}

fn write<T: Element>(tensor: &TensorImpl) -> Result<Vec<StridedWriteGuard<T>>> {
    check_writable(layout_of(tensor)?)?;
    let guards = guards(
        tensor,
        |it| it.exclusive(),
        |elements| {
            // SAFETY: the lease is exclusive and new, and no two elements of the layout share a position.
            Ok(unsafe { StridedWriteGuard::assume_exclusive(elements) })
        },
    )?;
    tensor.bump_version()?;
    Ok(guards)
}

fn guards<T: Element, G>(
    tensor: &TensorImpl,
    access: fn(Region<'_>) -> Access<'_>,
    finish: impl Fn(StridedReadGuard<T>) -> Result<G>,
) -> Result<Vec<G>> {
    let (region, layout) = (operand(tensor)?.region, layout_of(tensor)?);
    let lease = lease_for::<T>(region, access, layout.components())?;
    collect(layout.components(), |component| finish(StridedReadGuard::within(&lease, component)?))
}
