//! Copies that join, repeat and reorder elements.

use aten_geometry::plan::ReductionPlan;
use c10_core::{Device, MemoryFormat, Result, ScalarType, ensure, list, wrap_dim};

use super::common::{
    axis, check_least_rank, check_rank, count_to, in_order_of_dims, is_any, memory_order, product,
    sizes_of, sizes_with, with_rank,
};
use crate::Tensor;
use crate::declare::operators;
use crate::kernels::transfer::has_same_positions;
use aten_geometry::output::like;

operators! {
    //! # Joining, repeating and reordering
    //!
    //! ```
    //! # use aten_native::Tensor;
    //! let x = Tensor::from_vec(vec![1, 2, 3], [3])?;
    //! assert_eq!(x.flip([0])?.repeat([2])?.roll([1])?.to_vec::<i32>()?, [1, 3, 2, 1, 3, 2]);
    //! # Ok::<(), aten_native::Error>(())
    //! ```

    "cat concat concatenate" (list: Tensors, dim: i64) -> Tensor { Tensor::cat(list, dim) }
    "stack" (list: Tensors, dim: i64) -> Tensor { Tensor::stack(list, dim) }
    /// Joins lists end to end, and others along dimension 1.
    "hstack" associated hstack(list: Tensors) -> Tensor {
        joined(list, Tensor::atleast_1d, list.first().is_some_and(|it| it.dim() > 1).into())
    }
    /// Joins along dimension 0, with lists as rows.
    "vstack row_stack" associated vstack(list: Tensors) -> Tensor {
        joined(list, Tensor::atleast_2d, 0)
    }
    /// Joins along dimension 2, after `atleast_3d`.
    "dstack" associated dstack(list: Tensors) -> Tensor { joined(list, Tensor::atleast_3d, 2) }
    /// Joins along dimension 1, with lists as columns.
    "column_stack" associated column_stack(list: Tensors) -> Tensor {
        joined(
            list,
            |it| if it.dim() < 2 { it.reshape([it.numel()?, 1]) } else { Ok(it.clone()) },
            1,
        )
    }
    /// The matrices along a diagonal, with zeros around them.
    "block_diag" associated block_diag(list: Tensors) -> Tensor { along_diagonal(list) }
    /// A row for each way to take one element from every list.
    "cartesian_prod" associated cartesian_prod(lists: Tensors) -> Tensor {
        let columns =
            Tensor::meshgrid(lists, None)?.iter().map(Tensor::ravel).collect::<Result<Vec<_>>>()?;
        if let [only] = &columns[..] { Ok(only.clone()) } else { Tensor::stack(&columns, 1) }
    }
    /// The whole tensor this many times along each dimension. More counts add dimensions in front.
    "repeat" method repeat(x: Tensor, counts: Ints) -> Tensor {
        check_rank(x, 0, counts.len())?;
        ensure!(
            counts.iter().all(|&it| it >= 0),
            InvalidArgument,
            "the counts {counts:?} are negative"
        );
        let base = with_rank(x, counts.len())?;
        let sizes: Vec<_> = base
            .sizes()?
            .iter()
            .zip(counts)
            .map(|(&size, &count)| product(&[size, count]))
            .collect();
        let mut repeated = counts.iter().enumerate().rev().filter(|it| *it.1 != 1);
        let spread = repeated.try_fold(base, |x, (dim, &count)| widened(&x, dim as i64, count))?;
        spread.deep_clone_in(MemoryFormat::Contiguous)?.view(sizes)
    }
    /// `repeat`, with ones in front of too few counts.
    "tile" method tile(x: Tensor, counts: Ints) -> Tensor {
        x.repeat([&vec![1; (x.dim() as usize).saturating_sub(counts.len())], counts].concat())
    }
    /// Each slice along `dim`, or each element, `counts` times in a row.
    "repeat_interleave.self_int repeat_interleave.self_Tensor" method repeat_interleave(
        x: Tensor, counts: Operand, dim: Option<i64>; output_size: Option<i64>
    ) -> Tensor {
        let (x, dim) = match dim {
            Some(dim) => (x.clone(), wrap_dim(dim, x.dim() as usize)? as i64),
            None => (x.ravel()?, 0),
        };
        if let Some(counts) = counts.tensor() {
            return x
                .index_select(dim, &interleaved(&counts.expand([x.size(dim)?])?, output_size)?);
        }
        let count: i64 = super::common::as_tensor(counts, ScalarType::Long, Device::CPU)?.item()?;
        ensure!(count >= 0, InvalidArgument, "the count {count} is negative");
        let sizes = sizes_with(&x, dim, product(&[x.size(dim)?, count]))?;
        widened(&x, dim + 1, count)?.deep_clone_in(MemoryFormat::Contiguous)?.view(sizes)
    }
    "repeat_interleave.Tensor" (counts: Tensor, output_size: Option<i64>) -> Tensor {
        interleaved(counts, output_size)?.to_dtype(counts.dtype())
    }
    /// Reverses the order along `dims`.
    "flip" method flip(x: Tensor, dims: Ints) -> Tensor {
        let mask = ReductionPlan::mask(x.dim() as usize, Some(dims))?;
        let flip = |x: Tensor, dim: i64| {
            x.index_select(
                dim,
                &Tensor::arange(x.size(dim)? - 1, -1, -1, ScalarType::Long, x.device())?,
            )
        };
        // In the order of the memory, which the result keeps.
        let (order, wanted) = (memory_order(x)?, like(x.as_impl().strided()?, MemoryFormat::Preserve)?);
        let mut dims =
            (0..x.dim()).filter(|&dim| mask[order[dim as usize] as usize] && wanted.numel() > 0);
        let flipped = in_order_of_dims(&dims.try_fold(x.permute(&order)?, flip)?, &order)?;
        if flipped.is_alias_of(x) || !has_same_positions(flipped.as_impl().strided()?, &wanted) {
            return written(x.empty_like()?, &flipped);
        }
        flipped.as_strided(wanted.sizes(), wanted.strides(), 0)
    }
    /// Reverses dimension 1.
    "fliplr" method fliplr(x: Tensor) -> Tensor { x.flip([1]) }
    /// Reverses dimension 0.
    "flipud" method flipud(x: Tensor) -> Tensor {
        check_least_rank(x, 1).and_then(|()| x.flip([0]))
    }
    /// Turns by `k` quarters, from the first of `dims` toward the second.
    "rot90" method rot90(x: Tensor; k: i64, dims: Ints) -> Tensor {
        let &[a, b] = dims else {
            c10_core::bail!(InvalidArgument, "it needs two dimensions, not {dims:?}")
        };
        ensure!(axis(x, a)? != axis(x, b)?, InvalidArgument, "the dimensions are the same");
        match k.rem_euclid(4) {
            0 => x.deep_clone_in(MemoryFormat::Contiguous),
            1 => x.flip([b])?.transpose(a, b),
            2 => x.flip(dims),
            _ => x.flip([a])?.transpose(a, b),
        }
    }
    /// Moves the elements on by `shifts` along `dims`, or in row-major order, and round to the
    /// start.
    "roll" method roll(x: Tensor, shifts: Ints; dims: Ints) -> Tensor {
        ensure!(
            shifts.len() == dims.len().max(1),
            InvalidArgument,
            "{shifts:?} are no shifts for dimensions {dims:?}"
        );
        if x.numel()? == 0 {
            return x.deep_clone();
        } else if dims.is_empty() {
            return x.ravel()?.roll_with(shifts, [0])?.view(x.sizes()?);
        }
        shifts.iter().zip(dims).try_fold(x.clone(), |x, (&shift, &dim)| {
            let (size, shift) = (x.size(dim)?, shift.rem_euclid(x.size(dim)?));
            Tensor::cat(
                &[x.narrow(dim, size - shift, shift)?, x.narrow(dim, 0, size - shift)?],
                dim,
            )
        })
    }
    /// Each matrix, with zeros above a diagonal.
    "tril" updating tril(x: Tensor; diagonal: i64) -> Tensor {
        x.masked_fill(&by_diagonal(x, |it| it.gt(diagonal))?, 0)
    }
    /// Each matrix, with zeros below a diagonal.
    "triu" updating triu(x: Tensor; diagonal: i64) -> Tensor {
        x.masked_fill(&by_diagonal(x, |it| it.lt(diagonal))?, 0)
    }
    /// Matrices of zeros, with the last dimension on a diagonal.
    "diag_embed" method diag_embed(x: Tensor; offset: i64, dim0: i64, dim1: i64) -> Tensor {
        let (rank, size) =
            (x.dim() as usize + 1, x.size(-1)?.saturating_add(offset.saturating_abs()));
        let (mut sizes, [a, b]) =
            (x.sizes()?[..rank - 2].to_vec(), [wrap_dim(dim0, rank)?, wrap_dim(dim1, rank)?]);
        ensure!(a != b, InvalidArgument, "the dimensions are the same");
        [a.min(b), a.max(b)].into_iter().for_each(|dim| sizes.insert(dim, size));
        x.new_zeros(sizes)?.diagonal_scatter_with(x, offset, dim0, dim1)
    }
    /// The matrix with this list on a diagonal, or a copy of this matrix's diagonal.
    "diag" method diag(x: Tensor; offset: i64) -> Tensor {
        check_rank(x, 1, 2)?;
        if x.dim() == 1 {
            x.diagflat_with(offset)
        } else {
            x.diagonal(offset, 0, 1)?.deep_clone_in(MemoryFormat::Contiguous)
        }
    }
    /// The matrix with all the elements on a diagonal.
    "diagflat" method diagflat(x: Tensor; offset: i64) -> Tensor {
        x.ravel()?.diag_embed_with(offset, 0, 1)
    }
    /// Moves `factor²` channels into a square of pixels each.
    "pixel_shuffle" functional pixel_shuffle(x: Tensor, factor: i64) -> Tensor {
        let [channels, height, width] = image_sizes(x, factor)?;
        let channels = channels / product(&[factor, factor]);
        let result = [channels, product(&[height, factor]), product(&[width, factor])];
        regrouped(x, &[channels, factor, factor, height, width], &[0, 3, 1, 4, 2], result)
    }
    /// Undoes `pixel_shuffle`.
    "pixel_unshuffle" functional pixel_unshuffle(x: Tensor, factor: i64) -> Tensor {
        let [channels, height, width] = image_sizes(x, factor)?;
        let result @ [_, height, width] =
            [product(&[channels, factor, factor]), height / factor, width / factor];
        regrouped(x, &[channels, height, factor, width, factor], &[0, 2, 4, 1, 3], result)
    }
    /// Deals the channels of `groups` out in turn.
    "channel_shuffle native_channel_shuffle"
    functional channel_shuffle(x: Tensor, groups: i64) -> Tensor {
        check_least_rank(x, 3)?;
        ensure!(groups > 0, InvalidArgument, "there must be groups, not {groups}");
        let dealt = x.unflatten(1, [groups, x.size(1)? / groups])?.transpose(1, 2)?;
        dealt.deep_clone_in(MemoryFormat::Contiguous)?.view(x.sizes()?)
    }
}

