//! Writing the elements that tensors of indices or masks pick.

use aten_cpu::reduction::{self, Largest, Product, Smallest, Sum};
use aten_geometry::overlap::check_writable;
use c10_core::{MemoryFormat, Result, ScalarType, bail, ensure};

use super::common::{
    as_tensor, check_rank, check_same_dtype, check_sizes, is_exact, length, product, sizes_with,
    with_rank,
};
use super::indexing::{Selection, positions_along, span, true_places};
use super::logic::check_mask;
use super::reductions::{Join, with_join};
use crate::declare::operators;
use crate::execute::{Input, compute, dense, on_gpu, with_lane};
use crate::{Tensor, ops};

operators! {
    //! # Writing by index
    //!
    //! Where an index repeats, the last one wins. `reduce` is `"sum"`, `"prod"`, `"mean"`, `"amax"`
    //! or `"amin"`.
    //!
    //! ```
    //! # use aten_native::Tensor;
    //! let (totals, slots) = (Tensor::from_vec(vec![0, 0], [2])?, Tensor::from_vec(vec![1i64, 1], [2])?);
    //! totals.index_add_(0, &slots, &Tensor::from_vec(vec![3, 4], [2])?)?;
    //! assert_eq!(totals.to_vec::<i32>()?, [0, 7]);
    //! # Ok::<(), aten_native::Error>(())
    //! ```

    /// A copy with `values` where [`index`](Self::index) picks, or with them added there.
    "index_put _unsafe_index_put"
    method index_put(x: Tensor, indices: Indices, values: Tensor; accumulate: bool) -> Tensor {
        changed(x, |copy| put(copy, &indices, values, accumulate))
    }
    /// `index_put` in place.
    "index_put_"
    method index_put_(x: Tensor, indices: Indices, values: Tensor; accumulate: bool) -> Written {
        put(x, &indices, values, accumulate).map(|()| x.clone())
    }
    /// A copy with what [`index_copy_`](Self::index_copy_) writes.
    "index_copy" method index_copy(x: Tensor, dim: i64, index: Tensor, source: Tensor) -> Tensor {
        changed(x, |copy| copy.index_copy_(dim, index, source))
    }
    "index_copy_" (x: Tensor, dim: i64, index: Tensor, source: Tensor) -> Tensor {
        ops::INDEX_COPY_
            .call((x.as_impl(), dim, index.as_impl(), source.as_impl()))
            .map(|()| x.clone())
    }
    /// Fills the slices at `index` along `dim`.
    "index_fill.int_Scalar index_fill.int_Tensor"
    updating index_fill(x: Tensor, dim: i64, index: Tensor, value: Operand) -> Tensor {
        let (index, value) = (
            index.checked_indices(length(x, dim)?, true)?,
            as_tensor(value, x.dtype(), x.device())?,
        );
        check_rank(&value, 0, 0)?;
        let slices = value.to_device(x.device())?.expand(sizes_with(
            &with_rank(x, 1)?,
            dim,
            index.numel()?,
        )?)?;
        changed(x, |copy| with_rank(copy, 1)?.index_copy_(dim, &index, &slices))
    }
    /// Adds `alpha` times each slice of `source` to the one that `index` names.
    "index_add" updating index_add(
        x: Tensor, dim: i64, index: Tensor, source: Tensor; alpha: Scalar
    ) -> Tensor {
        check_same_dtype(x, source)?;
        let alpha = as_tensor(alpha.into(), x.dtype(), x.device())?;
        join_slices(x, dim, index, &source.mul(alpha)?, ("sum", true))
    }
    /// Joins each slice of `source` into the one that `index` names.
    "index_reduce" updating index_reduce(
        x: Tensor, dim: i64, index: Tensor, source: Tensor, reduce: Text; include_self: bool
    ) -> Tensor {
        join_slices(x, dim, index, source, (reduce, include_self))
    }
    /// Writes `src` where [`gather`](Self::gather) would read.
    "scatter.src scatter.value"
    updating scatter(x: Tensor, dim: i64, index: Tensor, src: Operand) -> Tensor {
        scatter(x, dim, index, src, None)
    }
    "scatter.reduce scatter.value_reduce"
    (x: Tensor, dim: i64, index: Tensor, src: Operand, reduce: Text) -> Tensor {
        let reduce = match reduce {
            "add" => "sum",
            "multiply" => "prod",
            _ => bail!(InvalidArgument, "`reduce` is `add` or `multiply`, not {reduce:?}"),
        };
        scatter(x, dim, index, src, Some((reduce, true)))
    }
    /// `scatter` that adds.
    "scatter_add" updating scatter_add(x: Tensor, dim: i64, index: Tensor, src: Tensor) -> Tensor {
        scatter(x, dim, index, src.into(), Some(("sum", true)))
    }
    /// `scatter` that joins.
    "scatter_reduce.two" updating scatter_reduce(
        x: Tensor, dim: i64, index: Tensor, src: Tensor, reduce: Text; include_self: bool
    ) -> Tensor {
        scatter(x, dim, index, src.into(), Some((reduce, include_self)))
    }
    /// Writes or adds `source` where [`take`](Self::take) would read.
    "put" updating put(x: Tensor, index: Tensor, source: Tensor; accumulate: bool) -> Tensor {
        check_sizes(&source.ravel()?, "the flattened source", &[index.numel()?])?;
        x.ravel()?
            .index_put_with(&[Some(&index.ravel()?)], &source.ravel()?, accumulate)?
            .reshape(x.sizes()?)
    }
    /// Writes the first elements of `source`, in order, where `mask` is true.
    "masked_scatter" updating masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor {
        check_mask(mask).and(check_same_dtype(x, source))?;
        let pair = Tensor::broadcast_tensors(&[x.clone(), mask.clone()])?;
        let copy = pair[0].deep_clone_in(MemoryFormat::Contiguous)?;
        if !x.device().is_meta() {
            let places = true_places(&pair[1])?;
            let (wanted, given) = (places.numel()?, source.numel()?);
            ensure!(
                wanted <= given,
                Shape,
                "the mask asks for {wanted} elements, and the source has {given}"
            );
            span(&copy)?.index_copy_(0, &places, &source.ravel()?.narrow(0, 0, wanted)?)?;
        }
        Ok(copy)
    }
    /// A copy with `src` in the place of what `select` views.
    "select_scatter" method select_scatter(x: Tensor, src: Tensor, dim: i64, index: i64) -> Tensor {
        changed(x, |copy| replace(&copy.select(dim, index)?, src))
    }
    /// A copy with `src` in the place of what `slice` views.
    "slice_scatter" method slice_scatter(
        x: Tensor, src: Tensor, dim: i64, start: Option<i64>, end: Option<i64>; step: i64
    ) -> Tensor {
        changed(x, |copy| replace(&copy.slice(dim, start, end, step)?, src))
    }
    /// A copy with `src` in the place of what `diagonal` views.
    "diagonal_scatter"
    method diagonal_scatter(x: Tensor, src: Tensor; offset: i64, dim0: i64, dim1: i64) -> Tensor {
        changed(x, |copy| replace(&copy.diagonal(offset, dim0, dim1)?, src))
    }
    /// A copy, of the whole storage, with `src` in the place of what `as_strided` views.
    "as_strided_scatter" method as_strided_scatter(
        x: Tensor, src: Tensor, sizes: Ints, strides: Ints; offset: Option<i64>
    ) -> Tensor {
        let whole =
            x.as_strided([(x.storage()?.nbytes() / x.dtype().item_size()) as i64], [1], 0)?;
        let copy = whole.deep_clone()?.as_strided(x.sizes()?, x.strides()?, x.storage_offset()?)?;
        replace(&copy.as_strided(sizes, strides, offset)?, src).map(|()| copy)
    }
}

