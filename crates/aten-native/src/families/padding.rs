//! Borders around the last dimensions.

use c10_core::{Result, bail, ensure, list};

use super::common::sizes_with;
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

/// For each dimension that is padded: which it is, the amounts, and its new size.
fn steps(x: &Tensor, amounts: &[i64]) -> Result<Vec<(i64, [i64; 2], i64)>> {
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

fn from_inside(x: &Tensor, amounts: &[i64], border: Border) -> Result<Tensor> {
    let pad = |x: Tensor, (dim, [before, after], size): (i64, [i64; 2], i64)| {
        let own = x.size(dim)?;
        let most = match border {
            Border::Reflect => own - 1,
            Border::Replicate => i64::MAX,
            Border::Circular => own,
        };
        ensure!(
            own > 0 && before.max(after) <= most,
            Shape,
            "a size of {own} cannot give {before} and {after}"
        );
        if x.numel()? == 0 {
            return x.new_zeros(sizes_with(&x, dim, size)?);
        }
        // What is cut off does not come round again.
        let (first, kept) =
            ((-before).max(0), (own + before.min(0)).saturating_add(after.min(0)).max(1));
        let source = |place: i64| match border {
            Border::Reflect => (own - 1)
                .saturating_sub((own - 1).saturating_sub(place.saturating_abs()).saturating_abs()),
            Border::Replicate => place.clamp(0, own - 1),
            Border::Circular => first.saturating_add(place.saturating_sub(first).rem_euclid(kept)),
        };
        let picked = |range: std::ops::Range<i64>| {
            let sources =
                list::collect(range.map(|index| Ok(source(index.saturating_sub(before)))))?;
            let count = sources.len() as i64;
            x.index_select(dim, &Tensor::from_vec(sources, [count])?)
        };
        // Along the last dimension, copying the inside is quicker than picking each of its elements.
        if dim + 1 < x.dim() || before.min(after) < 0 || own < 16 {
            return picked(0..size);
        }
        Tensor::cat(&[&picked(0..before)?, &x, &picked(before + own..size)?], dim)
    };
    if amounts.is_empty() {
        x.deep_clone()
    } else {
        steps(x, amounts)?.into_iter().try_fold(x.clone(), pad)
    }
}
