//! Sizes, strides and an offset, validated and held inline.

use std::fmt;
use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use super::layout;
use crate::{Error, ErrorKind, Int, MAX_RANK, MemoryFormat, Result, SymInt, bail, ensure};

const INLINE_RANK: usize = 5;

/// Where each element of a tensor lies: index `i` is at `offset + Σ i[d] * strides[d]`, counted
/// in elements.
///
/// The rank is at most [`MAX_RANK`], nothing is negative, and the number of elements fits an
/// `i64`. Up to rank 5 it never allocates. How it is laid out in memory is not promised.
///
/// ```
/// use c10_core::{MemoryFormat, Strided};
/// let image = Strided::with_format(&[1, 3, 4, 4], MemoryFormat::ChannelsLast)?;
/// assert_eq!(image.strides(), [48, 1, 12, 3]);
/// # Ok::<(), c10_core::Error>(())
/// ```
#[doc(alias = "SizesAndStrides")]
// With the offset first, unwrapping a `Result` of this moves the dimensions in whole vectors.
#[repr(C)]
pub struct Strided<I: Int = i64> {
    offset: I,
    /// The sizes, then the strides.
    dims: SmallVec<[I; 2 * INLINE_RANK]>,
    numel: I::KeptNumel,
}

impl<I: Int> Strided<I> {
    /// A layout with the given parts.
    ///
    /// # Errors
    /// The lengths differ, or the parts break the rules above.
    #[inline]
    pub fn new(sizes: &[I], strides: &[I], offset: I) -> Result<Self> {
        layout::check_same_rank(sizes, strides)?;
        Self::from_fn(sizes.len(), offset, |dim| Ok((sizes[dim].clone(), strides[dim].clone())))
    }

    /// A layout whose sizes and strides `size_and_stride` gives. It is called once for each
    /// dimension, from the last to the first.
    ///
    /// # Errors
    /// The closure fails, or the parts break the rules above.
    #[inline(always)]
    pub fn from_fn(
        rank: usize,
        offset: I,
        mut size_and_stride: impl FnMut(usize) -> Result<(I, I)>,
    ) -> Result<Self> {
        let numel = I::keep_numel(0.into());
        let mut made = Self { offset, dims: Self::zeroed_dims(rank)?, numel };
        let (sizes, strides) = made.dims.split_at_mut(rank);
        let mut product = Some(I::from(1));
        for (dim, places) in sizes.iter_mut().zip(strides.iter_mut()).enumerate().rev() {
            let (size, stride) = size_and_stride(dim)?;
            if size.is_below_zero()? || stride.is_below_zero()? {
                return Err(negative_dim(dim, size, stride));
            }
            product = product.and_then(|product| product.times(&size).ok());
            (*places.0, *places.1) = (size, stride);
        }
        // A product that overflows on its way to a size of 0 is no error.
        made.numel = I::keep_numel(product.map_or_else(|| layout::numel(sizes), Ok)?);
        check_offset(&made.offset)?;
        Ok(made)
    }

    /// Like [`new`](Self::new), but a negative stride is derived from the next dimension, as if
    /// the two were contiguous.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    #[doc(hidden)]
    pub fn with_derived_strides(sizes: &[I], strides: &[I], offset: I) -> Result<Self> {
        layout::check_same_rank(sizes, strides)?;
        let mut stride = I::from(1);
        Self::from_fn(sizes.len(), offset, |dim| {
            if !strides[dim].is_below_zero()? {
                stride = strides[dim].clone();
            } else if let Some(inner) = sizes.get(dim + 1) {
                stride = stride.times(&inner.max_with(&1.into())?)?;
            }
            Ok((sizes[dim].clone(), stride.clone()))
        })
    }

    /// The row-major layout of `sizes`, at offset 0.
    ///
    /// # Errors
    /// A size is negative, there are too many, or a stride overflows.
    #[inline(always)]
    pub fn contiguous(sizes: &[I]) -> Result<Self> {
        let mut stride = I::from(1);
        Self::from_fn(sizes.len(), 0.into(), |dim| {
            if let Some(inner) = sizes.get(dim + 1) {
                stride = stride.times(&inner.max_with(&1.into())?)?;
            }
            Ok((sizes[dim].clone(), stride.clone()))
        })
    }

