//! Sorting, searching and distinct values.

use aten_cpu::sorting;
use c10_core::{Result, ScalarType, bail, ensure};

use super::common::{
    as_tensor, axis, check_least_rank, check_rank, check_sizes, count_to, dim_back, dim_last,
    length, sizes_with,
};
use crate::Tensor;
use crate::declare::operators;
use crate::execute::{Input, compute, dense, with_lane};

operators! {
    //! # Sorting and searching
    //!
    //! Equal values keep their order, and a NaN is the largest. A pair is values and their indices.
    //!
    //! ```
    //! # use aten_native::Tensor;
    //! let (scores, ids) = Tensor::from_vec(vec![0.1f32, 0.7, 0.2], [3])?.topk(2)?;
    //! assert_eq!((scores.to_vec::<f32>()?, ids.to_vec::<i64>()?), (vec![0.7, 0.2], vec![1, 2]));
    //! # Ok::<(), aten_native::Error>(())
    //! ```

    /// Sorts along `dim`, which is the last.
    "sort" method sort(x: Tensor; dim: i64, descending: bool) -> Two {
        picked(x, dim, first_in_order(x, dim, length(x, dim)?, descending)?, true)
    }
    "sort.stable" (x: Tensor, _stable: Option<bool>, dim: i64, descending: bool) -> Two {
        x.sort_with(dim, descending)
    }
    /// The indices that `sort` gives.
    "argsort" method argsort(x: Tensor; dim: i64, descending: bool) -> Tensor {
        first_in_order(x, dim, length(x, dim)?, descending)
    }
    "argsort.stable" (x: Tensor, _stable: bool, dim: i64, descending: bool) -> Tensor {
        x.argsort_with(dim, descending)
    }
    /// Sorts along the first dimension.
    "msort" method msort(x: Tensor) -> Tensor { Ok(x.sort_with(0, false)?.0) }
    /// The `k` largest along `dim`, which is the last, from the largest down.
    "topk" method topk(x: Tensor, k: i64; dim: i64, largest: bool) -> Two {
        picked(x, dim, first_in_order(x, dim, k, largest)?, true)
    }
    /// The `k`th smallest, counted from 1.
    "kthvalue" method kthvalue(x: Tensor, k: i64; dim: i64, keepdim: bool) -> Two {
        ensure!(k >= 1, OutOfRange, "`k` counts from 1, and is {k}");
        let order = first_in_order(x, dim, k, false)?;
        picked(
            x,
            dim,
            if x.dim() == 0 { order } else { order.narrow(dim, k - 1, 1)?.contiguous()? },
            keepdim,
        )
    }
    /// The lower middle one of all, or a NaN.
    "median" method median(x: Tensor) -> Tensor { middle_of_all(x, false) }
    /// The lower middle one along `dim`, or a NaN.
    "median.dim" method median_dim(x: Tensor, dim: i64; keepdim: bool) -> Two {
        middle(x, dim, keepdim, false)
    }
    /// `median` of what is not a NaN.
    "nanmedian" method nanmedian(x: Tensor) -> Tensor { middle_of_all(x, true) }
    /// `median_dim` of what is not a NaN.
    "nanmedian.dim" method nanmedian_dim(x: Tensor, dim: i64; keepdim: bool) -> Two {
        middle(x, dim, keepdim, true)
    }
    /// The smallest of the most frequent, and its last index.
    "mode" method mode(x: Tensor; dim: i64, keepdim: bool) -> Two {
        let (sorted, order) = dim_last(x, dim)?.sort()?;
        let ends = search(&sorted, &sorted, true)?;
        let first = ends.sub(search(&sorted, &sorted, false)?)?.argmax_with(-1, true)?;
        let place = order.gather(-1, &ends.gather(-1, &first)?.sub(1)?)?;
        picked(x, dim, dim_back(&place, x, dim)?, keepdim)
    }
    /// Where each of `values` would go in its row of this sorted tensor: before its equals, or
    /// `right`.
    "searchsorted.Tensor searchsorted.Scalar" method searchsorted(
        sorted: Tensor, values: Operand; out_int32: bool, right: bool, side: Option<Text>,
        sorter: Option<Tensor>
    ) -> Tensor {
        let right = match (side, right) {
            (None, _) | (Some("left"), false) => right,
            (Some("right"), _) => true,
            (Some(side), _) => bail!(InvalidArgument, "`side` is {side:?}, and `right` is {right}"),
        };
        let dtype = Input::promote(&[sorted.into(), values])?;
        let sorted =
            sorter.map_or(Ok(sorted.clone()), |order| sorted.gather(-1, order))?.to_dtype(dtype)?;
        let places = search(&sorted, &as_tensor(values, dtype, sorted.device())?, right)?;
        places.to_dtype(if out_int32 { ScalarType::Int } else { ScalarType::Long })
    }
    /// `searchsorted` in the list `boundaries`.
    "bucketize.Tensor bucketize.Scalar"
    method bucketize(x: Operand, boundaries: Tensor; out_int32: bool, right: bool) -> Tensor {
        check_rank(boundaries, 1, 1)?;
        boundaries.searchsorted_with(x, out_int32, right, None, None)
    }
    /// Whether each element is among `others`.
    "isin.Tensor_Tensor isin.Tensor_Scalar isin.Scalar_Tensor"
    method isin(x: Operand, others: Operand; _assume_unique: bool, invert: bool) -> Tensor {
        let Some(beside) = x.tensor().or(others.tensor()) else {
            bail!(InvalidArgument, "it needs a tensor")
        };
        let dtype = Input::promote(&[x, others])?;
        let (x, others) =
            (as_tensor(x, dtype, beside.device())?, as_tensor(others, dtype, beside.device())?);
        let (sorted, count) = (others.ravel()?.sort()?.0, others.numel()?);
        if count == 0 {
            return x.full_like_with(invert, ScalarType::Bool, None, None);
        }
        // A NaN at the end would lead the search astray.
        let bounds = Tensor::r#where(
            &sorted.isnan()?,
            sorted
                .nan_to_num_with(f64::NEG_INFINITY, f64::INFINITY, f64::NEG_INFINITY)?
                .amax(..)?,
            &sorted,
        )?;
        sorted.take(&search(&bounds, &x, false)?.clamp_max(count - 1)?)?.eq(&x)?.logical_xor(invert)
    }
    /// The distinct values in rising order, each element's index among those, and their counts.
    "_unique2" method unique(x: Tensor) -> Three { distinct_elements(x, true) }
    "_unique" (x: Tensor) -> Two { x.unique().map(|(values, inverse, _)| (values, inverse)) }
    /// `unique` of the slices along `dim`.
    "unique_dim" method unique_dim(x: Tensor, dim: i64) -> Three { distinct(x, dim, true) }
    "unique_dim_consecutive" (x: Tensor, dim: i64) -> Three { distinct(x, dim, false) }
    /// `unique` or `unique_dim` that merges only neighbours. It gives all three, whatever is asked.
    "unique_consecutive"
    method unique_consecutive(x: Tensor; _inverse: bool, _counts: bool, dim: Option<i64>) -> Three {
        dim.map_or_else(|| distinct_elements(x, false), |dim| distinct(x, dim, false))
    }
}

