//! Making nested tensors, and asking about them.

use aten_nested::{NestedLayout, NestedTensorImpl};
use c10_core::{Device, Element, Result, ScalarType, TensorImpl, bail, ensure, list};

use super::{Tensor, TensorList, listed};
use crate::kernels::nested::{layout_of, views};
use crate::ops;

/// # Nested tensors
///
/// A nested tensor is a batch of *components* that have one rank and may differ in their sizes.
/// Dimension 0 counts them. The usual views, copies and casts work on it, each as if on every
/// component; `select(0, i)` and `unbind(0)` give the components as dense views.
///
/// ```
/// use aten_native::{ScalarType, Tensor};
/// let rows = Tensor::from_vec((0..12).collect::<Vec<i32>>(), [6, 2])?;
/// let batch = Tensor::nested_from_rows(&rows, &Tensor::from_vec(vec![0, 1, 4, 6], [4])?)?;
/// assert_eq!((batch.opt_size(1)?, batch.opt_size(2)?), (None, Some(2)));
///
/// // What a variable-length kernel takes, here for the last two components. Nothing is copied.
/// let tail = batch.narrow(0, 1, 2)?;
/// assert_eq!(tail.rows()?.sizes()?, [5, 2]);
/// assert_eq!(tail.cumulative_offsets(ScalarType::Int)?.to_vec::<i32>()?, [0, 3, 5]);
///
/// // Its result, of any width, becomes a batch again.
/// let scores = tail.with_rows(&tail.rows()?.select(1, 0)?)?;
/// assert_eq!(scores.to_padded(-1)?.to_vec::<i32>()?, [2, 4, 6, 8, 10, -1]);
/// # Ok::<(), aten_native::Error>(())
/// ```
impl Tensor {
    /// Packs copies of `tensors` into one nested tensor, with the dtype and device of the first.
    /// With no tensors, it is `float32` on the CPU.
    ///
    /// # Errors
    /// Their ranks or devices differ, or one cannot be cast.
    #[doc(alias = "nested_tensor", alias = "pack")]
    pub fn nested<Depth>(tensors: &(impl TensorList<Depth> + ?Sized)) -> Result<Self> {
        let tensors = &*listed(tensors);
        let (dtype, device) = match tensors.first() {
            Some(first) => (first.dtype(), first.device()),
            None => (ScalarType::Float, Device::CPU),
        };
        Self::wrap_as("nested", ops::PACK.call((Self::as_impls(tensors), dtype, device)))
    }

    /// Like [`nested`](Self::nested), with a dtype and a device for the result.
    ///
    /// # Errors
    /// As [`nested`](Self::nested).
    #[doc(alias = "_nested_tensor_from_tensor_list")]
    pub fn nested_with<Depth>(
        tensors: &(impl TensorList<Depth> + ?Sized),
        dtype: ScalarType,
        device: Device,
    ) -> Result<Self> {
        let tensors = &*listed(tensors);
        Self::wrap_as("nested_with", ops::PACK.call((Self::as_impls(tensors), dtype, device)))
    }

    /// A nested tensor on the CPU whose components are copies of `lists`, each of rank 1.
    ///
    /// ```
    /// let ids = aten_native::Tensor::nested_from_slices(&[vec![5i64, 6, 7], vec![8]])?;
    /// assert_eq!(ids.to_padded(0)?.to_vec::<i64>()?, [5, 6, 7, 8, 0, 0]);
    /// # Ok::<(), aten_native::Error>(())
    /// ```
    ///
    /// # Errors
    /// Memory runs out.
    pub fn nested_from_slices<T: Element>(lists: &[impl AsRef<[T]>]) -> Result<Self> {
        let packed = || {
            let mut lengths = list::with_capacity(lists.len())?;
            lengths.extend(lists.iter().map(|list| list.as_ref().len() as i64));
            let layout = NestedLayout::from_lengths(&lengths, &[])?;
            let mut values = list::with_capacity(layout.numel())?;
            lists.iter().for_each(|list| values.extend_from_slice(list.as_ref()));
            Self::nested_from_buffer(&Self::from_vec(values, [layout.numel()])?, &layout)
        };
        packed().map_err(|error| error.in_operation("nested_from_slices"))
    }

    /// Like [`nested`](Self::nested), but writes into this tensor, and gives the batch as a view.
    ///
    /// A dense tensor is a buffer: it is filled from its start, and may be longer than needed, so
    /// that one reused or pinned buffer serves batches of any size. A nested tensor takes one of
    /// `tensors` for each component.
    ///
    /// # Errors
    /// As [`nested_from_buffer`](Self::nested_from_buffer); or, for a nested tensor, the sizes
    /// differ or its elements overlap.
    pub fn pack_<Depth>(&self, tensors: &(impl TensorList<Depth> + ?Sized)) -> Result<Self> {
        let tensors = &*listed(tensors);
        let name = ops::PACK_.name();
        let batch = if self.is_nested() { Ok(self.clone()) } else { self.room_for(tensors) };
        let batch = batch.map_err(|error| error.in_operation(name))?;
        batch.write_with(name, |dst| ops::PACK_.call((dst, Self::as_impls(tensors))))?;
        Ok(batch)
    }