    /// The layout of a new tensor of `sizes` in `format`, at offset 0.
    ///
    /// # Errors
    /// As [`contiguous`](Self::contiguous); or `format` is `Preserve`, or is for another rank.
    #[inline(always)]
    pub fn with_format(sizes: &[I], format: MemoryFormat) -> Result<Self> {
        match format {
            MemoryFormat::Contiguous => Self::contiguous(sizes),
            _ => Self::channels_last(sizes, format),
        }
    }

    fn channels_last(sizes: &[I], format: MemoryFormat) -> Result<Self> {
        let Some(order) = format.channels_last_order() else {
            bail!(
                InvalidArgument,
                "{format} needs a tensor to take the layout from; name another format"
            );
        };
        let rank = order.len();
        ensure!(sizes.len() == rank, Shape, "{format} is for rank {rank}, not sizes {sizes:?}");
        let mut strides: [I; 5] = std::array::from_fn(|_| 1.into());
        for pair in order.windows(2) {
            // Unlike the row-major strides, these multiply by a size of 0, as PyTorch's do.
            strides[pair[1]] = strides[pair[0]].times(&sizes[pair[0]])?;
        }
        Self::new(sizes, &strides[..rank], 0.into())
    }

    #[inline(always)]
    fn zeroed_dims(rank: usize) -> Result<SmallVec<[I; 2 * INLINE_RANK]>> {
        if rank <= INLINE_RANK {
            return Ok(SmallVec::from_buf_and_len(std::array::from_fn(|_| 0.into()), 2 * rank));
        }
        Ok(SmallVec::from_vec(spilled_dims(rank)?))
    }

    /// Whether the layout owns no allocation of its own.
    #[inline]
    pub(crate) fn is_inline(&self) -> bool {
        !self.dims.spilled()
    }

    /// The number of dimensions.
    #[inline]
    pub fn rank(&self) -> usize {
        self.dims.len() / 2
    }

    /// The size of each dimension.
    #[inline]
    pub fn sizes(&self) -> &[I] {
        &self.dims[..self.rank()]
    }

    /// The step, in elements, along each dimension.
    #[inline]
    pub fn strides(&self) -> &[I] {
        &self.dims[self.rank()..][..self.rank()]
    }

    /// The position of the first element.
    #[inline]
    pub fn offset(&self) -> I {
        self.offset.clone()
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> I {
        I::recall_numel(&self.numel, self.sizes())
    }

    /// The same sizes and strides at another offset.
    ///
    /// # Errors
    /// The offset is negative.
    #[inline]
    pub fn with_offset(mut self, offset: I) -> Result<Self> {
        check_offset(&offset)?;
        self.offset = offset;
        Ok(self)
    }

    /// A copy at offset 0.
    #[inline(always)]
    pub(crate) fn rewound(&self) -> Self {
        Self { offset: 0.into(), ..self.clone() }
    }

    /// How many elements a storage needs to hold this layout: 0 if it is empty, else one more
    /// than its last position.
    ///
    /// # Errors
    /// That overflows.
    #[inline(always)]
    pub fn storage_length(&self) -> Result<I> {
        if self.numel().is(0)? {
            return Ok(0.into());
        }
        let mut length = self.offset.plus(&1.into())?;
        for (size, stride) in self.sizes().iter().zip(self.strides()) {
            length = length.plus(&size.minus(&1.into())?.times(stride)?)?;
        }
        Ok(length)
    }

    /// The same layout over another integer type.
    ///
    /// # Errors
    /// `convert` fails, or gives parts that break the rules above.
    pub fn try_map<J: Int>(&self, mut convert: impl FnMut(&I) -> Result<J>) -> Result<Strided<J>> {
        Strided::from_fn(self.rank(), convert(&self.offset)?, |dim| {
            Ok((convert(&self.sizes()[dim])?, convert(&self.strides()[dim])?))
        })
    }
}

impl Strided {
    /// Takes the row-major layout of `sizes`, at the same offset. The usual case is written in
    /// place, since moving a layout that has just been built stalls the CPU.
    #[inline]
    pub(crate) fn set_contiguous(&mut self, sizes: &[i64]) -> Result<()> {
        let grow = |count: i64, &size: &i64| count.checked_mul(size).filter(|_| size > 0);
        if sizes.len() > INLINE_RANK || sizes.iter().try_fold(1, grow).is_none() {
            *self = Self::contiguous(sizes)?.with_offset(self.offset)?;
            return Ok(());
        }
        self.dims = Self::zeroed_dims(sizes.len())?;
        let (own_sizes, strides) = self.dims.split_at_mut(sizes.len());
        let mut stride = 1;
        for (&size, places) in sizes.iter().zip(own_sizes.iter_mut().zip(strides)).rev() {
            (*places.0, *places.1) = (size, stride);
            stride *= size;
        }
        Ok(())
    }

