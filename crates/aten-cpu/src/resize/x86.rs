//! The sums with `pmaddwd`, which the compiler does not find by itself.

use std::arch::x86_64::*;

use bytemuck::{cast, pod_read_unaligned};

use super::{ByteTaps, Pair, ROWS};
use crate::copy::arch::LINE;

/// How many neighbours are summed in registers.
pub(super) const GROUP: usize = 32;

/// Each sum without its `digits`, as a byte. Each half has those of the same half of `a` to `d`.
#[inline]
#[target_feature(enable = "avx2")]
fn bytes([a, b, c, d]: [__m256i; 4], digits: u32) -> __m256i {
    let whole = |it| _mm256_srav_epi32(it, _mm256_set1_epi32(digits as i32));
    let words = |a, b| _mm256_packs_epi32(whole(a), whole(b));
    _mm256_packus_epi16(words(a, b), words(c, d))
}

/// `out` has at least [`GROUP`] elements.
#[target_feature(enable = "avx2")]
pub(super) fn weigh_groups(pairs: &[Pair], digits: u32, src: &[u8], out: &mut [u8]) {
    let (inner, zero) = (out.len(), _mm256_setzero_si256());
    for start in super::starts(inner, GROUP) {
        let mut sums = [_mm256_set1_epi32(1 << digits >> 1); 4];
        for &(place, weights) in pairs {
            let [a, b] = super::rows_of_pair(place, inner, src.len());
            let load = |row: usize| pod_read_unaligned(&src[row + start..][..GROUP]);
            let (a, b, weights) = (load(a), load(b), _mm256_set1_epi32(cast(weights)));
            let add = |sum, words| _mm256_add_epi32(sum, _mm256_madd_epi16(words, weights));
            let (low, high) = (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b));
            sums = [
                add(sums[0], _mm256_unpacklo_epi8(low, zero)),
                add(sums[1], _mm256_unpackhi_epi8(low, zero)),
                add(sums[2], _mm256_unpacklo_epi8(high, zero)),
                add(sums[3], _mm256_unpackhi_epi8(high, zero)),
            ];
        }
        out[start..][..GROUP].copy_from_slice(&cast::<_, [u8; GROUP]>(bytes(sums, digits)));
    }
}

/// A register has a pixel of one of the first four rows, and that of the row four below it.
#[target_feature(enable = "avx2")]
pub(super) fn weigh_pixels(
    taps: &ByteTaps,
    given: &[u8],
    channels: usize,
    made: &mut [u8],
    next: [&[u8]; ROWS],
) {
    // It widens two pixels, and puts each channel of one beside that of the other.
    let weave: [[u8; 4]; 4] =
        std::array::from_fn(|it| [it as u8, 0x80, (it + channels) as u8, 0x80]);
    let (weave, width, pitch) = (cast([weave; 2]), given.len() / ROWS, made.len() / ROWS);
    // A check for each word would take longer than the arithmetic.
    assert!(taps.last_place.saturating_mul(channels) < width.saturating_sub(15));
    assert!(taps.outputs().saturating_mul(channels) < pitch.saturating_sub(3));
    for output in 0..taps.outputs() {
        if let Some(line) = next[output % ROWS].get(output / ROWS * LINE) {
            _mm_prefetch(std::ptr::from_ref(line).cast(), _MM_HINT_T1);
        }
        let mut sums = [_mm256_set1_epi32(1 << taps.digits >> 1); 4];
        for &(place, weights) in taps.of(output) {
            let (first, weights) = (place * channels, _mm256_set1_epi32(cast(weights)));
            for (row, sum) in sums.iter_mut().enumerate() {
                let start = |row: usize| given.as_ptr().wrapping_add(row * width + first).cast();
                // SAFETY: the first assertion leaves sixteen bytes in each row, from any place.
                let both = unsafe { _mm256_loadu2_m128i(start(row + 4), start(row)) };
                let products = _mm256_madd_epi16(_mm256_shuffle_epi8(both, weave), weights);
                *sum = _mm256_add_epi32(*sum, products);
            }
        }
        let words: [[u8; 4]; ROWS] = cast(bytes(sums, taps.digits));
        for (row, word) in words.into_iter().enumerate() {
            // SAFETY: the second assertion leaves four bytes in each row, from any output.
            unsafe {
                made.as_mut_ptr().add(row * pitch + output * channels).cast::<[u8; 4]>().write(word)
            };
        }
    }
}
