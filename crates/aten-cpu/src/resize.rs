//! Resizes bytes as PyTorch does: with weights of 15 bits, and a rounding after each dimension.

use c10_core::{Result, list};

use crate::Fresh;
use crate::matmul::Matrix;
use crate::vector::vectorized;

/// How many neighbours are summed in registers.
const GROUP: usize = 16;

/// For each output, places in the input with their weights in fixed point.
#[derive(Debug)]
pub struct ByteTaps {
    taps: Vec<(usize, i16)>,
    /// Where each output's are.
    edges: Vec<usize>,
    /// After the point.
    digits: u32,
}

impl ByteTaps {
    /// # Errors
    /// Memory runs out.
    pub fn new(taps: &[Vec<(usize, f64)>]) -> Result<Self> {
        let mut merged = list::with_capacity(taps.iter().map(Vec::len).sum::<usize>())?;
        let mut edges = list::with_capacity(taps.len() + 1)?;
        edges.push(0);
        for taps in taps {
            let runs = taps.chunk_by(|a, b| a.0 == b.0);
            merged.extend(runs.map(|run| (run[0].0, run.iter().map(|it| it.1).sum::<f64>())));
            edges.push(merged.len());
        }
        let largest = merged.iter().fold(0.0, |largest, it| it.1.max(largest));
        let overflows = |digits: &u32| 0.5 + largest * f64::from(2 << digits) >= 32768.0;
        let digits = (0..22).find(overflows).unwrap_or(22);
        let fixed =
            |weight: f64| (weight * f64::from(1 << digits) + 0.5f64.copysign(weight)) as i16;
        let mut taps = list::with_capacity(merged.len())?;
        taps.extend(merged.iter().map(|&(place, weight)| (place, fixed(weight))));
        Ok(Self { taps, edges, digits })
    }

    /// Resizes the middle of dense `[outer, size, inner]` data. It is quick if `inner` is long.
    pub fn apply(&self, src: &[u8], [size, inner]: [usize; 2], out: &mut Fresh<'_, u8>) {
        let outputs = self.edges.len() - 1;
        let together = (4096 / inner).max(1);
        let cost = together * inner * self.taps.len().div_ceil(outputs) / 2;
        out.for_each_chunk(
            (together * inner, cost),
            || (),
            |chunk, out, ()| {
                vectorized!({
                    for (row, out) in (chunk * together..).zip(out.chunks_exact_mut(inner)) {
                        let src = &src[row / outputs * size * inner..][..size * inner];
                        let taps =
                            &self.taps[self.edges[row % outputs]..self.edges[row % outputs + 1]];
                        if inner >= GROUP {
                            self.sum::<GROUP>(taps, src, out);
                        } else {
                            self.sum::<1>(taps, src, out);
                        }
                    }
                });
            },
        );
    }

    /// Resizes `rows` of pixels with two to four `channels`. Four rows are woven into one, whose
    /// pixels then fill a group.
    pub fn apply_to_pixels(&self, rows: Matrix<'_, u8>, channels: usize, out: &mut Fresh<'_, u8>) {
        match channels {
            2 => self.by_fours::<2>(rows, out),
            3 => self.by_fours::<3>(rows, out),
            _ => self.by_fours::<4>(rows, out),
        }
    }

    fn by_fours<const CHANNELS: usize>(&self, rows: Matrix<'_, u8>, out: &mut Fresh<'_, u8>) {
        let ([height, width], outputs) = (rows.sizes(), self.edges.len() - 1);
        let (size, pitch) = (width / CHANNELS, outputs * CHANNELS);
        let scratch = || (vec![[[0u8; 4]; 4]; size], vec![[[0u8; 4]; 4]; outputs]);
        out.for_each_chunk(
            (4 * pitch, 8 * self.taps.len()),
            scratch,
            |chunk, out, (woven, sums)| {
                vectorized!({
                    for place in 0..4 {
                        let row = rows.row((4 * chunk + place).min(height - 1));
                        // Whole words are quicker, and only the last pixel has none.
                        for (pixel, word) in woven.iter_mut().zip(row.windows(4).step_by(CHANNELS))
                        {
                            pixel[place].copy_from_slice(word);
                        }
                        woven[size - 1][place][..CHANNELS]
                            .copy_from_slice(&row[width - CHANNELS..]);
                    }
                    let woven = woven.as_flattened().as_flattened();
                    for (sums, edges) in sums.iter_mut().zip(self.edges.windows(2)) {
                        self.sum::<GROUP>(
                            &self.taps[edges[0]..edges[1]],
                            woven,
                            sums.as_flattened_mut(),
                        );
                    }
                    for (place, row) in out.chunks_exact_mut(pitch).enumerate() {
                        for (pixel, sums) in
                            row.as_chunks_mut::<CHANNELS>().0.iter_mut().zip(&*sums)
                        {
                            pixel.copy_from_slice(&sums[place][..CHANNELS]);
                        }
                    }
                });
            },
        );
    }

    #[inline(always)]
    fn sum<const N: usize>(&self, taps: &[(usize, i16)], src: &[u8], out: &mut [u8]) {
        // The last group overlaps the one before it.
        let (inner, digits) = (out.len(), self.digits);
        for start in (0..inner.div_ceil(N)).map(|it| (inner - N).min(it * N)) {
            let mut sums = [1i32 << digits >> 1; N];
            for &(place, weight) in taps {
                let values = &src[place * inner + start..][..N];
                for lane in 0..N {
                    sums[lane] =
                        sums[lane].wrapping_add(i32::from(values[lane]) * i32::from(weight));
                }
            }
            let out = &mut out[start..][..N];
            for lane in 0..N {
                out[lane] = (sums[lane] >> digits).clamp(0, 255) as u8;
            }
        }
    }
}
