//! The vector registers that products are summed in, for each instruction set.

#![allow(clippy::missing_safety_doc, reason = "the trait's applies to each method")]

use c10_core::{bf16, f16};

use super::dots::{self, COLUMNS, Dots};
use super::tile::{Steps, Stored, Tile, multiply};
use crate::Lane;
use crate::number::Number;

/// A register of elements.
///
/// Each method needs the CPU to have the instruction set, and a pointer to have the elements that
/// it names, aligned or not.
pub(super) trait Register: Copy {
    type Element: Lane;
    const LANES: usize;
    /// How many of them span a panel.
    const ACROSS: usize;

    unsafe fn splat(value: Self::Element) -> Self;

    /// `self + a · b`.
    unsafe fn add_product(self, a: Self, b: Self) -> Self;

    unsafe fn add(self, other: Self) -> Self;

    /// It, or the bound that it is beyond. A NaN stays.
    unsafe fn within(self, low: Self, high: Self) -> Self;

    #[inline(always)]
    unsafe fn load(first: *const Self::Element) -> Self {
        // SAFETY: a register is its elements, in order.
        unsafe { first.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, first: *mut Self::Element) {
        // SAFETY: a register is its elements, in order.
        unsafe { first.cast::<Self>().write_unaligned(self) }
    }

    /// Elements of another type, in the first `count` lanes. The others are zero.
    #[inline(always)]
    unsafe fn load_cast<S: Number>(first: *const S, count: usize) -> Self {
        let mut lanes = [Self::Element::ZERO; 16];
        // SAFETY: the caller has `count` elements, and no register has more lanes than the array.
        unsafe {
            (0..count).for_each(|lane| lanes[lane] = first.add(lane).read_unaligned().cast());
            Self::load(lanes.as_ptr())
        }
    }

    #[inline(always)]
    unsafe fn load_first(first: *const Self::Element, count: usize) -> Self {
        // SAFETY: the caller has `count` elements.
        unsafe {
            if count == Self::LANES { Self::load(first) } else { Self::load_cast(first, count) }
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, first: *mut Self::Element, count: usize) {
        // SAFETY: the caller has room for `count` elements, and the register has that many.
        unsafe {
            if count == Self::LANES {
                self.store(first)
            } else {
                first.copy_from_nonoverlapping((&raw const self).cast(), count)
            }
        }
    }

    #[inline(always)]
    unsafe fn load_bf16(first: *const bf16) -> Self {
        // SAFETY: the caller has an element for each lane.
        unsafe { Self::load_cast(first, Self::LANES) }
    }

    #[inline(always)]
    unsafe fn load_f16(first: *const f16) -> Self {
        // SAFETY: the caller has an element for each lane.
        unsafe { Self::load_cast(first, Self::LANES) }
    }

    /// Asks for a cache line ahead of its use. Any address will do.
    #[inline(always)]
    fn prefetch(_line: *const u8) {}

    /// Adds some of the first `steps` to the `sums` of `HEIGHT` rows of two registers, and gives their
    /// number. It is for a set that needs a better loop than the compiler's.
    #[inline(always)]
    unsafe fn add_steps<const HEIGHT: usize>(
        _sums: &mut [Self],
        _steps: Steps<'_, Self::Element>,
    ) -> usize {
        0
    }

    /// [`multiply`], in a function that has the instruction set.
    unsafe fn enter<S: Stored<Self::Element>, const ROWS: usize, const ACROSS: usize>(
        tile: &Tile<'_, Self::Element>,
    );

    /// [`dots::multiply`], in a function that has the instruction set.
    unsafe fn enter_dots<S: Stored<Self::Element>>(
        dots: &Dots<'_, Self::Element>,
    ) -> [Self::Element; COLUMNS];
}

/// For any element and any CPU.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Portable<T>([T; 4]);

impl<T: Lane> Register for Portable<T> {
    type Element = T;
    const LANES: usize = 4;
    const ACROSS: usize = 2;

    #[inline(always)]
    unsafe fn splat(value: T) -> Self {
        Self([value; 4])
    }

    #[inline(always)]
    unsafe fn add_product(self, a: Self, b: Self) -> Self {
        Self(std::array::from_fn(
            #[inline(always)]
            |lane| self.0[lane].plus(a.0[lane].times(b.0[lane])),
        ))
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(
            #[inline(always)]
            |lane| self.0[lane].plus(other.0[lane]),
        ))
    }

    #[inline(always)]
    unsafe fn within(self, low: Self, high: Self) -> Self {
        Self(std::array::from_fn(
            #[inline(always)]
            |lane| match self.0[lane].cast::<f64>() {
                it if it < low.0[lane].cast() => low.0[lane],
                it if it > high.0[lane].cast() => high.0[lane],
                _ => self.0[lane],
            },
        ))
    }

    unsafe fn enter<S: Stored<T>, const ROWS: usize, const ACROSS: usize>(tile: &Tile<'_, T>) {
        // SAFETY: the caller vouches for the tile.
        unsafe { multiply::<Self, S, ROWS, ACROSS>(tile) }
    }

    unsafe fn enter_dots<S: Stored<T>>(dots: &Dots<'_, T>) -> [T; COLUMNS] {
        // SAFETY: the caller vouches for the columns.
        unsafe { dots::multiply::<Self, S>(dots) }
    }
}

/// Implements [`Register`] from the bodies of its methods, which are intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! register {
    ($type:ty, $element:ty, $features:literal, $lanes:literal x $across:literal, $(fn $name:ident $(<const $constant:ident: usize>)? ($($parameters:tt)*) $(-> $result:ty)? $body:block)+) => {
        impl Register for $type {
            type Element = $element;
            const LANES: usize = $lanes;
            const ACROSS: usize = $across;

            $(#[inline(always)]
            unsafe fn $name $(<const $constant: usize>)? ($($parameters)*) $(-> $result)? {
                // SAFETY: the caller has the instruction set, and the elements that are touched.
                unsafe { $body }
            })+

            #[cfg(target_arch = "x86_64")]
            #[inline(always)]
            fn prefetch(line: *const u8) {
                // SAFETY: a prefetch touches nothing, and every x86-64 has it.
                unsafe { _mm_prefetch(line.cast(), _MM_HINT_T1) }
            }

            #[target_feature(enable = $features)]
            unsafe fn enter<S: Stored<$element>, const ROWS: usize, const ACROSS: usize>(tile: &Tile<'_, $element>) {
                // SAFETY: the caller vouches for the tile, and this function has the instruction
                // set.
                unsafe { multiply::<Self, S, ROWS, ACROSS>(tile) }
            }

            #[target_feature(enable = $features)]
            unsafe fn enter_dots<S: Stored<$element>>(dots: &Dots<'_, $element>) -> [$element; COLUMNS] {
                // SAFETY: the caller vouches for the columns, and this function has the instruction
                // set.
                unsafe { dots::multiply::<Self, S>(dots) }
            }
        }
    };
}

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

