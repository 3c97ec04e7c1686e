//! Softmax, and the layers that normalise.

use aten_cpu::rows::{self, Softmax};
use c10_core::{Result, ScalarType, ensure};

use super::common::{
    axis, check_float, check_least_rank, check_sizes, dim_back, dim_last, length, product, wide,
};
use crate::declare::operators;
use crate::execute::{compute, dense, lane_of, on_gpu, with_lane};
use crate::{Tensor, ops};

operators! {
    //! # Softmax
    //!
    //! ```
    //! # use aten_native::*;
    //! let scores = Tensor::from_vec(vec![2f32, f32::NEG_INFINITY, 2.], [3])?;
    //! assert_eq!(scores.softmax(-1)?.to_vec::<f32>()?, [0.5, 0., 0.5]);
    //! # Ok::<(), Error>(())
    //! ```

    /// Exponentials that add up to 1 along `dim`.
    "softmax.int special_softmax"
    method softmax(x: Tensor, dim: i64; dtype: Option<ScalarType>) -> Tensor {
        soft(Softmax::Plain, x, dim, dtype)
    }
    /// The logarithm of `softmax`.
    "log_softmax.int special_log_softmax"
    method log_softmax(x: Tensor, dim: i64; dtype: Option<ScalarType>) -> Tensor {
        soft(Softmax::Log, x, dim, dtype)
    }
    "_softmax" (x: Tensor, dim: i64, widens: bool) -> Tensor {
        soft(Softmax::Plain, x, dim, widens.then_some(ScalarType::Float))
    }
    "_log_softmax" (x: Tensor, dim: i64, widens: bool) -> Tensor {
        soft(Softmax::Log, x, dim, widens.then_some(ScalarType::Float))
    }
    "_safe_softmax" (x: Tensor, dim: i64, dtype: Option<ScalarType>) -> Tensor {
        soft(Softmax::Safe, x, dim, dtype)
    }

    /// Gives the last dimensions, which have `sizes`, a mean of 0 and a variance of 1.
    "layer_norm" functional layer_norm(
        x: Tensor, sizes: Ints, weight: Option<Tensor>, bias: Option<Tensor>; eps: f64
    ) -> Tensor {
        normalize(x, sizes, [weight, bias], (true, eps))
    }
    "native_layer_norm"
    (x: Tensor, sizes: Ints, weight: Option<Tensor>, bias: Option<Tensor>, eps: f64) -> Three {
        let result = normalize(x, sizes, [weight, bias], (true, eps))?;
        let kept = &x.sizes()?[..x.dim() as usize - sizes.len()];
        let rows = x.reshape([product(kept), product(sizes)])?;
        with_moments(result, moments(&rows, eps)?, &[kept, &vec![1; sizes.len()]].concat(), weight)
    }
    /// Gives the last dimensions, which have `sizes`, a mean square of 1.
    "rms_norm" functional rms_norm(
        x: Tensor, sizes: Ints, weight: Option<Tensor>; eps: Option<f64>
    ) -> Tensor {
        let least = if lane_of(x.dtype())? == ScalarType::Float {
            f32::EPSILON.into()
        } else {
            f64::EPSILON
        };
        normalize(x, sizes, [weight, None], (false, eps.unwrap_or(least)))
    }
    /// Normalises each group of channels in each image.
    "group_norm" functional group_norm(
        x: Tensor, groups: i64, weight: Option<Tensor>, bias: Option<Tensor>; eps: f64
    ) -> Tensor {
        Ok(by_groups(x, groups, [weight, bias], eps)?.0)
    }
    "native_group_norm" (
        x: Tensor, weight: Option<Tensor>, bias: Option<Tensor>, _batch: i64, _channels: i64,
        _plane: i64, groups: i64, eps: f64
    ) -> Three {
        let (result, moments) = by_groups(x, groups, [weight, bias], eps)?;
        with_moments(result, moments, &[x.size(0)?, groups], weight)
    }
    "batch_norm" functional batch_norm(
        x: Tensor, weight: Option<Tensor>, bias: Option<Tensor>, mean: Option<Tensor>,
        var: Option<Tensor>, training: bool, momentum: f64, eps: f64, _cudnn_enabled: bool
    ) -> Tensor {
        if x.numel()? == 0 {
            return x.deep_clone();
        }
        Ok(by_batch(x, [weight, bias], [mean, var], training.then_some(momentum), eps)?.0)
    }
    "native_batch_norm _native_batch_norm_legit" (
        x: Tensor, weight: Option<Tensor>, bias: Option<Tensor>, mean: Option<Tensor>,
        var: Option<Tensor>, training: bool, momentum: f64, eps: f64
    ) -> Three {
        by_batch(x, [weight, bias], [mean, var], training.then_some(momentum), eps)
    }
    "_native_batch_norm_legit.no_stats" (
        x: Tensor, weight: Option<Tensor>, bias: Option<Tensor>, training: bool, momentum: f64,
        eps: f64
    ) -> Three {
        by_batch(x, [weight, bias], [None, None], training.then_some(momentum), eps)
    }
    "_native_batch_norm_legit_no_training" (
        x: Tensor, weight: Option<Tensor>, bias: Option<Tensor>, mean: Tensor, var: Tensor,
        _momentum: f64, eps: f64
    ) -> Three {
        by_batch(x, [weight, bias], [Some(mean), Some(var)], None, eps)
    }
    "_native_batch_norm_legit_functional" (
        x: Tensor, weight: Option<Tensor>, bias: Option<Tensor>, mean: Tensor, var: Tensor,
        training: bool, momentum: f64, eps: f64
    ) -> Tensors {
        let (mean, var) = (mean.deep_clone()?, var.deep_clone()?);
        let (a, b, c) = by_batch(
            x,
            [weight, bias],
            [Some(&mean), Some(&var)],
            training.then_some(momentum),
            eps,
        )?;
        Ok(vec![a, b, c, mean, var])
    }
    "instance_norm" functional instance_norm(
        x: Tensor, weight: Option<Tensor>, bias: Option<Tensor>, mean: Option<Tensor>,
        var: Option<Tensor>, use_input_stats: bool, momentum: f64, eps: f64, _cudnn_enabled: bool
    ) -> Tensor {
        if !use_input_stats {
            return batch_norm(x, weight, bias, mean, var, false, momentum, eps, false);
        }
        let (result, [own_mean, _]) = by_groups(x, x.size(1)?, [weight, bias], eps)?;
        if mean.is_some() || var.is_some() {
            let own_var = wide(x)?.flatten(2, -1)?.var(2)?.mean(0)?;
            update(
                [mean, var],
                [own_mean.view([x.size(0)?, x.size(1)?])?.mean(0)?, own_var],
                momentum,
            )?;
        }
        Ok(result)
    }
    "_weight_norm" (direction: Tensor, size: Tensor, dim: i64) -> Tensor {
        Ok(scaled_to(direction, size, dim)?.0)
    }
    "_weight_norm_interface" (direction: Tensor, size: Tensor, dim: i64) -> Two {
        scaled_to(direction, size, dim)
    }
}

