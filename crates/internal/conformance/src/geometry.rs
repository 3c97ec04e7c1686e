//! The geometry suite.

use aten_geometry::overlap::{self, Overlap};
use aten_geometry::{MemoryFormat, Strided, can_use_32bit_index_math, layout};
use serde_json::{Value, json};

use crate::step::{FORMATS, Outcome, Step, name_in};

pub fn run(step: Step) -> Outcome {
    Ok(match step.op() {
        "layout" => {
            let view = strided(step)?;
            let (sizes, strides) = (view.sizes(), view.strides());
            let is_contiguous = |format| layout::is_contiguous(sizes, strides, format);
            json!({
                "numel": view.numel(),
                "contiguous": is_contiguous(MemoryFormat::Contiguous)?,
                "channels_last": is_contiguous(MemoryFormat::ChannelsLast)?,
                "channels_last_3d": is_contiguous(MemoryFormat::ChannelsLast3d)?,
                "dense": layout::is_non_overlapping_and_dense(sizes, strides)?,
                "suggested": name_in(&FORMATS, layout::suggest_memory_format(sizes, strides)?),
                "internal_overlap": match overlap::has_internal_overlap(&view) {
                    Overlap::No => "no",
                    Overlap::Yes => "yes",
                    Overlap::TooHard => "too_hard",
                },
            })
        }
        "self_overlap" => json!({"overlap": exact(overlap::overlaps_itself(&strided(step)?))}),
        "share_element" => {
            let (a, b) = (strided(step.get("a")?)?, strided(step.get("b")?)?);
            json!({"shared": exact(overlap::share_memory(&a, 1, &b, 1))})
        }
        "index32" => json!({"fits": can_use_32bit_index_math(&strided(step)?, step.int("limit")?)}),
        "storage_length" => json!({"length": strided(step)?.storage_length()?}),
        _ => step.unknown()?,
    })
}

fn strided(step: Step) -> Outcome<Strided> {
    let offset = step.get::<Option<i64>>("offset")?.unwrap_or(0);
    Ok(Strided::new(&step.ints("sizes")?, &step.ints("strides")?, offset)?)
}

/// Giving up matches neither recorded answer.
fn exact(answer: Overlap) -> Value {
    if answer == Overlap::TooHard { json!("too_hard") } else { json!(answer == Overlap::Yes) }
}
