//! Tensors as [`ndarray`] views, and owned arrays as tensors, without a copy.
//!
//! A view borrows a strided guard, so the tensor's leases cover it. The parts of a split write
//! guard can each be viewed on a thread of their own.
//!
//! ```
//! use aten_interop::ndarray::{from_array, ndarray, view, view_mut};
//!
//! let tensor = from_array(ndarray::array![[1f32, 2.], [3., 4.]])?;
//! let mut guard = tensor.select(1, 0)?.write_strided::<f32>()?;
//! view_mut(&mut guard)?.mapv_inplace(|element| element * 10.);
//! drop(guard);
//! assert_eq!(view(&tensor.read_strided::<f32>()?)?.sum(), 46.);
//! # Ok::<(), aten_interop::Error>(())
//! ```

use aten_native::{StridedReadGuard, StridedWriteGuard, Tensor};
use c10_core::{Element, Error, ErrorKind, Result, Storage, Strided};
pub use ndarray;
use ndarray::{
    Array, ArrayViewD, ArrayViewMutD, Axis, Dimension, IxDyn, ShapeBuilder, ShapeError, Slice,
    StrideShape, Zip,
};

use crate::storage;

/// The elements under a guard, as a view with the same sizes and strides.
///
/// # Errors
/// There are no elements, and the other sizes have a product too large for ndarray.
pub fn view<T: Element>(guard: &StridedReadGuard<T>) -> Result<ArrayViewD<'_, T>> {
    if guard.sizes().contains(&0) {
        return ArrayViewD::from_shape(dims(guard.sizes()), &[]).map_err(|it| refusal(guard, it));
    }
    // SAFETY: every index is an aligned, valid element of one allocation, which nobody writes while
    // the guard is borrowed. No stride is negative, and the number of elements fits an `isize`.
    Ok(unsafe { ArrayViewD::from_shape_ptr(shape(guard), guard.as_ptr()) })
}

/// The elements under a write guard, as a mutable view with the same sizes and strides.
///
/// # Errors
/// As for [`view`]; or the dimensions interleave, as only `as_strided` makes them, which ndarray
/// cannot tell from overlap.
pub fn view_mut<T: Element>(guard: &mut StridedWriteGuard<T>) -> Result<ArrayViewMutD<'_, T>> {
    if guard.sizes().contains(&0) {
        let empty = ArrayViewMutD::from_shape(dims(guard.sizes()), &mut []);
        return empty.map_err(|cause| refusal(guard, cause));
    }
    // Elements of no size let ndarray check the strides without any memory.
    ArrayViewMutD::from_shape(shape(guard), &mut [(); usize::MAX])
        .map_err(|cause| refusal(guard, cause))?;
    // SAFETY: the guard's lease covers each element, ndarray has found them distinct, and they are
    // this borrow's alone.
    Ok(unsafe { ArrayViewMutD::from_shape_ptr(shape(guard), guard.as_mut_ptr()) })
}

/// Takes over an array's allocation, with its sizes, strides and offset.
///
/// A tensor has no negative strides, so an inverted axis is put in order where it lies.
///
/// # Errors
/// The array has more than 64 dimensions.
pub fn from_array<T: Element, D: Dimension>(mut array: Array<T, D>) -> Result<Tensor> {
    for axis in (0..array.ndim()).map(Axis) {
        if array.stride_of(axis) < 0 {
            let half = array.len_of(axis) / 2;
            let (front, mut back) = array.view_mut().split_at(axis, half);
            back.invert_axis(axis);
            back.slice_axis_inplace(axis, Slice::from(..half));
            Zip::from(front).and(back).for_each(std::mem::swap);
            array.invert_axis(axis);
        }
    }
    let sizes: Vec<_> = array.shape().iter().map(|&size| size as i64).collect();
    let strides: Vec<_> = array.strides().iter().map(|&stride| stride as i64).collect();
    let (elements, offset) = array.into_raw_vec_and_offset();
    let layout = Strided::new(&sizes, &strides, offset.unwrap_or(0) as i64)?;
    storage::view(Storage::from_vec(elements), T::DTYPE, layout)
}

fn dims(values: &[i64]) -> IxDyn {
    IxDyn(&values.iter().map(|&value| value as usize).collect::<Vec<_>>())
}

fn shape<T: Element>(guard: &StridedReadGuard<T>) -> StrideShape<IxDyn> {
    dims(guard.sizes()).strides(dims(guard.strides()))
}

fn refusal<T: Element>(guard: &StridedReadGuard<T>, cause: ShapeError) -> Error {
    let (sizes, strides) = (guard.sizes(), guard.strides());
    let message = format!("ndarray cannot view sizes {sizes:?} with strides {strides:?}");
    Error::new(ErrorKind::Shape, message).with_source(cause)
}