fn changed(x: &Tensor, change: impl FnOnce(&Tensor) -> Result<()>) -> Result<Tensor> {
    let copy = x.deep_clone()?;
    change(&copy).map(|()| copy)
}

fn replace(view: &Tensor, src: &Tensor) -> Result<()> {
    check_sizes(src, "the source", view.sizes()?).and_then(|()| view.copy_(src))
}

/// It counts no version.
fn put(x: &Tensor, indices: &[Option<Tensor>], values: &Tensor, accumulate: bool) -> Result<()> {
    check_same_dtype(x, values).and(check_writable(x.as_impl().strided()?))?;
    if let ([Some(mask)], false) = (indices, accumulate)
        && x.device().is_meta()
        && mask.dtype() == ScalarType::Bool
    {
        return Ok(());
    }
    let selection = Selection::new(x, indices)?;
    let (sizes, mut values) = (selection.sizes()?, values.to_device(x.device())?);
    while values.dim() as usize > sizes.len() && values.size(0)? == 1 {
        values = values.squeeze(0)?;
    }
    let values = values.expand(&sizes)?;
    let (target, dim, index, values) = match selection.as_slices()? {
        Some((base, dim, index)) => {
            let slices = values.reshape(sizes_with(base, dim, index.numel()?)?)?;
            (base.clone(), dim, index, slices)
        }
        None if sizes.contains(&0) => return Ok(()),
        None => (span(x)?, 0, selection.positions()?.ravel()?, values.ravel()?),
    };
    let values = match accumulate {
        // Only what is picked is written back, since a span holds other tensors' elements too.
        true => target.index_add(dim, &index, &values)?.index_select(dim, &index)?,
        false => values,
    };
    ops::INDEX_COPY_.call((target.as_impl(), dim, index.as_impl(), values.as_impl()))
}

