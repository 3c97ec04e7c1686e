//! Whether a layout reaches one position twice, and whether two layouts meet.
//!
//! ```
//! use aten_geometry::overlap::{self, Overlap};
//! use aten_geometry::{Strided, view};
//! let matrix = Strided::contiguous(&[1000, 1000])?;
//! let even = view::slice(&matrix, 1, Some(0), None, 2)?;
//! let odd = view::slice(&matrix, 1, Some(1), None, 2)?;
//! assert_eq!(overlap::share_memory(&even, 4, &odd, 4), Overlap::No);
//! assert_eq!(overlap::overlaps_itself(&Strided::new(&[2, 2, 2], &[1, 2, 3], 0)?), Overlap::Yes);
//! # Ok::<(), aten_geometry::Error>(())
//! ```

use std::ops::Range;

use c10_core::bail;
use c10_core::solver::{Solver, Term, Terms, axes};

use crate::index_width::reach;
use crate::{Result, Strided, layout};

/// The answer to a question about overlap. Treat `TooHard` as `Yes` to be safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "MemOverlap")]
#[allow(clippy::exhaustive_enums, reason = "there are no other cases")]
pub enum Overlap {
    /// Certainly not.
    No,
    /// Certainly.
    Yes,
    /// The test gave up.
    TooHard,
}

/// How two views of one storage lie, by the test of [`status`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "MemOverlapStatus")]
#[allow(clippy::exhaustive_enums, reason = "there are no other cases")]
pub enum Status {
    /// They have no byte in common.
    No,
    /// They cover the same bytes, with the same strides.
    Full,
    /// They have bytes in common in some other way.
    Partial,
    /// One of them has gaps or repeats, and the test does not look further.
    TooHard,
}

/// PyTorch's shallow test for self-overlap: `No` if the layout is dense, `Yes` if it is expanded.
/// [`overlaps_itself`] settles the rest.
pub fn has_internal_overlap(layout: &Strided) -> Overlap {
    if is_dense(layout) {
        Overlap::No
    } else if axes(layout).any(|axis| axis.step == 0) {
        Overlap::Yes
    } else {
        Overlap::TooHard
    }
}

/// A quick test for self-overlap that errs only towards `true`. It gives `false` if each stride
/// clears everything that the smaller ones reach together, as slices and permutations do.
#[inline]
#[doc(alias = "maybeOverlappingIndices")]
pub fn may_overlap_itself(layout: &Strided) -> bool {
    let (sizes, strides) = (layout.sizes(), layout.strides());
    // Quadratic in the rank, which at the usual ranks is faster than sorting.
    let is_reached = |dim: usize| {
        let others = sizes.iter().zip(strides).enumerate();
        let smaller =
            others.filter(|&(other, (_, &stride))| other != dim && stride <= strides[dim]);
        let spans = smaller.map(|(_, (&size, &stride))| (size - 1).saturating_mul(stride));
        spans.fold(0, i64::saturating_add) >= strides[dim]
    };
    layout.numel() > 1 && (0..sizes.len()).any(|dim| sizes[dim] > 1 && is_reached(dim))
}

/// Whether two different indices have the same position.
///
/// The question is NP-complete. The answer is exact unless it takes over a million steps of search,
/// which needs many large dimensions with unrelated strides.
#[inline]
pub fn overlaps_itself(layout: &Strided) -> Overlap {
    if may_overlap_itself(layout) { search_itself(layout) } else { Overlap::No }
}

fn search_itself(layout: &Strided) -> Overlap {
    let mut axes: Terms = axes(layout).collect();
    axes.sort_unstable_by_key(|axis| axis.step);
    if axes[0].step == 0 || i128::from(layout.numel()) > reach(layout) + 1 {
        return Overlap::Yes;
    }
    // Two indices collide if their difference moves nowhere. Take each axis in turn for the last
    // on which they differ: by at least 1 there, and by up to `most` either way on those before.
    let mut solver = Solver::default();
    let (mut inner, mut inner_reach) = (Terms::new(), 0);
    for axis in axes {
        let mut terms = inner.clone();
        terms.push(Term { most: axis.most - 1, ..axis });
        match answer_of(solver.can_sum_to(terms, inner_reach - axis.step)) {
            Overlap::No => {}
            answer => return answer,
        }
        inner.push(Term { most: 2 * axis.most, ..axis });
        inner_reach += axis.most * axis.step;
    }
    Overlap::No
}

/// Refuses a destination in which two indices may share a position.
#[inline]
#[doc(hidden)]
pub fn check_writable(layout: &Strided) -> Result<()> {
    match overlaps_itself(layout) {
        Overlap::No => Ok(()),
        Overlap::Yes => bail!(
            Overlap,
            "the destination, with {layout:?}, has elements that share memory; write to its `deep_clone`"
        ),
        Overlap::TooHard => bail!(
            Overlap,
            "the destination, with {layout:?}, may have elements that share memory; write to its `deep_clone`"
        ),
    }
}

/// Whether some byte belongs to both of two views of one storage, whose elements have the given
/// sizes. It is exact within the same bound as [`overlaps_itself`], for views that end before byte
/// 2^63.
#[inline]
pub fn share_memory(a: &Strided, a_item_size: usize, b: &Strided, b_item_size: usize) -> Overlap {
    match (byte_range(a, a_item_size), byte_range(b, b_item_size)) {
        (Some(x), Some(y)) if !intersect(&x, &y) => Overlap::No,
        (Some(x), Some(y)) => answer_of(
            Solver::default().can_meet([(a, a_item_size), (b, b_item_size)], y.end - 1 - x.start),
        ),
        _ => Overlap::TooHard,
    }
}

fn answer_of(found: Option<bool>) -> Overlap {
    found.map_or(Overlap::TooHard, |meets| if meets { Overlap::Yes } else { Overlap::No })
}

/// PyTorch's shallow test of two views of one storage. It refuses a copy between them on `Partial`.
#[doc(alias = "get_overlap_status")]
pub fn status(a: &Strided, a_item_size: usize, b: &Strided, b_item_size: usize) -> Status {
    if a.numel() == 0 || b.numel() == 0 {
        return Status::No;
    }
    let dense_range = |layout, size| byte_range(layout, size).filter(|_| is_dense(layout));
    match (dense_range(a, a_item_size), dense_range(b, b_item_size)) {
        (Some(x), Some(y)) if !intersect(&x, &y) => Status::No,
        (Some(x), Some(y)) if x == y && a.strides() == b.strides() => Status::Full,
        (Some(_), Some(_)) => Status::Partial,
        _ => Status::TooHard,
    }
}

fn is_dense(layout: &Strided) -> bool {
    // A valid layout of plain integers gives no error.
    layout::is_non_overlapping_and_dense(layout.sizes(), layout.strides()).unwrap_or(false)
}

/// From the first byte to just past the last, unless that overflows.
#[inline]
fn byte_range(layout: &Strided, item_size: usize) -> Option<Range<i64>> {
    if layout.numel() == 0 {
        return Some(0..0);
    }
    let item_size = i64::try_from(item_size).ok()?;
    let end = i64::try_from(reach(layout) + i128::from(layout.offset()) + 1).ok()?;
    Some(layout.offset().checked_mul(item_size)?..end.checked_mul(item_size)?)
}

#[inline]
fn intersect(a: &Range<i64>, b: &Range<i64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}
