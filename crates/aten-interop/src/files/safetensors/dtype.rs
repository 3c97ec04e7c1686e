//! The dtypes that we share with safetensors.

use c10_core::{Result, ScalarType, bail};
use safetensors::Dtype;

const SHARED: [(Dtype, ScalarType); 20] = [
    (Dtype::BOOL, ScalarType::Bool),
    (Dtype::U8, ScalarType::Byte),
    (Dtype::I8, ScalarType::Char),
    (Dtype::I16, ScalarType::Short),
    (Dtype::I32, ScalarType::Int),
    (Dtype::I64, ScalarType::Long),
    (Dtype::U16, ScalarType::UInt16),
    (Dtype::U32, ScalarType::UInt32),
    (Dtype::U64, ScalarType::UInt64),
    (Dtype::F16, ScalarType::Half),
    (Dtype::BF16, ScalarType::BFloat16),
    (Dtype::F32, ScalarType::Float),
    (Dtype::F64, ScalarType::Double),
    (Dtype::C64, ScalarType::ComplexFloat),
    (Dtype::F8_E4M3, ScalarType::Float8_e4m3fn),
    (Dtype::F8_E5M2, ScalarType::Float8_e5m2),
    (Dtype::F8_E4M3FNUZ, ScalarType::Float8_e4m3fnuz),
    (Dtype::F8_E5M2FNUZ, ScalarType::Float8_e5m2fnuz),
    (Dtype::F8_E8M0, ScalarType::Float8_e8m0fnu),
    (Dtype::F4, ScalarType::Float4_e2m1fn_x2),
];

/// Our dtype and sizes for theirs. They count 4-bit floats singly along the last dimension, and
/// we in pairs.
pub fn to_ours(dtype: Dtype, shape: &[i64]) -> Option<(ScalarType, Vec<i64>)> {
    let &(_, ours) = SHARED.iter().find(|&&(theirs, _)| theirs == dtype)?;
    let mut sizes = shape.to_vec();
    if dtype == Dtype::F4 {
        *sizes.last_mut().filter(|last| **last % 2 == 0)? /= 2;
    }
    Some((ours, sizes))
}

pub fn to_theirs(dtype: ScalarType, sizes: &[i64]) -> Result<(Dtype, Vec<usize>)> {
    let Some(&(theirs, _)) = SHARED.iter().find(|&&(_, ours)| ours == dtype) else {
        bail!(Dtype, "safetensors has no dtype {dtype}; cast it, or save it as .pt");
    };
    let mut shape = shape(sizes);
    if theirs == Dtype::F4 {
        let Some(last) = shape.last_mut() else {
            bail!(Dtype, "safetensors has no scalar of {dtype}; give it a dimension");
        };
        *last *= 2;
    }
    Ok((theirs, shape))
}

pub fn shape(sizes: &[i64]) -> Vec<usize> {
    sizes.iter().map(|&size| size as usize).collect()
}