type Parameters<'a> = [Option<&'a Tensor>; 2];

fn soft(kind: Softmax, x: &Tensor, dim: i64, dtype: Option<ScalarType>) -> Result<Tensor> {
    let x = &x.to_dtype(dtype.unwrap_or(x.dtype()))?;
    let (rows, width) = (dim_last(x, dim)?, length(x, dim)? as usize);
    let result = on_gpu!(x => gpu::softmax(kind, &rows, width), else with_lane!(real, x.dtype(), |T| {
        compute(&[dense::<T>(&rows)], (rows.sizes()?, x.dtype()), |src, out| {
            Ok(rows::softmax::<T>(kind, src.get(0), width, out))
        })
    }))?;
    dim_back(&result, x, dim)
}

fn normalize(
    x: &Tensor,
    sizes: &[i64],
    [weight, bias]: Parameters<'_>,
    how: (bool, f64),
) -> Result<Tensor> {
    let own = x.sizes()?;
    ensure!(
        !sizes.is_empty() && own.ends_with(sizes),
        Shape,
        "sizes {own:?} do not end in {sizes:?}"
    );
    [weight, bias]
        .into_iter()
        .flatten()
        .try_for_each(|it| check_sizes(it, "the weight or the bias", sizes))?;
    let width = product(sizes) as usize;
    on_gpu!(x => gpu::normalize(x, width, [weight, bias], how), else with_lane!(real, x.dtype(), |T| {
        compute(&[Some(x), weight, bias].map(dense::<T>), (own, x.dtype()), |src, out| {
            Ok(rows::normalize::<T>((src.get(0), width), [src.get(1), src.get(2)], how, out))
        })
    }))
}

/// The mean of each row, and one over its standard deviation.
fn moments(rows: &Tensor, eps: f64) -> Result<[Tensor; 2]> {
    let (count, width) = (rows.size(0)?, rows.size(1)?);
    let (result, size) = ((&[count, 2][..], lane_of(rows.dtype())?), width as usize);
    let pairs = on_gpu!(rows => gpu::moments(rows, size, result), else with_lane!(real, rows.dtype(), |T| {
        compute(&[dense::<T>(rows)], result, |src, out| Ok(rows::moments::<T>(src.get(0), size, out)))
    }))?;
    let mean = pairs.select(1, 0)?;
    Ok([
        if width == 0 { mean.zeros_like()? } else { mean.contiguous()? },
        pairs.select(1, 1)?.div(width)?.add(eps)?.rsqrt()?,
    ])
}

