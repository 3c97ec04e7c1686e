//! Sums, extremes and running totals.

use aten_cpu::reduction::{self, Largest, LogSum, Product, Smallest, Sum};
use aten_cpu::sorting;
use aten_geometry::plan::ReductionPlan;
use c10_core::{Int, MemoryFormat, Result, ScalarType, SymInt, ensure};

use super::common::{
    axis, check_inexact, dim_back, dim_last, floating, is_exact, length, product, wide,
};
use crate::Tensor;
use crate::declare::operators;
use crate::execute::{compute, dense, on_gpu, with_lane};

operators! {
    //! # Reductions
    //!
    //! `dims` is one dimension, a list, or `..` for all. They go, or with `keepdim` get size 1.
    //! Integers are summed as `Long`, and narrow floats in `f32`.
    //!
    //! ```
    //! # use aten_native::Tensor;
    //! let x = Tensor::from_vec(vec![1f32, 5., 3., 2.], [2, 2])?;
    //! assert_eq!(x.mean(..)?.item::<f32>()?, 2.75);
    //! let (largest, places) = x.max_dim(0)?;
    //! assert_eq!((largest.to_vec::<f32>()?, places.to_vec::<i64>()?), (vec![3., 5.], vec![1, 0]));
    //! # Ok::<(), aten_native::Error>(())
    //! ```

    /// The sum.
    "sum.dim_IntList"
    method sum(x: Tensor, dims: Dims; keepdim: bool, dtype: Option<ScalarType>) -> Tensor {
        total(Join::Sum, x, Over::new(x, dims, keepdim)?, dtype)
    }
    "sum" (x: Tensor, dtype: Option<ScalarType>) -> Tensor {
        total(Join::Sum, x, Over::all(x)?, dtype)
    }
    /// The sum, with a NaN as zero.
    "nansum"
    method nansum(x: Tensor, dims: Dims; keepdim: bool, dtype: Option<ScalarType>) -> Tensor {
        Tensor::r#where(&x.isnan()?, false, x)?.sum_with(dims, keepdim, dtype)
    }
    /// The product along one dimension.
    "prod.dim_int"
    method prod_dim(x: Tensor, dim: i64; keepdim: bool, dtype: Option<ScalarType>) -> Tensor {
        total(Join::Product, x, Over::new(x, Some(&[dim]), keepdim)?, dtype)
    }
    /// The product of all.
    "prod" method prod(x: Tensor; dtype: Option<ScalarType>) -> Tensor {
        total(Join::Product, x, Over::all(x)?, dtype)
    }
    /// The mean.
    "mean.dim"
    method mean(x: Tensor, dims: Dims; keepdim: bool, dtype: Option<ScalarType>) -> Tensor {
        average(x, Over::new(x, dims, keepdim)?, dtype)
    }
    "mean" (x: Tensor, dtype: Option<ScalarType>) -> Tensor { average(x, Over::all(x)?, dtype) }
    /// The mean of what is not a NaN.
    "nanmean"
    method nanmean(x: Tensor, dims: Dims; keepdim: bool, dtype: Option<ScalarType>) -> Tensor {
        check_inexact(x.dtype())?;
        let count = x.isnan()?.logical_not()?.sum_with(dims, keepdim, None)?;
        wide(x)?.nansum_with(dims, keepdim, None)?.div(count)?.to_dtype(dtype.unwrap_or(x.dtype()))
    }
    /// Sums away what broadcasting from `sizes` would add.
    "sum_to_size" method sum_to_size(x: Tensor, sizes: Ints) -> Tensor {
        Tensor::empty(sizes, x.dtype(), crate::Device::META)?.expand(x.sizes()?)?;
        if x.sizes()? == sizes && !sizes.is_empty() {
            return x.deep_clone();
        }
        let added = x.dim() as usize - sizes.len();
        let mask = x
            .sizes()?
            .iter()
            .enumerate()
            .map(|(dim, &size)| dim < added || sizes[dim - added] != size);
        total(Join::Sum, x, Over { mask: mask.collect(), keepdim: true }, None)?.reshape(sizes)
    }
    /// The largest, or a NaN.
    "amax max" method amax(x: Tensor, dims: Dims; keepdim: Option<bool>) -> Tensor {
        reduce(Join::Largest, x, &Over::new(x, dims, keepdim == Some(true))?, x.dtype())
    }
    /// The smallest, or a NaN.
    "amin min" method amin(x: Tensor, dims: Dims; keepdim: Option<bool>) -> Tensor {
        reduce(Join::Smallest, x, &Over::new(x, dims, keepdim == Some(true))?, x.dtype())
    }
    /// The smallest and the largest.
    "aminmax" method aminmax(x: Tensor, dim: Option<i64>; keepdim: bool) -> Two {
        Ok((x.amin_with(dim.as_slice(), keepdim)?, x.amax_with(dim.as_slice(), keepdim)?))
    }
    /// The index of the first largest. Without `dim`, it counts through all in row-major order.
    "argmax" method argmax(x: Tensor, dim: Option<i64>; keepdim: bool) -> Tensor {
        place_of(true, not_bool(x)?, dim, keepdim)
    }
    /// The index of the first smallest, as `argmax` counts.
    "argmin" method argmin(x: Tensor, dim: Option<i64>; keepdim: bool) -> Tensor {
        place_of(false, not_bool(x)?, dim, keepdim)
    }
    /// The largest along `dim`, and its index.
    "max.dim" method max_dim(x: Tensor, dim: i64; keepdim: bool) -> Two {
        Ok((x.amax_with(dim, keepdim)?, place_of(true, x, Some(dim), keepdim)?))
    }
    /// The smallest along `dim`, and its index.
    "min.dim" method min_dim(x: Tensor, dim: i64; keepdim: bool) -> Two {
        Ok((x.amin_with(dim, keepdim)?, place_of(false, x, Some(dim), keepdim)?))
    }
    /// Whether any is not zero.
    "any.dims any.dim any" method any(x: Tensor, dims: Dims; keepdim: Option<bool>) -> Tensor {
        truth(Join::Sum, x, dims, keepdim)
    }
    /// Whether none is zero.
    "all.dims all.dim all" method all(x: Tensor, dims: Dims; keepdim: Option<bool>) -> Tensor {
        truth(Join::Product, x, dims, keepdim)
    }
    /// How many are not zero.
    "count_nonzero.dim_IntList count_nonzero"
    method count_nonzero(x: Tensor, dims: Dims) -> Tensor {
        x.ne(0)?.sum(dims)
    }
    /// `log(sum(exp(x)))`, without overflow.
    "logsumexp special_logsumexp" method logsumexp(x: Tensor, dims: Dims; keepdim: bool) -> Tensor {
        let (values, over) = (wide(x)?, Over::new(x, dims, keepdim)?);
        if x.numel()? == 0 {
            return values.sum_with(dims, keepdim, None)?.log()?.to_dtype(floating(x.dtype()));
        }
        let shift = values.real()?.amax_with(dims, true)?;
        let shift = shift.masked_fill(&shift.isinf()?, 0)?;
        let result = values.sub(&shift)?.exp()?.sum_with(dims, true, None)?.log()?.add(shift)?;
        result.reshape(over.result(x.sizes()?))?.to_dtype(floating(x.dtype()))
    }
    /// The sum so far along `dim`.
    "cumsum" updating cumsum(x: Tensor, dim: i64; dtype: Option<ScalarType>) -> Tensor {
        scan(Join::Sum, x, dim, dtype)
    }
    /// The product so far along `dim`.
    "cumprod" updating cumprod(x: Tensor, dim: i64; dtype: Option<ScalarType>) -> Tensor {
        scan(Join::Product, x, dim, dtype)
    }
    /// `logsumexp` so far along `dim`.
    "logcumsumexp" method logcumsumexp(x: Tensor, dim: i64) -> Tensor {
        super::common::check_float(x)?;
        let sizes = around(x, dim)?;
        compute(&[dense::<f64>(x)], (x.sizes()?, x.dtype()), |src, out| {
            Ok(reduction::scan::<f64, f64>(LogSum, src.get(0), sizes, out))
        })
    }
    /// The largest so far along `dim`, and its index.
    "cummax" method cummax(x: Tensor, dim: i64) -> Two { running(true, x, dim) }
    /// The smallest so far along `dim`, and its index.
    "cummin" method cummin(x: Tensor, dim: i64) -> Two { running(false, x, dim) }
    /// The differences between neighbours.
    "diff" method diff(
        x: Tensor; n: i64, dim: i64, prepend: Option<Tensor>, append: Option<Tensor>
    ) -> Tensor {
        ensure!(n >= 0, InvalidArgument, "the order {n} is negative");
        let parts = [prepend.filter(|_| n > 0), Some(x), append.filter(|_| n > 0)];
        let mut x = Tensor::cat(&parts.into_iter().flatten().cloned().collect::<Vec<_>>(), dim)?;
        for _ in 0..n.min(x.size(dim)?) {
            let (later, earlier) = (x.slice(dim, 1, None, 1)?, x.slice(dim, 0, -1, 1)?);
            x = if x.dtype() == ScalarType::Bool {
                later.logical_xor(earlier)
            } else {
                later.sub(earlier)
            }?;
            if x.numel()? == 0 {
                let size =
                    parts.into_iter().flatten().map(|it| it.size(dim)).sum::<Result<i64>>()?;
                return x.narrow(dim, 0, (size - n).max(0));
            }
        }
        Ok(x)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Join {
    Sum,
    Product,
    Largest,
    Smallest,
}

#[cfg(feature = "cuda")]
impl From<Join> for crate::execute::gpu::Join {
    fn from(join: Join) -> Self {
        match join {
            Join::Sum => Self::Sum,
            Join::Product => Self::Product,
            Join::Largest => Self::Largest,
            Join::Smallest => Self::Smallest,
        }
    }
}

/// Evaluates `$body` with `$T` as a lane and `$join` as the kernels' form of a [`Join`].
macro_rules! with_join {
    ($kind:expr, $dtype:expr, |$T:ident, $join:ident| $body:expr) => {
        match $kind {
            Join::Sum => with_lane!(any, $dtype, |$T| {
                let $join = Sum;
                $body
            }),
            Join::Product => with_lane!(any, $dtype, |$T| {
                let $join = Product;
                $body
            }),
            Join::Largest => with_lane!(ordered, $dtype, |$T| {
                let $join = Largest;
                $body
            }),
            Join::Smallest => with_lane!(ordered, $dtype, |$T| {
                let $join = Smallest;
                $body
            }),
        }
    };
}
pub(super) use with_join;

/// The dimensions that are reduced.
pub(super) struct Over {
    pub mask: Vec<bool>,
    keepdim: bool,
}

impl Over {
    /// An empty list means all.
    pub fn new(x: &Tensor, dims: Option<&[i64]>, keepdim: bool) -> Result<Self> {
        Ok(Self {
            mask: ReductionPlan::mask(x.dim() as usize, dims.filter(|it| !it.is_empty()))?,
            keepdim,
        })
    }

    fn all(x: &Tensor) -> Result<Self> {
        Self::new(x, None, false)
    }

    pub fn result<I: Int>(&self, sizes: &[I]) -> Vec<I> {
        let kept = |(size, &is_reduced): (&I, &bool)| match is_reduced {
            true => self.keepdim.then(|| 1.into()),
            false => Some(size.clone()),
        };
        sizes.iter().zip(&self.mask).filter_map(kept).collect()
    }

    /// How many elements make each result.
    pub fn count(&self, x: &Tensor) -> Result<i64> {
        Ok(x.sizes()?
            .iter()
            .zip(&self.mask)
            .filter(|it| *it.1)
            .fold(1, |count, it| it.0.saturating_mul(count)))
    }

    fn symbolic(&self, x: &Tensor, dtype: ScalarType) -> Result<Tensor> {
        let sizes: Vec<SymInt> = self.result(&x.sym_sizes()?);
        Tensor::empty_symint(sizes, dtype, x.device(), MemoryFormat::Contiguous)
    }
}

fn reduce(join: Join, x: &Tensor, over: &Over, dtype: ScalarType) -> Result<Tensor> {
    if x.as_impl().is_symbolic() {
        return over.symbolic(x, dtype);
    }
    let has_value = matches!(join, Join::Sum | Join::Product) || over.count(x)? > 0;
    ensure!(has_value, Shape, "sizes {:?} leave nothing to choose from", x.sizes()?);
    let plan = ReductionPlan::new(x.as_impl().strided()?, &over.mask);
    let (ordered, sizes) = (x.permute(plan.order())?, over.result(x.sizes()?));
    let (around, result) = (plan.sizes(), (&sizes[..], dtype));
    on_gpu!(x => gpu::reduce(join.into(), &ordered, around, result), else {
        with_join!(join, x.dtype(), |T, join| compute(&[dense::<T>(&ordered)], result, |src, out| {
            Ok(reduction::reduce::<T>(join, src.get(0), around, out))
        }))
    })
}

/// The dtype of a sum or a product.
fn accumulated(x: &Tensor, dtype: Option<ScalarType>) -> ScalarType {
    dtype.unwrap_or(if is_exact(x.dtype()) { ScalarType::Long } else { x.dtype() })
}

fn total(join: Join, x: &Tensor, over: Over, dtype: Option<ScalarType>) -> Result<Tensor> {
    reduce(join, &x.to_dtype(dtype.unwrap_or(x.dtype()))?, &over, accumulated(x, dtype))
}

fn average(x: &Tensor, over: Over, dtype: Option<ScalarType>) -> Result<Tensor> {
    let dtype = dtype.unwrap_or(x.dtype());
    check_inexact(dtype)?;
    if x.as_impl().is_symbolic() {
        return over.symbolic(x, dtype);
    }
    let sum = reduce(Join::Sum, &x.to_dtype(dtype)?, &over, crate::execute::lane_of(dtype)?)?;
    sum.div(over.count(x)?)?.to_dtype(dtype)
}

fn truth(join: Join, x: &Tensor, dims: Option<&[i64]>, keepdim: Option<bool>) -> Result<Tensor> {
    let over =
        Over { mask: ReductionPlan::mask(x.dim() as usize, dims)?, keepdim: keepdim == Some(true) };
    let result = reduce(join, &x.to_dtype(ScalarType::Bool)?, &over, ScalarType::Bool)?;
    if x.dtype() == ScalarType::Byte { result.to_dtype(ScalarType::Byte) } else { Ok(result) }
}

fn not_bool(x: &Tensor) -> Result<&Tensor> {
    ensure!(x.dtype() != ScalarType::Bool, Dtype, "it is not defined for bool");
    Ok(x)
}

fn place_of(is_largest: bool, x: &Tensor, dim: Option<i64>, keepdim: bool) -> Result<Tensor> {
    let over = Over::new(x, Some(dim.as_slice()), keepdim)?;
    if x.as_impl().is_symbolic() {
        return over.symbolic(x, ScalarType::Long);
    }
    let (rows, width) =
        (dim.map_or(Ok(x.clone()), |dim| dim_last(x, dim))?, over.count(x)? as usize);
    ensure!(width > 0, Shape, "sizes {:?} leave nothing to choose from", x.sizes()?);
    let sizes = over.result(x.sizes()?);
    on_gpu!(x => gpu::place_of(is_largest, &rows, width, &sizes), else {
        with_lane!(ordered, x.dtype(), |T| {
            compute(&[dense::<T>(&rows)], (&sizes, ScalarType::Long), |src, out| {
                Ok(sorting::arg_extreme::<T>((src.get(0), width), is_largest, out))
            })
        })
    })
}

/// The size of `dim`, and the number of elements inside it.
pub(super) fn around(x: &Tensor, dim: i64) -> Result<[usize; 2]> {
    let inner = product(x.sizes()?.get(axis(x, dim)? + 1..).unwrap_or_default());
    Ok([length(x, dim)? as usize, inner as usize])
}

fn scan(join: Join, x: &Tensor, dim: i64, dtype: Option<ScalarType>) -> Result<Tensor> {
    let (sizes, result) = (around(x, dim)?, (x.sizes()?, accumulated(x, dtype)));
    let x = x.to_dtype(result.1)?;
    // A running total has no stages to keep its digits.
    let lane = if result.1 == ScalarType::Float { ScalarType::Double } else { result.1 };
    on_gpu!(x => gpu::scan(join.into(), &x, sizes), else {
        with_join!(join, lane, |T, join| match result.1 {
            ScalarType::Float => compute(&[dense::<f32>(&x)], result, |src, out| {
                Ok(reduction::scan::<T, f32>(join, src.get(0), sizes, out))
            }),
            _ => compute(&[dense::<T>(&x)], result, |src, out| {
                Ok(reduction::scan::<T, T>(join, src.get(0), sizes, out))
            }),
        })
    })
}

fn running(is_largest: bool, x: &Tensor, dim: i64) -> Result<(Tensor, Tensor)> {
    let (rows, width) = (dim_last(x, dim)?, length(x, dim)? as usize);
    let places = with_lane!(ordered, x.dtype(), |T| {
        compute(&[dense::<T>(&rows)], (rows.sizes()?, ScalarType::Long), |src, out| {
            Ok(sorting::running_extreme::<T>((src.get(0), width), is_largest, out))
        })
    })?;
    let places = dim_back(&places, x, dim)?;
    Ok((x.gather(dim, &places)?, places))
}