// `max` and `min` give their second operand if either is a NaN.
#[cfg(target_arch = "x86_64")]
register! { __m512, f32, "avx512f,avx512bw,avx512vl", 16 x 4,
    fn splat(value: f32) -> Self { _mm512_set1_ps(value) }
    fn add_product(self, a: Self, b: Self) -> Self { _mm512_fmadd_ps(a, b, self) }
    fn add(self, other: Self) -> Self { _mm512_add_ps(self, other) }
    fn within(self, low: Self, high: Self) -> Self { _mm512_min_ps(high, _mm512_max_ps(low, self)) }
    fn load_first(first: *const f32, count: usize) -> Self { _mm512_maskz_loadu_ps(((1u32 << count) - 1) as u16, first) }
    fn store_first(self, first: *mut f32, count: usize) { _mm512_mask_storeu_ps(first, ((1u32 << count) - 1) as u16, self) }
    fn load_bf16(first: *const bf16) -> Self {
        _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256(first.cast())), 16))
    }
    fn load_f16(first: *const f16) -> Self { _mm512_cvtph_ps(_mm256_loadu_si256(first.cast())) }
}

#[cfg(target_arch = "x86_64")]
register! { __m256, f32, "avx2,fma,f16c", 8 x 2,
    fn splat(value: f32) -> Self { _mm256_set1_ps(value) }
    fn add_product(self, a: Self, b: Self) -> Self { _mm256_fmadd_ps(a, b, self) }
    fn add(self, other: Self) -> Self { _mm256_add_ps(self, other) }
    fn within(self, low: Self, high: Self) -> Self { _mm256_min_ps(high, _mm256_max_ps(low, self)) }
    fn load_bf16(first: *const bf16) -> Self {
        _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(first.cast())), 16))
    }
    fn load_f16(first: *const f16) -> Self { _mm256_cvtph_ps(_mm_loadu_si128(first.cast())) }
    fn add_steps<const HEIGHT: usize>(sums: &mut [Self], steps: Steps<'_, f32>) -> usize { super::avx2::add_steps::<HEIGHT>(sums, steps) }
}

#[cfg(target_arch = "aarch64")]
register! { float32x4_t, f32, "neon", 4 x 4,
    fn splat(value: f32) -> Self { vdupq_n_f32(value) }
    fn add_product(self, a: Self, b: Self) -> Self { vfmaq_f32(self, a, b) }
    fn add(self, other: Self) -> Self { vaddq_f32(self, other) }
    fn within(self, low: Self, high: Self) -> Self { vminq_f32(high, vmaxq_f32(low, self)) }
    fn load_bf16(first: *const bf16) -> Self { vreinterpretq_f32_u32(vshll_n_u16::<16>(vld1_u16(first.cast()))) }
}

#[cfg(target_arch = "x86_64")]
register! { __m512d, f64, "avx512f", 8 x 4,
    fn splat(value: f64) -> Self { _mm512_set1_pd(value) }
    fn add_product(self, a: Self, b: Self) -> Self { _mm512_fmadd_pd(a, b, self) }
    fn add(self, other: Self) -> Self { _mm512_add_pd(self, other) }
    fn within(self, low: Self, high: Self) -> Self { _mm512_min_pd(high, _mm512_max_pd(low, self)) }
    fn load_first(first: *const f64, count: usize) -> Self { _mm512_maskz_loadu_pd(((1u32 << count) - 1) as u8, first) }
    fn store_first(self, first: *mut f64, count: usize) { _mm512_mask_storeu_pd(first, ((1u32 << count) - 1) as u8, self) }
}

#[cfg(target_arch = "x86_64")]
register! { __m256d, f64, "avx2,fma", 4 x 2,
    fn splat(value: f64) -> Self { _mm256_set1_pd(value) }
    fn add_product(self, a: Self, b: Self) -> Self { _mm256_fmadd_pd(a, b, self) }
    fn add(self, other: Self) -> Self { _mm256_add_pd(self, other) }
    fn within(self, low: Self, high: Self) -> Self { _mm256_min_pd(high, _mm256_max_pd(low, self)) }
}

#[cfg(target_arch = "aarch64")]
register! { float64x2_t, f64, "neon", 2 x 4,
    fn splat(value: f64) -> Self { vdupq_n_f64(value) }
    fn add_product(self, a: Self, b: Self) -> Self { vfmaq_f64(self, a, b) }
    fn add(self, other: Self) -> Self { vaddq_f64(self, other) }
    fn within(self, low: Self, high: Self) -> Self { vminq_f64(high, vmaxq_f64(low, self)) }
}
