//! Random tensors.

use aten_cpu::random::Stream;
use c10_core::{Device, Element, MemoryFormat, Result, ScalarType, ensure, list};

use super::common::{check_float, check_inexact, check_rank, is_any, sizes_with, wide};
use crate::declare::operators;
use crate::execute::{Input, real_dtype};
use crate::{Generator, Tensor, ops};

operators! {
    //! # Random numbers
    //!
    //! They come from the current [`Generator`](crate::Generator).
    //!
    //! ```
    //! # use aten_native::*;
    //! manual_seed(7);
    //! let first = Tensor::randn([3])?;
    //! manual_seed(7);
    //! assert!(Tensor::randn([3])?.equal(&first)?);
    //! # Ok::<(), Error>(())
    //! ```

    /// Uniform numbers from 0 up to 1.
    "rand rand.generator"
    associated rand(sizes: Ints; dtype: Option<ScalarType>, device: Option<Device>) -> Tensor {
        uniform(blank(sizes, dtype.unwrap_or(ScalarType::Float), device)?, 0.0, 1.0)
    }
    /// Normal numbers with a mean of 0 and a variance of 1.
    "randn randn.generator"
    associated randn(sizes: Ints; dtype: Option<ScalarType>, device: Option<Device>) -> Tensor {
        normal(blank(sizes, dtype.unwrap_or(ScalarType::Float), device)?, 0.0, 1.0)
    }
    /// Uniform integers from `low` up to `high`.
    "randint.low randint.low_generator" associated randint(
        low: i64, high: i64, sizes: Ints; dtype: Option<ScalarType>, device: Option<Device>
    ) -> Tensor {
        integers(blank(sizes, dtype.unwrap_or(ScalarType::Long), device)?, low, high)
    }
    "randint randint.generator"
    (high: i64, sizes: Ints, dtype: Option<ScalarType>, device: Option<Device>) -> Tensor {
        Tensor::randint_with(0, high, sizes, dtype, device)
    }
    /// The integers below `count`, shuffled.
    "randperm randperm.generator"
    associated randperm(count: i64; dtype: Option<ScalarType>, device: Option<Device>) -> Tensor {
        let mut order =
            Tensor::arange(0, count, 1, ScalarType::Long, Device::CPU)?.to_vec::<i64>()?;
        Generator::with_current(|stream| stream.shuffle(&mut order));
        Tensor::from_vec(order, [count])?
            .to(dtype.unwrap_or(ScalarType::Long), device.unwrap_or(Device::CPU))
    }
    /// `rand` with the sizes of `self`.
    "rand_like" method rand_like(
        x: Tensor; dtype: Option<ScalarType>, device: Option<Device>, format: Option<MemoryFormat>
    ) -> Tensor {
        uniform(x.zeros_like_with(dtype, device, format)?, 0.0, 1.0)
    }
    /// `randn` with the sizes of `self`.
    "randn_like" method randn_like(
        x: Tensor; dtype: Option<ScalarType>, device: Option<Device>, format: Option<MemoryFormat>
    ) -> Tensor {
        normal(x.zeros_like_with(dtype, device, format)?, 0.0, 1.0)
    }
    /// `randint` with the sizes of `self`.
    "randint_like.low_dtype" method randint_like(
        x: Tensor, low: i64, high: i64; dtype: Option<ScalarType>, device: Option<Device>,
        format: Option<MemoryFormat>
    ) -> Tensor {
        integers(x.zeros_like_with(dtype, device, format)?, low, high)
    }
    "randint_like" (
        x: Tensor, high: i64, dtype: Option<ScalarType>, device: Option<Device>,
        format: Option<MemoryFormat>
    ) -> Tensor {
        x.randint_like_with(0, high, dtype, device, format)
    }
    /// Uniform numbers from `low` up to `high`, in the sizes of `self`.
    "uniform" updating uniform(x: Tensor, low: f64, high: f64) -> Tensor {
        uniform(x.zeros_like()?, low, high)
    }
    /// Overwrites it with normal numbers.
    "normal_" method normal_(x: Tensor, mean: f64, std: f64) -> Written {
        normal(x.clone(), mean, std)
    }
    "normal_functional" (x: Tensor, mean: f64, std: f64) -> Tensor {
        normal(x.zeros_like()?, mean, std)
    }
    "normal.Tensor_Tensor normal.Tensor_float normal.float_Tensor"
    (mean: Operand, std: Operand) -> Tensor {
        let both = super::common::binary(aten_cpu::Function::Add, mean, std)?.run()?;
        normal(both.new_zeros(both.sizes()?)?, 0.0, 1.0)?.mul(std)?.add(mean)
    }
    /// Exponential numbers with a mean of `1 / rate`, in the sizes of `self`.
    "exponential" updating exponential(x: Tensor, rate: f64) -> Tensor {
        check_float(x)?;
        ensure!(rate > 0.0, InvalidArgument, "the rate {rate} is not positive");
        fill(x.zeros_like()?, |stream| -(-stream.uniform(53)).ln_1p() / rate)
    }
    /// 1 with the probability in each element, and else 0.
    "bernoulli" method bernoulli(x: Tensor) -> Tensor { toss(&x.new_zeros(x.sizes()?)?, x.into()) }
    "bernoulli.p bernoulli.Tensor" (x: Tensor, chance: Operand) -> Tensor {
        toss(&x.zeros_like()?, chance)
    }
    /// For each row of weights, `count` indices that are drawn by them.
    "multinomial" method multinomial(x: Tensor, count: i64; replacement: bool) -> Tensor {
        choose(x, count, replacement)
    }
    /// If `train`, zeros each element with probability `p`, and scales up the others.
    "dropout" functional dropout(x: Tensor, p: f64, train: bool) -> Tensor {
        drop_out(x, x.clone(), p, train)
    }
    "native_dropout" (x: Tensor, p: f64, train: Option<bool>) -> Two {
        let kept = drop_out(&x.ones_like()?, x.clone(), p, train.unwrap_or(true))?;
        Ok((x.mul(&kept)?, kept.ne(0)?))
    }
    "feature_dropout" (x: Tensor, p: f64, train: bool) -> Tensor {
        drop_out(x, (2..x.dim()).try_fold(x.clone(), |it, dim| it.slice(dim, 0, 1, 1))?, p, train)
    }
    "alpha_dropout feature_alpha_dropout" (x: Tensor, p: f64, train: bool) -> Tensor {
        ensure!(!train || p == 0.0, Unsupported, "it is only there for evaluation");
        Ok(x.clone())
    }
}