fn scatter(
    x: &Tensor,
    dim: i64,
    index: &Tensor,
    src: Input<'_>,
    how: Option<(&str, bool)>,
) -> Result<Tensor> {
    let copy = x.deep_clone()?;
    if index.numel()? == 0 {
        return length(x, dim).map(|_| copy);
    }
    let positions = positions_along(&copy, dim, index)?;
    let values = match src {
        Input::Number(_) => as_tensor(src, x.dtype(), x.device())?.expand(positions.sizes()?)?,
        Input::Tensor(src) => {
            check_same_dtype(x, src).and(check_rank(
                &with_rank(src, 1)?,
                positions.dim() as usize,
                positions.dim() as usize,
            ))?;
            (0..)
                .zip(positions.sizes()?)
                .try_fold(with_rank(src, 1)?, |src, (dim, &size)| src.narrow(dim, 0, size))?
        }
    };
    let (flat, positions, values) = (span(&copy)?, positions.ravel()?, values.ravel()?);
    match how {
        None => flat.index_copy_(0, &positions, &values),
        Some(how) => flat.copy_(&join_slices(&flat, 0, &positions, &values, how)?),
    }?;
    Ok(copy)
}

fn join_slices(
    x: &Tensor,
    dim: i64,
    index: &Tensor,
    source: &Tensor,
    (reduce, include_self): (&str, bool),
) -> Result<Tensor> {
    let join = match reduce {
        "sum" | "mean" => Join::Sum,
        "prod" => Join::Product,
        "amax" => Join::Largest,
        "amin" => Join::Smallest,
        _ => bail!(
            InvalidArgument,
            "`reduce` is `sum`, `prod`, `mean`, `amax` or `amin`, not {reduce:?}"
        ),
    };
    check_same_dtype(x, source).and(check_rank(index, 0, 1))?;
    let (base, index) = (with_rank(x, 1)?, index.checked_indices(length(x, dim)?, false)?.ravel()?);
    let source = with_rank(source, 1)?;
    check_sizes(&source, "the source", &sizes_with(&base, dim, index.numel()?)?)?;
    let start = match (include_self, join) {
        (true, _) => base,
        (false, Join::Sum | Join::Product) => {
            base.index_fill(dim, &index, join == Join::Product)?
        }
        (false, _) => base.index_copy(dim, &index, &source)?,
    };
    let (start, rows) = (start.movedim([dim], [0])?, source.movedim([dim], [0])?);
    let (width, lane) =
        (product(&start.sizes()?[1..]) as usize, crate::execute::lane_of(x.dtype())?);
    let dtype = if reduce == "mean" && !is_exact(lane) { lane } else { x.dtype() };
    let mut joined = on_gpu!(x => gpu::join_rows(join.into(), [&start, &rows, &index], width, dtype), else {
        with_join!(join, x.dtype(), |T, join| {
            let sources = [dense::<T>(&start), dense::<T>(&rows), dense::<i64>(&index)];
            compute(&sources, (start.sizes()?, dtype), |src, out| {
                out.finish().copy_from_slice(src.get(0));
                let rows = (src.get(1), width);
                match reduction::join_into::<T>(join, rows, src.get(2), out.finish()) {
                    Some(index) => bail!(OutOfRange, "index {index} is out of range"),
                    None => Ok(()),
                }
            })
        })
    })?;
    if reduce == "mean" {
        let counts = index.new_full([start.size(0)?], include_self)?.index_add(
            0,
            &index,
            &index.ones_like()?,
        )?;
        let counts = super::common::along(&counts.clamp_min(1)?, 0, start.dim() as usize)?;
        joined = joined.div_with(counts, is_exact(lane).then_some("floor"))?;
    }
    joined.movedim([0], [dim])?.to_dtype(x.dtype())?.contiguous()?.reshape(x.sizes()?)
}
