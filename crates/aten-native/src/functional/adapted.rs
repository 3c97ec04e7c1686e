//! The functions whose arguments in `torch.nn.functional` are not those of their operators.

use c10_core::{Result, bail, ensure};

use crate::declare::BagMode;
use crate::families::{embeddings, norms, pooling, resizing};
use crate::{Ints, Tensor};

const MOMENTUM: f64 = 0.1;
const EPS: f64 = 1e-5;

/// Normalises each channel by its running mean and variance, with an `eps` of 1e-5.
///
/// # Errors
/// `x` is no batch of floats, or a list has not one value for each channel.
pub fn batch_norm(
    x: &Tensor,
    mean: &Tensor,
    var: &Tensor,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
) -> Result<Tensor> {
    batch_norm_with(x, Some(mean), Some(var), weight, bias, false, MOMENTUM, EPS)
}

/// In `training` it uses the batch's own mean and variance, and moves the running ones toward them.
///
/// # Errors
/// As [`batch_norm`]; or it is not training, and lacks a running value.
#[allow(clippy::too_many_arguments, reason = "PyTorch's")]
pub fn batch_norm_with(
    x: &Tensor,
    mean: Option<&Tensor>,
    var: Option<&Tensor>,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    training: bool,
    momentum: f64,
    eps: f64,
) -> Result<Tensor> {
    norms::batch_norm(x, weight, bias, mean, var, training, momentum, eps, false)
}

/// Normalises each channel of each image, with an `eps` of 1e-5.
///
/// # Errors
/// `x` is no batch of floats.
pub fn instance_norm(x: &Tensor) -> Result<Tensor> {
    instance_norm_with(x, None, None, None, None, true, MOMENTUM, EPS)
}

/// It moves the running mean and variance toward the images'. Without `use_input_stats` it is
/// [`batch_norm`].
///
/// # Errors
/// As [`batch_norm_with`].
#[allow(clippy::too_many_arguments, reason = "PyTorch's")]
pub fn instance_norm_with(
    x: &Tensor,
    mean: Option<&Tensor>,
    var: Option<&Tensor>,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    use_input_stats: bool,
    momentum: f64,
    eps: f64,
) -> Result<Tensor> {
    norms::instance_norm(x, weight, bias, mean, var, use_input_stats, momentum, eps, false)
}

/// The row of `weight` for each of `ids`.
///
/// # Errors
/// An id is no integer or is out of range, or `weight` is no matrix.
pub fn embedding(ids: &Tensor, weight: &Tensor) -> Result<Tensor> {
    embeddings::embedding(weight, ids)
}

/// Joins the rows of `weight` for each bag of `ids`, which starts at its one of `offsets`.
///
/// # Errors
/// As [`embedding`]; or the offsets do not rise from 0.
pub fn embedding_bag(
    ids: &Tensor,
    weight: &Tensor,
    offsets: &Tensor,
    mode: BagMode,
) -> Result<Tensor> {
    embedding_bag_with(ids, weight, offsets, mode, None, false, None)
}

/// [`embedding_bag`] with a factor for each id, an offset that ends the last bag, or an id to leave out.
///
/// # Errors
/// As [`embedding_bag`].
pub fn embedding_bag_with(
    ids: &Tensor,
    weight: &Tensor,
    offsets: &Tensor,
    mode: BagMode,
    per_sample_weights: Option<&Tensor>,
    include_last_offset: bool,
    padding_idx: Option<i64>,
) -> Result<Tensor> {
    let results = embeddings::embedding_bag(
        weight,
        ids,
        offsets,
        false,
        mode,
        false,
        per_sample_weights,
        include_last_offset,
        padding_idx,
    );
    results?
        .into_iter()
        .next()
        .map_or_else(|| bail!(InvalidArgument, "a mode returned no tensor"), Ok)
}

/// Resizes the dimensions after the batch and the channels to `sizes`. Bytes stay bytes.
///
/// `mode` is `"nearest"`, `"nearest-exact"`, `"linear"`, `"bilinear"`, `"trilinear"`, `"bicubic"` or
/// `"area"`.
///
/// # Errors
/// The mode is unknown or is for another rank, or a size is not positive.
#[doc(alias("upsample", "resize"))]
pub fn interpolate(x: &Tensor, sizes: impl Ints, mode: &str) -> Result<Tensor> {
    interpolate_with(x, Some(sizes.as_ints()), None, mode, false, false)
}

/// [`interpolate`] to `sizes` or by `factors`. `antialias` is for `"bilinear"` and `"bicubic"`.
///
/// # Errors
/// As [`interpolate`]; or an option does not go with the mode.
pub fn interpolate_with(
    x: &Tensor,
    sizes: Option<&[i64]>,
    factors: Option<&[f64]>,
    mode: &str,
    align_corners: bool,
    antialias: bool,
) -> Result<Tensor> {
    fn each<T: Copy>(values: &[T], count: usize) -> Vec<T> {
        if let [one] = *values { vec![one; count] } else { values.to_vec() }
    }
    let resize = || {
        let rank = (x.dim() as usize).saturating_sub(2);
        let (sizes, factors) = (sizes.map(|it| each(it, rank)), factors.map(|it| each(it, rank)));
        let (sizes, factors) = (sizes.as_deref(), factors.as_deref());
        let is_blocky = matches!(mode, "nearest" | "nearest-exact" | "area");
        ensure!(
            !(is_blocky && align_corners),
            InvalidArgument,
            "the mode {mode:?} aligns no corners"
        );
        match (mode, rank, antialias) {
            ("nearest", 1..=3, false) => resizing::upsample_nearest(x, sizes, factors),
            ("nearest-exact", 1..=3, false) => resizing::upsample_nearest_exact(x, sizes, factors),
            ("linear", 1, false) | ("bilinear", 2, false) | ("trilinear", 3, false) => {
                resizing::upsample_linear(x, sizes, align_corners, factors)
            }
            ("bilinear", 2, true) => resizing::upsample_linear_aa(x, sizes, align_corners, factors),
            ("bicubic", 2, false) => resizing::upsample_bicubic(x, sizes, align_corners, factors),
            ("bicubic", 2, true) => resizing::upsample_bicubic_aa(x, sizes, align_corners, factors),
            ("area", 1..=3, false) => {
                let sizes = resizing::new_sizes(x, sizes, factors)?;
                [
                    pooling::adaptive_avg_pool1d,
                    pooling::adaptive_avg_pool2d,
                    pooling::adaptive_avg_pool3d,
                ][rank - 1](x, sizes)
            }
            _ => {
                let smoothly = if antialias { " with antialiasing" } else { "" };
                bail!(
                    InvalidArgument,
                    "there is no mode {mode:?}{smoothly} for a tensor of rank {}",
                    x.dim()
                )
            }
        }
    };
    resize().map_err(|error| error.in_operation("interpolate"))
}
