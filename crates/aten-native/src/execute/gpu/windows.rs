//! Pooling, resizing, and convolutions with small groups.

use aten_geometry::resample::Taps;
use aten_geometry::window::Window;
use c10_core::{Result, ScalarType};
use thc_cuda::compute::{self, Planes};

use super::{Staged, float_dtype, groups_of, kernel_dtype, numel};
use crate::Tensor;
use crate::execute::lane_of;
use crate::execute::source::Arrangement::Dense;

/// These kernels count in 32 bits.
fn is_countable(count: u64) -> bool {
    count <= i32::MAX as u64
}

/// The planes of `x`, which has `inputs` channels last, and the elements of a result with `channels`.
fn planes(
    x: &Tensor,
    window: Window,
    [inputs, channels]: [usize; 2],
) -> Result<Option<(Planes, u64)>> {
    let Some(outer) = groups_of(x, window.inputs().saturating_mul(inputs))? else {
        return Ok(None);
    };
    let count = outer.saturating_mul(window.outputs() as u64).saturating_mul(channels as u64);
    let planes = Planes { outer: outer as usize, window, channels };
    Ok((is_countable(count) && is_countable(numel(x)? as u64)).then_some((planes, count)))
}

/// The largest in each window of `x`, whose row-major elements are `[outer, plane, channels]`. If it
/// `gives_places`, where in its plane that is.
pub(crate) fn largest(
    x: &Tensor,
    (window, channels): (Window, usize),
    sizes: &[i64],
    gives_places: bool,
) -> Result<Option<Tensor>> {
    let (Some((planes, count)), Some(dtype)) =
        (planes(x, window, [channels; 2])?, kernel_dtype(x.dtype()))
    else {
        return Ok(None);
    };
    let [made, wanted] = if gives_places { [ScalarType::Long; 2] } else { [dtype, x.dtype()] };
    // SAFETY: `x` is just those planes, and each window gives one element.
    unsafe {
        Staged::new(&[Dense.of(x, dtype)])?.produce(
            (sizes, wanted),
            (count, made),
            |ends, _, stream| planes.largest(gives_places, ends, stream),
        )
    }
}

/// The convolution of such an `x` by `[taps, inputs, groups × outputs]`, with no products of matrices.
pub(crate) fn convolve(
    [x, weights]: [&Tensor; 2],
    bias: Option<&Tensor>,
    (window, [groups, inputs, outputs]): (Window, [usize; 3]),
    sizes: &[i64],
) -> Result<Option<Tensor>> {
    let channels = [inputs, outputs].map(|it| it.saturating_mul(groups));
    let (Some((planes, count)), Some(dtype)) =
        (planes(x, window, channels)?, float_dtype(x.dtype()))
    else {
        return Ok(None);
    };
    let fits = groups_of(weights, inputs.saturating_mul(channels[1]))?
        == Some(window.taps() as u64)
        && is_countable(numel(weights)? as u64)
        && bias.map(numel).transpose()?.is_none_or(|it| it as usize == channels[1]);
    if !fits {
        return Ok(None);
    }
    let staged = Staged::new(&[Some(x), Some(weights), bias].map(|it| Dense.of(it, dtype)))?;
    // SAFETY: the operands have just the elements that the planes need, and each window gives one.
    unsafe {
        staged.produce((sizes, x.dtype()), (count, dtype), |[dst, src], sources, stream| {
            planes.convolve(
                [inputs, outputs],
                [dst, src, sources[1].unwrap_or(src)],
                sources[2],
                stream,
            )
        })
    }
}

/// Weighted sums, as lanes, along the middle of `x`, whose row-major elements are `[outer, size, inner]`.
pub(crate) fn weighted(
    x: &Tensor,
    [size, inner]: [usize; 2],
    taps: &Taps,
    sizes: &[i64],
) -> Result<Option<Tensor>> {
    let (Some(outer), Some(dtype)) =
        (groups_of(x, size.saturating_mul(inner))?, float_dtype(x.dtype()))
    else {
        return Ok(None);
    };
    let (count, lane) =
        ((outer * inner as u64).saturating_mul(taps.outputs() as u64), lane_of(dtype)?);
    if !is_countable(count.max(numel(x)? as u64))
        || taps.as_flattened().iter().any(|it| it.0 >= size)
    {
        return Ok(None);
    }
    // SAFETY: `x` is just those lines, each tap is inside one, and each list of taps gives a lane.
    unsafe {
        Staged::new(&[Dense.of(x, dtype)])?.produce(
            (sizes, lane),
            (count, lane),
            |ends, _, stream| compute::weighted(taps, [outer as usize, size, inner], ends, stream),
        )
    }
}
