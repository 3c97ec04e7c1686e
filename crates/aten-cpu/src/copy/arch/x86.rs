//! x86-64: SSE2, which every such CPU has, AVX2 with F16C, and Skylake's part of AVX-512.

use std::arch::x86_64::*;

use c10_core::f16;

use super::{BlockFn, Isa, Kernel, KernelSet, Vector};
use crate::copy::kernels::{Block, cast_in_groups};

pub fn supported() -> Vec<&'static dyn KernelSet> {
    macro_rules! has {
        ($($feature:tt),+) => { $(is_x86_feature_detected!($feature))&&+ };
    }
    let avx2 = has!("avx2", "f16c", "fma");
    let avx512 = avx2 && has!("avx512f", "avx512bw", "avx512dq", "avx512vl");
    let sets: [(bool, &dyn KernelSet); 3] = [(true, &Sse2), (avx2, &Avx2), (avx512, &Avx512)];
    sets.into_iter().filter_map(|(present, set)| present.then_some(set)).collect()
}

/// Starts to load the line at `address` into the second-level cache.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch has no effect that a program can see, at any address.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
}

/// Orders this thread's streaming stores before whatever it does next.
#[inline]
pub fn fence() {
    // SAFETY: every x86-64 CPU has SSE.
    unsafe { _mm_sfence() }
}

struct Sse2;
struct Avx2;
struct Avx512;

impl Isa for Sse2 {
    const NAME: &'static str = "default";
    type Wide = __m128i;
    type Middle = __m128i;
    type Narrow = __m128i;
}

impl Isa for Avx2 {
    const NAME: &'static str = "avx2";
    const HALF_CASTS: Option<[BlockFn; 2]> = Some([widen_8_halves, narrow_to_8_halves]);
    type Wide = __m256i;
    type Middle = __m256i;
    type Narrow = __m128i;

    #[target_feature(enable = "avx2,f16c")]
    unsafe fn enter<A, K: Kernel<A>>(args: &A) {
        // SAFETY: `enter`'s caller has detected AVX2 and F16C, and vouches for `args`.
        unsafe { K::run::<Self>(args) }
    }
}

impl Isa for Avx512 {
    const NAME: &'static str = "avx512";
    const HALF_CASTS: Option<[BlockFn; 2]> = Some([widen_16_halves, narrow_to_16_halves]);
    type Wide = __m512i;
    type Middle = __m256i;
    type Narrow = __m128i;

    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
    unsafe fn enter<A, K: Kernel<A>>(args: &A) {
        // SAFETY: `enter`'s caller has detected these parts of AVX-512, and vouches for `args`.
        unsafe { K::run::<Self>(args) }
    }

    #[inline(always)]
    unsafe fn copy_part_of_line(dst: *mut u8, src: *const u8, len: usize) {
        let mask = (1 << len) - 1;
        // SAFETY: the mask keeps to the bytes that the caller vouches for.
        unsafe {
            _mm512_mask_storeu_epi8(dst.cast(), mask, _mm512_maskz_loadu_epi8(mask, src.cast()))
        }
    }
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn widen_8_halves(block: &Block) {
    // SAFETY: the caller vouches for the block, and the vectors hold eight elements each.
    unsafe { cast_in_groups::<f16, f32, _, _>(block, |halves| _mm256_cvtph_ps(halves)) }
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn narrow_to_8_halves(block: &Block) {
    let narrow = |floats| _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(floats);
    // SAFETY: the caller vouches for the block, and the vectors hold eight elements each.
    unsafe { cast_in_groups::<f32, f16, _, _>(block, narrow) }
}

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
unsafe fn widen_16_halves(block: &Block) {
    // SAFETY: the caller vouches for the block, and the vectors hold sixteen elements each.
    unsafe { cast_in_groups::<f16, f32, _, _>(block, |halves| _mm512_cvtph_ps(halves)) }
}

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
unsafe fn narrow_to_16_halves(block: &Block) {
    let narrow = |floats| _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(floats);
    // SAFETY: the caller vouches for the block, and the vectors hold sixteen elements each.
    unsafe { cast_in_groups::<f32, f16, _, _>(block, narrow) }
}

macro_rules! vector {
    ($type:ty, $stream:ident $and:ident $xor:ident, [$($width:pat => $low:ident $high:ident),+] $(, $even:expr, $odd:expr)?) => {
        impl Vector for $type {
            #[inline(always)]
            unsafe fn zip<const WIDTH: usize>(self, other: Self) -> [Self; 2] {
                // SAFETY: it touches only registers, and a vector is used only under its
                // instruction set.
                unsafe {
                    match WIDTH {
                        $($width => [$low(self, other), $high(self, other)],)+
                    }
                }
            }

            $(#[inline(always)]
            unsafe fn unzip_lanes(self, other: Self) -> [Self; 2] {
                // SAFETY: it touches only registers, and a vector is used only under its
                // instruction set.
                unsafe { [$even(self, other), $odd(self, other)] }
            })?

            #[inline(always)]
            unsafe fn select(self, set: Self, clear: Self) -> Self {
                // SAFETY: it touches only registers, and a vector is used only under its
                // instruction set.
                unsafe { $xor(clear, $and(self, $xor(set, clear))) }
            }

            #[inline(always)]
            unsafe fn stream(self, dst: *mut Self) {
                // SAFETY: `dst` is aligned and valid to write, and the CPU has this vector's set.
                unsafe { $stream(dst, self) }
            }
        }
    };
}

vector!(__m128i, _mm_stream_si128 _mm_and_si128 _mm_xor_si128, [
    1 => _mm_unpacklo_epi8 _mm_unpackhi_epi8,
    2 => _mm_unpacklo_epi16 _mm_unpackhi_epi16,
    4 => _mm_unpacklo_epi32 _mm_unpackhi_epi32,
    _ => _mm_unpacklo_epi64 _mm_unpackhi_epi64
]);
vector!(__m256i, _mm256_stream_si256 _mm256_and_si256 _mm256_xor_si256, [
    1 => _mm256_unpacklo_epi8 _mm256_unpackhi_epi8,
    2 => _mm256_unpacklo_epi16 _mm256_unpackhi_epi16,
    4 => _mm256_unpacklo_epi32 _mm256_unpackhi_epi32,
    _ => _mm256_unpacklo_epi64 _mm256_unpackhi_epi64
], _mm256_permute2x128_si256::<0x20>, _mm256_permute2x128_si256::<0x31>);
vector!(__m512i, _mm512_stream_si512 _mm512_and_si512 _mm512_xor_si512, [
    1 => _mm512_unpacklo_epi8 _mm512_unpackhi_epi8,
    2 => _mm512_unpacklo_epi16 _mm512_unpackhi_epi16,
    4 => _mm512_unpacklo_epi32 _mm512_unpackhi_epi32,
    _ => _mm512_unpacklo_epi64 _mm512_unpackhi_epi64
], _mm512_shuffle_i32x4::<0x88>, _mm512_shuffle_i32x4::<0xdd>);