fn joined(
    list: &[Tensor],
    prepare: impl Fn(&Tensor) -> Result<Tensor>,
    dim: i64,
) -> Result<Tensor> {
    Tensor::cat(&list::collect(list.iter().map(prepare))?, dim)
}

fn written(dst: Tensor, src: &Tensor) -> Result<Tensor> {
    crate::ops::COPY_.call((dst.as_impl(), src.as_impl())).map(|()| dst)
}

/// A view with a new dimension, along which it repeats.
fn widened(x: &Tensor, dim: i64, count: i64) -> Result<Tensor> {
    let x = x.unsqueeze(dim)?;
    x.expand(sizes_with(&x, dim, count)?)
}

fn along_diagonal(list: &[Tensor]) -> Result<Tensor> {
    let Some(first) = list.first() else {
        return Tensor::zeros([1, 0], ScalarType::Float, Device::CPU);
    };
    let blocks = list::collect(list.iter().map(Tensor::atleast_2d))?;
    let (mut corners, mut end, mut dtype) = (Vec::new(), [0i64; 2], first.dtype());
    for block in &blocks {
        let [rows, columns] = sizes_of(block, "a block")?;
        corners.push(end);
        (end, dtype) = (
            [end[0].saturating_add(rows), end[1].saturating_add(columns)],
            dtype.promote(block.dtype())?,
        );
    }
    let result = Tensor::zeros(end, dtype, first.device())?;
    for (block, [row, column]) in blocks.iter().zip(corners) {
        written(result.narrow(0, row, block.size(0)?)?.narrow(1, column, block.size(1)?)?, block)?;
    }
    Ok(result)
}

