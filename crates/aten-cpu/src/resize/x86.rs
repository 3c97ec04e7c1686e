//! The sums with `pmaddwd`, which the compiler does not find by itself.

use std::arch::x86_64::*;

use bytemuck::{cast, pod_read_unaligned};

use super::{ByteTaps, GROUP, Pair, ROWS};

/// Each sum without its `digits`, as a byte.
#[inline]
#[target_feature(enable = "avx2")]
fn bytes([a, b, c, d]: [__m128i; 4], digits: u32) -> __m128i {
    let whole = |it| _mm_sra_epi32(it, _mm_cvtsi32_si128(digits as i32));
    _mm_packus_epi16(_mm_packs_epi32(whole(a), whole(b)), _mm_packs_epi32(whole(c), whole(d)))
}

#[target_feature(enable = "avx2")]
pub(super) fn weigh_groups(
    pairs: &[Pair],
    digits: u32,
    src: &[u8],
    rows: impl Fn(usize, usize) -> [usize; 2],
    starts: impl Iterator<Item = usize>,
    out: &mut [u8],
) {
    for start in starts {
        let [mut low, mut high] = [_mm256_set1_epi32(1 << digits >> 1); 2];
        for &(place, weights) in pairs {
            let ([a, b], weights) = (rows(place, start), _mm256_set1_epi32(cast(weights)));
            let (a, b) =
                (pod_read_unaligned(&src[a..][..GROUP]), pod_read_unaligned(&src[b..][..GROUP]));
            let products = |woven| _mm256_madd_epi16(_mm256_cvtepu8_epi16(woven), weights);
            low = _mm256_add_epi32(low, products(_mm_unpacklo_epi8(a, b)));
            high = _mm256_add_epi32(high, products(_mm_unpackhi_epi8(a, b)));
        }
        out[start..][..GROUP]
            .copy_from_slice(&cast::<_, [u8; GROUP]>(bytes(cast([low, high]), digits)));
    }
}

#[target_feature(enable = "avx2")]
pub(super) fn weigh_pixels(taps: &ByteTaps, given: &[u8], channels: usize, made: &mut [u8]) {
    // It widens two pixels, and puts each channel of one beside that of the other.
    let weave: [[u8; 4]; 4] =
        std::array::from_fn(|it| [it as u8, 0x80, (it + channels) as u8, 0x80]);
    let (width, pitch) = (given.len() / ROWS, made.len() / ROWS);
    let given: [&[u8]; ROWS] = std::array::from_fn(|row| &given[row * width..][..width]);
    for output in 0..taps.outputs() {
        let mut sums = [_mm_set1_epi32(1 << taps.digits >> 1); ROWS];
        for &(place, weights) in taps.of(output) {
            for (sum, row) in sums.iter_mut().zip(given) {
                let both = _mm_cvtsi64_si128(pod_read_unaligned(&row[place * channels..][..8]));
                let products = _mm_madd_epi16(
                    _mm_shuffle_epi8(both, cast(weave)),
                    _mm_set1_epi32(cast(weights)),
                );
                *sum = _mm_add_epi32(*sum, products);
            }
        }
        for (row, word) in cast::<_, [[u8; 4]; ROWS]>(bytes(sums, taps.digits)).iter().enumerate() {
            made[row * pitch + output * channels..][..4].copy_from_slice(word);
        }
    }
}
