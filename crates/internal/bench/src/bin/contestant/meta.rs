//! `meta.*`.

use std::hint::black_box;

use aten_native::{Device, Result, ScalarType, Tensor};
use bench::{Reading, time};
use c10_core::dispatch::Operator;
use c10_core::{DispatchKey, TensorImpl};

use crate::tensors::{check_layouts, check_parts, input, measure, measure_copy_into, measure_with};

static IDENTITY: Operator<(&TensorImpl,), TensorImpl> = Operator::new("bench::identity");

pub fn run(op: &str) -> Result<Option<Reading>> {
    let mut x = input::<f32>(&[4, 6, 8], 0)?;
    let x4 = input::<f32>(&[2, 4, 6, 8], 0)?;
    let thin = input::<f32>(&[4, 1, 8], 0)?;
    let tiny = input::<f32>(&[4, 4], 0)?.transpose(0, 1)?;
    Ok(Some(match op {
        "empty" => measure_with(
            || Tensor::empty(black_box([2, 3]), ScalarType::Float, Device::CPU),
            |result| Ok(check_layouts(&[result])?.0),
        ),
        "transpose" => measure(|| black_box(&x).transpose(0, 2)),
        "narrow" => measure(|| black_box(&x).narrow(1, 1, 4)),
        "select" => measure(|| black_box(&x).select(1, 2)),
        "permute" => measure(|| black_box(&x4).permute([0, 2, 3, 1])),
        "view" => measure(|| black_box(&x).view([24, 8])),
        "unsqueeze" => measure(|| black_box(&x).unsqueeze(1)),
        "expand" => measure(|| black_box(&thin).expand([4, 6, 8])),
        "detach" => measure(|| black_box(&x).detach()),
        "chain" => measure(|| {
            let view = black_box(&x4).view([8, 6, 8])?.transpose(0, 1)?;
            view.narrow(1, 2, 4)?.select(2, 3)?.unsqueeze(0)
        }),
        "resize_pair" => {
            resize_pair(&mut x)?;
            let check = Some(check_layouts(std::slice::from_ref(&x))?.0);
            let ns = time(|| resize_pair(black_box(&mut x)).expect("the first call succeeded"));
            Ok(Reading { ns, check })
        }
        "dispatch" => {
            IDENTITY.register(DispatchKey::CPU, |_, (x,)| Ok(x.clone()))?;
            IDENTITY.register_fallthrough(DispatchKey::Autograd)?;
            let call = || IDENTITY.call((black_box(&x).as_impl(),));
            measure_with(call, |result| check_parts(&[result.try_into()?]))
        }
        "add_16" => {
            let (a, b) = (input::<f32>(&[16], 0)?, input::<f32>(&[16], 16)?);
            measure(|| black_box(&a).add(black_box(&b)))
        }
        "copy_4x4" => measure_copy_into(&tiny, ScalarType::Float),
        "contiguous_4x4" => measure(|| black_box(&tiny).contiguous()),
        _ => return Ok(None),
    }?))
}

fn resize_pair(x: &mut Tensor) -> Result<()> {
    x.resize_([2, 3])?;
    x.resize_([4, 6, 8])?;
    Ok(())
}
