//! Borders around the last dimensions.

use std::ops::Range;

use c10_core::{Result, bail, ensure, list};

use super::common::{index_of, sizes_with};
use super::planes::picked;
use crate::declare::operators;
use crate::{Scalar, Tensor, ops};

operators! {
    //! # Padding

    /// Adds to the start and the end of the last dimension, then of the one before, and so on.
    /// A negative amount cuts. `mode` is `"constant"`, `"reflect"`, `"replicate"` or `"circular"`.
    "pad" functional pad(x: Tensor, amounts: Ints; mode: Text, value: Option<f64>) -> Tensor {
        match mode {
            "constant" => with_constant(x, amounts, value.unwrap_or(0.0).into()),
            "reflect" => from_inside(x, amounts, Border::Reflect),
            "replicate" => from_inside(x, amounts, Border::Replicate),
            "circular" => from_inside(x, amounts, Border::Circular),
            _ => bail!(InvalidArgument, "there is no padding mode {mode:?}"),
        }
    }
    "constant_pad_nd" (x: Tensor, amounts: Ints, value: Scalar) -> Tensor {
        with_constant(x, amounts, value)
    }
    "reflection_pad1d reflection_pad2d reflection_pad3d" (x: Tensor, amounts: Ints) -> Tensor {
        from_inside(x, amounts, Border::Reflect)
    }
    "replication_pad1d replication_pad2d replication_pad3d" (x: Tensor, amounts: Ints) -> Tensor {
        from_inside(x, amounts, Border::Replicate)
    }
    "_pad_circular" (x: Tensor, amounts: Ints) -> Tensor {
        from_inside(x, amounts, Border::Circular)
    }
}

#[derive(Clone, Copy)]
enum Border {
    Reflect,
    Replicate,
    Circular,
}

/// A dimension that is padded, the amounts, and its new size.
type Step = (i64, [i64; 2], i64);

fn steps(x: &Tensor, amounts: &[i64]) -> Result<Vec<Step>> {
    let (pairs, rest) = amounts.as_chunks();
    let fits = rest.is_empty() && pairs.len() as i64 <= x.dim();
    ensure!(fits, Shape, "{amounts:?} are no pairs of amounts for sizes {:?}", x.sizes()?);
    let step = |(dim, &[before, after]): (i64, &[i64; 2])| match x
        .size(dim)?
        .checked_add(before)
        .and_then(|it| it.checked_add(after))
    {
        Some(size @ 0..) if before > i64::MIN => Ok((dim, [before, after], size)),
        _ => bail!(Shape, "padding sizes {:?} by {amounts:?} leaves no size", x.sizes()?),
    };
    (0..x.dim()).rev().zip(pairs).map(step).collect()
}

fn with_constant(x: &Tensor, amounts: &[i64], value: Scalar) -> Result<Tensor> {
    let (steps, mut sizes) = (steps(x, amounts)?, x.sizes()?.to_vec());
    steps.iter().for_each(|&(dim, _, size)| sizes[dim as usize] = size);
    let layout = c10_core::Strided::with_format(&sizes, x.suggest_memory_format()?)?;
    let result = x.new_full([layout.numel()], value)?.as_strided(sizes, layout.strides(), 0)?;
    let (mut from, mut to) = (x.clone(), result.clone());
    for (dim, [before, _], _) in steps {
        (from, to) =
            (from.slice(dim, (-before).max(0), None, 1)?, to.slice(dim, before.max(0), None, 1)?);
        let shared = from.size(dim)?.min(to.size(dim)?);
        (from, to) = (from.narrow(dim, 0, shared)?, to.narrow(dim, 0, shared)?);
    }
    ops::COPY_.call((to.as_impl(), from.as_impl())).map(|()| result)
}

impl Border {
    fn check(self, own: i64, [before, after]: [i64; 2]) -> Result<()> {
        let most = match self {
            Self::Reflect => own - 1,
            Self::Replicate => i64::MAX,
            Self::Circular => own,
        };
        ensure!(
            own > 0 && before.max(after) <= most,
            Shape,
            "a size of {own} cannot give {before} and {after}"
        );
        Ok(())
    }

    /// Which of `own` elements each of the `results` is.
    fn sources(self, own: i64, [before, after]: [i64; 2], results: Range<i64>) -> Result<Vec<i64>> {
        // What is cut off does not come round again.
        let (first, kept) =
            ((-before).max(0), (own + before.min(0)).saturating_add(after.min(0)).max(1));
        let source = |place: i64| match self {
            Self::Reflect => (own - 1)
                .saturating_sub((own - 1).saturating_sub(place.saturating_abs()).saturating_abs()),
            Self::Replicate => place.clamp(0, own - 1),
            Self::Circular => first.saturating_add(place.saturating_sub(first).rem_euclid(kept)),
        };
        let sources = list::collect(results.map(|index| Ok(source(index.saturating_sub(before)))))?;
        let outside = sources.iter().find(|it| !(0..own).contains(*it));
        ensure!(outside.is_none(), Shape, "a size of {own} cannot give {before} and {after}");
        Ok(sources)
    }
}

fn from_inside(x: &Tensor, amounts: &[i64], border: Border) -> Result<Tensor> {
    let steps = steps(x, amounts)?;
    steps.iter().try_for_each(|&(dim, amounts, _)| border.check(x.size(dim)?, amounts))?;
    let all = |(dim, amounts, size): Step| border.sources(x.size(dim)?, amounts, 0..size);
    let (x, steps) = match &steps[..] {
        [] => return x.deep_clone(),
        [columns, rows, outer @ ..] if x.numel()? > 0 && rows.2.min(columns.2) > 0 => {
            (picked(x, [all(*rows)?, all(*columns)?])?, outer)
        }
        steps => (x.clone(), steps),
    };
    steps.iter().try_fold(x, |x, &step| along(&x, step, border))
}

fn along(x: &Tensor, (dim, [before, after], size): Step, border: Border) -> Result<Tensor> {
    if x.numel()? == 0 {
        return x.new_zeros(sizes_with(x, dim, size)?);
    }
    let own = x.size(dim)?;
    let part =
        |range| x.index_select(dim, &index_of(border.sources(own, [before, after], range)?)?);
    // Along the last dimension, copying the inside is quicker than picking each of its elements.
    if dim + 1 < x.dim() || before.min(after) < 0 || own < 16 {
        return part(0..size);
    }
    Tensor::cat(&[&part(0..before)?, x, &part(before + own..size)?], dim)
}
