//! Finds the values that a cast between floats ruins.
//!
//! The cast's result is scanned while it is in the cache. Only where that finds the largest number
//! of the dtype or beyond, or nothing but zeros, is the source looked at.

use aten_native::{Tensor, bf16, f16};
use c10_core::{Result, ScalarType};

/// How many elements of the source are widened at a time.
const PIECE: i64 = 1 << 15;

/// What a cast did to a tensor.
#[derive(Clone, Copy, Debug)]
pub enum Loss {
    /// This value is beyond the dtype.
    TooLarge(f64),
    /// Only zeros are left, where this was the largest magnitude.
    OnlyZeros(f64),
}

/// What is known of one tensor's cast so far.
pub struct Watch {
    range: Range,
    too_large: Option<f64>,
    has_nonzero_result: bool,
    /// The largest magnitude among the values that became zero.
    largest_zeroed: f64,
}

struct Range {
    /// The bits of the largest finite number.
    largest_code: i32,
    /// The least magnitude that does not round to that or less.
    limit: f64,
    has_infinity: bool,
    /// Whether the code of negative zero is a NaN.
    is_unsigned_zero: bool,
}

impl Watch {
    /// Nothing if `to` has room for every value.
    pub fn new(to: ScalarType) -> Option<Self> {
        // A tie at the top rounds up where the largest number is odd, as in all but one.
        let (largest_code, limit, has_infinity, is_unsigned_zero) = match to {
            ScalarType::Float => {
                (f32::MAX.to_bits() as i32, 2f64.powi(128) - 2f64.powi(103), true, false)
            }
            ScalarType::BFloat16 => {
                (bf16::MAX.to_bits().into(), 2f64.powi(128) - 2f64.powi(119), true, false)
            }
            ScalarType::Half => (f16::MAX.to_bits().into(), 65520.0, true, false),
            ScalarType::Float8_e5m2 => (0x7b, 61440.0, true, false),
            ScalarType::Float8_e5m2fnuz => (0x7f, 61440.0, false, true),
            ScalarType::Float8_e4m3fn => (0x7e, 464f32.next_up().into(), false, false),
            ScalarType::Float8_e4m3fnuz => (0x7f, 248.0, false, true),
            _ => return None,
        };
        let range = Range { largest_code, limit, has_infinity, is_unsigned_zero };
        Some(Self { range, too_large: None, has_nonzero_result: false, largest_zeroed: 0.0 })
    }

    /// Takes in a piece of the tensor, and the bytes of its cast, which may have zeros added.
    pub fn see(&mut self, source: &Tensor, cast: &[u8], item_size: usize) -> Result<()> {
        let peak = match item_size {
            1 if self.range.is_unsigned_zero && cast.contains(&0x80) => i32::MAX,
            1 => peak_of(cast, |[code]| code & 0x7f).into(),
            2 => peak_of(cast, |code| i16::from_le_bytes(code) & i16::MAX).into(),
            _ => peak_of(cast, |code| i32::from_le_bytes(code) & i32::MAX),
        };
        self.has_nonzero_result |= peak > 0;
        let is_suspect = peak >= self.range.largest_code || !self.has_nonzero_result;
        if is_suspect && self.too_large.is_none() { self.examine(source) } else { Ok(()) }
    }

    fn examine(&mut self, source: &Tensor) -> Result<()> {
        let numel = source.numel()?;
        if numel > PIECE {
            return match (source.size(0)?, source.size(0)? * PIECE / numel) {
                (1, _) => self.examine(&source.select(0, 0)?),
                (rows, step) => (0..rows).step_by(step.max(1) as usize).try_for_each(|start| {
                    self.examine(&source.narrow(0, start, step.max(1).min(rows - start))?)
                }),
            };
        }
        let Range { largest_code, limit, has_infinity, .. } = self.range;
        for value in source.to_dtype(ScalarType::Double)?.to_vec::<f64>()? {
            // A dtype narrower than `f32` is reached through it.
            let rounded = if largest_code > 0xffff { value } else { f64::from(value as f32) };
            if rounded.abs() >= limit && !(value.is_infinite() && has_infinity) {
                self.too_large.get_or_insert(value);
            }
            self.largest_zeroed = self.largest_zeroed.max(value.abs());
        }
        Ok(())
    }

    pub fn finish(self) -> Option<Loss> {
        let is_zeroed = !self.has_nonzero_result && self.largest_zeroed > 0.0;
        self.too_large
            .map(Loss::TooLarge)
            .or(is_zeroed.then_some(Loss::OnlyZeros(self.largest_zeroed)))
    }
}

/// The largest of the magnitudes, which order as the numbers do, with infinity and NaN above all.
fn peak_of<const N: usize, T: Ord + Default>(bytes: &[u8], magnitude: impl Fn([u8; N]) -> T) -> T {
    bytes.as_chunks().0.iter().fold(T::default(), |peak, &code| peak.max(magnitude(code)))
}
