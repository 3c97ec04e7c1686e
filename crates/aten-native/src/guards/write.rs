//! The strided guard that writes, and splits into parts for threads.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use aten_cpu::copy::check_cast;
use aten_cpu::copy::raw::{self, Dst, Src};
use aten_geometry::overlap::check_writable;
use aten_geometry::plan::CopyPlan;
use aten_geometry::view;
use c10_core::{Device, Element, OperatorLeases, Result, ScalarType, Strided, TensorImpl};

use super::StridedReadGuard;
use crate::access::{dtype_of, home_of, operand};
use crate::kernels::lazy;
use crate::kernels::transfer::{broadcast, packed_copy};

/// Elements with any strides, which nobody else can touch while this lives.
/// [`Tensor::write_strided`](crate::Tensor::write_strided) makes one.
///
/// It splits into disjoint parts for threads, which can be transposed and copied into. The lease
/// ends when the last part is dropped.
///
/// ```
/// use aten_native::{Device, ScalarType, Tensor};
/// let matrix = Tensor::zeros([2, 3], ScalarType::Int, Device::CPU)?;
/// let columns = matrix.write_strided::<i32>()?.unbind(1)?;
/// std::thread::scope(|scope| {
///     for (number, mut column) in (1..).zip(columns) {
///         scope.spawn(move || column.iter_mut().for_each(|element| *element = number));
///     }
/// });
/// assert_eq!(matrix.to_vec::<i32>()?, [1, 2, 3, 1, 2, 3]);
/// # Ok::<(), aten_native::Error>(())
/// ```
///
/// It can be lent as a read guard, but that gives no parts, which would outlive the loan:
///
/// ```compile_fail,E0507
/// fn parts(guard: &aten_native::StridedWriteGuard<f32>) {
///     let lent: &aten_native::StridedReadGuard<f32> = guard;
///     lent.unbind(0);
/// }
/// ```
pub struct StridedWriteGuard<T> {
    /// Its lease is exclusive, and no two indices, here or in another part, share a position.
    elements: StridedReadGuard<T>,
    invariant: PhantomData<fn(T) -> T>,
}

impl<T: Element> StridedWriteGuard<T> {
    pub(crate) fn of(tensor: &TensorImpl) -> Result<Self> {
        tensor.region().and_then(|_| check_writable(tensor.strided()?))?;
        let elements = StridedReadGuard::lease(tensor, |it| it.exclusive())?;
        tensor.bump_version()?;
        // SAFETY: the lease is exclusive and new, and the layout does not overlap itself.
        Ok(unsafe { Self::assume_exclusive(elements) })
    }

    /// # Safety
    /// The lease is exclusive, no two indices share a position, and no other guard has one of them.
    pub(crate) unsafe fn assume_exclusive(elements: StridedReadGuard<T>) -> Self {
        Self { elements, invariant: PhantomData }
    }

