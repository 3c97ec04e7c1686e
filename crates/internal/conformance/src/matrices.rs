//! Nested layouts, to and from lists of rows.

use aten_nested::NestedLayout;
use serde_json::{Value, json};

use crate::step::{Outcome, Step};

/// The layout that a step's `sizes`, `strides` and `offsets` describe.
pub fn nested_layout(step: Step) -> Outcome<NestedLayout> {
    let (sizes, strides): (Vec<Vec<i64>>, Vec<Vec<i64>>) =
        (step.get("sizes")?, step.get("strides")?);
    let rank = sizes.first().map_or(0, Vec::len);
    Ok(NestedLayout::new(rank, sizes.concat(), strides.concat(), step.ints("offsets")?)?)
}

/// The three matrices, under names that start with `prefix`, and `opt_sizes`.
pub fn describe(layout: &NestedLayout, prefix: &str) -> Outcome<Value> {
    let components = layout.components().collect::<Result<Vec<_>, _>>()?;
    let opt_sizes = (0..layout.rank() as i64).map(|dim| layout.opt_size(dim));
    Ok(json!({
        format!("{prefix}sizes"): components.iter().map(|part| part.sizes()).collect::<Vec<_>>(),
        format!("{prefix}strides"): components.iter().map(|part| part.strides()).collect::<Vec<_>>(),
        format!("{prefix}offsets"): layout.offsets(),
        "opt_sizes": opt_sizes.collect::<Result<Vec<_>, _>>()?,
    }))
}
