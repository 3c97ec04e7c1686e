//! Rows of a table, by their numbers.

use c10_core::{Result, ScalarType, ensure};

use super::common::{check_float, check_rank, check_sizes, count_to, is_any, sizes_of, wide};
use crate::declare::{BagMode, operators};
use crate::{Tensor, ops};

operators! {
    //! # Embeddings

    "embedding" functional embedding(weight: Tensor, ids: Tensor) -> Tensor {
        let [_, width] = sizes_of(weight, "the weight")?;
        weight.index_select(0, &ids.ravel()?)?.view([ids.sizes()?, &[width]].concat())
    }
    "embedding_bag.padding_idx embedding_bag" functional embedding_bag(
        weight: Tensor, ids: Tensor, offsets: Tensor, _scale_grad_by_freq: bool, mode: BagMode,
        _sparse: bool, id_weights: Option<Tensor>, include_last_offset: bool,
        padding_idx: Option<i64>
    ) -> Tensors {
        let padding = padding_idx
            .map(|it| Ok::<_, crate::Error>(if it < 0 { it + weight.size(0)? } else { it }));
        bags([weight, ids, offsets], mode, id_weights, include_last_offset, padding.transpose()?)
    }
    "_embedding_bag _embedding_bag_forward_only" (
        weight: Tensor, ids: Tensor, offsets: Tensor, _scale_grad_by_freq: bool, mode: BagMode,
        _sparse: bool, id_weights: Option<Tensor>, include_last_offset: bool,
        padding_idx: Option<i64>
    ) -> Tensors {
        bags([weight, ids, offsets], mode, id_weights, include_last_offset, padding_idx)
    }
    "embedding_renorm_" (weight: Tensor, ids: Tensor, max_norm: f64, p: f64) -> Written {
        let ids = ids.ravel()?.checked_indices(weight.size(0)?, true)?;
        let rows = weight.index_select(0, &ids)?.renorm(p, 0, max_norm)?;
        ops::INDEX_COPY_
            .call((weight.as_impl(), 0, ids.as_impl(), rows.as_impl()))
            .map(|()| weight.clone())
    }
    /// A new last dimension of `classes`, with a 1 at each id. -1 means as many as it takes.
    "one_hot" functional one_hot(ids: Tensor, classes: i64) -> Tensor {
        let classes =
            if classes == -1 { ids.amax(..)?.item::<i64>()?.saturating_add(1) } else { classes };
        ids.checked_indices(classes, false)?
            .unsqueeze(-1)?
            .eq(count_to(classes, ids)?)?
            .to_dtype(ScalarType::Long)
    }
}

fn bags(
    [weight, ids, offsets]: [&Tensor; 3],
    mode: BagMode,
    id_weights: Option<&Tensor>,
    has_end: bool,
    padding: Option<i64>,
) -> Result<Vec<Tensor>> {
    check_float(weight).and(check_rank(ids, 1, 1)).and(check_rank(offsets, 1, 1))?;
    let reduce = ["sum", "mean", "amax"][mode as usize];
    let offsets = offsets.checked_indices(ids.numel()? + 1, false)?;
    let is_sorted = !is_any(&offsets.diff()?.lt(0)?)? && !is_any(&offsets.slice(0, 0, 1, 1)?)?;
    ensure!(is_sorted, InvalidArgument, "the offsets must start at 0, and never fall");
    let count = offsets.numel()? - i64::from(has_end);
    let bag_of = count_to(ids.numel()?, ids)?.bucketize_with(&offsets, false, true)?.sub(1)?;
    // Padding, and what lies beyond the last offset, go to one more bag.
    let bag = Tensor::r#where(
        &ids.eq(padding.unwrap_or(-1))?.logical_or(bag_of.lt(0)?)?,
        count,
        &bag_of,
    )?;
    let mut rows = wide(&embedding(weight, ids)?)?;
    if let Some(id_weights) = id_weights {
        check_sizes(id_weights, "the list of weights", ids.sizes()?)?;
        rows = rows.mul(id_weights.unsqueeze(1)?)?;
    }
    let joined = rows
        .new_zeros([count + 1, rows.size(1)?])?
        .index_reduce_with(0, &bag, &rows, reduce, false)?;
    let sizes =
        bag.new_zeros([count + 1])?.index_add(0, &bag, &bag.ones_like()?)?.narrow(0, 0, count)?;
    Ok(vec![
        joined.narrow(0, 0, count)?.to_dtype(weight.dtype())?,
        bag_of,
        sizes.deep_clone()?,
        sizes,
    ])
}
