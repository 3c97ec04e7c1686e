//! Recounting a plan's loops in the widest units that their alignment allows.

use aten_geometry::plan::Dim;
use smallvec::SmallVec;

/// The most bytes that one instruction moves.
pub(super) const WIDEST: u64 = 16;

/// Loops, innermost first.
pub(super) type Dims = SmallVec<[Dim; 8]>;

/// The largest power of two, up to [`WIDEST`], that divides each of the numbers or-ed in `bits`.
pub(super) fn alignment(bits: u64) -> u64 {
    1 << (bits | WIDEST).trailing_zeros()
}

/// All strides of `dims`, or-ed.
pub(super) fn stride_bits(dims: &[Dim]) -> u64 {
    dims.iter().fold(0, |bits, dim| bits | (dim.dst_stride | dim.src_stride) as u64)
}

/// How many elements can move as one, if the first is aligned. The source advances by `src_step`
/// within such a group: 1 in a copy, and 0 in a fill.
pub(super) fn group_size(dims: &[Dim], src_step: i64) -> u64 {
    match dims {
        [inner, outer @ ..] if (inner.dst_stride, inner.src_stride) == (1, src_step) => {
            alignment(inner.size as u64 | stride_bits(outer))
        }
        _ => 1,
    }
}

/// `dim` with its strides counted in units of `unit` bytes instead of `item` bytes.
pub(super) fn rescale(dim: &Dim, item: u64, unit: u64) -> Dim {
    let scale = |stride: i64| ((i128::from(stride) << item.ilog2()) >> unit.ilog2()) as i64;
    Dim { size: dim.size, dst_stride: scale(dim.dst_stride), src_stride: scale(dim.src_stride) }
}

/// Loops over elements of `item` bytes, as loops over units of `unit` bytes. A unit is a part of an
/// element, or a group that [`group_size`] allows.
pub(super) fn recount(dims: &[Dim], item: u64, unit: u64) -> Dims {
    let (inner, outer) = match dims {
        [inner, outer @ ..] if unit > item => {
            (Dim { size: inner.size / (unit / item) as i64, ..*inner }, outer)
        }
        _ => (Dim { size: (item / unit) as i64, dst_stride: 1, src_stride: 1 }, dims),
    };
    let inner = (inner.size > 1).then_some(inner);
    inner.into_iter().chain(outer.iter().map(|dim| rescale(dim, item, unit))).collect()
}

/// The number of steps through all of `dims`, or `u64::MAX` if that is more.
pub(super) fn count(dims: &[Dim]) -> u64 {
    dims.iter().fold(1, |count, dim| count.saturating_mul(dim.size as u64))
}
