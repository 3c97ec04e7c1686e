//! The four types that arithmetic is done in.

use c10_core::{Complex64, Element};

use crate::function::{self, Function, Tile};
use crate::matmul::Kernels;
use crate::number::Number;

/// `f32`, `f64`, `i64` or [`Complex64`]. Integers wrap.
pub trait Lane: Element + Number + bytemuck::Pod {
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;

    /// The sum.
    fn plus(self, other: Self) -> Self;

    /// The product.
    fn times(self, other: Self) -> Self;

    #[doc(hidden)]
    fn tile(function: Function) -> Option<Tile<Self>>;

    #[doc(hidden)]
    fn kernels() -> Kernels<Self>;
}

/// A [`Lane`] that is not complex.
pub trait Ordered: Lane + PartialOrd {
    /// Whether this is a NaN, which counts as larger and as smaller than anything.
    #[inline(always)]
    fn is_unordered(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// A key that sorts as the numbers do, with a NaN last. That of an `f32` is in the high half.
    fn rank(self) -> u64;

    /// The larger one.
    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        if (self > other) | self.is_unordered() { self } else { other }
    }

    /// The smaller one.
    #[inline(always)]
    fn smaller(self, other: Self) -> Self {
        if (self < other) | self.is_unordered() { self } else { other }
    }
}

macro_rules! lanes {
    ($($type:ty: $zero:expr, $one:expr, $plus:path, $times:path, $tile:path, $kernels:ident;)+) => {$(
        impl Lane for $type {
            const ZERO: Self = $zero;
            const ONE: Self = $one;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }

            fn tile(function: Function) -> Option<Tile<Self>> {
                $tile(function)
            }

            #[inline]
            fn kernels() -> Kernels<Self> {
                Kernels::$kernels()
            }
        }
    )+};
}

lanes! {
    f32: 0.0, 1.0, std::ops::Add::add, std::ops::Mul::mul, crate::pack::tile_of, for_floats;
    f64: 0.0, 1.0, std::ops::Add::add, std::ops::Mul::mul, function::real, for_doubles;
    i64: 0, 1, i64::wrapping_add, i64::wrapping_mul, function::integer, portable;
    Complex64: Self::new(0.0, 0.0), Self::new(1.0, 0.0), std::ops::Add::add, std::ops::Mul::mul, function::complex, portable;
}

impl Ordered for f32 {
    #[inline(always)]
    fn rank(self) -> u64 {
        // Adding zero makes the two zeros one.
        let bits = (self + 0.0).to_bits() as i32;
        let key = if self.is_nan() { -1 } else { bits ^ (bits >> 31 | i32::MIN) };
        u64::from(key as u32) << 32
    }
}

impl Ordered for f64 {
    #[inline(always)]
    fn rank(self) -> u64 {
        let bits = (self + 0.0).to_bits() as i64;
        if self.is_nan() { u64::MAX } else { (bits ^ (bits >> 63 | i64::MIN)) as u64 }
    }
}

impl Ordered for i64 {
    #[inline(always)]
    fn rank(self) -> u64 {
        (self ^ Self::MIN) as u64
    }
}
