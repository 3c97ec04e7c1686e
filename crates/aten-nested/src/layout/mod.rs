//! Where the elements of a nested tensor lie.

mod construct;
mod overlap;
mod positions;
mod rows;
mod views;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use c10_core::{bail, wrap_dim};
use once_cell::race::OnceBox;

use crate::matrix::Matrix;
use crate::{Result, Sizes, Strided};

/// The sizes, strides and offset of each component of a nested tensor. The components have one
/// rank, and may lie anywhere in one storage, in any order.
///
/// Dimension 0 counts the components, and dimension `d + 1` is their dimension `d`. A clone costs
/// one reference count, and a view shares each matrix that it does not change.
///
/// ```
/// use aten_nested::NestedLayout;
/// let batch = NestedLayout::from_lengths(&[2, 5, 3], &[8])?;
/// assert_eq!((batch.opt_size(1)?, batch.opt_size(2)?), (None, Some(8)));
/// let heads = batch.view(&[3, -1, 2, 4])?.transpose(1, 2)?;
/// assert_eq!(heads.component(1)?.sizes(), [2, 5, 4]);
/// assert_eq!(heads.offsets(), [0, 16, 56]);
/// # Ok::<(), aten_nested::Error>(())
/// ```
#[derive(Clone)]
pub struct NestedLayout(Arc<Parts>);

/// Every row is a valid [`Strided`]. Without components the matrices still hold one row, which
/// nobody sees: it carries the regular sizes through views, so that an empty batch keeps its width.
struct Parts {
    count: usize,
    /// The rank of each component.
    rank: usize,
    sizes: Matrix,
    strides: Matrix,
    offsets: Matrix,
    numel: i64,
    span: Range<i64>,
    is_contiguous: bool,
    size_ranges: OnceBox<Vec<SizeRange>>,
}

/// The smallest and the largest size in one dimension.
#[derive(Clone, Copy)]
struct SizeRange {
    least: i64,
    most: i64,
}

/// One row of the three matrices.
#[derive(Clone, Copy)]
pub(crate) struct Component<'a> {
    pub sizes: &'a [i64],
    pub strides: &'a [i64],
    pub offset: i64,
}

impl Component<'_> {
    #[inline(always)]
    fn to_strided(self) -> Result<Strided> {
        let Self { sizes, strides, offset } = self;
        Strided::from_fn(sizes.len(), offset, |dim| Ok((sizes[dim], strides[dim])))
    }
}

impl NestedLayout {
    /// The number of components.
    #[inline]
    pub fn count(&self) -> usize {
        self.0.count
    }

    /// The number of dimensions: one more than each component has.
    #[inline]
    #[doc(alias = "dim")]
    pub fn rank(&self) -> usize {
        self.0.rank + 1
    }

    /// The number of elements in all components.
    #[inline]
    #[doc(alias = "get_numel_from_nested_size_tensor")]
    pub fn numel(&self) -> i64 {
        self.0.numel
    }

    /// The sizes, as a row-major matrix with a row for each component.
    #[inline]
    #[doc(alias = "get_nested_sizes")]
    pub fn sizes(&self) -> &[i64] {
        &self.0.sizes[..self.0.count * self.0.rank]
    }

    /// The strides, as a row-major matrix with a row for each component.
    #[inline]
    #[doc(alias = "get_nested_strides")]
    pub fn strides(&self) -> &[i64] {
        &self.0.strides[..self.0.count * self.0.rank]
    }

    /// Where each component starts, in elements from the start of the storage.
    #[inline]
    #[doc(alias = "get_storage_offsets")]
    pub fn offsets(&self) -> &[i64] {
        &self.0.offsets[..self.0.count]
    }

    /// From the first position that an element has to just past the last; `0..0` without elements.
    #[inline]
    pub fn span(&self) -> Range<i64> {
        self.0.span.clone()
    }

    /// Whether the components are row-major and back to back from position 0. Unlike for a dense
    /// tensor, the strides of dimensions of size 0 or 1 count too.
    #[inline]
    #[doc(alias = "nested_tensor_impl_is_contiguous")]
    pub fn is_contiguous(&self) -> bool {
        self.0.is_contiguous
    }

    /// The size of dimension `dim`, or `None` if the components differ in it.
    ///
    /// # Errors
    /// `dim` is out of range.
    pub fn opt_size(&self, dim: i64) -> Result<Option<i64>> {
        Ok(match wrap_dim(dim, self.rank())? {
            0 => Some(self.0.count as i64),
            dim => self.size_ranges()[dim - 1].regular(),
        })
    }