/// Each index, as often as its count says.
fn interleaved(counts: &Tensor, total: Option<i64>) -> Result<Tensor> {
    check_rank(counts, 1, 1)?;
    ensure!(counts.dtype().is_integral(), Dtype, "counts must be integers, not {}", counts.dtype());
    let ends = counts.cumsum(0)?;
    ensure!(
        !is_any(&counts.lt(0)?.logical_or(ends.lt(0)?)?)?,
        InvalidArgument,
        "a count is negative, or they overflow"
    );
    let sum = match total {
        Some(total) if counts.device().is_meta() => total,
        _ => counts.sum(..)?.item()?,
    };
    ensure!(
        total.is_none_or(|it| it == sum),
        Shape,
        "the counts add up to {sum}, and `output_size` differs"
    );
    count_to(sum, counts)?.bucketize_with(&ends, false, true)
}

/// For each element of a matrix of `x`, the `test` of the diagonal that it is on.
fn by_diagonal(x: &Tensor, test: impl Fn(Tensor) -> Result<Tensor>) -> Result<Tensor> {
    check_least_rank(x, 2)?;
    if x.numel()? == 0 {
        return x.new_zeros_with([], ScalarType::Bool, None);
    }
    let range = |start, end, step| Tensor::arange(start, end, step, ScalarType::Long, x.device());
    let (rows, columns) = (x.size(-2)?, x.size(-1)?);
    // Each row is a window of the list of all diagonals, one earlier than the row above it.
    test(range(1 - rows, columns, 1)?)?
        .unfold(0, columns, 1)?
        .index_select(0, &range(rows - 1, -1, -1)?)
}

fn image_sizes(x: &Tensor, factor: i64) -> Result<[i64; 3]> {
    ensure!(factor > 0, InvalidArgument, "the factor {factor} is not positive");
    Ok([x.size(-3)?, x.size(-2)?, x.size(-1)?])
}

/// Splits the last three dimensions into `parts`, and merges those in another `order`.
fn regrouped(x: &Tensor, parts: &[i64], order: &[i64], result: [i64; 3]) -> Result<Tensor> {
    let batch = &x.sizes()?[..x.dim() as usize - 3];
    let order: Vec<_> = (0..x.dim() - 3).chain(order.iter().map(|it| it + x.dim() - 3)).collect();
    let moved = x.reshape([batch, parts].concat())?.permute(order)?;
    moved.deep_clone_in(MemoryFormat::Contiguous)?.view([batch, &result].concat())
}
