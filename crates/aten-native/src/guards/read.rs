//! The strided guard that reads.

use std::borrow::Borrow;
use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

use aten_geometry::view;
use c10_core::{
    Access, Element, Lease, MemoryFormat, Region, Result, ScalarType, Strided, TensorImpl, ensure,
    layout,
};

use super::positions::Positions;
use crate::access::operand;
use crate::kernels::views::collect;

/// Elements with any strides, which nobody can write while this lives.
/// [`Tensor::read_strided`](crate::Tensor::read_strided) makes one.
///
/// ```
/// # let matrix = aten_native::Tensor::from_vec(vec![1, 2, 3, 4, 5, 6], [2, 3])?;
/// let left = matrix.narrow(1, 0, 2)?.read_strided::<i32>()?;
/// assert_eq!(left.get([1, 0]), Some(&4));
/// assert_eq!(left.rows()?.collect::<Vec<_>>(), [[1, 2], [4, 5]]);
/// # Ok::<(), aten_native::Error>(())
/// ```
// A write guard dereferences to this, so nothing may turn `&Self` into another guard.
pub struct StridedReadGuard<T> {
    pub(super) lease: Arc<Lease>,
    /// Every position of `layout`, counted from here, is a valid element under the lease.
    pub(super) first: NonNull<T>,
    pub(super) layout: Strided,
}

// SAFETY: the guard stands for shared references to elements, which are plain data.
unsafe impl<T: Element> Send for StridedReadGuard<T> {}
// SAFETY: a shared guard gives only such references.
unsafe impl<T: Element> Sync for StridedReadGuard<T> {}

impl<T: Element> StridedReadGuard<T> {
    pub(crate) fn of(tensor: &TensorImpl) -> Result<Self> {
        Self::lease(tensor, |it| it.shared())
    }

    pub(super) fn lease(tensor: &TensorImpl, access: fn(Region<'_>) -> Access<'_>) -> Result<Self> {
        let (region, layout) = (operand(tensor)?.region, tensor.strided()?);
        Self::within(&lease_for::<T>(region, access, [Ok(layout)])?, layout.clone())
    }

    /// The guard for `layout`, which counts from the storage's start. The lease is one that
    /// [`lease_for`] gave for it, and no write guard on it has any of these elements.
    pub(crate) fn within(lease: &Arc<Lease>, layout: Strided) -> Result<Self> {
        let guard = Self::part(lease, layout)?;
        if T::DTYPE == ScalarType::Bool {
            // SAFETY: each position is a leased, initialised byte.
            let is_valid = guard
                .distinct_positions()?
                .all(|at| unsafe { guard.first.add(at).cast::<u8>().read() } <= 1);
            ensure!(
                is_valid,
                Dtype,
                "a bool element is a byte other than 0 or 1; read the bytes as uint8, with `view_dtype`"
            );
        }
        Ok(guard)
    }

    /// Like [`within`](Self::within), for elements that are known to be valid.
    pub(super) fn part(lease: &Arc<Lease>, layout: Strided) -> Result<Self> {
        let mut first = NonNull::dangling();
        if layout.numel() > 0 {
            let wanted = Region::spanning(lease.storage(), T::DTYPE.into(), &layout)?.bytes();
            let held = lease.bytes();
            let is_held = held.start <= wanted.start && wanted.end <= held.end;
            ensure!(
                is_held && usize::try_from(layout.numel()).is_ok(),
                OutOfRange,
                "{layout:?} is outside the guard"
            );
            first = NonNull::new(lease.base().wrapping_add(wanted.start).cast()).unwrap_or(first);
        }
        Ok(Self { lease: lease.clone(), first, layout })
    }

    /// The positions, without going over an expanded dimension again and again.
    fn distinct_positions(&self) -> Result<impl Iterator<Item = usize> + use<T>> {
        if repeats_for_long(&self.layout)? {
            // Such a layout is leased with its gaps.
            let span = self.layout.storage_length()? - self.layout.offset();
            return Ok(Positions::new(&[span], &[1], span as usize));
        }
        let sizes = unexpanded_sizes(&self.layout);
        Ok(Positions::new(&sizes, self.strides(), layout::numel(&sizes)? as usize))
    }

    /// The size of each dimension.
    #[inline]
    pub fn sizes(&self) -> &[i64] {
        self.layout.sizes()
    }

    /// The step, in elements, along each dimension.
    #[inline]
    pub fn strides(&self) -> &[i64] {
        self.layout.strides()
    }

    /// The address of the first element, for a kernel that takes sizes and strides. It is aligned,
    /// and only the elements may be touched: the gaps can belong to others.
    #[inline]
    pub fn as_ptr(&self) -> *const T {
        self.first.as_ptr()
    }

    /// The element at `index`, if that has one entry for each dimension, each in range.
    #[inline]
    pub fn get(&self, index: impl AsRef<[i64]>) -> Option<&T> {
        // SAFETY: it is an element, which the lease keeps writers away from.
        self.element(index.as_ref()).map(|element| unsafe { element.as_ref() })
    }

    /// The elements, in row-major order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        // SAFETY: each is an element, which the lease keeps writers away from.
        self.elements().map(|element| unsafe { element.as_ref() })
    }

