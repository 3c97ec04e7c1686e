//! `copy.*`, `random.*` and `alloc.*`.

use aten_native::{Result, ScalarType, Tensor};
use bench::{CAT_INPUTS, CAT_SHAPE, CopyCase, Kind, Reading, View};
use c10_core::{bf16, f16};

use crate::tensors::{input, measure, measure_copy_into, signed};

pub fn copy(case: &CopyCase) -> Result<Reading> {
    let base = match case.from {
        Kind::U8 => input::<u8>(case.shape, 0),
        Kind::F16 => input::<f16>(case.shape, 0),
        Kind::BF16 => input::<bf16>(case.shape, 0),
        Kind::F32 => input::<f32>(case.shape, 0),
    }?;
    let src = match case.view {
        View::Whole => base,
        View::Permute(order) => base.permute(signed(order))?,
        View::Step2 => base.slice(1, None, None, 2)?,
        View::Broadcast => base.expand([base.numel()?; 2])?,
    };
    let dtype = match case.to {
        Kind::U8 => ScalarType::Byte,
        Kind::F16 => ScalarType::Half,
        Kind::BF16 => ScalarType::BFloat16,
        Kind::F32 => ScalarType::Float,
    };
    measure_copy_into(&src, dtype)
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
