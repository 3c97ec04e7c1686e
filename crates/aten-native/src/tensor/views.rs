//! Views. Each runs its arithmetic inline when nothing unusual is in the keys, and otherwise goes
//! through the dispatcher.

use aten_geometry::view;
use c10_core::dispatch::{Arguments, Operator, Output};
use c10_core::{Result, ScalarType, Strided, SymInt, TensorImpl, ensure};

use super::symint::lift;
use super::{Tensor, dispatched};
use crate::kernels::views::{check_reach, collect};
use crate::ops;

impl Tensor {
    /// The layout, if `operator` would only run its dense kernel on it.
    #[inline(always)]
    fn plain_layout<A: Arguments, R: Output>(&self, operator: &Operator<A, R>) -> Option<&Strided> {
        self.0.plain_strided().filter(|_| operator.goes_to_dense_default(self.0.keys()))
    }

    #[inline(always)]
    fn view_inline_or_dispatch<A: Arguments>(
        &self,
        operator: &Operator<A, TensorImpl>,
        inline: impl FnOnce(&Strided) -> Result<Strided>,
        dispatch: impl FnOnce() -> Result<Self>,
    ) -> Result<Self> {
        let Some(base) = self.plain_layout(operator) else { return dispatched(dispatch) };
        match inline(base) {
            Ok(layout) => Ok(Self(self.0.view_with(layout))),
            Err(error) => Err(error.in_operation(operator.name())),
        }
    }

    #[inline]
    fn views_by<'a, A: Arguments, L: ExactSizeIterator<Item = Result<Strided>>>(
        &'a self,
        operator: &Operator<A, Vec<TensorImpl>>,
        inline: impl FnOnce(&'a Strided) -> Result<L>,
        dispatch: impl FnOnce() -> Result<Vec<Self>>,
    ) -> Result<Vec<Self>> {
        let Some(base) = self.plain_layout(operator) else { return dispatch() };
        let views = inline(base)
            .and_then(|layouts| collect(layouts, |layout| Ok(Self(self.0.view_with(layout)))));
        views.map_err(|error| error.in_operation(operator.name()))
    }
}

/// # Views
///
/// A view shares the storage and the version counter. Up to rank 5 it allocates nothing.
impl Tensor {
    /// The same elements under other sizes. One size may be -1, and is then inferred.
    ///
    /// # Errors
    /// The number of elements differs, or the strides do not allow it; [`reshape`](Self::reshape)
    /// then copies.
    #[inline]
    pub fn view(&self, sizes: impl AsRef<[i64]>) -> Result<Self> {
        let sizes = sizes.as_ref();
        self.view_inline_or_dispatch(
            &ops::VIEW,
            |base| view::view(base, sizes),
            move || Self::wrap(ops::VIEW.call((&self.0, &lift(sizes)))),
        )
    }

    /// The same bytes as elements of `dtype`. If their size differs, so does the last dimension.
    ///
    /// # Errors
    /// The size differs, and the last dimension is not contiguous or does not divide evenly.
    pub fn view_dtype(&self, dtype: ScalarType) -> Result<Self> {
        let Some(base) = self.plain_layout(&ops::VIEW_DTYPE) else {
            return Self::wrap(ops::VIEW_DTYPE.call((&self.0, dtype)));
        };
        let layout = view::view_dtype(base, self.dtype().item_size(), dtype.item_size());
        let mut view =
            self.0.view_with(layout.map_err(|error| error.in_operation(ops::VIEW_DTYPE.name()))?);
        view.set_dtype(dtype.into()).map_err(|error| error.in_operation(ops::VIEW_DTYPE.name()))?;
        Ok(Self(view))
    }

    /// Like [`view`](Self::view), but a row-major copy if no view is possible.
    ///
    /// # Errors
    /// The number of elements differs.
    #[inline]
    pub fn reshape(&self, sizes: impl AsRef<[i64]>) -> Result<Self> {
        let sizes = sizes.as_ref();
        match self.plain_layout(&ops::RESHAPE).map(|base| view::try_view(base, sizes)) {
            Some(Ok(Some(layout))) => Ok(Self(self.0.view_with(layout))),
            _ => dispatched(move || Self::wrap(ops::RESHAPE.call((&self.0, &lift(sizes))))),
        }
    }