    /// The slices along the last dimension, in row-major order. An empty tensor has none.
    ///
    /// # Errors
    /// The last dimension has gaps.
    pub fn rows(&self) -> Result<impl ExactSizeIterator<Item = &[T]>> {
        let rows = self.raw_rows().map_err(|error| error.in_operation("rows"))?;
        // SAFETY: a row has only elements, which the lease keeps writers away from.
        Ok(rows.map(|row| unsafe { row.as_ref() }))
    }

    /// All the elements, if they are contiguous.
    pub fn as_slice(&self) -> Option<&[T]> {
        // SAFETY: the slice has only elements, which the lease keeps writers away from.
        self.raw_slice().map(|slice| unsafe { slice.as_ref() })
    }

    /// One part for each slice along `dim`, without that dimension. The parts share this guard's
    /// lease, which ends when the last is dropped.
    ///
    /// # Errors
    /// The dimension is out of range. The guard is dropped then, as by any refused split.
    pub fn unbind(self, dim: i64) -> Result<Vec<Self>> {
        self.parts("unbind", view::unbind(&self.layout, dim), |part| part)
    }

    /// Parts of `size` along `dim`. The last may be smaller.
    ///
    /// # Errors
    /// The dimension is out of range, or `size` is not positive.
    pub fn split(self, size: i64, dim: i64) -> Result<Vec<Self>> {
        self.parts("split", view::split(&self.layout, size, dim), |part| part)
    }

    /// At most `chunks` parts of equal size along `dim`. The last may be smaller.
    ///
    /// # Errors
    /// The dimension is out of range, or `chunks` is not positive.
    pub fn chunk(self, chunks: i64, dim: i64) -> Result<Vec<Self>> {
        self.parts("chunk", view::chunk(&self.layout, chunks, dim), |part| part)
    }

    /// Parts of the given sizes along `dim`.
    ///
    /// # Errors
    /// The dimension is out of range, or the sizes do not add up to its size.
    pub fn split_with_sizes(self, sizes: impl AsRef<[i64]>, dim: i64) -> Result<Vec<Self>> {
        self.parts(
            "split_with_sizes",
            view::split_with_sizes(&self.layout, sizes.as_ref(), dim),
            |part| part,
        )
    }

    /// The same elements, with two dimensions swapped.
    ///
    /// # Errors
    /// A dimension is out of range. The guard is dropped then.
    pub fn transpose(self, dim0: i64, dim1: i64) -> Result<Self> {
        self.viewed("transpose", |layout| view::transpose(layout, dim0, dim1))
    }

    /// The same elements, with the dimensions in this order.
    ///
    /// # Errors
    /// `dims` does not name each dimension once. The guard is dropped then.
    pub fn permute(self, dims: impl AsRef<[i64]>) -> Result<Self> {
        self.viewed("permute", |layout| view::permute(layout, dims.as_ref()))
    }

    /// `reorder` gives a layout of the same elements, each once.
    fn viewed(
        self,
        name: &'static str,
        reorder: impl FnOnce(&Strided) -> Result<Strided>,
    ) -> Result<Self> {
        Ok(Self { layout: reorder(&self.layout).map_err(|it| it.in_operation(name))?, ..self })
    }

