//! `nested.*`.

use aten_native::{NestedLayout, PadSide, Result, Tensor};
use bench::{HEADS, PADDING, Ragged, Reading};

use crate::tensors::{check_parts, input, measure_with, signed};

pub fn run(batch: &Ragged, op: &str) -> Result<Option<Reading>> {
    let (lengths, width) = (signed(&batch.lengths), batch.width as i64);
    if op == "from_padded" {
        let padded = input::<f32>(&batch.padded_shape(), 0)?;
        return measure(|| {
            let layout = NestedLayout::from_lengths(&lengths, &[width])?;
            Tensor::nested_from_padded(&padded, &layout, PadSide::Right)
        })
        .map(Some);
    }
    let count = lengths.len() as i64;
    let buffer = input::<f32>(&[batch.packed_shape().iter().product()], 0)?;
    let sizes = lengths.iter().flat_map(|&length| [length, width]).collect();
    let sizes = Tensor::from_vec::<i64>(sizes, [count, 2])?;
    let nested = Tensor::nested_from_sizes(&buffer, &sizes)?;
    Ok(Some(match op {
        "construct" => measure(|| Tensor::nested_from_sizes(&buffer, &sizes)),
        "unbind" => measure_with(|| nested.unbind(0), |parts| check_parts(&parts)),
        "to_padded" => measure_with(|| nested.to_padded(PADDING), |dense| check_parts(&[dense])),
        "pack" => {
            let parts =
                nested.unbind(0)?.iter().map(Tensor::deep_clone).collect::<Result<Vec<_>>>()?;
            measure(|| Tensor::nested(&parts))
        }
        "heads" => {
            let heads = HEADS as i64;
            let view = nested.view([count, -1, heads, width / heads])?.transpose(1, 2)?;
            measure(|| view.contiguous())
        }
        _ => return Ok(None),
    }?))
}

/// Measures an operation whose result is a nested tensor.
fn measure(op: impl FnMut() -> Result<Tensor>) -> Result<Reading> {
    measure_with(op, |result| check_parts(&result.unbind(0)?))
}