fn blank(sizes: &[i64], dtype: ScalarType, device: Option<Device>) -> Result<Tensor> {
    Tensor::empty(sizes, dtype, device.unwrap_or(Device::CPU))
}

/// Overwrites `x` in the order of its memory, with what `draw` makes of a list of zeros.
fn fill_all<T: Element>(x: Tensor, draw: impl FnOnce(&mut Stream, &mut [T])) -> Result<Tensor> {
    if x.device().is_meta() {
        return Ok(x);
    }
    let (mut dims, strides): (Vec<_>, _) = ((0..x.dim()).collect(), x.strides()?);
    dims.sort_by_key(|&dim| std::cmp::Reverse(strides[dim as usize]));
    let (ordered, mut values) =
        (x.permute(dims)?, list::filled(x.numel()? as usize, T::default())?);
    Generator::with_current(|stream| draw(stream, &mut values));
    ops::COPY_
        .call((ordered.as_impl(), Tensor::from_vec(values, ordered.sizes()?)?.as_impl()))
        .map(|()| x)
}

fn fill<T: Element>(x: Tensor, mut draw: impl FnMut(&mut Stream) -> T) -> Result<Tensor> {
    fill_all(x, |stream, values| values.fill_with(|| draw(stream)))
}

fn parts_of(x: &Tensor) -> Result<Tensor> {
    check_inexact(x.dtype())?;
    if x.dtype().is_complex() { x.view_as_real() } else { Ok(x.clone()) }
}