    /// `pieces` take only indices of this guard, which the caller gives up.
    pub(super) fn parts<G>(
        &self,
        name: &'static str,
        pieces: Result<impl ExactSizeIterator<Item = Result<Strided>>>,
        wrap: impl Fn(Self) -> G,
    ) -> Result<Vec<G>> {
        pieces
            .and_then(|pieces| collect(pieces, |piece| Self::part(&self.lease, piece).map(&wrap)))
            .map_err(|error| error.in_operation(name))
    }

    #[inline]
    pub(super) fn element(&self, index: &[i64]) -> Option<NonNull<T>> {
        let in_range = index.len() == self.layout.rank()
            && index.iter().zip(self.sizes()).all(|(index, &size)| (0..size).contains(index));
        let position =
            || index.iter().zip(self.strides()).map(|(index, stride)| index * stride).sum::<i64>();
        // SAFETY: a position of the layout is inside the lease.
        in_range.then(|| unsafe { self.first.add(position() as usize) })
    }

    pub(super) fn elements(&self) -> impl ExactSizeIterator<Item = NonNull<T>> + use<T> {
        self.starts(self.layout.rank(), self.layout.numel())
    }

    /// The first element for each of the `count` indices of the leading `rank` dimensions.
    fn starts(
        &self,
        rank: usize,
        count: i64,
    ) -> impl ExactSizeIterator<Item = NonNull<T>> + use<T> {
        let first = self.first;
        let positions =
            Positions::new(&self.sizes()[..rank], &self.strides()[..rank], count as usize);
        // SAFETY: a position of the layout is inside the lease.
        positions.map(move |position| unsafe { first.add(position) })
    }

    pub(super) fn raw_rows(&self) -> Result<impl ExactSizeIterator<Item = NonNull<[T]>> + use<T>> {
        let (numel, outer) = (self.layout.numel(), self.layout.rank().saturating_sub(1));
        let (length, stride) =
            (*self.sizes().last().unwrap_or(&1), *self.strides().last().unwrap_or(&1));
        ensure!(
            stride == 1 || length == 1 || numel == 0,
            Shape,
            "the last stride must be 1, not {stride}; iterate over the elements, or take the guard \
             on a `contiguous` tensor"
        );
        let starts = self.starts(outer, numel / length.max(1));
        Ok(starts.map(move |start| NonNull::slice_from_raw_parts(start, length as usize)))
    }

    pub(super) fn raw_slice(&self) -> Option<NonNull<[T]>> {
        let is_contiguous =
            layout::is_contiguous(self.sizes(), self.strides(), MemoryFormat::Contiguous).ok()?;
        is_contiguous
            .then(|| NonNull::slice_from_raw_parts(self.first, self.layout.numel() as usize))
    }
}

fn unexpanded_sizes(layout: &Strided) -> Vec<i64> {
    let dims = layout.sizes().iter().zip(layout.strides());
    dims.map(|(&size, &stride)| if stride == 0 { size.min(1) } else { size }).collect()
}

/// Whether it overlaps itself so much that checking its whole span is far quicker.
fn repeats_for_long(layout: &Strided) -> Result<bool> {
    let span = layout.storage_length()? - layout.offset();
    Ok(layout::numel(&unexpanded_sizes(layout))? > span.max(1 << 24))
}

/// The lease for guards on `layouts`, which are those of `region`.
pub(crate) fn lease_for<T: Element>(
    region: Region<'_>,
    access: fn(Region<'_>) -> Access<'_>,
    layouts: impl IntoIterator<Item = Result<impl Borrow<Strided>>>,
) -> Result<Arc<Lease>> {
    let mut checks_gaps = false;
    for layout in layouts.into_iter().take_while(|_| T::DTYPE == ScalarType::Bool) {
        checks_gaps |= repeats_for_long(layout?.borrow())?;
    }
    let region = if checks_gaps { region.with_gaps() } else { region };
    Ok(Arc::new(Lease::on_host::<T>(access(region))?.0))
}

impl<T> fmt::Debug for StridedReadGuard<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StridedReadGuard").field(&self.layout).finish()
    }
}