    /// Merges the dimensions from `start_dim` to `end_dim`, both included, as
    /// [`reshape`](Self::reshape) would.
    ///
    /// # Errors
    /// The dimensions are out of range or out of order.
    pub fn flatten(&self, start_dim: i64, end_dim: i64) -> Result<Self> {
        if let Some(base) = self.plain_layout(&ops::FLATTEN)
            && let Ok(sizes) = view::flatten_sizes(base.sizes(), start_dim, end_dim)
            && sizes.len() != base.rank()
            && let Ok(Some(layout)) = view::try_view(base, &sizes)
        {
            return Ok(Self(self.0.view_with(layout)));
        }
        Self::wrap(ops::FLATTEN.call((&self.0, start_dim, end_dim)))
    }

    /// Splits one dimension into several. One of `sizes` may be -1.
    ///
    /// # Errors
    /// The dimension is out of range, or `sizes` do not multiply to its size.
    pub fn unflatten(&self, dim: i64, sizes: impl AsRef<[i64]>) -> Result<Self> {
        let sizes = sizes.as_ref();
        self.view_inline_or_dispatch(
            &ops::UNFLATTEN,
            |base| view::view(base, &view::unflatten_sizes(base.sizes(), dim, sizes)?),
            move || Self::wrap(ops::UNFLATTEN.call((&self.0, dim, &lift(sizes)))),
        )
    }

    /// Swaps two dimensions.
    ///
    /// # Errors
    /// One is out of range.
    #[inline]
    pub fn transpose(&self, dim0: i64, dim1: i64) -> Result<Self> {
        self.view_inline_or_dispatch(
            &ops::TRANSPOSE,
            |base| view::transpose(base, dim0, dim1),
            move || Self::wrap(ops::TRANSPOSE.call((&self.0, dim0, dim1))),
        )
    }

    /// The transpose of a matrix. A vector or a scalar stays as it is.
    ///
    /// # Errors
    /// The rank is above 2.
    #[inline]
    pub fn t(&self) -> Result<Self> {
        let rank = self.dim();
        ensure!(rank <= 2, Shape, "t: a tensor of rank {rank} is no matrix; use `transpose`");
        self.view_inline_or_dispatch(
            &ops::TRANSPOSE,
            |base| view::transpose(base, 0, -1),
            move || Self::wrap_as("t", ops::TRANSPOSE.call((&self.0, 0, -1))),
        )
    }

    /// Reorders the dimensions: dimension `i` of the result is `dims[i]`.
    ///
    /// # Errors
    /// `dims` does not name each dimension once.
    #[inline]
    pub fn permute(&self, dims: impl AsRef<[i64]>) -> Result<Self> {
        let dims = dims.as_ref();
        self.view_inline_or_dispatch(
            &ops::PERMUTE,
            |base| view::permute(base, dims),
            move || Self::wrap(ops::PERMUTE.call((&self.0, dims))),
        )
    }

    /// Moves each dimension in `source` to its place in `destination`. The rest keep their order.
    ///
    /// # Errors
    /// The lengths differ, or a dimension is out of range or repeated.
    pub fn movedim(
        &self,
        source: impl AsRef<[i64]>,
        destination: impl AsRef<[i64]>,
    ) -> Result<Self> {
        let (source, destination) = (source.as_ref(), destination.as_ref());
        self.view_inline_or_dispatch(
            &ops::MOVEDIM,
            |base| view::movedim(base, source, destination),
            move || Self::wrap(ops::MOVEDIM.call((&self.0, source, destination))),
        )
    }

    /// Removes dimension `dim` if its size is 1. With `None`, removes every dimension of size 1.
    ///
    /// # Errors
    /// The dimension is out of range.
    #[inline]
    pub fn squeeze(&self, dim: impl Into<Option<i64>>) -> Result<Self> {
        let dim = dim.into();
        self.view_inline_or_dispatch(
            &ops::SQUEEZE,
            |base| crate::kernels::views::squeezed(base, dim),
            move || Self::wrap(ops::SQUEEZE.call((&self.0, dim))),
        )
    }

