//! The plan of one strided copy or fill.

use c10_core::ensure;

use super::dim::{Dim, Loops, extent};
use crate::{Result, Strided};

/// What the innermost loop of a copy looks like, which decides the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CopyClass {
    /// One run, contiguous on both sides. A copy of one element, or of none, is a run too.
    Run,
    /// Several such runs, all of one length.
    Rows,
    /// The destination is contiguous along the innermost loop, and the source along another.
    Transpose {
        /// The index of that other loop.
        src_inner: usize,
    },
    /// Contiguous runs of the destination, each of which repeats one element of the source.
    Broadcast,
    /// Anything else.
    General,
}

impl CopyClass {
    /// The class of the loops `dims`, innermost first.
    #[inline]
    #[doc(hidden)]
    pub fn of(dims: &[Dim]) -> Self {
        match dims {
            [] | [Dim { dst_stride: 1, src_stride: 1, .. }] => Self::Run,
            [Dim { dst_stride: 1, src_stride: 1, .. }, ..] => Self::Rows,
            [Dim { dst_stride: 1, src_stride: 0, .. }, ..] => Self::Broadcast,
            [Dim { dst_stride: 1, .. }, ..] => match dims.iter().position(|d| d.src_stride == 1) {
                Some(src_inner) => Self::Transpose { src_inner },
                None => Self::General,
            },
            _ => Self::General,
        }
    }
}

/// The signed integers that a kernel needs for its counts and positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(clippy::exhaustive_enums, reason = "a back end has kernels for each")]
pub enum IndexWidth {
    /// `i32` is enough.
    Bits32,
    /// `i64` is needed.
    Bits64,
}

impl IndexWidth {
    /// The width for `numel` elements, and spans given as a length and an item size.
    pub(super) fn of(numel: i64, spans: [(i64, usize); 2]) -> Self {
        let fits = |(span, item_size): (i64, usize)| {
            i128::from(span) * item_size as i128 <= i128::from(i32::MAX)
        };
        if fits((numel, 1)) && spans.into_iter().all(fits) { Self::Bits32 } else { Self::Bits64 }
    }
}

/// A copy between two layouts, as the fewest nested loops that do it.
///
/// Up to six loops, it does not allocate.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "TensorIterator")]
pub struct CopyPlan {
    loops: Loops,
    dst_offset: i64,
    src_offset: i64,
}

impl CopyPlan {
    /// Plans `dst[i] = src[i]` for every index `i`. To broadcast, expand `src` first.
    ///
    /// # Errors
    /// The sizes differ, or a position overflows.
    #[inline]
    pub fn new(dst: &Strided, src: &Strided) -> Result<Self> {
        let (sizes, src_sizes) = (dst.sizes(), src.sizes());
        let same_sizes = sizes.iter().eq(src_sizes);
        ensure!(same_sizes, Shape, "cannot copy sizes {src_sizes:?} to sizes {sizes:?}");
        Self::from_dims(pair_dims(sizes, dst.strides(), src.strides()), dst.offset(), src.offset())
    }

    /// Plans a fill, as a copy from a source of one element.
    ///
    /// # Errors
    /// A position overflows.
    #[inline]
    pub fn fill(dst: &Strided) -> Result<Self> {
        Self::from_dims(fill_dims(dst.sizes(), dst.strides()), dst.offset(), 0)
    }

    #[inline(always)]
    pub(super) fn from_dims(
        dims: impl DoubleEndedIterator<Item = Dim> + Clone,
        dst_offset: i64,
        src_offset: i64,
    ) -> Result<Self> {
        let mut plan = Self { loops: Loops::empty(), dst_offset, src_offset };
        plan.loops.assign(dims)?;
        extent(dst_offset, plan.loops.dst_span)?;
        extent(src_offset, plan.loops.src_span)?;
        Ok(plan)
    }

    /// The same copy in two steps: into a buffer of [`numel`](Self::numel) elements, in the
    /// destination's order, and out of it. Only that buffer has to cross to another device.
    ///
    /// # Errors
    /// A position overflows.
    pub fn through_packed(&self) -> Result<(Self, Self)> {
        let mut packed = self.loops.dims.clone();
        // Without elements there are no loops, so one of size 0 stands for them.
        packed.extend((self.numel() == 0).then_some(Dim { size: 0, dst_stride: 1, src_stride: 1 }));
        let (mut unpacked, mut stride) = (packed.clone(), 1);
        for (pack, unpack) in packed.iter_mut().zip(&mut unpacked) {
            (pack.dst_stride, unpack.src_stride) = (stride, stride);
            stride *= pack.size;
        }
        Ok((
            Self::from_dims(packed.iter().rev().copied(), 0, self.src_offset)?,
            Self::from_dims(unpacked.iter().rev().copied(), self.dst_offset, 0)?,
        ))
    }

    /// The loops, innermost first, in the order of their steps in the destination. A plan for
    /// one element, or for none, has no loops.
    #[inline]
    pub fn dims(&self) -> &[Dim] {
        &self.loops.dims
    }

    /// The kind of kernel that suits the loops.
    #[inline]
    pub fn class(&self) -> CopyClass {
        CopyClass::of(self.dims())
    }

    /// The number of elements to move. A dimension with stride 0 on both sides counts once.
    #[inline]
    pub fn numel(&self) -> i64 {
        self.loops.numel
    }

    /// The position of the first element in the destination.
    #[inline]
    pub fn dst_offset(&self) -> i64 {
        self.dst_offset
    }

    /// The position of the first element in the source.
    #[inline]
    pub fn src_offset(&self) -> i64 {
        self.src_offset
    }

    /// One more than the last position written, or 0 if there is none.
    #[inline]
    pub fn dst_extent(&self) -> i64 {
        if self.numel() == 0 { 0 } else { self.dst_offset + self.loops.dst_span }
    }

    /// One more than the last position read, or 0 if there is none.
    #[inline]
    pub fn src_extent(&self) -> i64 {
        if self.numel() == 0 { 0 } else { self.src_offset + self.loops.src_span }
    }

    /// Whether a quick test proves that no position is written twice, so that threads can share
    /// the work. It holds for any slice or permutation of a dense layout.
    #[inline]
    pub fn has_distinct_writes(&self) -> bool {
        self.loops.has_distinct_writes()
    }

    /// The width that counts the elements, and the bytes from the first element on either side.
    /// For a kernel that indexes by element, give item sizes of 1.
    #[doc(alias = "can_use_32bit_indexing")]
    pub fn index_width(&self, dst_item_size: usize, src_item_size: usize) -> IndexWidth {
        let Loops { numel, dst_span, src_span, .. } = self.loops;
        IndexWidth::of(numel, [(dst_span, dst_item_size), (src_span, src_item_size)])
    }
}

#[inline(always)]
pub(super) fn pair_dims(
    sizes: &[i64],
    dst_strides: &[i64],
    src_strides: &[i64],
) -> impl DoubleEndedIterator<Item = Dim> + ExactSizeIterator + Clone {
    let strides = dst_strides.iter().zip(src_strides);
    let dims = sizes.iter().zip(strides);
    dims.map(|(&size, (&dst_stride, &src_stride))| Dim { size, dst_stride, src_stride })
}

#[inline(always)]
pub(super) fn fill_dims(
    sizes: &[i64],
    strides: &[i64],
) -> impl DoubleEndedIterator<Item = Dim> + Clone {
    pair_dims(sizes, strides, strides).map(|dim| Dim { src_stride: 0, ..dim })
}
