//! Losses.

use c10_core::{Result, ScalarType, ensure};

use super::activations::logsigmoid;
use super::common::{
    along, check_float, check_least_rank, check_sizes, floating, refuse_any, wide,
};
use crate::Tensor;
use crate::declare::{Reduction, operators};
use crate::execute::{Input, real_dtype};

operators! {
    //! # Losses

    /// The squared difference.
    "mse_loss" functional mse_loss(x: Tensor, target: Tensor; reduction: Reduction) -> Tensor {
        of_distance(x, target, reduction, |it| it.square())
    }
    /// The absolute difference.
    "l1_loss" functional l1_loss(x: Tensor, target: Tensor; reduction: Reduction) -> Tensor {
        of_distance(x, target, reduction, Ok)
    }
    /// `l1_loss` less `beta / 2`, which below `beta` is a parabola.
    "smooth_l1_loss" functional smooth_l1_loss(
        x: Tensor, target: Tensor; reduction: Reduction, beta: f64
    ) -> Tensor {
        ensure!(beta >= 0.0, InvalidArgument, "`beta` is negative");
        of_distance(x, target, reduction, |it| smoothed(&it, beta))
    }
    /// `delta` times `smooth_l1_loss`.
    "huber_loss"
    functional huber_loss(x: Tensor, target: Tensor; reduction: Reduction, delta: f64) -> Tensor {
        ensure!(delta > 0.0, InvalidArgument, "`delta` is not positive");
        of_distance(x, target, reduction, |it| smoothed(&it, delta)?.mul(delta))
    }
    /// The cross entropy of probabilities of yes or no.
    "binary_cross_entropy" functional binary_cross_entropy(
        x: Tensor, target: Tensor; weight: Option<Tensor>, reduction: Reduction
    ) -> Tensor {
        check_float(x).and(check_sizes(target, "the target", x.sizes()?))?;
        refuse_any(&x.lt(0)?.logical_or(x.gt(1)?)?, "a probability is outside 0..=1")?;
        let (yes, no) =
            (wide(x)?.log()?.clamp_min(-100)?, wide(x)?.neg()?.log1p()?.clamp_min(-100)?);
        let losses = wide(target)?.sub(1)?.mul(no)?.sub(yes.mul(target)?)?;
        reduced(weighted(losses, weight)?, reduction, x.dtype())
    }
    /// `binary_cross_entropy` of the sigmoid, with a further weight on each yes.
    "binary_cross_entropy_with_logits" functional binary_cross_entropy_with_logits(
        x: Tensor, target: Tensor; weight: Option<Tensor>, pos_weight: Option<Tensor>,
        reduction: Reduction
    ) -> Tensor {
        check_float(x).and(check_sizes(target, "the target", x.sizes()?))?;
        let factor = pos_weight.map(|it| wide(it)?.sub(1)?.mul(target)?.add(1)).transpose()?;
        let losses = wide(target)?
            .rsub(1)?
            .mul(x)?
            .sub(weighted(logsigmoid(&wide(x)?)?, factor.as_ref())?)?;
        reduced(weighted(losses, weight)?, reduction, target.dtype())
    }
    /// The negative of the value of each target's class. Classes are dimension 1, or the only one.
    "nll_loss_nd nll_loss nll_loss2d" functional nll_loss(
        x: Tensor, target: Tensor; weight: Option<Tensor>, reduction: Reduction, ignore_index: i64
    ) -> Tensor {
        check_float(x)?;
        of_classes(&wide(x)?, target, weight, (reduction, ignore_index), 0.0)?.to_dtype(x.dtype())
    }
    /// `nll_loss` of `log_softmax`. The target is classes, or their probabilities.
    "cross_entropy_loss" functional cross_entropy(
        x: Tensor, target: Tensor; weight: Option<Tensor>, reduction: Reduction, ignore_index: i64,
        label_smoothing: f64
    ) -> Tensor {
        check_float(x).and(check_least_rank(x, 1))?;
        ensure!(label_smoothing <= 1.0, InvalidArgument, "`label_smoothing` is above 1");
        let (dim, smoothing) = (i64::from(x.dim() > 1), label_smoothing.max(0.0));
        let logs = wide(x)?.log_softmax(dim)?;
        if x.sizes()? != target.sizes()? {
            return of_classes(&logs, target, weight, (reduction, ignore_index), smoothing)?
                .to_dtype(x.dtype());
        }
        let shares = wide(target)?.mul(1.0 - smoothing)?.add(smoothing / x.size(dim)? as f64)?;
        reduced(by_class(&logs, weight)?.mul(shares)?.sum(dim)?.neg()?, reduction, x.dtype())
    }
}

