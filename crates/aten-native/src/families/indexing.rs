//! Reading the elements that tensors of indices or masks pick.

use aten_geometry::pointwise::broadcast_sizes;
use c10_core::{Element, Result, ScalarType, Strided, ensure, list};

use super::common::{along, axis, check_rank, count_to, index_of, length, sizes_with, with_rank};
use super::logic::check_mask;
use crate::Tensor;
use crate::declare::operators;
use crate::execute::{compute, dense, on_gpu};

operators! {
    //! # Picking by index
    //!
    //! These copy; [`i`](Self::i) gives views. An index out of range is an error.
    //!
    //! ```
    //! # use aten_native::Tensor;
    //! let x = Tensor::from_vec(vec![1, 2, 3, 4], [2, 2])?;
    //! let columns = Tensor::from_vec(vec![-1i64, 0], [2])?;
    //! assert_eq!(x.index(&[None, Some(&columns)])?.to_vec::<i32>()?, [2, 1, 4, 3]);
    //! assert_eq!(x.masked_select(&x.gt(2)?)?.to_vec::<i32>()?, [3, 4]);
    //! # Ok::<(), aten_native::Error>(())
    //! ```

    /// Python's `x[a, :, b]`, with `None` for a colon. An index is a mask, or integers that may be
    /// negative.
    "index.Tensor _unsafe_index.Tensor" method index(x: Tensor, indices: Indices) -> Tensor {
        Selection::new(x, &indices)?.read(x)
    }
    "index_select" (x: Tensor, dim: i64, index: Tensor) -> Tensor { x.index_select(dim, index) }
    /// For each place in `index`, the element there, with that index for its coordinate along
    /// `dim`.
    "gather" method gather(x: Tensor, dim: i64, index: Tensor) -> Tensor {
        if index.numel()? == 0 {
            return axis(x, dim).and_then(|_| x.new_zeros(index.sizes()?));
        }
        let is_aligned =
            x.dim() > 0 && sizes_with(x, dim, length(index, dim).unwrap_or(0))? == index.sizes()?;
        if is_aligned
            && !x.device().is_cuda()
            && index.dtype() == ScalarType::Long
            && x.is_contiguous()
            && x.dtype().item_size() <= 8
        {
            return gather_whole(x, dim, index);
        }
        span(x)?.index_select(0, &positions_along(x, dim, index)?.ravel()?)?.reshape(index.sizes()?)
    }
    /// The elements with these numbers, in row-major order.
    "take" method take(x: Tensor, index: Tensor) -> Tensor { x.ravel()?.index(&[Some(index)]) }
    /// `gather`, with the other dimensions broadcast. Without `dim`, both are flattened.
    "take_along_dim" method take_along_dim(x: Tensor, index: Tensor, dim: Option<i64>) -> Tensor {
        let Some(dim) = dim else { return x.take(&index.ravel()?) };
        check_rank(index, x.dim() as usize, x.dim() as usize)?;
        let sizes = broadcast_sizes([&*sizes_with(x, dim, 1)?, &sizes_with(index, dim, 1)?])?;
        let meta = Tensor::empty(sizes, x.dtype(), crate::Device::META)?;
        let spread = |it: &Tensor| it.expand(sizes_with(&meta, dim, length(it, dim)?)?);
        spread(x)?.gather(dim, &spread(&index.checked_indices(length(x, dim)?, true)?)?)
    }
    /// A list of the elements where `mask` is true.
    "masked_select" method masked_select(x: Tensor, mask: Tensor) -> Tensor {
        check_mask(mask)?;
        let sizes = broadcast_sizes([x.sizes()?, mask.sizes()?])?;
        x.expand(&sizes)?.ravel()?.index_select(0, &true_places(&mask.expand(&sizes)?)?)
    }
    /// A row with the coordinates of each element that is not zero.
    "nonzero argwhere" method nonzero(x: Tensor) -> Tensor {
        let places = true_places(x)?;
        match x.dim() {
            0 => places.new_zeros([places.numel()?, 0]),
            _ => Tensor::stack(&unravel(&places, x.sizes()?)?, 1),
        }
    }
    "nonzero_numpy where" (x: Tensor) -> Tensors { with_rank(x, 1)?.nonzero()?.unbind(1) }
    /// `nonzero`, cut or filled to `size` rows.
    "nonzero_static" method nonzero_static(x: Tensor, size: i64; fill_value: i64) -> Tensor {
        let result = Tensor::full([size, x.dim()], fill_value, ScalarType::Long, x.device())?;
        if !x.device().is_meta() {
            let found = x.nonzero()?.slice(0, 0, size, 1)?;
            result.narrow(0, 0, found.size(0)?)?.copy_(&found)?;
        }
        Ok(result)
    }
}