/// The moments have the weight's dtype, or else the result's.
fn with_moments(
    result: Tensor,
    moments: [Tensor; 2],
    sizes: &[i64],
    weight: Option<&Tensor>,
) -> Result<(Tensor, Tensor, Tensor)> {
    let dtype = weight.unwrap_or(&result).dtype();
    Ok((result, moments[0].view(sizes)?.to_dtype(dtype)?, moments[1].view(sizes)?.to_dtype(dtype)?))
}

/// `(x - mean) · scale · weight + bias`, where the moments have a last dimension for the channels.
fn affine(
    x: &Tensor,
    [mean, scale]: [&Tensor; 2],
    [weight, bias]: Parameters<'_>,
) -> Result<Tensor> {
    [weight, bias]
        .into_iter()
        .flatten()
        .try_for_each(|it| check_sizes(it, "the weight or the bias", &[x.size(1)?]))?;
    let scale = weight.map_or(Ok(scale.clone()), |weight| scale.mul(weight))?;
    let shift = mean.mul(&scale)?.neg()?;
    let shift = bias.map_or(Ok(shift.clone()), |bias| shift.add(bias))?;
    let spread = |it: &Tensor| (2..x.dim()).try_fold(it.clone(), |it, _| it.unsqueeze(-1));
    let (scale, shift) = (spread(&scale)?, spread(&shift)?);
    let inputs = [x, &scale, &shift].map(Into::into);
    crate::execute::Pointwise::new(aten_cpu::Function::MulAdd, inputs)?.giving(x.dtype())?.run()
}

fn by_groups(
    x: &Tensor,
    groups: i64,
    parameters: Parameters<'_>,
    eps: f64,
) -> Result<(Tensor, [Tensor; 2])> {
    check_float(x).and(check_least_rank(x, 2))?;
    let (batch, channels) = (x.size(0)?, x.size(1)?);
    ensure!(
        groups > 0 && channels % groups == 0,
        Shape,
        "{channels} channels make no {groups} equal groups"
    );
    let width = product(&[channels / groups, product(&x.sizes()?[2..])]);
    let moments = moments(&x.reshape([product(&[batch, groups]), width])?, eps)?;
    let by_channel =
        |it: &Tensor| it.view([batch, groups])?.repeat_interleave(channels / groups, 1);
    Ok((affine(x, [&by_channel(&moments[0])?, &by_channel(&moments[1])?], parameters)?, moments))
}

/// With a `momentum`, it is training.
fn by_batch(
    x: &Tensor,
    parameters: Parameters<'_>,
    running: Parameters<'_>,
    momentum: Option<f64>,
    eps: f64,
) -> Result<(Tensor, Tensor, Tensor)> {
    check_float(x).and(check_least_rank(x, 2))?;
    let channels = x.size(1)?;
    running
        .into_iter()
        .flatten()
        .try_for_each(|it| check_sizes(it, "the running mean or variance", &[channels]))?;
    let Some(momentum) = momentum else {
        let [Some(mean), Some(var)] = running else {
            c10_core::bail!(InvalidArgument, "it needs a running mean and variance")
        };
        let result = affine(x, [&wide(mean)?, &wide(var)?.add(eps)?.rsqrt()?], parameters)?;
        return Ok((result, mean.new_zeros([0])?, mean.new_zeros([0])?));
    };
    let rows = x.transpose(0, 1)?.flatten(1, -1)?;
    let moments = moments(&rows, eps)?;
    let result = affine(x, [&moments[0], &moments[1]], parameters)?;
    if running.iter().any(Option::is_some) && x.numel()? > 0 {
        update(running, [moments[0].clone(), wide(&rows)?.var(1)?], momentum)?;
    }
    with_moments(result, moments, &[channels], parameters[0])
}

fn update(running: Parameters<'_>, own: [Tensor; 2], momentum: f64) -> Result<()> {
    running.iter().zip(own).try_for_each(|(running, own)| {
        let Some(running) = running else { return Ok(()) };
        let moved = wide(running)?.mul(1.0 - momentum)?.add_with(own, momentum)?;
        ops::COPY_.call((running.as_impl(), moved.as_impl()))
    })
}

/// Gives each slice along `dim` the norm `size`, and returns their norms before. -1 means the
/// whole.
fn scaled_to(direction: &Tensor, size: &Tensor, dim: i64) -> Result<(Tensor, Tensor)> {
    let kept = if dim == -1 { None } else { Some(axis(direction, dim)? as i64) };
    let others: Vec<_> = (0..direction.dim()).filter(|&it| Some(it) != kept).collect();
    let values = wide(direction)?;
    let norms = if others.is_empty() {
        values.abs()?
    } else {
        values.vector_norm_with(2.0, others, true, None)?
    };
    Ok((values.mul(size.div(&norms)?)?.to_dtype(direction.dtype())?, norms))
}