    /// The address of the first element. See [`as_ptr`](StridedReadGuard::as_ptr).
    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.elements.first.as_ptr()
    }

    /// The element at `index`, if that has one entry for each dimension, each in range.
    #[inline]
    pub fn get_mut(&mut self, index: impl AsRef<[i64]>) -> Option<&mut T> {
        // SAFETY: the element is this guard's alone, and the guard is borrowed mutably.
        self.elements.element(index.as_ref()).map(|mut element| unsafe { element.as_mut() })
    }

    /// The elements, in row-major order.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = &mut T> {
        // SAFETY: the elements are this guard's alone, it is borrowed mutably, and each comes once.
        self.elements.elements().map(|mut element| unsafe { element.as_mut() })
    }

    /// The slices along the last dimension, in row-major order. An empty tensor has none.
    ///
    /// # Errors
    /// The last dimension has gaps.
    pub fn rows_mut(&mut self) -> Result<impl ExactSizeIterator<Item = &mut [T]>> {
        let rows = self.elements.raw_rows().map_err(|error| error.in_operation("rows_mut"))?;
        // SAFETY: the rows are this guard's alone, it is borrowed mutably, and no two share an
        // element.
        Ok(rows.map(|mut row| unsafe { row.as_mut() }))
    }

    /// All the elements, if they are contiguous.
    pub fn as_mut_slice(&mut self) -> Option<&mut [T]> {
        // SAFETY: the slice has only this guard's elements, and the guard is borrowed mutably.
        self.elements.raw_slice().map(|mut slice| unsafe { slice.as_mut() })
    }

    /// One part for each slice along `dim`, without that dimension.
    ///
    /// # Errors
    /// The dimension is out of range. The guard is dropped then, as by any refused split.
    pub fn unbind(self, dim: i64) -> Result<Vec<Self>> {
        self.parts("unbind", view::unbind(&self.elements.layout, dim))
    }

    /// Parts of `size` along `dim`. The last may be smaller.
    ///
    /// # Errors
    /// The dimension is out of range, or `size` is not positive.
    pub fn split(self, size: i64, dim: i64) -> Result<Vec<Self>> {
        self.parts("split", view::split(&self.elements.layout, size, dim))
    }

    /// At most `chunks` parts of equal size along `dim`. The last may be smaller.
    ///
    /// # Errors
    /// The dimension is out of range, or `chunks` is not positive.
    pub fn chunk(self, chunks: i64, dim: i64) -> Result<Vec<Self>> {
        self.parts("chunk", view::chunk(&self.elements.layout, chunks, dim))
    }

    /// Parts of the given sizes along `dim`.
    ///
    /// # Errors
    /// The dimension is out of range, or the sizes do not add up to its size.
    pub fn split_with_sizes(self, sizes: impl AsRef<[i64]>, dim: i64) -> Result<Vec<Self>> {
        self.parts(
            "split_with_sizes",
            view::split_with_sizes(&self.elements.layout, sizes.as_ref(), dim),
        )
    }

    /// The same elements, with two dimensions swapped.
    ///
    /// # Errors
    /// A dimension is out of range. The guard is dropped then.
    pub fn transpose(self, dim0: i64, dim1: i64) -> Result<Self> {
        Ok(Self { elements: self.elements.transpose(dim0, dim1)?, ..self })
    }

    /// The same elements, with the dimensions in this order.
    ///
    /// # Errors
    /// `dims` does not name each dimension once. The guard is dropped then.
    pub fn permute(self, dims: impl AsRef<[i64]>) -> Result<Self> {
        Ok(Self { elements: self.elements.permute(dims)?, ..self })
    }

    /// Overwrites the elements with those of `src`, which is broadcast and cast as by
    /// [`Tensor::copy_`](crate::Tensor::copy_).
    ///
    /// # Errors
    /// The sizes do not broadcast, the dtype cannot be cast, or a write guard holds some of `src`.
    pub fn copy_(&mut self, src: &impl AsRef<TensorImpl>) -> Result<()> {
        self.copy_tensor(src.as_ref()).map_err(|error| error.in_operation("copy_"))
    }

    fn copy_tensor(&mut self, src: &TensorImpl) -> Result<()> {
        let src = match home_of(src)?.is_cpu() {
            true => lazy::resolved(src)?,
            false => Cow::Owned(packed_copy(src, dtype_of(src)?, Device::CPU)?),
        };
        let from = operand(&src)?;
        let plan = self.plan_from(src.strided()?)?;
        check_cast(T::DTYPE, from.dtype)?;
        // A cast from bytes turns any true one into a valid `bool`.
        let stored = if from.dtype == ScalarType::Bool && T::DTYPE == ScalarType::Bool {
            ScalarType::Byte
        } else {
            from.dtype
        };
        // SAFETY: a copy takes no lease. The source's lease has checked its elements, and would
        // have been refused if one were this guard's.
        unsafe {
            let leases = OperatorLeases::acquire(&[from.to_read()])?;
            raw::copy(
                &plan,
                self.destination(),
                Src::new(leases.base(from.region.storage()), stored),
            );
        }
        Ok(())
    }

    /// Overwrites the elements with those of another guard, which are broadcast and cast.
    ///
    /// # Errors
    /// The sizes do not broadcast, or the dtype cannot be cast.
    pub fn copy_from<S: Element>(&mut self, src: &StridedReadGuard<S>) -> Result<()> {
        let plan = check_cast(T::DTYPE, S::DTYPE).and_then(|()| self.plan_from(&src.layout));
        let plan = plan.map_err(|error| error.in_operation("copy_from"))?;
        // SAFETY: each guard has the elements of its layout, and this one shares none.
        unsafe { raw::copy(&plan, self.destination(), Src::new(src.lease.base(), S::DTYPE)) };
        Ok(())
    }

    fn plan_from(&self, src: &Strided) -> Result<CopyPlan> {
        CopyPlan::new(&self.elements.layout, &broadcast(src, self.sizes())?)
    }

    fn destination(&mut self) -> Dst {
        Dst::new(self.elements.lease.base(), T::DTYPE)
    }

    /// `pieces` take each index of this guard at most once, and the caller gives the guard up.
    fn parts(
        &self,
        name: &'static str,
        pieces: Result<impl ExactSizeIterator<Item = Result<Strided>>>,
    ) -> Result<Vec<Self>> {
        // SAFETY: different indices have different positions, so the pieces are disjoint.
        self.elements.parts(name, pieces, |elements| unsafe { Self::assume_exclusive(elements) })
    }
}

impl<T> Deref for StridedWriteGuard<T> {
    type Target = StridedReadGuard<T>;

    #[inline]
    fn deref(&self) -> &StridedReadGuard<T> {
        &self.elements
    }
}

impl<T> fmt::Debug for StridedWriteGuard<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StridedWriteGuard").field(&self.elements.layout).finish()
    }
}