    /// Inserts a dimension of size 1, which becomes dimension `dim`.
    ///
    /// # Errors
    /// The dimension is out of range.
    #[inline]
    pub fn unsqueeze(&self, dim: i64) -> Result<Self> {
        self.view_inline_or_dispatch(
            &ops::UNSQUEEZE,
            |base| view::unsqueeze(base, dim),
            move || Self::wrap(ops::UNSQUEEZE.call((&self.0, dim))),
        )
    }

    /// Keeps `length` slices along `dim`, from `start`, which may count from the end.
    ///
    /// # Errors
    /// They do not fit the dimension.
    #[inline]
    pub fn narrow(&self, dim: i64, start: i64, length: i64) -> Result<Self> {
        self.view_inline_or_dispatch(
            &ops::NARROW,
            |base| view::narrow(base, dim, start, length),
            move || Self::wrap(ops::NARROW.call((&self.0, dim, &start.into(), &length.into()))),
        )
    }

    /// One slice along `dim`, without that dimension. `index` may count from the end.
    ///
    /// # Errors
    /// The dimension or the index is out of range.
    #[inline]
    pub fn select(&self, dim: i64, index: i64) -> Result<Self> {
        self.view_inline_or_dispatch(
            &ops::SELECT,
            |base| view::select(base, dim, index),
            move || Self::wrap(ops::SELECT.call((&self.0, dim, &index.into()))),
        )
    }

    /// Python's `start:end:step` along `dim`. A bound may be `None` or count from the end, and is
    /// clamped to the dimension.
    ///
    /// ```
    /// # let row = aten_native::Tensor::from_vec(vec![0, 1, 2, 3, 4], [5])?;
    /// assert_eq!(row.slice(0, 1, None, 2)?.to_vec::<i32>()?, [1, 3]);
    /// # Ok::<(), aten_native::Error>(())
    /// ```
    ///
    /// # Errors
    /// The dimension is out of range, or the step is not positive.
    #[inline]
    pub fn slice(
        &self,
        dim: i64,
        start: impl Into<Option<i64>>,
        end: impl Into<Option<i64>>,
        step: i64,
    ) -> Result<Self> {
        let (start, end) = (start.into(), end.into());
        self.view_inline_or_dispatch(
            &ops::SLICE,
            |base| view::slice(base, dim, start, end, step),
            move || {
                let (start, end) = (start.map(SymInt::from), end.map(SymInt::from));
                Self::wrap(ops::SLICE.call((
                    &self.0,
                    dim,
                    start.as_ref(),
                    end.as_ref(),
                    &step.into(),
                )))
            },
        )
    }

    /// Repeats dimensions of size 1, and adds leading ones, with a stride of 0. A size of -1 stays.
    ///
    /// # Errors
    /// There are too few sizes, or one changes that is not 1.
    #[inline]
    #[doc(alias = "broadcast_to")]
    pub fn expand(&self, sizes: impl AsRef<[i64]>) -> Result<Self> {
        let sizes = sizes.as_ref();
        self.view_inline_or_dispatch(
            &ops::EXPAND,
            |base| view::expand(base, sizes),
            move || Self::wrap(ops::EXPAND.call((&self.0, &lift(sizes)))),
        )
    }

    /// Windows of `size` along `dim`, one every `step`. A new last dimension runs through each.
    ///
    /// # Errors
    /// The window does not fit the dimension, or the step is not positive.
    pub fn unfold(&self, dim: i64, size: i64, step: i64) -> Result<Self> {
        self.view_inline_or_dispatch(
            &ops::UNFOLD,
            |base| view::unfold(base, dim, size, step),
            move || Self::wrap(ops::UNFOLD.call((&self.0, dim, size, step))),
        )
    }

    /// The diagonal of `dim0` and `dim1`, as a new last dimension. A positive offset is above the
    /// main one.
    ///
    /// # Errors
    /// The dimensions are out of range, or the same.
    pub fn diagonal(&self, offset: i64, dim0: i64, dim1: i64) -> Result<Self> {
        self.view_inline_or_dispatch(
            &ops::DIAGONAL,
            |base| view::diagonal(base, offset, dim0, dim1),
            move || Self::wrap(ops::DIAGONAL.call((&self.0, offset, dim0, dim1))),
        )
    }

