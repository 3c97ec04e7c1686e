//! Views of the same elements, in the same order, under other sizes.

use c10_core::{wrap_dim, wrap_dim_or_scalar};

use super::Axes;
use crate::sizes::all_equal;
use crate::{Error, ErrorKind, Int, Result, Sizes, Strided, layout};

/// The same elements under `sizes`, one of which may be -1.
///
/// # Errors
/// As [`infer_sizes`]; or the strides do not allow it, and a copy is needed.
#[inline]
pub fn view<I: Int>(base: &Strided<I>, sizes: &[I]) -> Result<Strided<I>> {
    #[cold]
    fn needs_copy<I: Int>(base: &Strided<I>, sizes: &[I]) -> Error {
        let message = format!(
            "a tensor with {base:?} has no view of sizes {sizes:?}; use `reshape`, which copies"
        );
        Error::new(ErrorKind::Shape, message)
    }
    restride(base, sizes, || Err(needs_copy(base, sizes)))
}

/// Like [`view`], but gives `None` where `reshape` has to copy.
///
/// # Errors
/// As [`infer_sizes`].
#[inline]
#[doc(alias = "computeStride", alias = "reshape")]
pub fn try_view<I: Int>(base: &Strided<I>, sizes: &[I]) -> Result<Option<Strided<I>>> {
    let mut is_view = true;
    let layout = restride(base, sizes, || {
        is_view = false;
        Ok(())
    })?;
    Ok(is_view.then_some(layout))
}

/// The view, if there is one. Otherwise it calls `no_view`, and the strides mean nothing.
#[inline(always)]
fn restride<I: Int>(
    base: &Strided<I>,
    sizes: &[I],
    no_view: impl FnOnce() -> Result<()>,
) -> Result<Strided<I>> {
    let numel = base.numel();
    let inferred = missing_size(sizes, numel.clone())?;
    if base.rank() == 0 || numel.is(0)? {
        return view_of_scalar_or_empty(base, &filled_in(sizes, inferred));
    }
    let mut runs = Runs { axes: Axes::of(base), dims_left: base.rank() };
    let (mut run_length, mut run_stride) = runs.next()?;
    let (mut covered, mut fits) = (I::from(1), true);
    let view = Strided::from_fn(sizes.len(), base.offset(), |dim| {
        let size = match &inferred {
            Some((at, size)) if *at == dim => size,
            _ => &sizes[dim],
        };
        if runs.dims_left > 0 && fits && run_length.at_most(&covered)? && !size.is(1)? {
            fits = covered.equals(&run_length)?;
            (run_length, run_stride) = runs.next()?;
            covered = 1.into();
        }
        // Once a dimension straddles two runs, the strides mean nothing and must not overflow.
        fits = fits && (runs.dims_left == 0 || covered.at_most(&run_length)?);
        let stride = if fits { covered.times(&run_stride)? } else { 0.into() };
        covered = covered.times(size)?;
        Ok((size.clone(), stride))
    });
    if view.is_ok() && !(fits && runs.dims_left == 0) {
        no_view()?;
    }
    view
}

/// Walks a layout from its last dimension, in runs of evenly spaced elements. A view can divide a
/// run as it likes, but none of its dimensions can span two.
struct Runs<'a, I> {
    axes: Axes<'a, I>,
    dims_left: usize,
}

impl<I: Int> Runs<'_, I> {
    /// The length and the stride of the next run. There must be a dimension left.
    #[inline(always)]
    fn next(&mut self) -> Result<(I, I)> {
        self.dims_left -= 1;
        let (mut length, stride) = self.axes.at(self.dims_left);
        while self.dims_left > 0 {
            let (size, outer) = self.axes.at(self.dims_left - 1);
            let end = length.times(&stride)?;
            if !outer.known_equal(&end) && !size.is(1)? && !outer.equals(&end)? {
                break;
            }
            length = length.times(&size)?;
            self.dims_left -= 1;
        }
        Ok((length, stride))
    }
}

fn view_of_scalar_or_empty<I: Int>(base: &Strided<I>, sizes: &[I]) -> Result<Strided<I>> {
    if all_equal(base.sizes(), sizes)? {
        return Ok(base.clone());
    }
    Strided::contiguous(sizes)?.with_offset(base.offset())
}

/// `sizes`, with its -1, if any, replaced so that they multiply to `numel`.
///
/// # Errors
/// Another size is negative, or no size or every size would do.
#[doc(alias = "infer_size")]
pub fn infer_sizes<I: Int>(sizes: &[I], numel: I) -> Result<Sizes<I>> {
    Ok(filled_in(sizes, missing_size(sizes, numel)?))
}

fn filled_in<I: Int>(sizes: &[I], inferred: Option<(usize, I)>) -> Sizes<I> {
    let mut sizes = Sizes(sizes.into());
    if let Some((dim, size)) = inferred {
        sizes.0[dim] = size;
    }
    sizes
}

