//! Products of matrices.

use aten_geometry::view;
use c10_core::{Error, ErrorKind, Result, ScalarType, Strided};
use thc_cuda::Stream;
use thc_cuda::compute::{Factor, Product};
use thc_cuda::launch::Buffer;

use super::{Buffers, Staged, cast, float_dtype, numel, sizes_of};
use crate::Tensor;
use crate::access::operand;
use crate::execute::source::Arrangement::{Any, Dense};
use crate::kernels::transfer::packed_copy;

/// Some of cuBLASLt's kernels have the batch as the third dimension of their grid.
const LARGEST_BATCH: i64 = 65_535;
/// Before version 12.1 it fails on some products with more rows.
const MOST_ROWS: i64 = 1 << 19;
const LARGEST_SIZE: i64 = i32::MAX as i64;

/// How the matrices of `layout` lie, if cuBLASLt can read them there.
fn factor(layout: &Strided) -> Option<Factor> {
    let (batch, &[rows, columns]) = layout.sizes().split_last_chunk()?;
    let (steps, &[down, across]) = layout.strides().split_last_chunk()?;
    let mut moving = batch.iter().zip(steps).rev().filter(|it| *it.0 > 1).peekable();
    let between = moving.peek().map_or(0, |it| *it.1);
    moving.try_fold(between, |next, (&size, &stride)| {
        (stride == next).then(|| stride.saturating_mul(size))
    })?;
    let leading = |[count, length]: [i64; 2], [apart, along]: [i64; 2]| {
        let leading = if count == 1 { length } else { apart };
        ((length == 1 || along == 1) && (length..=LARGEST_SIZE).contains(&leading))
            .then_some(leading)
    };
    match leading([rows, columns], [down, across]) {
        Some(leading) => Some(Factor { is_turned: false, leading, between }),
        None => Some(Factor {
            is_turned: true,
            leading: leading([columns, rows], [across, down])?,
            between,
        }),
    }
}

/// `x` broadcast to `batch`, and copied if cuBLASLt cannot read it so.
fn readable(x: &Tensor, batch: &[i64], dtype: ScalarType) -> Result<Tensor> {
    let (own, layout) = (x.as_impl(), x.as_impl().strided()?);
    let matrix = &layout.sizes()[layout.rank().saturating_sub(2)..];
    let expanded = own.view_with(view::expand(layout, &[batch, matrix].concat())?);
    let is_ready = x.dtype() == dtype && factor(expanded.strided()?).is_some();
    if is_ready { expanded } else { packed_copy(&expanded, dtype, crate::access::home_of(own)?)? }
        .try_into()
}

/// `a · b + bias`, whose row-major elements get `sizes`. All are broadcast to `batch`.
pub(crate) fn product(
    [a, b]: [&Tensor; 2],
    bias: Option<&Tensor>,
    batch: &[i64],
    sizes: &[i64],
) -> Result<Option<Tensor>> {
    let (Some(&[rows, depth]), Some(&[other, columns]), Some(dtype)) =
        (sizes_of(a)?.last_chunk(), sizes_of(b)?.last_chunk(), float_dtype(a.dtype()))
    else {
        return Ok(None);
    };
    let full = Strided::contiguous(&[batch, &[rows, columns]].concat())?;
    let is_counted = [rows, depth, columns].iter().all(|it| (1..=LARGEST_SIZE).contains(it));
    if !is_counted
        || depth != other
        || full.numel() == 0
        || full.numel() != c10_core::layout::numel(sizes)?
    {
        return Ok(None);
    }
    let (count, result) = (full.numel() / (rows * columns), (sizes, a.dtype()));
    // The library adds a list to each row while it has the sums.
    let is_list = |it: &&Tensor| {
        sizes_of(it).is_ok_and(|it| it.last() == Some(&columns))
            && numel(it).is_ok_and(|it| it == columns)
    };
    let list = bias
        .filter(is_list)
        .filter(|_| count == 1 && columns > 1 && depth > 1 && dtype != ScalarType::Double);
    let (a, b) = (readable(a, batch, dtype)?, readable(b, batch, dtype)?);
    let staged = Staged::new(&[Any.of(&a, dtype), Any.of(&b, dtype), Dense.of(list, dtype)])?;
    let [Some(left), Some(right)] = [0, 1].map(|it| factor(staged.layout(it)?)) else {
        return Ok(None);
    };

    let launch = |accumulates: bool, dst: Buffer, sources: Buffers, stream: &Stream| {
        let together = if rows > MOST_ROWS { 1 } else { LARGEST_BATCH };
        let tops = |first| (0..rows).step_by(MOST_ROWS as usize).map(move |top| (first, top));
        (0..count).step_by(together as usize).flat_map(tops).try_for_each(|(first, top)| {
            let sizes = [together.min(count - first), MOST_ROWS.min(rows - top), depth, columns];
            let [a, b] = [0, 1].map(|source| sources[source].unwrap_or(dst));
            let a =
                a.skip(first * left.between + top * if left.is_turned { 1 } else { left.leading });
            let operands =
                [dst.skip((first * rows + top) * columns), a, b.skip(first * right.between)];
            let product = Product { sizes, factors: [left, right], accumulates };
            // SAFETY: the factors describe the staged layouts, and the result has room for the batch.
            let is_done =
                unsafe { product.launch(operands, sources[2].filter(|_| !accumulates), stream) }?;
            if is_done {
                Ok(())
            } else {
                Err(Error::new(ErrorKind::Unsupported, "cuBLASLt has no algorithm"))
            }
        })
    };
    let supported = |outcome: Result<Option<Tensor>>| match outcome {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
        outcome => outcome,
    };
    if bias.is_none() || list.is_some() {
        let made = (full.numel() as u64, dtype);
        // SAFETY: the products write each of their results.
        let sums = supported(unsafe {
            staged.produce(result, made, |ends, sources, stream| {
                launch(false, ends[0], sources, stream)
            })
        })?;
        if sums.is_some() {
            return Ok(sums);
        }
    }
    let Some(bias) = bias.map(Tensor::as_impl) else { return Ok(None) };
    let sums =
        packed_copy(&bias.view_with(view::expand(bias.strided()?, sizes)?), dtype, staged.device)?;
    // SAFETY: the new storage has an element for each result.
    let outcome = unsafe {
        staged.launch(&operand(&sums)?, |dst, sources, stream| launch(true, dst, sources, stream))
    };
    supported(outcome.and_then(|()| cast(sums, result.1).map(Some)))
}