/// `gather` with an index for every place in the other dimensions. It moves elements as words.
fn gather_whole(x: &Tensor, dim: i64, index: &Tensor) -> Result<Tensor> {
    fn of_words<T: Element + bytemuck::Pod>(
        x: &Tensor,
        index: &Tensor,
        sizes: [usize; 3],
    ) -> Result<Tensor> {
        let words = x.resolve_conj()?.resolve_neg()?.view_dtype(T::DTYPE)?;
        compute(
            &[dense::<T>(&words), dense::<i64>(index)],
            (index.sizes()?, T::DTYPE),
            |src, out| {
                let worst =
                    || src.get::<i64>(1).iter().copied().max_by_key(|&it| it as u64).unwrap_or(0);
                let is_in_range = aten_cpu::gather::gather::<T>(src.get(0), src.get(1), sizes, out);
                ensure!(
                    is_in_range,
                    OutOfRange,
                    "index {} is out of range for a dimension of size {}",
                    worst(),
                    sizes[0]
                );
                Ok(())
            },
        )
    }
    let [size, inner] = super::reductions::around(x, dim)?;
    let run = match x.dtype().item_size() {
        1 => of_words::<u8>,
        2 => of_words::<i16>,
        4 => of_words::<i32>,
        _ => of_words::<i64>,
    };
    run(x, index, [size, index.size(dim)? as usize, inner])?.view_dtype(x.dtype())
}

impl Tensor {
    /// These indices as `Long`s in `0..size`. If it `wraps`, a negative one counts from the end.
    pub(crate) fn checked_indices(&self, size: i64, wraps: bool) -> Result<Tensor> {
        let dtype = self.dtype();
        let is_index = matches!(dtype, ScalarType::Long | ScalarType::Int) || self.numel()? == 0;
        ensure!(is_index, Dtype, "indices must be int64 or int32, not {dtype}");
        let index = self.to_dtype(ScalarType::Long)?;
        if index.numel()? == 0 || index.device().is_meta() {
            return Ok(index);
        }
        on_gpu!(index => gpu::checked_indices(&index, size, wraps), else {
            let (least, most): (i64, i64) = (index.amin(..)?.item()?, index.amax(..)?.item()?);
            let worst = if most >= size { most } else { least };
            let is_in_range = most < size && least >= if wraps { -size } else { 0 };
            ensure!(is_in_range, OutOfRange, "index {worst} is out of range for a dimension of size {size}");
            if least < 0 { index.remainder(size) } else { Ok(index) }
        })
    }
}

/// The storage of `x` as a list, from its first element to its last.
pub(super) fn span(x: &Tensor) -> Result<Tensor> {
    let layout = x.as_impl().strided()?;
    x.as_strided(
        [if layout.numel() == 0 { 0 } else { layout.storage_length()? - layout.offset() }],
        [1],
        None,
    )
}

/// `start`, plus the offset of each coordinate in the dimensions of `sizes` whose stride is not 0.
fn offset_by_coordinates(start: Tensor, sizes: &[i64], strides: &[i64]) -> Result<Tensor> {
    let mut moving =
        sizes.iter().zip(strides).enumerate().filter(|(_, it)| *it.0 > 1 && *it.1 != 0);
    let origin = start.new_zeros([])?;
    let offsets = moving.try_fold(origin, |offsets, (dim, (&size, &stride))| {
        offsets.add_with(along(&count_to(size, &start)?, dim, sizes.len())?, stride)
    })?;
    start.add(offsets)?.expand(sizes)
}

/// The positions in the [`span`] of `x` that `gather` reads and `scatter` writes.
pub(super) fn positions_along(x: &Tensor, dim: i64, index: &Tensor) -> Result<Tensor> {
    let (x, index, dim) = (with_rank(x, 1)?, with_rank(index, 1)?, axis(x, dim)?);
    let (sizes, own) = (index.sizes()?, x.sizes()?);
    let fits =
        sizes.len() == own.len() && (0..own.len()).all(|it| it == dim || sizes[it] <= own[it]);
    ensure!(
        fits,
        Shape,
        "indices of sizes {sizes:?} do not fit sizes {own:?}, apart from dimension {dim}"
    );
    let mut strides = x.strides()?.to_vec();
    let start = index.checked_indices(own[dim], false)?.mul(std::mem::take(&mut strides[dim]))?;
    offset_by_coordinates(start, sizes, &strides)
}

/// The row-major numbers of the elements that are not zero.
pub(super) fn true_places(x: &Tensor) -> Result<Tensor> {
    let truths = x.to_dtype(ScalarType::Bool)?.to_vec::<bool>()?;
    let mut places = list::with_capacity(truths.iter().filter(|&&it| it).count())?;
    places.extend((0i64..).zip(truths).filter(|it| it.1).map(|it| it.0));
    index_of(places)?.to_device(x.device())
}

fn unravel(places: &Tensor, sizes: &[i64]) -> Result<Vec<Tensor>> {
    let layout = Strided::contiguous(sizes)?;
    let coordinate = |(&size, &stride): (&i64, &i64)| places.floor_divide(stride)?.remainder(size);
    sizes.iter().zip(layout.strides()).map(coordinate).collect()
}

