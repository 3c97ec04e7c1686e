//! Variances, norms, distances and histograms.

use c10_core::{Result, ScalarType, ensure};

use super::common::{
    axis, check_float, check_inexact, check_least_rank, check_rank, check_sizes, is_any, real_part,
    wide,
};
use super::reductions::Over;
use crate::Tensor;
use crate::declare::operators;
use crate::execute::{Input, real_dtype};

operators! {
    //! # Statistics and norms
    //!
    //! ```
    //! # use aten_native::*;
    //! let x = Tensor::from_vec(vec![3f32, 4.], [2])?;
    //! assert_eq!((x.var(..)?.item::<f32>()?, x.vector_norm(2.0, ..)?.item::<f32>()?), (0.5, 5.));
    //! # Ok::<(), Error>(())
    //! ```

    /// The variance. The sum of squares is divided by the count less `correction`, which is 1.
    "var.correction"
    method var(x: Tensor, dims: Dims; correction: Option<f64>, keepdim: bool) -> Tensor {
        Ok(spread(x, dims, correction, keepdim, false)?.0)
    }
    /// The root of `var`.
    "std.correction"
    method std(x: Tensor, dims: Dims; correction: Option<f64>, keepdim: bool) -> Tensor {
        Ok(spread(x, dims, correction, keepdim, true)?.0)
    }
    /// `var` and `mean`.
    "var_mean.correction"
    method var_mean(x: Tensor, dims: Dims; correction: Option<f64>, keepdim: bool) -> Two {
        spread(x, dims, correction, keepdim, false)
    }
    /// `std` and `mean`.
    "std_mean.correction"
    method std_mean(x: Tensor, dims: Dims; correction: Option<f64>, keepdim: bool) -> Two {
        spread(x, dims, correction, keepdim, true)
    }
    "var" (x: Tensor, unbiased: f64) -> Tensor { x.var_with(.., unbiased, false) }
    "std" (x: Tensor, unbiased: f64) -> Tensor { x.std_with(.., unbiased, false) }
    "var_mean" (x: Tensor, unbiased: f64) -> Two { x.var_mean_with(.., unbiased, false) }
    "std_mean" (x: Tensor, unbiased: f64) -> Two { x.std_mean_with(.., unbiased, false) }
    "var.dim" (x: Tensor, dims: Dims, unbiased: f64, keepdim: bool) -> Tensor {
        x.var_with(dims, unbiased, keepdim)
    }
    "std.dim" (x: Tensor, dims: Dims, unbiased: f64, keepdim: bool) -> Tensor {
        x.std_with(dims, unbiased, keepdim)
    }
    "var_mean.dim" (x: Tensor, dims: Dims, unbiased: f64, keepdim: bool) -> Two {
        x.var_mean_with(dims, unbiased, keepdim)
    }
    "std_mean.dim" (x: Tensor, dims: Dims, unbiased: f64, keepdim: bool) -> Two {
        x.std_mean_with(dims, unbiased, keepdim)
    }
    /// The `ord`-norm of the elements, as `torch.linalg.vector_norm` gives it.
    "linalg_vector_norm" method vector_norm(
        x: Tensor, ord: f64, dims: Dims; keepdim: bool, dtype: Option<ScalarType>
    ) -> Tensor {
        norm(&x.to_dtype(dtype.unwrap_or(x.dtype()))?, ord, dims, keepdim)
    }
    "norm.Scalar norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype" (
        x: Tensor, p: Option<f64>, dims: Dims, keepdim: Option<bool>, dtype: Option<ScalarType>
    ) -> Tensor {
        x.vector_norm_with(p.unwrap_or(2.0), dims, keepdim == Some(true), dtype)
    }
    "linalg_norm"
    (x: Tensor, ord: Option<f64>, dims: Dims, keepdim: bool, dtype: Option<ScalarType>) -> Tensor {
        let is_vector = ord.is_none() || dims.map_or(x.dim() == 1, |it| it.len() == 1);
        ensure!(is_vector, Unsupported, "of the norms of a matrix, there is only Frobenius's");
        x.vector_norm_with(ord.unwrap_or(2.0), dims, keepdim, dtype)
    }
    /// The `p`-norm of the difference.
    "dist" method dist(x: Tensor, other: Tensor; p: f64) -> Tensor {
        x.sub(other)?.vector_norm(p, ..)
    }
    /// The `p`-norm of the difference between each row and each row of `other`.
    "cdist _cdist_forward" method cdist(x: Tensor, other: Tensor; p: f64) -> Tensor {
        [x, other].into_iter().try_for_each(|it| check_float(it).and(check_least_rank(it, 2)))?;
        ensure!(p >= 0.0, InvalidArgument, "`p` is {p}, which is negative");
        ensure!(
            x.size(-1)? == other.size(-1)?,
            Shape,
            "rows of {} and of {} have no distance",
            x.size(-1)?,
            other.size(-1)?
        );
        // A few rows at a time, so that the differences take little memory.
        let rows = ((1 << 22) / other.numel()?.max(1)).max(1);
        let distances =
            |part: &Tensor| part.unsqueeze(-2)?.sub(other.unsqueeze(-3)?)?.vector_norm(p, -1);
        let p_is_moot = x.size(-1)? == 0 || x.device().is_meta() || x.numel()? == 0;
        if p_is_moot {
            return x.unsqueeze(-2)?.sub(other.unsqueeze(-3)?)?.sum(-1);
        }
        Tensor::cat(&x.split(rows, -2)?.iter().map(distances).collect::<Result<Vec<_>>>()?, -2)
    }
    /// The `p`-norm of `a - b + eps` along the last dimension.
    "pairwise_distance"
    functional pairwise_distance(a: Tensor, b: Tensor; p: f64, eps: f64, keepdim: bool) -> Tensor {
        a.sub(b)?.add(eps)?.vector_norm_with(p, -1, keepdim, None)
    }
    /// The cosine of the angle between vectors along `dim`.
    "cosine_similarity"
    functional cosine_similarity(a: Tensor, b: Tensor; dim: i64, eps: f64) -> Tensor {
        let dtype = Input::promote(&[a.into(), b.into()])?;
        check_inexact(dtype)?;
        let pair = Tensor::broadcast_tensors(&[wide(a)?, wide(b)?])?;
        let unit = |x: &Tensor| x.div(x.vector_norm_with(2.0, dim, true, None)?.clamp_min(eps)?);
        unit(&pair[0])?.mul(unit(&pair[1])?)?.sum(dim)?.to_dtype(dtype)
    }
    /// Scales each slice along `dim` down to a `p`-norm of at most `max_norm`.
    "renorm" updating renorm(x: Tensor, p: f64, dim: i64, max_norm: f64) -> Tensor {
        check_least_rank(x, 2).and(check_inexact(x.dtype()))?;
        ensure!(
            p > 0.0 && max_norm >= 0.0,
            InvalidArgument,
            "`p` must be positive, and `maxnorm` not negative"
        );
        let kept = axis(x, dim)? as i64;
        let others: Vec<_> = (0..x.dim()).filter(|&it| it != kept).collect();
        let norms = wide(x)?.vector_norm_with(p, others, true, None)?;
        let factors = Tensor::r#where(
            &norms.gt(max_norm)?,
            norms.add(1e-7)?.reciprocal()?.mul(max_norm)?,
            1,
        )?;
        x.mul(factors)?.to_dtype(x.dtype())
    }
    /// How many elements fall in each of `bins` equal parts of `min..=max`, or of their own range.
    "histc" method histc(x: Tensor, bins: i64; min: Scalar, max: Scalar) -> Tensor {
        histogram(x, bins, [min, max].map(real_part))
    }
    /// How often each number from 0 occurs, or the sum of its `weights`.
    "bincount" method bincount(x: Tensor; weights: Option<Tensor>, minlength: i64) -> Tensor {
        check_rank(x, 1, 1)?;
        ensure!(x.dtype().is_integral(), Dtype, "it needs integers, and got {}", x.dtype());
        ensure!(
            minlength >= 0 && !is_any(&x.lt(0)?)?,
            InvalidArgument,
            "a value or `minlength` is negative"
        );
        let bins = if x.numel()? == 0 { 0 } else { x.amax(..)?.item::<i64>()?.saturating_add(1) };
        let terms = match weights.filter(|_| bins > 0) {
            Some(weights) if weights.dtype() == ScalarType::Float => weights.clone(),
            Some(weights) => weights.to_dtype(ScalarType::Double)?,
            None => Tensor::ones(x.sizes()?, ScalarType::Long, x.device())?,
        };
        check_sizes(&terms, "`weights`", x.sizes()?)?;
        terms.new_zeros([bins.max(minlength)])?.index_add(0, &x.to_dtype(ScalarType::Long)?, &terms)
    }
}

