//! Turning a number into one element of a dtype.

use aten_cpu::copy::FillValue;
use c10_core::{Element, Result, Scalar, ScalarType, bf16, ensure, f16};

/// `value` as an element of `dtype`. A number that overflows is refused.
pub(crate) fn exact_element(value: Scalar, dtype: ScalarType) -> Result<FillValue> {
    ensure!(fits(value, dtype), Overflow, "{value} does not fit {dtype}");
    FillValue::new(value, dtype)
}

/// `value` as a `T`, as by [`exact_element`].
pub(crate) fn convert<T: Element>(value: Scalar) -> Result<T> {
    let element = exact_element(value, T::DTYPE)?;
    // SAFETY: the bytes start with one element of `T::DTYPE`, and a cast to `bool` gives 0 or 1.
    Ok(unsafe { element.bytes().as_ptr().cast::<T>().read_unaligned() })
}

/// Like [`exact_element`], except that a negative integer wraps into an unsigned dtype that holds
/// its magnitude. PyTorch's `fill_` and `full` do that, and its padding does not.
pub(crate) fn element(value: Scalar, dtype: ScalarType) -> Result<FillValue> {
    match value {
        Scalar::Int(number @ ..0) if fits(Scalar::UInt(number.unsigned_abs()), dtype) => {
            FillValue::new(value, dtype)
        }
        _ => exact_element(value, dtype),
    }
}

/// The real and the imaginary part.
pub(crate) fn parts(value: Scalar) -> (f64, f64) {
    match value {
        Scalar::Complex(number) => (number.re, number.im),
        Scalar::Float(number) => (number, 0.0),
        _ => (integer(value).map_or(f64::NAN, |number| number as f64), 0.0),
    }
}

pub(crate) fn integer(value: Scalar) -> Option<i128> {
    match value {
        Scalar::Bool(truth) => Some(truth.into()),
        Scalar::Int(number) => Some(number.into()),
        Scalar::UInt(number) => Some(number.into()),
        _ => None,
    }
}

fn fits(value: Scalar, dtype: ScalarType) -> bool {
    use ScalarType::*;
    let (real, imaginary) = parts(value);
    if dtype.is_integral() {
        let is_signed = matches!(dtype, Char | Short | Int | Long);
        let most = (1i128 << (8 * dtype.item_size() - usize::from(is_signed))) - 1;
        let least = if is_signed { -most - 1 } else { 0 };
        return match integer(value) {
            Some(number) => (least..=most).contains(&number),
            None => imaginary == 0.0 && (least as f64..(most + 1) as f64).contains(&real),
        };
    }
    let (most, has_infinity): (f64, _) = match dtype {
        Half => (f16::MAX.into(), true),
        BFloat16 => (bf16::MAX.into(), true),
        Float | ComplexFloat => (f32::MAX.into(), true),
        Double | ComplexDouble => (f64::MAX, true),
        Float8_e5m2 => (57344.0, true),
        Float8_e5m2fnuz => (57344.0, false),
        Float8_e4m3fn => (448.0, false),
        Float8_e4m3fnuz => (240.0, false),
        _ => return true,
    };
    let part_fits =
        |part: f64| part.is_nan() || part.abs() <= most || (has_infinity && part.is_infinite());
    part_fits(real) && if dtype.is_complex() { part_fits(imaginary) } else { imaginary == 0.0 }
}
