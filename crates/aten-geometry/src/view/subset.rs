//! Views of some of the elements.

use c10_core::{wrap_dim, wrap_dim_or_scalar};

use super::Axes;
use crate::{Int, Result, Strided};

/// `position`, counted from the end if it is negative.
#[inline(always)]
fn from_start<I: Int>(position: &I, size: &I) -> Result<I> {
    if position.is_below_zero()? { position.plus(size) } else { Ok(position.clone()) }
}

/// `length` entries of dimension `dim`, from `start` on. A negative `start` counts from the end.
///
/// # Errors
/// `dim` is out of range, or the entries do not all exist.
#[inline]
pub fn narrow<I: Int>(base: &Strided<I>, dim: i64, start: I, length: I) -> Result<Strided<I>> {
    let axes = Axes::of(base);
    let dim = wrap_dim(dim, axes.rank())?;
    let (size, stride) = axes.at(dim);
    let first = from_start(&start, &size)?;
    require!(
        !first.is_below_zero()?
            && !length.is_below_zero()?
            && length.at_most(&size.minus(&first)?)?,
        OutOfRange,
        "start {start} and length {length} do not fit dimension {dim}, of size {size}"
    );
    let offset = base.offset().plus(&first.times(&stride)?)?;
    axes.replacing(dim, (length, stride), offset)
}

/// Entry `index` of dimension `dim`, without that dimension. A negative `index` counts from the
/// end.
///
/// # Errors
/// `dim` or `index` is out of range.
#[inline]
pub fn select<I: Int>(base: &Strided<I>, dim: i64, index: I) -> Result<Strided<I>> {
    let axes = Axes::of(base);
    let dim = wrap_dim(dim, axes.rank())?;
    let (size, stride) = axes.at(dim);
    let position = from_start(&index, &size)?;
    require!(
        !position.is_below_zero()? && position.less_than(&size)?,
        OutOfRange,
        "index {index} is out of range for dimension {dim}, of size {size}"
    );
    axes.without(dim, base.offset().plus(&position.times(&stride)?)?)
}

/// Python's `start:end:step` along `dim`: the bounds may count from the end, and are clamped.
///
/// # Errors
/// `dim` is out of range, or `step` is not positive.
#[inline]
pub fn slice<I: Int>(
    base: &Strided<I>,
    dim: i64,
    start: Option<I>,
    end: Option<I>,
    step: I,
) -> Result<Strided<I>> {
    let axes = Axes::of(base);
    let dim = wrap_dim(dim, axes.rank())?;
    let step = positive_step(step)?;
    let (size, stride) = axes.at(dim);
    let clamped = |bound: I, least: &I| from_start(&bound, &size)?.max_with(least)?.min_with(&size);
    let start = start.map_or(Ok(0.into()), |start| clamped(start, &0.into()))?;
    let end = end.map_or(Ok(size.clone()), |end| clamped(end, &start))?;
    let length = div_ceil(&end.minus(&start)?, &step)?;
    let offset = base.offset().plus(&start.times(&stride)?)?;
    axes.replacing(dim, (length, stride.times(&step)?), offset)
}

/// The windows of `size` entries along `dim`, one every `step`. Dimension `dim` counts the windows,
/// and a new last dimension runs through each.
///
/// # Errors
/// `dim` is out of range, a window does not fit, or `step` is not positive.
pub fn unfold<I: Int>(base: &Strided<I>, dim: i64, size: I, step: I) -> Result<Strided<I>> {
    let axes = Axes::of(base);
    let rank = axes.rank();
    let dim = wrap_dim_or_scalar(dim, rank)?;
    let (extent, stride) = if rank == 0 { (1.into(), 1.into()) } else { axes.at(dim) };
    require!(
        !size.is_below_zero()? && size.at_most(&extent)?,
        OutOfRange,
        "a window of {size} does not fit dimension {dim}, of size {extent}"
    );
    let step = positive_step(step)?;
    Strided::from_fn(rank + 1, base.offset(), |d| match d {
        _ if d == rank => Ok((size.clone(), stride.clone())),
        _ if d == dim => {
            Ok((extent.minus(&size)?.floor_div(&step)?.plus(&1.into())?, stride.times(&step)?))
        }
        _ => Ok(axes.at(d)),
    })
}

/// A diagonal of the planes spanned by `dim0` and `dim1`, which give way to a new last dimension.
/// A positive `offset` is above the main diagonal.
///
/// # Errors
/// The dimensions are the same, or out of range.
pub fn diagonal<I: Int>(base: &Strided<I>, offset: I, dim0: i64, dim1: i64) -> Result<Strided<I>> {
    let axes = Axes::of(base);
    let (dim0, dim1) = (wrap_dim(dim0, axes.rank())?, wrap_dim(dim1, axes.rank())?);
    require!(dim0 != dim1, InvalidArgument, "a diagonal needs two dimensions, not {dim0} twice");
    let ((rows, row_stride), (columns, column_stride)) = (axes.at(dim0), axes.at(dim1));
    let is_below = offset.is_below_zero()?;
    let length = if is_below {
        rows.plus(&offset)?.min_with(&columns)?
    } else {
        columns.minus(&offset)?.min_with(&rows)?
    };
    let (length, start) = match length.at_most(&0.into())? {
        true => (0.into(), base.offset()),
        false if is_below => (length, base.offset().minus(&offset.times(&row_stride)?)?),
        false => (length, base.offset().plus(&offset.times(&column_stride)?)?),
    };
    Strided::from_fn(axes.rank() - 1, start, |dim| {
        if dim == axes.rank() - 2 {
            return Ok((length.clone(), row_stride.plus(&column_stride)?));
        }
        let dim = dim + usize::from(dim >= dim0.min(dim1));
        Ok(axes.at(dim + usize::from(dim >= dim0.max(dim1))))
    })
}

#[inline(always)]
fn positive_step<I: Int>(step: I) -> Result<I> {
    require!(I::from(0).less_than(&step)?, InvalidArgument, "the step {step} is not positive");
    Ok(step)
}

/// The quotient of a count by a positive divisor, rounded up. This form cannot overflow.
#[inline(always)]
pub(super) fn div_ceil<I: Int>(count: &I, divisor: &I) -> Result<I> {
    if divisor.as_constant() == Some(1) {
        return Ok(count.clone());
    }
    count.minus(&1.into())?.floor_div(divisor)?.plus(&1.into())
}