    fn room_for(&self, tensors: &[Self]) -> Result<Self> {
        tensors.iter().try_for_each(|tensor| tensor.sizes().map(drop))?;
        Self::nested_from_buffer(
            self,
            &NestedLayout::from_sizes(tensors.iter().flat_map(Self::sizes))?,
        )
    }

    /// A nested tensor of zeros.
    ///
    /// # Errors
    /// The device is absent, or has no nested tensors.
    pub fn nested_zeros(layout: &NestedLayout, dtype: ScalarType, device: Device) -> Result<Self> {
        Self::zeros([layout.span().end], dtype, device)
            .and_then(|buffer| Self::nested_from_buffer(&buffer, layout))
            .map_err(|error| error.in_operation("nested_zeros"))
    }

    /// A nested view of `buffer`. The layout's offsets count from the buffer's first element.
    ///
    /// # Errors
    /// `buffer` is not a contiguous tensor of rank 1, or is too short.
    #[doc(alias = "_nested_view_from_buffer")]
    pub fn nested_from_buffer(buffer: &Self, layout: &NestedLayout) -> Result<Self> {
        let placed = NestedTensorImpl::from_buffer(&buffer.0, layout.clone());
        buffer
            .nested_view("nested_from_buffer", placed.map(|placed| placed.nested_layout().clone()))
    }

    /// A nested view of `buffer`, in which the components lie back to back. `sizes` is a matrix of
    /// integers with a row for each, as [`nested_sizes`](Self::nested_sizes) gives.
    ///
    /// # Errors
    /// `sizes` is no such matrix; or as [`nested_from_buffer`](Self::nested_from_buffer).
    pub fn nested_from_sizes(buffer: &Self, sizes: &Self) -> Result<Self> {
        let view = sizes.integers::<2>("sizes").and_then(|([count, rank], sizes)| {
            // A matrix without columns takes no memory, however many scalars it claims.
            let length = buffer.numel()?;
            let fits = rank > 0 || count as i64 <= length;
            ensure!(fits, OutOfRange, "{count} scalars do not fit a buffer of {length}");
            Self::nested_from_buffer(buffer, &NestedLayout::packed(count, rank, sizes)?)
        });
        view.map_err(|error| error.in_operation("nested_from_sizes"))
    }

    /// A nested view of `rows`, whose component `i` is rows `offsets[i]..offsets[i + 1]`. It undoes
    /// [`rows`](Self::rows) and [`cumulative_offsets`](Self::cumulative_offsets).
    ///
    /// # Errors
    /// `offsets` is not a list of integers that rises from 0 to the number of rows.
    #[doc(alias = "nested_tensor_from_jagged")]
    pub fn nested_from_rows(rows: &Self, offsets: &Self) -> Result<Self> {
        let layout = offsets
            .integers::<1>("offsets")
            .and_then(|(_, offsets)| NestedLayout::from_rows(rows.0.strided()?, &offsets));
        rows.nested_view("nested_from_rows", layout)
    }

    /// A nested view of `rows`, divided as this tensor's [`rows`](Self::rows) are. Their width,
    /// dtype and device may differ.
    ///
    /// # Errors
    /// This tensor is not nested, or has another number of rows.
    pub fn with_rows(&self, rows: &Self) -> Result<Self> {
        let layout = layout_of(&self.0).and_then(|own| own.with_rows(rows.0.strided()?));
        rows.nested_view("with_rows", layout)
    }

    /// The offsets of `layout` count from the start of the storage.
    fn nested_view(&self, name: &'static str, layout: Result<NestedLayout>) -> Result<Self> {
        let view = layout.and_then(|layout| {
            if ops::NESTED_VIEW.goes_to_dense_default(self.keys()) {
                // The kernel would copy the matrices and check them again.
                return views::view_with(&self.0, layout);
            }
            let rank = layout.rank() as i64 - 1;
            ops::NESTED_VIEW.call((
                &self.0,
                rank,
                layout.sizes(),
                layout.strides(),
                layout.offsets(),
            ))
        });
        Self::wrap(view).map_err(|error| error.in_operation(name))
    }