/// The place of the -1 in `sizes`, and the size that it stands for.
#[inline(always)]
fn missing_size<I: Int>(sizes: &[I], numel: I) -> Result<Option<(usize, I)>> {
    let mut missing = None;
    for (dim, size) in sizes.iter().enumerate() {
        if size.is_below_zero()? {
            require!(
                missing.is_none() && size.is(-1)?,
                Shape,
                "sizes {sizes:?} may have one -1 and nothing else that is negative"
            );
            missing = Some(dim);
        }
    }
    let Some(dim) = missing else {
        let fits = layout::numel(sizes)?.equals(&numel)?;
        require!(fits, Shape, "sizes {sizes:?} do not hold {numel} elements");
        return Ok(None);
    };
    let known = layout::numel(&sizes[..dim])?.times(&layout::numel(&sizes[dim + 1..])?)?;
    require!(!known.is(0)?, Shape, "the -1 in {sizes:?} cannot be inferred beside a size of 0");
    let size = numel.floor_div(&known)?;
    require!(
        !size.is_below_zero()? && size.times(&known)?.equals(&numel)?,
        Shape,
        "sizes {sizes:?} do not hold {numel} elements"
    );
    Ok(Some((dim, size)))
}

/// The sizes with dimensions `start_dim` to `end_dim` merged; a scalar gives `[1]`. `flatten`
/// reshapes to them, except that it keeps its input as it is when the rank stays the same.
///
/// # Errors
/// A dimension is out of range, or the start comes after the end.
pub fn flatten_sizes<I: Int>(sizes: &[I], start_dim: i64, end_dim: i64) -> Result<Sizes<I>> {
    let start = wrap_dim_or_scalar(start_dim, sizes.len())?;
    let end = wrap_dim_or_scalar(end_dim, sizes.len())?;
    require!(start <= end, InvalidArgument, "start_dim {start_dim} comes after end_dim {end_dim}");
    let end = sizes.len().min(end + 1);
    Ok(spliced(&sizes[..start], &[layout::numel(&sizes[start..end])?], &sizes[end..]))
}

/// The sizes with dimension `dim` divided into `parts`, one of which may be -1. `unflatten` is a
/// [`view`] of them.
///
/// # Errors
/// `dim` is out of range, or `parts` is empty or does not multiply to its size.
pub fn unflatten_sizes<I: Int>(sizes: &[I], dim: i64, parts: &[I]) -> Result<Sizes<I>> {
    let dim = wrap_dim(dim, sizes.len())?;
    require!(!parts.is_empty(), InvalidArgument, "dimension {dim} needs at least one new size");
    Ok(spliced(&sizes[..dim], &infer_sizes(parts, sizes[dim].clone())?, &sizes[dim + 1..]))
}

fn spliced<I: Int>(before: &[I], middle: &[I], after: &[I]) -> Sizes<I> {
    Sizes(before.iter().chain(middle).chain(after).cloned().collect())
}

/// The same bytes as elements of `new_item_size`. The last dimension grows or shrinks.
///
/// # Errors
/// The item sizes differ, and: neither is a multiple of the other, there is no last dimension of
/// stride 1, or the new elements would not start and end on multiples of their size.
pub fn view_dtype<I: Int>(
    base: &Strided<I>,
    item_size: usize,
    new_item_size: usize,
) -> Result<Strided<I>> {
    if item_size == new_item_size {
        return Ok(base.clone());
    }
    let (small, large) = (item_size.min(new_item_size), item_size.max(new_item_size));
    require!(
        large.is_multiple_of(small) && i64::try_from(large).is_ok(),
        Dtype,
        "elements of {item_size} bytes cannot be viewed as elements of {new_item_size}"
    );
    let axes = Axes::of(base);
    require!(
        axes.strides.last().map_or(Ok(false), |stride| stride.is(1))?,
        Shape,
        "changing the element size needs a last dimension of stride 1, and the tensor has {base:?}"
    );
    let ratio = I::from((large / small) as i64);
    let convert = |count: &I| {
        if new_item_size < item_size {
            return count.times(&ratio);
        }
        let ratio = &ratio;
        require!(
            count.modulo(ratio)?.is(0)?,
            Shape,
            "for elements {ratio} times as large, the last size, the other strides and the offset \
             must be multiples of {ratio}, and the tensor has {base:?}"
        );
        count.floor_div(ratio)
    };
    Strided::from_fn(axes.rank(), convert(&base.offset())?, |dim| {
        let (size, stride) = axes.at(dim);
        Ok(if dim + 1 == axes.rank() {
            (convert(&size)?, stride)
        } else {
            (size, convert(&stride)?)
        })
    })
}