fn spread(
    x: &Tensor,
    dims: Option<&[i64]>,
    correction: Option<f64>,
    keepdim: bool,
    is_root: bool,
) -> Result<(Tensor, Tensor)> {
    check_inexact(x.dtype())?;
    if x.as_impl().is_symbolic() {
        let mean = x.mean_with(dims, keepdim, None)?;
        return Ok((mean.abs()?, mean));
    }
    let (values, count) = (wide(x)?, Over::new(x, dims, keepdim)?.count(x)? as f64);
    let mean = values.mean_with(dims, true, None)?;
    let distances = values.sub(&mean)?;
    let distances = if x.dtype().is_complex() { distances.abs()? } else { distances };
    let squares = distances.square()?.sum_with(dims, keepdim, None)?;
    let variance = squares.div((count - correction.unwrap_or(1.0)).max(0.0))?;
    let spread = if is_root { variance.sqrt()? } else { variance };
    Ok((
        spread.to_dtype(real_dtype(x.dtype()))?,
        mean.reshape(spread.sizes()?)?.to_dtype(x.dtype())?,
    ))
}

fn norm(x: &Tensor, ord: f64, dims: Option<&[i64]>, keepdim: bool) -> Result<Tensor> {
    check_inexact(x.dtype())?;
    let (sizes, sum) = (wide(x)?.abs()?, |terms: Tensor| terms.sum_with(dims, keepdim, None));
    match ord {
        0.0 => sum(sizes.ne(0)?),
        1.0 => sum(sizes),
        f64::INFINITY => sizes.amax_with(dims, keepdim),
        f64::NEG_INFINITY => sizes.amin_with(dims, keepdim),
        _ => sum(sizes.pow(ord)?)?.pow(ord.recip()),
    }?
    .to_dtype(real_dtype(x.dtype()))
}

fn histogram(x: &Tensor, bins: i64, [mut low, mut high]: [f64; 2]) -> Result<Tensor> {
    check_float(x)?;
    ensure!(bins > 0, InvalidArgument, "there must be bins, not {bins}");
    if x.device().is_meta() {
        return x.new_zeros([bins]);
    } else if low == high && x.numel()? > 0 {
        (low, high) = (x.amin(..)?.item()?, x.amax(..)?.item()?);
    }
    let (low, high) = if low == high { (low - 1.0, high + 1.0) } else { (low, high) };
    ensure!(
        low < high && (high - low).is_finite(),
        InvalidArgument,
        "{low}..={high} is no finite range"
    );
    let inside = x.masked_select(&x.ge(low)?.logical_and(x.le(high)?)?)?;
    let (low, high) = (x.new_full([], low)?, x.new_full([], high)?);
    let places = inside.sub(&low)?.mul(bins)?.div(high.sub(low)?)?.to_dtype(ScalarType::Long)?;
    places.clamp(0, bins - 1)?.bincount_with(None, bins)?.to_dtype(x.dtype())
}