    /// [`storage_length`](Self::storage_length) in bytes, for elements of `item_size`.
    ///
    /// # Errors
    /// That, or the offset in bytes, is above `isize::MAX`.
    #[inline]
    #[doc(alias = "computeStorageNbytes")]
    pub fn storage_bytes(&self, item_size: usize) -> Result<usize> {
        let bytes = |elements: i64| {
            isize::try_from(elements).ok()?.checked_mul(isize::try_from(item_size).ok()?)
        };
        // An empty layout needs no bytes, but its offset must have an address too.
        match (bytes(self.storage_length()?), bytes(self.offset)) {
            (Some(nbytes), Some(_)) => Ok(nbytes as usize),
            _ => bail!(
                Overflow,
                "{item_size}-byte elements with {self:?} need more bytes than can be addressed"
            ),
        }
    }
}

impl Strided<SymInt> {
    /// Whether a size, a stride or the offset is symbolic.
    pub fn is_symbolic(&self) -> bool {
        self.dims.iter().chain([&self.offset]).any(SymInt::is_symbolic)
    }
}

#[cold]
fn spilled_dims<I: Int>(rank: usize) -> Result<Vec<I>> {
    ensure!(rank <= MAX_RANK, Shape, "rank {rank} is above the limit of {MAX_RANK}");
    Ok(vec![0.into(); 2 * rank])
}

#[inline]
fn check_offset<I: Int>(offset: &I) -> Result<()> {
    if offset.is_below_zero()? { Err(negative_offset(offset.clone())) } else { Ok(()) }
}

#[cold]
fn negative_offset<I: Int>(offset: I) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("the storage offset {offset} is negative"))
}

#[cold]
fn negative_dim<I: Int>(dim: usize, size: I, stride: I) -> Error {
    let (what, value) =
        if size.is_below_zero().unwrap_or(false) { ("size", size) } else { ("stride", stride) };
    Error::new(ErrorKind::Shape, format!("dimension {dim} has a negative {what}, {value}"))
}

/// Sizes `[0]`, which is what a new tensor has.
impl<I: Int> Default for Strided<I> {
    #[inline]
    fn default() -> Self {
        let dims = std::array::from_fn(|index| i64::from(index == 1).into());
        Self {
            dims: SmallVec::from_buf_and_len(dims, 2),
            offset: 0.into(),
            numel: I::keep_numel(0.into()),
        }
    }
}

impl<I: Int> Clone for Strided<I> {
    #[inline]
    fn clone(&self) -> Self {
        if I::IS_COPY && self.is_inline() {
            // SAFETY: the integers are `Copy` and an inline vector owns no memory, so the bits
            // are the whole value. `SmallVec::clone` would go element by element.
            return unsafe { std::ptr::read(self) };
        }
        Self { dims: self.dims.clone(), offset: self.offset(), numel: self.numel.clone() }
    }
}

impl<I: Int + PartialEq> PartialEq for Strided<I> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.offset == other.offset && self.dims == other.dims
    }
}

impl<I: Int + Eq> Eq for Strided<I> {}

impl<I: Int + Hash> Hash for Strided<I> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.dims, &self.offset).hash(state);
    }
}

impl<I: Int> fmt::Debug for Strided<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sizes {:?}, strides {:?}, offset {}", self.sizes(), self.strides(), self.offset)
    }
}