fn first_in_order(x: &Tensor, dim: i64, count: i64, descending: bool) -> Result<Tensor> {
    let (rows, width) = (dim_last(x, dim)?, length(x, dim)?);
    ensure!(
        (0..=width).contains(&count),
        OutOfRange,
        "there are not {count} among {width} elements"
    );
    let sizes = sizes_with(&rows, -1, if x.dim() == 0 { 1 } else { count })?;
    let order = (sizes[sizes.len() - 1] as usize, descending);
    let places = with_lane!(ordered, x.dtype(), |T| {
        compute(&[dense::<T>(&rows)], (&sizes, ScalarType::Long), |src, out| {
            Ok(sorting::first_in_order::<T>((src.get(0), width as usize), order, out))
        })
    })?;
    dim_back(&places, x, dim)
}

/// The values at `places` along `dim`, and those places.
fn picked(x: &Tensor, dim: i64, places: Tensor, keepdim: bool) -> Result<(Tensor, Tensor)> {
    let values = x.gather(dim, &places)?;
    if keepdim { Ok((values, places)) } else { Ok((values.squeeze(dim)?, places.squeeze(dim)?)) }
}

fn middle(x: &Tensor, dim: i64, keepdim: bool, ignores_nan: bool) -> Result<(Tensor, Tensor)> {
    let size = length(x, dim)?;
    ensure!(size > 0, Shape, "sizes {:?} leave nothing to choose from", x.sizes()?);
    let numbers = x.isnan()?.sum_with(dim, true, None)?.rsub(size)?;
    let middle = numbers.sub(1)?.clamp_min(0)?.floor_divide(2)?;
    // The NaNs come last, so the first of them is just after the numbers.
    let rank =
        if ignores_nan { middle } else { Tensor::r#where(&numbers.lt(size)?, numbers, middle)? };
    picked(x, dim, x.argsort_with(dim, false)?.gather(dim, &rank)?, keepdim)
}

fn middle_of_all(x: &Tensor, ignores_nan: bool) -> Result<Tensor> {
    match x.numel()? {
        0 => Tensor::full([], f64::NAN, ScalarType::Float, x.device())?.to_dtype(x.dtype()),
        _ => Ok(middle(&x.ravel()?, 0, false, ignores_nan)?.0),
    }
}

fn search(sorted: &Tensor, values: &Tensor, right: bool) -> Result<Tensor> {
    check_least_rank(sorted, 1)?;
    if sorted.dim() > 1 {
        check_sizes(values, "the tensor of values", &sizes_with(sorted, -1, values.size(-1)?)?)?;
    }
    let (width, count) = (
        sorted.size(-1)? as usize,
        if sorted.dim() > 1 { values.size(-1) } else { values.numel() }? as usize,
    );
    with_lane!(ordered, sorted.dtype(), |T| {
        compute(
            &[dense::<T>(sorted), dense::<T>(values)],
            (values.sizes()?, ScalarType::Long),
            |src, out| {
                Ok(sorting::search::<T>((src.get(0), width), (src.get(1), count), right, out))
            },
        )
    })
}

fn distinct_elements(x: &Tensor, sorts: bool) -> Result<(Tensor, Tensor, Tensor)> {
    let (values, inverse, counts) = distinct(&x.ravel()?, 0, sorts)?;
    Ok((values, inverse.reshape(x.sizes()?)?, counts))
}

fn distinct(x: &Tensor, dim: i64, sorts: bool) -> Result<(Tensor, Tensor, Tensor)> {
    let (count, dim) = (x.size(dim)?, axis(x, dim)? as i64);
    ensure!(
        !x.device().is_meta(),
        Unsupported,
        "the sizes of its results depend on values, and a meta tensor has none"
    );
    let mut order = count_to(count, x)?;
    if count == 0 {
        return Ok((x.deep_clone()?, order.deep_clone()?, order));
    }
    let rows = x.movedim([dim], [0])?.reshape([count, x.numel()? / count])?;
    // Stable sorts from the last column to the first order the rows as words are.
    for column in (0..rows.size(1)?).rev().filter(|_| sorts) {
        order =
            order.index_select(0, &rows.select(1, column)?.index_select(0, &order)?.argsort()?)?;
    }
    let rows = rows.index_select(0, &order)?;
    let differs = rows.narrow(0, 1, count - 1)?.ne(rows.narrow(0, 0, count - 1)?)?.any(1)?;
    let is_first = Tensor::cat(&[differs.new_ones([1])?, differs], 0)?;
    let groups = is_first.cumsum(0)?.sub(1)?;
    let values = x.index_select(dim, &order.masked_select(&is_first)?)?;
    Ok((values, groups.index_copy(0, &order, &groups)?, groups.bincount()?))
}