fn reduced(losses: Tensor, reduction: Reduction, dtype: ScalarType) -> Result<Tensor> {
    match reduction {
        Reduction::None => Ok(losses),
        Reduction::Mean => losses.mean(..),
        Reduction::Sum => losses.sum(..),
    }?
    .to_dtype(dtype)
}

fn weighted(losses: Tensor, weight: Option<&Tensor>) -> Result<Tensor> {
    weight.map_or(Ok(losses.clone()), |weight| losses.mul(weight))
}

fn of_distance(
    x: &Tensor,
    target: &Tensor,
    reduction: Reduction,
    loss: impl Fn(Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let dtype = real_dtype(floating(Input::promote(&[x.into(), target.into()])?));
    reduced(loss(wide(x)?.sub(wide(target)?)?.abs()?)?, reduction, dtype)
}

fn smoothed(distance: &Tensor, beta: f64) -> Result<Tensor> {
    Tensor::r#where(
        &distance.lt(beta)?,
        distance.square()?.mul(0.5 / beta)?,
        distance.sub(beta / 2.0)?,
    )
}

fn by_class(x: &Tensor, weight: Option<&Tensor>) -> Result<Tensor> {
    let Some(weight) = weight else { return Ok(x.clone()) };
    let dim = usize::from(x.dim() > 1);
    check_sizes(weight, "the weight", &[x.size(dim as i64)?])?;
    x.mul(along(weight, dim, x.dim() as usize)?)
}

fn of_classes(
    logs: &Tensor,
    target: &Tensor,
    weight: Option<&Tensor>,
    (reduction, ignored): (Reduction, i64),
    smoothing: f64,
) -> Result<Tensor> {
    let dim = i64::from(logs.dim() > 1);
    let (mut sizes, classes) = (logs.sizes()?.to_vec(), logs.size(dim)?);
    sizes.remove(dim as usize);
    let target = if logs.dim() == 1 { target.reshape([])? } else { target.clone() };
    check_sizes(&target, "the target", &sizes)?;
    ensure!(
        target.dtype().is_integral(),
        Dtype,
        "classes must be integers, not {}",
        target.dtype()
    );
    let (target, logs) = (target.to_dtype(ScalarType::Long)?, by_class(logs, weight)?);
    let (is_ignored, dtype) = (target.eq(ignored)?, logs.dtype());
    let target = target.masked_fill(&is_ignored, 0)?;
    let mut losses = logs.gather(dim, &target.unsqueeze(dim)?)?.squeeze(dim)?.neg()?;
    if smoothing > 0.0 {
        losses =
            losses.mul(1.0 - smoothing)?.sub_with(logs.sum(dim)?, smoothing / classes as f64)?;
    }
    let losses = losses.masked_fill(&is_ignored, 0)?;
    if reduction != Reduction::Mean {
        return reduced(losses, reduction, dtype);
    }
    let weights = weight.map_or(losses.ones_like(), |weight| wide(&weight.take(&target)?))?;
    losses.sum(..)?.div(weights.masked_fill(&is_ignored, 0)?.sum(..)?)
}
