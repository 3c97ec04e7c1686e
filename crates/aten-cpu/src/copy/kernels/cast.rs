//! Casts of contiguous rows.
//!
//! A loop for each of the 342 pairs would make the build slow. Most pairs go through one of
//! `f32`, `f64` and `i64` instead, chosen so that the result is the same.

use std::marker::PhantomData;

use c10_core::{Complex32, Complex64, ScalarType};

use super::{Block, BlockFn, Kernel};
use crate::copy::arch::Isa;
use crate::copy::axes::Cursor;
use crate::number::{BoolByte, Number, with_number};

/// The dtype through which a pair with no kernel of its own is cast.
pub fn hub(to: ScalarType, from: ScalarType) -> ScalarType {
    let is_whole = |dtype: ScalarType| dtype.is_integral() || dtype == ScalarType::Bool;
    let needs_f64 = |dtype| is_whole(dtype) || dtype == ScalarType::ComplexDouble;
    match (to, from) {
        _ if is_whole(to) && is_whole(from) => ScalarType::Long,
        _ if needs_f64(to) && needs_f64(from) => ScalarType::Double,
        _ => ScalarType::Float,
    }
}

pub fn select<I: Isa>(to: ScalarType, from: ScalarType) -> Option<BlockFn> {
    use ScalarType::*;
    macro_rules! kernel {
        ($from:ty, $to:ty) => {
            Some(I::enter::<_, Cast<$from, $to>> as BlockFn)
        };
    }
    macro_rules! whole {
        ($dtype:expr, [$($more:ident),*], $T:ident => $body:expr) => {
            with_number!($dtype, [Bool, Byte, Char, Short, Int, UInt16, UInt32, UInt64 $(, $more)*],
                $T => $body, _ => None)
        };
    }
    match (from, to, I::HALF_CASTS) {
        (Half, Float, Some([widen, _])) => Some(widen),
        (Float, Half, Some([_, narrow])) => Some(narrow),
        (ComplexFloat, ComplexDouble, _) => kernel!(Complex32, Complex64),
        (ComplexDouble, ComplexFloat, _) => kernel!(Complex64, Complex32),
        (ComplexFloat, Bool, _) => kernel!(Complex32, BoolByte),
        (ComplexDouble, Bool, _) => kernel!(Complex64, BoolByte),
        (Float, ..) => with_number!(to, T => kernel!(f32, T), _ => None),
        (_, Float, _) => with_number!(from, T => kernel!(T, f32), _ => None),
        (Double, ..) => whole!(to, [Long, ComplexDouble], T => kernel!(f64, T)),
        (_, Double, _) => whole!(from, [Long, ComplexDouble], T => kernel!(T, f64)),
        (Long, ..) => whole!(to, [], T => kernel!(i64, T)),
        (_, Long, _) => whole!(from, [], T => kernel!(T, i64)),
        _ => None,
    }
}

struct Cast<S, D>(PhantomData<(S, D)>);

impl<S: Number, D: Number> Kernel<Block> for Cast<S, D> {
    #[inline(always)]
    unsafe fn run<I: Isa>(block: &Block) {
        let len = block.inner.size;
        for row in block.rows() {
            // SAFETY: the caller vouches for the row.
            unsafe { cast_elements::<S, D>(row, 0..len) };
        }
    }
}

#[inline(always)]
unsafe fn cast_elements<S: Number, D: Number>(row: Cursor, range: std::ops::Range<usize>) {
    let (dst, src) = (row.dst.cast::<D>(), row.src.cast::<S>());
    for index in range {
        // SAFETY: the caller vouches for these elements, and any bits are a `Number`.
        unsafe { dst.add(index).write_unaligned(src.add(index).read_unaligned().cast()) };
    }
}

/// Casts with an instruction that takes a vector `SV` of `S` to a vector `DV` of `D`.
///
/// # Safety
/// As for a kernel, and the two vectors hold the same number of elements.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub unsafe fn cast_in_groups<S: Number, D: Number, SV, DV>(block: &Block, cast: impl Fn(SV) -> DV) {
    let (len, group) = (block.inner.size, size_of::<SV>() / size_of::<S>());
    for row in block.rows() {
        let (dst, src) = (row.dst.cast::<DV>(), row.src.cast::<SV>());
        // SAFETY: the groups and the rest together make up the row.
        unsafe {
            for index in 0..len / group {
                dst.add(index).write_unaligned(cast(src.add(index).read_unaligned()));
            }
            cast_elements::<S, D>(row, len - len % group..len);
        }
    }
}
