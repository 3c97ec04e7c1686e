//! One loop of a plan, and how a list of them is put in order.

use smallvec::SmallVec;

use crate::{Error, ErrorKind, Result};

/// One loop of a copy. In a plan its size is at least 2, and no stride is negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
#[allow(clippy::exhaustive_structs, reason = "devices read it as it is")]
pub struct Dim {
    /// The number of steps.
    pub size: i64,
    /// How far a step moves in the destination.
    pub dst_stride: i64,
    /// How far a step moves in the source.
    pub src_stride: i64,
}

impl Dim {
    /// Whether `outer` goes on, on both sides, where this loop ends.
    #[inline]
    fn is_continued_by(&self, outer: &Self) -> bool {
        self.size.checked_mul(self.dst_stride) == Some(outer.dst_stride)
            && self.size.checked_mul(self.src_stride) == Some(outer.src_stride)
    }
}

/// The loops of a copy, innermost first: ordered by their step in the destination, and merged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Loops {
    pub dims: SmallVec<[Dim; 6]>,
    pub numel: i64,
    /// From the first position to one past the last, or 0 without elements.
    pub dst_span: i64,
    pub src_span: i64,
}

impl Loops {
    #[inline]
    pub fn empty() -> Self {
        Self { dims: SmallVec::new(), numel: 0, dst_span: 0, src_span: 0 }
    }

    /// Takes on `dims`, in which nothing is negative. They sort fastest outermost first.
    #[inline(always)]
    pub fn assign(&mut self, dims: impl DoubleEndedIterator<Item = Dim> + Clone) -> Result<()> {
        self.dims.clear();
        (self.numel, self.dst_span, self.src_span) = (0, 0, 0);
        if dims.clone().any(|dim| dim.size == 0) {
            return Ok(());
        }
        let (mut numel, mut dst_span, mut src_span) = (1i64, 1, 1);
        for dim in dims.rev() {
            // A loop that moves on neither side only repeats work.
            if dim.size > 1 && (dim.dst_stride | dim.src_stride) != 0 {
                numel = numel.checked_mul(dim.size).ok_or_else(too_large)?;
                dst_span = widen(dst_span, dim.size, dim.dst_stride)?;
                src_span = widen(src_span, dim.size, dim.src_stride)?;
                self.insert(dim);
            }
        }
        (self.numel, self.dst_span, self.src_span) = (numel, dst_span, src_span);
        self.merge();
        Ok(())
    }

    #[inline(always)]
    fn insert(&mut self, dim: Dim) {
        self.dims.push(dim);
        let dims = self.dims.as_mut_slice();
        let mut at = dims.len() - 1;
        while at > 0 && dims[at - 1].dst_stride > dim.dst_stride {
            dims[at] = dims[at - 1];
            at -= 1;
            dims[at] = dim;
        }
    }

    #[inline(always)]
    fn merge(&mut self) {
        let dims = self.dims.as_mut_slice();
        let mut last = 0;
        for next in 1..dims.len() {
            if dims[last].is_continued_by(&dims[next]) {
                dims[last].size *= dims[next].size;
            } else {
                last += 1;
                dims[last] = dims[next];
            }
        }
        self.dims.truncate(last + 1);
    }

    /// Whether each loop steps over all that the loops inside it write.
    #[inline]
    pub fn has_distinct_writes(&self) -> bool {
        let mut reach = 0;
        self.dims.iter().all(|dim| {
            let clears = dim.dst_stride > reach;
            reach += (dim.size - 1) * dim.dst_stride;
            clears
        })
    }
}

/// `span`, repeated `size` times at intervals of `stride`.
#[inline]
pub(super) fn widen(span: i64, size: i64, stride: i64) -> Result<i64> {
    (size - 1).checked_mul(stride).and_then(|reach| reach.checked_add(span)).ok_or_else(too_large)
}

/// How many elements a buffer needs to hold `span` of them from `offset` on.
#[inline]
pub(super) fn extent(offset: i64, span: i64) -> Result<i64> {
    if span == 0 { Ok(0) } else { offset.checked_add(span).ok_or_else(too_large) }
}

#[cold]
pub(super) fn too_large() -> Error {
    Error::new(ErrorKind::Overflow, "a position or the number of elements to copy overflows an i64")
}
