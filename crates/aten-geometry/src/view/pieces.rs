//! Operators that give several views. Pieces are made one by one, as they are asked for.

use c10_core::wrap_dim;

use super::subset::div_ceil;
use super::{narrow, select};
use crate::{Int, Result, Strided};

/// Pieces of `size` entries along `dim`. The last may be shorter, and there is at least one.
///
/// # Errors
/// `dim` is out of range, or `size` is negative, or it is 0 and the dimension is not empty.
pub fn split<I: Int>(
    base: &Strided<I>,
    size: I,
    dim: i64,
) -> Result<impl ExactSizeIterator<Item = Result<Strided<I>>>> {
    let extent = extent(base, dim)?;
    require!(
        I::from(0).less_than(&size)? || size.is(0)? && extent.is(0)?,
        InvalidArgument,
        "pieces of size {size} cannot make up dimension {dim}, of size {extent}"
    );
    let count = if extent.is(0)? { 1 } else { div_ceil(&extent, &size)?.guard_int()? };
    even_pieces(base, dim, size, count)
}

/// At most `chunks` pieces along `dim`, of one size except for the last.
///
/// # Errors
/// `dim` is out of range, or `chunks` is not positive.
pub fn chunk<I: Int>(
    base: &Strided<I>,
    chunks: i64,
    dim: i64,
) -> Result<impl ExactSizeIterator<Item = Result<Strided<I>>>> {
    let extent = extent(base, dim)?;
    require!(chunks > 0, InvalidArgument, "the number of chunks, {chunks}, is not positive");
    let size = div_ceil(&extent, &chunks.into())?;
    let count = if extent.is(0)? { chunks } else { div_ceil(&extent, &size)?.guard_int()? };
    even_pieces(base, dim, size, count)
}

/// One piece along `dim` for each of `sizes`.
///
/// # Errors
/// `dim` is out of range, a size is negative, or they do not add up to the dimension's.
pub fn split_with_sizes<I: Int>(
    base: &Strided<I>,
    sizes: &[I],
    dim: i64,
) -> Result<impl ExactSizeIterator<Item = Result<Strided<I>>>> {
    let extent = extent(base, dim)?;
    let mut total = I::from(0);
    for size in sizes {
        require!(!size.is_below_zero()?, InvalidArgument, "a piece cannot have size {size}");
        total = total.plus(size)?;
    }
    require!(
        total.equals(&extent)?,
        Shape,
        "the pieces' sizes add up to {total}, but dimension {dim} has size {extent}"
    );
    let mut end = I::from(0);
    Ok(sizes.iter().map(move |size| {
        let start = end.clone();
        end = start.plus(size)?;
        narrow(base, dim, start, size.clone())
    }))
}

/// Every entry of `dim`, each without that dimension.
///
/// # Errors
/// `dim` is out of range.
pub fn unbind<I: Int>(
    base: &Strided<I>,
    dim: i64,
) -> Result<impl ExactSizeIterator<Item = Result<Strided<I>>>> {
    let count = extent(base, dim)?.guard_int()?;
    Ok(indices(count)?.map(move |index| select(base, dim, index.into())))
}

fn extent<I: Int>(base: &Strided<I>, dim: i64) -> Result<I> {
    Ok(base.sizes()[wrap_dim(dim, base.rank())?].clone())
}

fn indices(count: i64) -> Result<impl ExactSizeIterator<Item = i64>> {
    require!(usize::try_from(count).is_ok(), Overflow, "{count} pieces are too many");
    Ok((0..count as usize).map(|index| index as i64))
}

fn even_pieces<I: Int>(
    base: &Strided<I>,
    dim: i64,
    size: I,
    count: i64,
) -> Result<impl ExactSizeIterator<Item = Result<Strided<I>>>> {
    let extent = extent(base, dim)?;
    Ok(indices(count)?.map(move |index| {
        let start = size.times(&index.into())?;
        let length = if index + 1 < count { size.clone() } else { extent.minus(&start)? };
        narrow(base, dim, start, length)
    }))
}
