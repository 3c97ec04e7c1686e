//! Inputs, checks and timing for tensors.

use std::hint::black_box;

use aten_native::{Device, Result, ScalarType, Tensor};
use bench::{Check, Reading, time};
use c10_core::{Element, bf16, f16};

/// The numbers as the sizes, strides or dimensions of a tensor.
pub fn signed(numbers: &[usize]) -> Vec<i64> {
    numbers.iter().map(|&number| number as i64).collect()
}

/// An input, in memory from the library's allocator.
pub fn input<T: Element + bench::Element>(shape: &[usize], start: usize) -> Result<Tensor> {
    Tensor::from_slice(&bench::input::<T>(shape, start), signed(shape))
}

pub fn check_layouts(parts: &[Tensor]) -> Result<Check> {
    let mut check = Check::default();
    for part in parts {
        let sizes: Vec<_> = part.sizes()?.iter().map(|&size| size as usize).collect();
        check.layout(&sizes, part.strides()?.iter().map(|&stride| stride as usize));
    }
    Ok(check)
}

pub fn check_parts(parts: &[Tensor]) -> Result<u64> {
    fn fold<T: Element + bench::Element>(check: &mut Check, part: &Tensor) -> Result<()> {
        part.to_vec::<T>()?.into_iter().for_each(|value| check.word(value.bits()));
        Ok(())
    }
    let mut check = check_layouts(parts)?;
    for part in parts {
        match part.dtype() {
            ScalarType::Byte => fold::<u8>(&mut check, part),
            ScalarType::Half => fold::<f16>(&mut check, part),
            ScalarType::BFloat16 => fold::<bf16>(&mut check, part),
            _ => fold::<f32>(&mut check, part),
        }?;
    }
    Ok(check.0)
}

/// Checks the result of one untimed call of `op`, then times it.
pub fn measure_with<R>(
    mut op: impl FnMut() -> Result<R>,
    check: impl FnOnce(R) -> Result<u64>,
) -> Result<Reading> {
    let check = Some(check(op()?)?);
    Ok(Reading { ns: time(|| op().expect("the first call succeeded")), check })
}

/// Measures an operation whose result is a dense tensor.
pub fn measure(op: impl FnMut() -> Result<Tensor>) -> Result<Reading> {
    measure_with(op, |result| check_parts(&[result]))
}

pub fn measure_copy_into(src: &Tensor, dtype: ScalarType) -> Result<Reading> {
    let dst = Tensor::zeros(src.sizes()?, dtype, Device::CPU)?;
    measure_with(
        || black_box(&dst).copy_(black_box(src)),
        |_| check_parts(std::slice::from_ref(&dst)),
    )
}