/// What a list of indices picks, by NumPy's rules.
pub(super) struct Selection {
    /// The tensor, with a dimension added for each mask that has none.
    base: Tensor,
    /// The dimensions that are indexed, with indices that are in range.
    picks: Vec<(usize, Tensor)>,
    /// The sizes that the indices broadcast to, and where in the result those go.
    block: (Vec<i64>, usize),
}

impl Selection {
    pub fn new(x: &Tensor, indices: &[Option<Tensor>]) -> Result<Self> {
        let (mut base, mut picks, mut dim) = (x.clone(), Vec::new(), 0);
        for index in indices {
            let is_mask = index
                .as_ref()
                .is_some_and(|it| matches!(it.dtype(), ScalarType::Bool | ScalarType::Byte));
            let Some(index) = index else {
                dim += 1;
                continue;
            };
            if is_mask && index.dim() == 0 {
                base = base.unsqueeze(dim as i64)?;
            }
            let mask = with_rank(index, 1)?;
            let count = if is_mask { mask.dim() as usize } else { 1 };
            let Some(sizes) = base.sizes()?.get(dim..dim + count) else {
                c10_core::bail!(OutOfRange, "there are too many indices for sizes {:?}", x.sizes()?)
            };
            if is_mask {
                ensure!(
                    mask.sizes()? == sizes,
                    Shape,
                    "a mask of sizes {:?} is for dimensions of {sizes:?}",
                    mask.sizes()?
                );
                picks.extend(
                    (dim..).zip(unravel(&true_places(&mask)?.to_device(x.device())?, sizes)?),
                );
            } else {
                picks.push((dim, index.checked_indices(sizes[0], true)?.to_device(x.device())?));
            }
            dim += count;
        }
        ensure!(!picks.is_empty(), InvalidArgument, "it needs at least one index");
        let sizes =
            broadcast_sizes(picks.iter().map(|it| it.1.sizes()).collect::<Result<Vec<_>>>()?)?;
        let are_neighbours = picks.windows(2).all(|pair| pair[0].0 + 1 == pair[1].0);
        Ok(Self {
            block: (sizes.to_vec(), if are_neighbours { picks[0].0 } else { 0 }),
            base,
            picks,
        })
    }

    /// The values of the dimensions that are not indexed, with `block` at its place among them.
    fn spliced(&self, values: &[i64], block: &[i64]) -> Vec<i64> {
        let is_free = |dim: &usize| self.picks.iter().all(|it| it.0 != *dim);
        let free: Vec<_> = (0..values.len()).filter(is_free).map(|dim| values[dim]).collect();
        [&free[..self.block.1], block, &free[self.block.1..]].concat()
    }

    /// The sizes of what is picked.
    pub fn sizes(&self) -> Result<Vec<i64>> {
        Ok(self.spliced(self.base.sizes()?, &self.block.0))
    }

    /// The dimension and the list of indices, if there is just one of each.
    pub fn as_slices(&self) -> Result<Option<(&Tensor, i64, Tensor)>> {
        let [(dim, index)] = &self.picks[..] else { return Ok(None) };
        Ok(Some((&self.base, *dim as i64, index.ravel()?)))
    }

    /// The position in the tensor's [`span`] of the first element that each index picks.
    fn starts(&self) -> Result<Tensor> {
        let (strides, origin) = (self.base.strides()?, self.picks[0].1.new_zeros([])?);
        self.picks.iter().try_fold(origin, |sum, (dim, index)| sum.add_with(index, strides[*dim]))
    }

    /// The position of each element that is picked.
    pub fn positions(&self) -> Result<Tensor> {
        let (block, rank) = (&self.block.0, self.base.dim() as usize);
        let starts = self.starts()?.reshape(self.spliced(&vec![1; rank], block))?;
        offset_by_coordinates(
            starts,
            &self.sizes()?,
            &self.spliced(self.base.strides()?, &vec![0; block.len()]),
        )
    }

    fn read(&self, x: &Tensor) -> Result<Tensor> {
        let sizes = self.sizes()?;
        if sizes.contains(&0) || x.numel()? == 0 {
            return x.new_zeros(sizes);
        } else if let Some((base, dim, index)) = self.as_slices()? {
            return base.index_select(dim, &index)?.reshape(sizes);
        }
        // One dimension of stride 1 reaches every start, so that whole slices are copied.
        let (own, strides) = (self.base.sizes()?, self.base.strides()?);
        let last: i64 = self.picks.iter().map(|&(dim, _)| (own[dim] - 1) * strides[dim]).sum();
        let starts = self.base.as_strided(
            self.spliced(own, &[last + 1]),
            self.spliced(strides, &[1]),
            None,
        )?;
        starts.index_select(self.block.1 as i64, &self.starts()?.ravel()?)?.reshape(sizes)
    }
}
