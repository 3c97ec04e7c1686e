//! Computes at load what does not depend on the inputs.

use std::collections::HashMap;

use aten_native::{Device, Result, ScalarType, Tensor};

use super::{Metas, sweep};
use crate::graph::{Aliases, Argument, Datum, Frame, Graph, Item, Node};

/// How much larger than their operands all folded results may be, in bytes.
const GROWTH: i64 = 64 << 20;

fn bytes(tensor: &Tensor) -> i64 {
    let logical = tensor.numel().unwrap_or(0).saturating_mul(tensor.dtype().item_size() as i64);
    logical.min(tensor.storage().map_or(0, |it| it.nbytes() as i64))
}

pub(super) fn fold(graph: &mut Graph, metas: &Metas, aliases: &Aliases) {
    let mut room = GROWTH;
    sweep(graph, HashMap::new(), |node| {
        if node.base_name() == "scaled_dot_product_attention" {
            _ = drop_plain_mask(node);
        }
        if node.reads().next().is_some()
            || !node.is_pure()
            || node.outputs.iter().any(|&it| aliases.is_written(it))
        {
            return None;
        }
        let recorded = |&slot: &usize| match &metas[slot] {
            Some(meta) => meta
                .sizes
                .iter()
                .try_fold(meta.dtype.item_size() as i64, |bytes, &size| bytes.checked_mul(size?)),
            None => Some(0),
        };
        let made =
            node.outputs.iter().try_fold(0i64, |sum, slot| sum.checked_add(recorded(slot)?))?;
        let taken: i64 = node
            .items()
            .map(|it| if let Item::Known(Datum::Tensor(it)) = it { bytes(it) } else { 0 })
            .sum();
        let is_view = matches!(node.base_name(), "expand" | "expand_as" | "broadcast_to");
        room = Some(room - if is_view { 0 } else { made.saturating_sub(taken).max(0) })
            .filter(|&it| it >= 0)?;
        // One that fails stays, and fails in each run.
        let results = Frame::evaluate(node).ok()?;
        results.iter().filter_map(|it| it.tensor().ok()).try_for_each(check_is_sound).ok()?;
        Some(results.into_iter().map(Item::Known).collect())
    });
}

/// A GPU reports a bad index only when a value is read.
fn check_is_sound(tensor: &Tensor) -> Result<()> {
    if tensor.device().is_cuda() && tensor.numel()? > 0 {
        tensor.as_strided([1], [1], None)?.to_device(Device::CPU)?;
    }
    Ok(())
}

/// Many models spell out a mask that hides nothing, or just the future.
fn drop_plain_mask(node: &mut Node) -> Result<()> {
    let Some(Datum::Tensor(mask)) = node.arguments[3].known() else { return Ok(()) };
    if mask.numel()? > GROWTH {
        return Ok(());
    }
    let (is_seen, is_hidden) = match mask.dtype() {
        ScalarType::Bool => (mask.clone(), mask.logical_not()?),
        _ => (mask.eq(0)?, mask.isneginf()?),
    };
    let holds = |truths: Tensor| truths.all(..)?.item::<bool>();
    if !holds(is_seen.clone())? {
        let is_square = mask.size(-2)? == mask.size(-1)?;
        let is_past = is_seen.new_ones([mask.size(-2)?, mask.size(-1)?])?.tril()?;
        if !(is_square && holds(Tensor::r#where(&is_past, is_seen, is_hidden)?)?) {
            return Ok(());
        }
        node.arguments[5] = Argument::Item(Item::Known(Datum::Number(true.into())));
    }
    node.arguments[3] = Argument::Item(Item::NONE);
    Ok(())
}
