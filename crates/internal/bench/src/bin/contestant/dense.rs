//! `copy.*`, `random.*` and `alloc.*`.

use aten_native::{Device, Result, Tensor};
use bench::{CAT_INPUTS, CAT_SHAPE, CopyCase, Reading};

use crate::tensors::{input, measure, measure_copy_into};

pub fn copy(case: &CopyCase) -> Result<Reading> {
    measure_copy_into(&case.source(Device::CPU)?, case.to.dtype())
}

pub fn alloc(op: &str) -> Result<Option<Reading>> {
    Ok(Some(match op {
        "contiguous" => {
            let src = input::<f32>(&[4096, 4096], 0)?.transpose(0, 1)?;
            measure(|| src.contiguous())?
        }
        "cat" => {
            let numel: usize = CAT_SHAPE.iter().product();
            let parts = (0..CAT_INPUTS).map(|index| input::<f32>(&CAT_SHAPE, index * numel));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            measure(|| Tensor::cat(&parts, 2))?
        }
        _ => return Ok(None),
    }))
}