    /// The size of dimension `dim`.
    ///
    /// # Errors
    /// `dim` is out of range, or the components differ in it.
    pub fn size(&self, dim: i64) -> Result<i64> {
        if let Some(size) = self.opt_size(dim)? {
            return Ok(size);
        }
        let SizeRange { least, most } = self.size_ranges()[wrap_dim(dim, self.rank())? - 1];
        bail!(
            Shape,
            "dimension {dim} is ragged: its sizes go from {least} to {most}; work on the \
             components from `unbind(0)`, or on the dense tensor from `to_padded`"
        )
    }

    /// The sizes of the smallest dense tensor that holds every component.
    pub fn padded_sizes(&self) -> Sizes {
        let largest = self.size_ranges().iter().map(|range| range.most);
        [self.0.count as i64].into_iter().chain(largest).collect()
    }

    /// The layout of one component. A negative `index` counts from the end.
    ///
    /// # Errors
    /// `index` is out of range.
    pub fn component(&self, index: i64) -> Result<Strided> {
        let count = self.0.count;
        match wrap_dim(index, count) {
            Ok(index) => self.row(index).to_strided(),
            Err(_) => bail!(OutOfRange, "there is no component {index} among {count}"),
        }
    }

    /// The layout of each component.
    #[inline]
    #[doc(alias = "unbind")]
    pub fn components(&self) -> impl ExactSizeIterator<Item = Result<Strided>> {
        self.rows_of_matrices().map(
            #[inline(always)]
            |component| component.to_strided(),
        )
    }

    #[inline]
    pub(crate) fn rows_of_matrices(&self) -> impl ExactSizeIterator<Item = Component<'_>> {
        let (rank, sizes, strides) = (self.0.rank, self.sizes(), self.strides());
        self.offsets().iter().enumerate().map(move |(index, &offset)| Component {
            sizes: &sizes[index * rank..][..rank],
            strides: &strides[index * rank..][..rank],
            offset,
        })
    }

    /// Row 0 exists even without components.
    pub(crate) fn row(&self, index: usize) -> Component<'_> {
        let Parts { rank, sizes, strides, offsets, .. } = &*self.0;
        let row = index * rank..(index + 1) * rank;
        Component { sizes: &sizes[row.clone()], strides: &strides[row], offset: offsets[index] }
    }

    fn size_ranges(&self) -> &[SizeRange] {
        self.0.size_ranges.get_or_init(|| {
            let range_of = |dim: usize| {
                let column = self.0.sizes[dim..].iter().step_by(self.0.rank);
                column.fold(SizeRange { least: i64::MAX, most: 0 }, |range, &size| SizeRange {
                    least: range.least.min(size),
                    most: range.most.max(size),
                })
            };
            Box::new((0..self.0.rank).map(range_of).collect())
        })
    }
}

impl SizeRange {
    fn regular(self) -> Option<i64> {
        (self.least == self.most).then_some(self.most)
    }
}

impl PartialEq for NestedLayout {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || self.has_same_sizes(other)
                && self.strides() == other.strides()
                && self.offsets() == other.offsets()
    }
}

impl Eq for NestedLayout {}

impl NestedLayout {
    /// Whether the two have as many components, of the same sizes.
    pub fn has_same_sizes(&self, other: &Self) -> bool {
        (self.count(), self.rank()) == (other.count(), other.rank())
            && (std::ptr::eq(self.sizes(), other.sizes()) || self.sizes() == other.sizes())
    }
}

/// The sizes, with a range for each ragged dimension: `[3, 2..=5, 8]`.
impl fmt::Display for NestedLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}", self.0.count)?;
        for range in self.size_ranges() {
            match range.regular() {
                Some(size) => write!(f, ", {size}")?,
                None => write!(f, ", {}..={}", range.least, range.most)?,
            }
        }
        f.write_str("]")
    }
}

impl fmt::Debug for NestedLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        write!(f, "{self} ")?;
        let mut list = f.debug_list();
        for Component { sizes, strides, offset } in self.rows_of_matrices().take(SHOWN) {
            list.entry(&format_args!("(sizes {sizes:?}, strides {strides:?}, offset {offset})"));
        }
        if self.0.count > SHOWN { list.finish_non_exhaustive() } else { list.finish() }
    }
}