fn uniform(x: Tensor, low: f64, high: f64) -> Result<Tensor> {
    ensure!(
        low <= high && (high - low).is_finite(),
        InvalidArgument,
        "{low}..{high} is no finite range"
    );
    let parts = parts_of(&x)?;
    if parts.dtype() == ScalarType::Double {
        return fill(parts, |stream| stream.uniform(53).mul_add(high - low, low)).map(|_| x);
    }
    let (low, high) = (low as f32, high as f32);
    fill(parts.clone(), |stream| (stream.uniform(24) as f32).mul_add(high - low, low))?;
    // Rounding may have reached the end, which is not in the range.
    ops::COPY_
        .call((parts.as_impl(), parts.masked_fill(&parts.eq(high)?, low)?.as_impl()))
        .map(|()| x)
}

fn normal(x: Tensor, mean: f64, std: f64) -> Result<Tensor> {
    ensure!(std >= 0.0, InvalidArgument, "the standard deviation {std} is negative");
    let (parts, std) = (
        parts_of(&x)?,
        if x.dtype().is_complex() { std * std::f64::consts::FRAC_1_SQRT_2 } else { std },
    );
    match real_dtype(x.dtype()) {
        _ if !parts.is_contiguous() => fill(parts, |stream| stream.normal() * std + mean),
        ScalarType::Double => {
            fill_all(parts, |stream, values| stream.fill_normal::<f64>([mean, std], false, values))
        }
        dtype => fill_all(parts, |stream, values| {
            stream.fill_normal::<f32>([mean, std], dtype != ScalarType::Float, values)
        }),
    }
    .map(|_| x)
}

fn integers(x: Tensor, low: i64, high: i64) -> Result<Tensor> {
    ensure!(low < high, InvalidArgument, "the range {low}..{high} is empty");
    [low, high - 1].iter().try_for_each(|&it| {
        crate::kernels::scalars::exact_element(it.into(), x.dtype()).map(drop)
    })?;
    fill(x, |stream| low.wrapping_add_unsigned(stream.below(high.abs_diff(low))))
}

fn toss(like: &Tensor, chance: Input<'_>) -> Result<Tensor> {
    let digits = if chance.dtype() == ScalarType::Double { 53 } else { 24 };
    let chance =
        super::common::as_tensor(chance, ScalarType::Double, like.device())?.expand_as(like)?;
    let is_sound = chance.ge(0)?.logical_and(chance.le(1)?)?;
    ensure!(!is_any(&is_sound.logical_not()?)?, InvalidArgument, "a probability is outside 0..=1");
    let drawn = fill(like.zeros_like_with(ScalarType::Double, None, None)?, |stream| {
        stream.uniform(digits)
    })?;
    drawn.lt(chance)?.to_dtype(like.dtype())
}

/// One toss decides for each element of `tossed`, which is broadcast over `x`.
fn drop_out(x: &Tensor, tossed: Tensor, p: f64, train: bool) -> Result<Tensor> {
    ensure!((0.0..=1.0).contains(&p), InvalidArgument, "the probability {p} is outside 0..=1");
    match p {
        _ if !train || p == 0.0 => Ok(x.clone()),
        1.0 => x.mul(0),
        _ => x.mul(toss(&tossed, (1.0 - p).into())?.div(1.0 - p)?),
    }
}

fn choose(weights: &Tensor, count: i64, replacement: bool) -> Result<Tensor> {
    check_float(weights).and(check_rank(weights, 1, 2))?;
    ensure!(
        count > 0 && (replacement || count <= weights.size(-1)?),
        InvalidArgument,
        "{count} cannot be drawn"
    );
    let totals = weights.sum(-1)?;
    let is_sound = !is_any(&weights.lt(0)?)?
        && !is_any(&totals.gt(0)?.logical_and(weights.isfinite()?.all(-1)?)?.logical_not()?)?;
    ensure!(is_sound, InvalidArgument, "weights must be finite and not negative, and not all zero");
    if !replacement || count == 1 {
        return Ok(weights.div(weights.exponential(1.0)?)?.topk(count)?.1);
    }
    let sums = wide(weights)?.cumsum(-1)?;
    let bounds = sums.div(sums.narrow(-1, -1, 1)?)?.to_dtype(ScalarType::Double)?;
    let drawn =
        fill(bounds.new_zeros(sizes_with(weights, -1, count)?)?, |stream| stream.uniform(53))?;
    bounds.searchsorted(drawn)
}