    /// Gives a dense tensor a plainer refusal than the dispatcher would. It goes by the key, so
    /// that a wrapper around a nested tensor passes.
    pub(super) fn as_nested(&self, name: &'static str) -> Result<&TensorImpl> {
        if !self.0.is_nested() {
            layout_of(&self.0).map_err(|error| error.in_operation(name))?;
        }
        Ok(&self.0)
    }

    /// The sizes and the values of an argument that holds integers.
    fn integers<const RANK: usize>(&self, what: &str) -> Result<([usize; RANK], Vec<i64>)> {
        let (dtype, sizes) = (self.dtype(), self.sizes()?);
        match <[i64; RANK]>::try_from(sizes) {
            Ok(sizes) if dtype.is_integral() => {
                let values = self.to_dtype(ScalarType::Long)?.to_vec_parallel_if(false)?;
                Ok((sizes.map(|size| size as usize), values))
            }
            _ => bail!(
                InvalidArgument,
                "the {what} must be integers of rank {RANK}, not {dtype} of sizes {sizes:?}"
            ),
        }
    }

    /// Whether this is a nested tensor.
    #[inline]
    pub fn is_nested(&self) -> bool {
        NestedTensorImpl::layout_of(&self.0).is_some()
    }

    /// The sizes, strides and offset of every component.
    ///
    /// # Errors
    /// The tensor is not nested.
    #[inline]
    pub fn nested_layout(&self) -> Result<&NestedLayout> {
        layout_of(&self.0).map_err(|error| error.in_operation("nested_layout"))
    }

    /// The size of one dimension, or `None` if the components of a nested tensor differ in it.
    ///
    /// # Errors
    /// `dim` is out of range, or the tensor is symbolic.
    pub fn opt_size(&self, dim: i64) -> Result<Option<i64>> {
        let size = match NestedTensorImpl::layout_of(&self.0) {
            Some(layout) => layout.opt_size(dim),
            None => self.size(dim).map(Some),
        };
        size.map_err(|error| error.in_operation("opt_size"))
    }

    /// The components' sizes, as an `int64` matrix on the CPU with a row for each.
    ///
    /// # Errors
    /// The tensor is not nested.
    #[doc(alias = "_nested_tensor_size")]
    pub fn nested_sizes(&self) -> Result<Self> {
        let sizes = self.nested_layout().and_then(|layout| {
            Self::from_slice(layout.sizes(), [layout.count() as i64, layout.rank() as i64 - 1])
        });
        sizes.map_err(|error| error.in_operation("nested_sizes"))
    }

    /// The whole storage of a nested tensor, as a dense view of rank 1. After a view such as
    /// `narrow`, that is more than its elements: see [`rows`](Self::rows) and
    /// [`packed_values`](Self::packed_values).
    ///
    /// # Errors
    /// The tensor is not nested.
    pub fn values(&self) -> Result<Self> {
        Self::wrap(ops::VALUES.call((self.as_nested(ops::VALUES.name())?,)))
    }

    /// The elements of a nested tensor, one component after another, as a dense tensor of rank 1.
    /// It is a view if the tensor is contiguous, and else a copy.
    ///
    /// # Errors
    /// The tensor is not nested.
    #[doc(alias = "get_buffer")]
    pub fn packed_values(&self) -> Result<Self> {
        self.nested_layout()
            .and_then(|layout| self.contiguous()?.values()?.narrow(0, 0, layout.numel()))
            .map_err(|error| error.in_operation("packed_values"))
    }

    /// The rows of all components, as one dense view of sizes `[total, ...]`.
    ///
    /// # Errors
    /// The tensor is not nested; or as [`NestedLayout::rows`].
    pub fn rows(&self) -> Result<Self> {
        Self::wrap(ops::ROWS.call((self.as_nested(ops::ROWS.name())?,)))
    }

    /// The number of [`rows`](Self::rows) before each component, and then the total, on the
    /// tensor's device.
    ///
    /// # Errors
    /// The tensor is not nested, or `dtype` is neither `Int` nor `Long` or is too narrow.
    #[doc(alias = "cu_seqlens", alias = "offsets")]
    pub fn cumulative_offsets(&self, dtype: ScalarType) -> Result<Self> {
        let on_host = self.nested_layout().and_then(|layout| {
            let sizes = [layout.count() as i64 + 1];
            if dtype == ScalarType::Int {
                return Self::from_vec(layout.cumulative_offsets::<i32>()?, sizes);
            }
            ensure!(
                dtype == ScalarType::Long,
                Dtype,
                "offsets must be int32 or int64, not {dtype}"
            );
            Self::from_vec(layout.cumulative_offsets::<i64>()?, sizes)
        });
        let offsets = on_host.and_then(|offsets| offsets.to_device(self.device()));
        offsets.map_err(|error| error.in_operation("cumulative_offsets"))
    }
}