    /// Any layout over the same storage. With no offset, the tensor's own is kept.
    ///
    /// # Errors
    /// Something is negative, or the layout reaches outside a storage that is not on `meta`.
    pub fn as_strided(
        &self,
        sizes: impl AsRef<[i64]>,
        strides: impl AsRef<[i64]>,
        offset: impl Into<Option<i64>>,
    ) -> Result<Self> {
        let (sizes, strides, offset) = (sizes.as_ref(), strides.as_ref(), offset.into());
        let checked = |base: &Strided| {
            let layout = Strided::new(sizes, strides, offset.unwrap_or(base.offset()))?;
            check_reach(&layout, self.dtype(), self.storage()?)?;
            Ok(layout)
        };
        self.view_inline_or_dispatch(&ops::AS_STRIDED, checked, move || {
            let offset = offset.map(SymInt::from);
            Self::wrap(ops::AS_STRIDED.call((
                &self.0,
                &lift(sizes),
                &lift(strides),
                offset.as_ref(),
            )))
        })
    }

    /// An alias without autograd state.
    ///
    /// # Errors
    /// A mode or a subclass refuses.
    #[inline]
    pub fn detach(&self) -> Result<Self> {
        if self.0.is_like_its_views() && ops::DETACH.goes_to_dense_default(self.0.keys()) {
            return Ok(self.clone());
        }
        dispatched(|| match self.plain_layout(&ops::DETACH) {
            Some(base) if self.0.dyn_subclass().is_none() => {
                Ok(Self(self.0.view_with(base.clone())))
            }
            _ => Self::wrap(ops::DETACH.call((&self.0,))),
        })
    }

    /// The complex conjugate, as a view with the conjugate bit flipped. Operators resolve the bit
    /// in what they read; guards and writes refuse it. A real tensor stays as it is.
    ///
    /// # Errors
    /// A mode or a subclass refuses.
    pub fn conj(&self) -> Result<Self> {
        Self::wrap(ops::CONJ.call((&self.0,)))
    }

    /// The negative, as a view with the negative bit flipped. See [`conj`](Self::conj).
    ///
    /// # Errors
    /// The dtype has no negative.
    #[doc(alias = "_neg_view")]
    pub fn neg_view(&self) -> Result<Self> {
        Self::wrap(ops::NEG_VIEW.call((&self.0,)))
    }

    /// Pieces of `size` along `dim`. The last may be smaller.
    ///
    /// # Errors
    /// The dimension is out of range, or the size is not positive.
    pub fn split(&self, size: i64, dim: i64) -> Result<Vec<Self>> {
        self.views_by(
            &ops::SPLIT,
            |base| view::split(base, size, dim),
            || Self::wrap_all(ops::SPLIT.call((&self.0, &size.into(), dim))),
        )
    }

    /// Pieces of the given sizes along `dim`.
    ///
    /// # Errors
    /// The dimension is out of range, or the sizes do not add up to its size.
    pub fn split_with_sizes(&self, sizes: impl AsRef<[i64]>, dim: i64) -> Result<Vec<Self>> {
        let sizes = sizes.as_ref();
        self.views_by(
            &ops::SPLIT_WITH_SIZES,
            |base| view::split_with_sizes(base, sizes, dim),
            || Self::wrap_all(ops::SPLIT_WITH_SIZES.call((&self.0, &lift(sizes), dim))),
        )
    }

    /// At most `chunks` pieces of equal size along `dim`. The last may be smaller.
    ///
    /// # Errors
    /// The dimension is out of range, or `chunks` is not positive.
    pub fn chunk(&self, chunks: i64, dim: i64) -> Result<Vec<Self>> {
        self.views_by(
            &ops::CHUNK,
            |base| view::chunk(base, chunks, dim),
            || Self::wrap_all(ops::CHUNK.call((&self.0, chunks, dim))),
        )
    }

    /// Every slice along `dim`. For a ragged tensor and dimension 0, those are its components.
    ///
    /// # Errors
    /// The dimension is out of range.
    pub fn unbind(&self, dim: i64) -> Result<Vec<Self>> {
        self.views_by(
            &ops::UNBIND,
            |base| view::unbind(base, dim),
            || Self::wrap_all(ops::UNBIND.call((&self.0, dim))),
        )
    }
}
