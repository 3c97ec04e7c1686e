//! Views that reorder dimensions, or add and remove those of size 1.

use c10_core::{MAX_RANK, wrap_dim, wrap_dim_or_scalar};

use super::Axes;
use crate::sizes::PerDim;
use crate::{Int, Result, Strided};

/// Swaps two dimensions.
///
/// # Errors
/// A dimension is out of range.
#[inline]
pub fn transpose<I: Int>(base: &Strided<I>, dim0: i64, dim1: i64) -> Result<Strided<I>> {
    let axes = Axes::of(base);
    let dim0 = wrap_dim_or_scalar(dim0, axes.rank())?;
    let dim1 = wrap_dim_or_scalar(dim1, axes.rank())?;
    Strided::from_fn(axes.rank(), base.offset(), |dim| {
        let swapped = if dim == dim0 || dim == dim1 { dim0 + dim1 - dim } else { dim };
        Ok(axes.at(swapped))
    })
}

/// Reorders the dimensions: number `i` of the result is number `dims[i]` of `base`.
///
/// # Errors
/// `dims` does not name every dimension once.
#[inline]
pub fn permute<I: Int>(base: &Strided<I>, dims: &[i64]) -> Result<Strided<I>> {
    let axes = Axes::of(base);
    let rank = axes.rank();
    require!(dims.len() == rank, Shape, "the order {dims:?} must name all {rank} dimensions");
    let mut seen = DimSet::default();
    Strided::from_fn(rank, base.offset(), |dim| {
        Ok(axes.at(seen.insert(wrap_dim(dims[dim], rank)?, dims)?))
    })
}

/// Moves each dimension in `source` to the matching place in `destination`. The others keep their
/// order.
///
/// # Errors
/// The lists differ in length, or one repeats a dimension or has one out of range.
#[doc(alias = "moveaxis")]
pub fn movedim<I: Int>(
    base: &Strided<I>,
    source: &[i64],
    destination: &[i64],
) -> Result<Strided<I>> {
    require!(
        source.len() == destination.len(),
        InvalidArgument,
        "the source {source:?} and the destination {destination:?} differ in length"
    );
    let axes = Axes::of(base);
    let rank = axes.rank();
    let (mut moved, mut filled) = (DimSet::default(), DimSet::default());
    let mut origin = [0u8; MAX_RANK];
    for (&from, &to) in source.iter().zip(destination) {
        let from = moved.insert(wrap_dim_or_scalar(from, rank)?, source)?;
        origin[filled.insert(wrap_dim_or_scalar(to, rank)?, destination)?] = from as u8;
    }
    for (from, to) in moved.others(rank).zip(filled.others(rank)) {
        origin[to] = from as u8;
    }
    Strided::from_fn(rank, base.offset(), |dim| Ok(axes.at(origin[dim].into())))
}

/// Removes dimension `dim` if its size is 1.
///
/// # Errors
/// `dim` is out of range.
#[inline]
pub fn squeeze<I: Int>(base: &Strided<I>, dim: i64) -> Result<Strided<I>> {
    let axes = Axes::of(base);
    let dim = wrap_dim_or_scalar(dim, axes.rank())?;
    match axes.sizes.get(dim) {
        Some(size) if size.is(1)? => axes.without(dim, base.offset()),
        _ => Ok(base.clone()),
    }
}

/// Removes every dimension of size 1.
///
/// # Errors
/// It cannot be decided whether a symbolic size is 1.
pub fn squeeze_all<I: Int>(base: &Strided<I>) -> Result<Strided<I>> {
    let axes = Axes::of(base);
    let mut kept = PerDim::new();
    for (dim, size) in axes.sizes.iter().enumerate() {
        if !size.is(1)? {
            kept.push(dim);
        }
    }
    Strided::from_fn(kept.len(), base.offset(), |dim| Ok(axes.at(kept[dim])))
}

/// Inserts a dimension of size 1, which becomes number `dim`.
///
/// # Errors
/// `dim` is out of range for the result.
#[inline]
pub fn unsqueeze<I: Int>(base: &Strided<I>, dim: i64) -> Result<Strided<I>> {
    let axes = Axes::of(base);
    let dim = wrap_dim(dim, axes.rank() + 1)?;
    let stride = match axes.sizes.get(dim) {
        Some(size) => size.times(&axes.strides[dim])?,
        None => 1.into(),
    };
    Strided::from_fn(axes.rank() + 1, base.offset(), |d| {
        Ok(if d == dim { (1.into(), stride.clone()) } else { axes.at(d - usize::from(d > dim)) })
    })
}

/// A set of dimensions, one bit each.
#[derive(Clone, Copy, Default)]
struct DimSet(u64);

const _: () = assert!(MAX_RANK <= u64::BITS as usize);

impl DimSet {
    /// Adds and returns `dim`, an entry of `list`.
    #[inline]
    fn insert(&mut self, dim: usize, list: &[i64]) -> Result<usize> {
        require!(self.0 >> dim & 1 == 0, InvalidArgument, "{list:?} repeats dimension {dim}");
        self.0 |= 1 << dim;
        Ok(dim)
    }

    fn others(self, rank: usize) -> impl Iterator<Item = usize> {
        (0..rank).filter(move |dim| self.0 >> dim & 1 == 0)
    }
}
