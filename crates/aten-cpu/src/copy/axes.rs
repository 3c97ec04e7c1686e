//! Loops in bytes, and ways to walk and cut them.

use std::ops::Range;

use aten_geometry::plan::Dim;
use smallvec::SmallVec;

/// One loop, with its steps in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Axis {
    pub size: usize,
    pub dst: usize,
    pub src: usize,
}

/// Nested loops, innermost first.
pub(super) type Axes = SmallVec<[Axis; 6]>;

/// The bytes in an element of the destination, and in one of the source.
#[derive(Clone, Copy, Debug)]
pub(super) struct Widths {
    pub dst: usize,
    pub src: usize,
}

impl Widths {
    #[inline]
    pub fn same(width: usize) -> Self {
        Self { dst: width, src: width }
    }

    /// The loop over `size` adjacent elements.
    #[inline]
    pub fn run(self, size: usize) -> Axis {
        Axis { size, dst: self.dst, src: self.src }
    }

    /// A plan's loop. The steps of one that runs twice fit, since the plan fits its buffers.
    #[inline]
    pub fn axis(self, dim: &Dim) -> Axis {
        Axis {
            size: dim.size as usize,
            dst: (dim.dst_stride as usize).wrapping_mul(self.dst),
            src: (dim.src_stride as usize).wrapping_mul(self.src),
        }
    }

    #[inline]
    pub fn axes(self, dims: &[Dim]) -> Axes {
        dims.iter().map(|dim| self.axis(dim)).collect()
    }

    /// The larger of the two.
    #[inline]
    pub fn max(self) -> usize {
        self.dst.max(self.src)
    }
}

impl Axis {
    /// A loop that runs once.
    pub const ONCE: Self = Self { size: 1, dst: 0, src: 0 };
}

/// A place in the destination and one in the source.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cursor {
    pub dst: *mut u8,
    pub src: *const u8,
}

// SAFETY: these are only addresses. Whoever follows them answers for sharing the memory.
unsafe impl Sync for Cursor {}

impl Cursor {
    /// This place moved on by so many bytes.
    #[inline(always)]
    pub fn add(self, dst: usize, src: usize) -> Self {
        Self { dst: self.dst.wrapping_add(dst), src: self.src.wrapping_add(src) }
    }

    /// This place moved on by `steps` along `axis`.
    #[inline(always)]
    pub fn step(self, axis: Axis, steps: usize) -> Self {
        self.add(axis.dst * steps, axis.src * steps)
    }
}

#[inline]
pub(super) fn numel(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.size).product()
}

/// The same loops without those that run once, and with neighbours joined where they can be.
pub(super) fn merged(axes: impl IntoIterator<Item = Axis>) -> Axes {
    let mut merged = Axes::new();
    for axis in axes.into_iter().filter(|axis| axis.size > 1) {
        match merged.last_mut() {
            Some(last) if (last.size * last.dst, last.size * last.src) == (axis.dst, axis.src) => {
                last.size *= axis.size;
            }
            _ => merged.push(axis),
        }
    }
    merged
}

/// Calls `visit` at each place that the loops reach from `at`.
#[inline]
pub(super) fn for_each(axes: &[Axis], at: Cursor, visit: &mut impl FnMut(Cursor)) {
    match axes {
        [] => visit(at),
        [only] => (0..only.size).for_each(|i| visit(at.step(*only, i))),
        [inner @ .., outer] => {
            (0..outer.size).for_each(|i| for_each(inner, at.step(*outer, i), visit))
        }
    }
}

/// Cuts the elements numbered `range` into a few whole boxes, and calls `visit` on each.
pub(super) fn for_each_box(
    axes: &[Axis],
    at: Cursor,
    range: Range<usize>,
    visit: &mut dyn FnMut(&[Axis], Cursor),
) {
    if range.is_empty() {
        return;
    }
    let Some((&outer, inner)) = axes.split_last().filter(|_| range.len() < numel(axes)) else {
        return visit(axes, at);
    };
    let slice = numel(inner);
    let (first, last) = (range.start / slice, range.end / slice);
    let (head, tail) = (range.start % slice, range.end % slice);
    if first == last {
        return for_each_box(inner, at.step(outer, first), head..tail, visit);
    }
    if head > 0 {
        for_each_box(inner, at.step(outer, first), head..slice, visit);
    }
    let whole = first + usize::from(head > 0)..last;
    if !whole.is_empty() {
        let axes = merged(inner.iter().copied().chain([Axis { size: whole.len(), ..outer }]));
        visit(&axes, at.step(outer, whole.start));
    }
    for_each_box(inner, at.step(outer, last), 0..tail, visit);
}

/// The byte offset of each place that loops of these sizes and steps reach, in order.
pub(super) fn offsets(loops: impl IntoIterator<Item = (usize, usize)>) -> Offsets {
    let mut offsets = Offsets::from_slice(&[0]);
    for (size, step) in loops {
        let inner = offsets.len();
        offsets.resize(inner * size, 0);
        let offsets = offsets.as_mut_slice();
        if inner == 1 {
            offsets.iter_mut().enumerate().for_each(|(index, offset)| *offset = index * step);
            continue;
        }
        let (first, rest) = offsets.split_at_mut(inner);
        for (copy, index) in rest.chunks_exact_mut(inner).zip(1..) {
            copy.iter_mut().zip(&*first).for_each(|(offset, start)| *offset = start + index * step);
        }
    }
    offsets
}

pub(super) type Offsets = SmallVec<[usize; 32]>;
